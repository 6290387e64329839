"""The options that several commands share."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Any, TypeVar

import click

from scorewire.cli.hints import check_names
from scorewire.cli.types import TypeSource
from scorewire.errors import InvalidValue
from scorewire.plugins.selection import open_workspace
from scorewire.workspace.filters import Where

Command = TypeVar("Command", bound=Callable[..., Any])


def parse_pairs(
    _: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    lists = parse_lists(_, option, pairs)
    if repeated := [name for name, values in lists.items() if len(values) > 1]:
        raise click.BadParameter(f"{repeated[0]} is given more than once; give it one value")
    return {name: value for name, [value] in lists.items()}


def parse_lists(
    _: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not (name.strip() and equals):
            raise click.BadParameter(
                f"write it as {option.metavar}"
            )  # not echoed: it may be secret
        lists.setdefault(name.strip(), []).append(value)
    return lists


def refuse_repeats(command: click.Command, context: click.Context, arguments: list[str]) -> None:
    """Click would keep the last value of an option that takes one, and drop the others unseen."""
    try:
        _, _, given = command.make_parser(context).parse_args(list(arguments))
    except click.UsageError:  # click raises it again, with the command's usage
        return
    for option in given:
        takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if takes_one and given.count(option) > 1:
            name = max(option.opts, key=len)
            raise click.UsageError(f"{name} is given more than once, but takes one value", context)


workspace_id_option = click.option(
    "--workspace-id",
    default="default",
    show_default=True,
    metavar="ID",
    help="Which of the database's workspaces to use.",
)
workspace_url_option = click.option(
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
    return workspace_url_option(workspace_id_option(command))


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


def _repeatable(metavar: str, only: str) -> dict[str, Any]:
    return {"metavar": metavar, "multiple": True, "help": f"Only {only}. Repeatable."}


_FILTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "actor": ("--actor", _repeatable("NAME", "this person's scores")),
    "evaluator": ("--evaluator", _repeatable("NAME", "this evaluator's scores")),
    "version": ("--version", _repeatable("V", "this version of an evaluator")),
    "type_name": ("--type", _repeatable("NAME", "this type, as review in review.rating")),
    "name": ("--score", _repeatable("NAME", "this score, such as review.rating")),
    "trace_id": ("--trace-id", _repeatable("ID", "scores on this trace")),
    "session_id": ("--session-id", _repeatable("ID", "scores in this session")),
    "source": (
        "--where",
        _repeatable("KEY=VALUE", "scores with this in their source") | {"callback": parse_lists},
    ),
    "since": ("--since", {"type": Moment(), "help": "Only from this time on; UTC by default."}),
    "until": ("--until", {"type": Moment(), "help": "Only before this time."}),
}


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--actor` and the other filters. The command gets those that were given as `where`."""

    @wraps(command)
    def with_where(**arguments: Any) -> Any:
        given = {name: arguments.pop(f"filter_{name}") for name in _FILTERS}
        where = {name: _one_or_list(values) for name, values in given.items() if values}
        try:
            Where.of(where)
        except InvalidValue as error:
            raise click.UsageError(str(error)) from None
        if "url" in arguments and (given["type_name"] or given["name"]):
            url, workspace_id = arguments["url"], arguments["workspace_id"]
            with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
                check_names(workspace, given["type_name"], given["name"])
        return command(**arguments, where=where)

    for name, (flag, settings) in reversed(_FILTERS.items()):
        click.option(flag, f"filter_{name}", **settings)(with_where)
    return with_where


def _one_or_list(values: Any) -> Any:
    if not isinstance(values, tuple):
        return values
    return values[0] if len(values) == 1 else list(values)
