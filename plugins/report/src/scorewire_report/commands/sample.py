"""`scorewire sample`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from scorewire import hookimpl
from scorewire.cli import counted, filter_options, json_option, print_json, say, workspace_options
from scorewire_report import sample
from scorewire_report.commands.common import file_option, items_option, opened


@click.command()
@click.argument("score_name", metavar="NAME")
@click.option("--count", required=True, type=click.IntRange(1), metavar="N", help="How many.")
@file_option("--output", ".csv", required=True, help="The sheet, which must be a new file.")
@items_option
@click.option(
    "--paired", is_flag=True, help="Draw subjects, each with all its outputs, for compare."
)
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Make the draw repeatable.")
@filter_options
@workspace_options
@json_option
def sample_command(
    score_name: str,
    output: Path,
    where: dict[str, Any],
    url: str,
    workspace_id: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Draw judged items for people to rate.

    NAME is a score's whole name, such as review.correct. The draw is recorded in the workspace,
    so that report and compare can weigh the ratings.
    """
    if "name" in where:
        raise click.UsageError("NAME names the score, so leave out --score")
    with opened(url, workspace_id) as workspace:
        rows = sample(workspace, score_name, output=output, **options, **where)
    field, type_name = list(rows[0])[4], score_name.partition(".")[0]
    if as_json:
        print_json({"name": score_name, "items": len(rows), "field": field, "output": str(output)})
        return
    say(f"Wrote {counted(len(rows), 'item')} to {output}.")
    say(f"Before people rate, add a column for any other required field of the type {type_name}.")
    say(f"Fill in the column {field}. Then read it back, with your types' file and the rater:")
    command = ["scorewire", "import", str(output), "--types", "TYPES.py", "--type", type_name]
    say(f"  {shlex.join([*command, '--actor', 'NAME', *_workspace_flags(url, workspace_id)])}")


def _workspace_flags(url: str, workspace_id: str) -> Iterator[str]:
    """Those that this command was given. A database's URL may hold a password."""
    source_of = click.get_current_context().get_parameter_source
    if source_of("url") is ParameterSource.COMMANDLINE:
        yield from ("--workspace", "URL" if "://" in url else url)
    if source_of("workspace_id") is ParameterSource.COMMANDLINE:
        yield from ("--workspace-id", workspace_id)


@hookimpl
def scorewire_command() -> click.Command:
    return sample_command
