"""The options that several commands share."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Any, TypeVar

import click

from scorewire.cli.types import TypeSource

Command = TypeVar("Command", bound=Callable[..., Any])


def parse_pairs(
    _: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    if not all(name.strip() and equals for name, equals, _ in parts):
        raise click.BadParameter(f"write it as {option.metavar}")  # not echoed: it may be a secret
    return {name.strip(): value for name, _, value in parts}


workspace_id_option = click.option(
    "--workspace-id",
    default="default",
    show_default=True,
    metavar="ID",
    help="Which of the database's workspaces to use.",
)
_workspace_url_option = click.option(
    "--workspace",
    "url",
    envvar="SCOREWIRE_WORKSPACE",
    show_envvar=True,
    default="scorewire.db",
    show_default=True,
    metavar="URL",
    help="A SQLite file's path, or a database's URL.",
)
types_option = click.option(
    "--types",
    "type_sources",
    type=TypeSource(),
    multiple=True,
    envvar="SCOREWIRE_TYPES",
    show_envvar=True,
    help="Where the Feedback classes are defined. Repeatable.",
)
plugin_options = click.option(
    "-o",
    "--option",
    "options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=parse_pairs,
    help="An option for the plugin. Repeatable.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def workspace_options(command: Command) -> Command:
    return _workspace_url_option(workspace_id_option(command))


class Moment(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "date"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        try:
            moment = datetime.fromisoformat(str(value).strip())
        except ValueError:
            self.fail("write it as 2026-03-05 or 2026-03-05T14:00+01:00", param, ctx)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_FILTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "actor": ("--actor", {"metavar": "NAME", "help": "Only this person's scores."}),
    "evaluator": ("--evaluator", {"metavar": "NAME", "help": "Only this evaluator's scores."}),
    "version": ("--version", {"metavar": "V", "help": "Only this version of an evaluator."}),
    "type_name": (
        "--type",
        {"metavar": "NAME", "help": "Only this type, as review in review.rating."},
    ),
    "trace_id": ("--trace-id", {"metavar": "ID", "help": "Only scores on this trace."}),
    "session_id": ("--session-id", {"metavar": "ID", "help": "Only scores in this session."}),
    "since": ("--since", {"type": Moment(), "help": "Only from this time on; UTC by default."}),
    "until": ("--until", {"type": Moment(), "help": "Only before this time."}),
}


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--actor` and the other filters. The command gets those that were given as `where`."""

    @wraps(command)
    def with_where(**arguments: Any) -> Any:
        where = {name: given for name in _FILTERS if (given := arguments.pop(name)) is not None}
        return command(**arguments, where=where)

    for name, (flag, settings) in reversed(_FILTERS.items()):
        click.option(flag, name, **settings)(with_where)
    return with_where
