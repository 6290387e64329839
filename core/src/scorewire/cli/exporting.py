"""`scorewire export`."""

import sys
from itertools import islice
from typing import Any

import click

from scorewire.cli.hints import NO_MATCH
from scorewire.cli.options import filter_options, workspace_options
from scorewire.cli.output import harmless, progress_bar, warn
from scorewire.plugins.selection import open_workspace
from scorewire.tables.exporting import CSV_HEADER, as_csv, as_json_lines, exported
from scorewire.workspace.filters import Where

_SCORES_PER_WRITE = 50


@click.command()
@click.option(
    "--format", "form", type=click.Choice(["csv", "jsonl"]), default="csv", show_default=True
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format jsonl.")
@filter_options
@workspace_options
def export(form: str, as_json: bool, where: dict[str, Any], url: str, workspace_id: str) -> None:
    """Write the current scores to standard output."""
    render = as_json_lines if as_json or form == "jsonl" else as_csv
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        scores, done = iter(exported(workspace.database, Where.of(where))), 0
        if render is as_csv:
            _write(CSV_HEADER)
        # Only a file is sure not to show its lines on the same terminal as the bar.
        with progress_bar("Exporting", "scores", wanted=sys.stdout.seekable()) as advance:
            while some := list(islice(scores, _SCORES_PER_WRITE)):
                _write(render(some))
                advance(done := done + len(some))
    if where and not done:
        warn(NO_MATCH)


def _write(text: str) -> None:
    if sys.stdout.isatty():
        text = "\n".join(map(harmless, text.replace("\r\n", "\n").split("\n")))
    click.echo(text.encode(), nl=False)  # as bytes: UTF-8 whatever the locale
