"""The options that several commands share."""

from collections.abc import Callable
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
