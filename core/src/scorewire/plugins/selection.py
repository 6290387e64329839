"""Getting a sink, a config store or a workspace by name."""

import os
import re
from typing import Any
from urllib.parse import parse_qsl

from scorewire.errors import InvalidValue, PluginError, ScorewireError, describe
from scorewire.migrations import open_database
from scorewire.plugins.discovery import available_plugins, load_plugin, offers
from scorewire.plugins.hooks import OFFERS
from scorewire.ports import ScoreConfigStore, ScoreSink
from scorewire.storage.dialect import Storage
from scorewire.storage.sqlite import DEFAULT_TIMEOUT, SQLiteStorage
from scorewire.workspace.workspace import Workspace

_SCHEME = re.compile(r"\s*([a-zA-Z][a-zA-Z0-9+._-]+)://")
_SQLITE_FORMS = "write sqlite:///relative/path or sqlite:////absolute/path, with ?timeout=SECONDS"


def get_sink(name: str, /, **options: Any) -> ScoreSink:
    """The named plugin's sink. No other plugin is imported."""
    sink: ScoreSink = _build(name, "scorewire_sink", ScoreSink, "record()", options=options)
    return sink


def get_config_store(name: str, /, **options: Any) -> ScoreConfigStore:
    """The named plugin's config store. No other plugin is imported."""
    store: ScoreConfigStore = _build(
        name, "scorewire_config_store", ScoreConfigStore, "names() and create()", options=options
    )
    return store


def open_workspace(
    url: str | os.PathLike[str], *, workspace_id: str = "default", create: bool = True
) -> Workspace:
    """Open a workspace, for use with `async with`, `with` or neither.

    `url` is a path, `sqlite:///path`, `":memory:"`, or a URL whose scheme names a plugin.
    With `create=False`, a database that does not exist yet is an error.
    """
    storage = storage_at(os.fspath(url))
    workspace = Workspace(storage, workspace_id)
    try:
        open_database(storage, create=create)
    except BaseException:
        storage.close()
        raise
    return workspace


def storage_at(url: str) -> Storage:
    if not url:
        raise InvalidValue("the workspace's URL is empty; give a path, such as feedback.db")
    match = _SCHEME.match(url)
    if match is None:
        if re.search(r"://|\b(password|host|dbname)=", url):  # not echoed: it may hold a password
            raise InvalidValue(
                "the workspace's URL is neither a path nor scheme://...; remove any quotes or "
                "prefix, and write a database as postgresql://user:password@host/database"
            )
        return SQLiteStorage(url)
    scheme, rest = match[1].lower(), url[match.end() :]
    if scheme == "sqlite":
        return _sqlite_storage(rest)
    names = [plugin.name for plugin in available_plugins()]
    if scheme not in names and scheme.startswith(("postgres+", "postgresql+")):
        scheme = scheme.partition("+")[0]  # SQLAlchemy names its driver there
    if scheme not in names:
        # Only the scheme is shown: the rest may hold a password.
        package = (
            "scorewire-postgres (plugins/postgres_storage)"
            if scheme in ("postgres", "postgresql")
            else "a plugin"
        )
        raise PluginError(
            f"no plugin opens {scheme}:// "
            f"(installed plugins of all kinds: {', '.join(names) or 'none'}); "
            f"install {package} for it"
        )
    storage: Storage = _build(
        scheme, "scorewire_storage", Storage, "the Storage methods", url=f"{scheme}://{rest}"
    )
    return storage


def _sqlite_storage(rest: str) -> SQLiteStorage:
    path, _, query = rest.partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    timeout = options.pop("timeout", str(DEFAULT_TIMEOUT))
    if options or not re.fullmatch(r"/.+", path) or not re.fullmatch(r"\d+(\.\d+)?", timeout):
        raise InvalidValue(f"this SQLite URL is not understood; {_SQLITE_FORMS} as its only option")
    return SQLiteStorage(path[1:], float(timeout))


def _build(name: str, hook: str, port: type, needs: str, **arguments: Any) -> Any:
    plugin, manager = load_plugin(name)
    what = OFFERS[hook]
    if what not in (offered := offers(manager)):
        raise PluginError(
            f"{plugin} offers no {what} (it offers: {', '.join(offered) or 'nothing'}); "
            f"it needs a {hook} function marked with @scorewire.hookimpl"
        )
    try:
        built = getattr(manager.hook, hook)(**arguments)
    except ScorewireError:
        raise
    except Exception as error:
        raise PluginError(f"{plugin} could not build its {what}: {describe(error)}") from error
    if isinstance(built, type) or not isinstance(built, port):
        got = f"the class {built.__name__}" if isinstance(built, type) else type(built).__name__
        raise PluginError(
            f"{hook} of {plugin} returned {got}, which is no {what}; "
            f"it must return an object with {needs}"
        )
    return built
