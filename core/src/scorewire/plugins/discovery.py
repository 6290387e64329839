"""Which plugins there are, and loading the one that was asked for."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import pluggy

from scorewire.errors import PluginError, describe
from scorewire.plugins import hooks

if TYPE_CHECKING:
    from importlib_metadata import EntryPoint

logger = logging.getLogger("scorewire.plugins")

_registered: dict[str, object] = {}


@dataclass(frozen=True)
class PluginInfo:
    """`distribution` and `version` are None for a plugin given to `register_plugin`."""

    name: str
    distribution: str | None
    version: str | None

    def __str__(self) -> str:
        origin = f" from {self.distribution} {self.version}" if self.distribution else ""
        return f"the plugin {self.name!r}{origin}"


def register_plugin(name: str, plugin: object) -> None:
    """Make a module or object with hooks selectable, ahead of an installed plugin of that name."""
    if _registered.setdefault(name, plugin) is not plugin:
        raise PluginError(f"a plugin {name!r} is registered already; unregister_plugin() it first")


def unregister_plugin(name: str) -> None:
    """Undo `register_plugin`."""
    if name not in _registered:
        raise PluginError(f"no plugin {name!r} was given to register_plugin()")
    del _registered[name]


def available_plugins() -> list[PluginInfo]:
    """Every plugin, sorted by name. None is imported."""
    found = [PluginInfo(name, None, None) for name in _registered]
    found += [info for info, _ in _installed() if info.name not in _registered]
    return sorted(found, key=lambda info: (info.name, info.distribution or ""))


def listed_commands() -> dict[str, str]:
    """Each command that a plugin declares, with its package's description. None is imported."""
    return {
        info.name: (entry.dist and entry.dist.metadata.get("Summary")) or f"From {info}."
        for info, entry in _installed(hooks.LISTED_COMMANDS)
    }


def load_plugin(name: str) -> tuple[PluginInfo, pluggy.PluginManager]:
    """Import one plugin into a manager of its own, so that a broken one affects no other."""
    info, load = _find(name)
    try:
        plugin = load()
    except (Exception, SystemExit) as error:
        raise PluginError(
            f"{info} cannot be imported: {describe(error)}; reinstall or upgrade it"
        ) from error
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    try:
        manager.register(plugin, name)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise PluginError(
            f"{info} is not valid: {' '.join(str(error).split())}. The hooks are "
            "scorewire_sink(options), scorewire_config_store(options), scorewire_storage(url), "
            "scorewire_reader(path, options) and scorewire_command()"
        ) from error
    return info, manager


def offers(manager: pluggy.PluginManager) -> list[str]:
    return [
        what for hook, what in hooks.OFFERS.items() if getattr(manager.hook, hook).get_hookimpls()
    ]


def _find(name: str) -> tuple[PluginInfo, Callable[[], object]]:
    if name in _registered:
        return PluginInfo(name, None, None), lambda: _registered[name]
    return _find_installed(name, tuple(sys.path))


@lru_cache(maxsize=64)
def _find_installed(name: str, _path: tuple[str, ...]) -> tuple[PluginInfo, Callable[[], object]]:
    """A search reads every installed package, so a find is kept until the import path changes."""
    matches = [(info, entry.load) for info, entry in _installed() if info.name == name]
    if not matches:
        names = ", ".join(dict.fromkeys(info.name for info in available_plugins())) or "none"
        raise PluginError(
            f"there is no plugin {name!r} (installed plugins of all kinds: {names}); "
            "check the spelling, or install the package that provides it. "
            "`scorewire plugins --check` shows what each offers"
        )
    if len(matches) > 1:
        rivals = " and ".join(f"{info.distribution} {info.version}" for info, _ in matches)
        raise PluginError(f"the plugin name {name!r} is claimed by {rivals}; uninstall all but one")
    return matches[0]


def _installed(group: str = hooks.PROJECT) -> Iterator[tuple[PluginInfo, "EntryPoint"]]:
    import importlib_metadata  # slow to import, so only when a name is asked for

    seen = set()
    for distribution in importlib_metadata.distributions():
        try:
            entry_points = distribution.entry_points.select(group=group)
            if not entry_points:
                continue
            name, version = distribution.name, distribution.version
            # A distribution may be on the path twice; Python imports the first.
            canonical_name = re.sub(r"[-_.]+", "-", name).lower()
        except Exception as error:
            logger.warning("skipping a distribution with broken metadata: %s", describe(error))
            continue
        if canonical_name not in seen:
            seen.add(canonical_name)
            for entry_point in entry_points:
                yield PluginInfo(entry_point.name, name, version), entry_point
