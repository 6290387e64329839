"""`scorewire copy`."""

import click

from scorewire.cli.options import json_option, workspace_id_option
from scorewire.cli.output import counted, print_json, progress_bar, say
from scorewire.plugins.selection import open_workspace
from scorewire.workspace.copying import copy_workspace


@click.command()
@click.argument("source_url", metavar="FROM")
@click.argument("target_url", metavar="TO")
@workspace_id_option
@json_option
def copy(source_url: str, target_url: str, workspace_id: str, as_json: bool) -> None:
    """Copy a workspace, whole, to another database.

    Score ids, cursors and what is pending or set aside all carry over, so nothing is sent again.
    Stop the writers and mirrors first. The workspace must be empty in TO, and stays so if the
    copy fails.
    """
    with (
        open_workspace(source_url, workspace_id=workspace_id, create=False) as source,
        open_workspace(target_url, workspace_id=workspace_id) as target,
        progress_bar("Copying", "rows") as advance,
    ):
        copied = copy_workspace(source.database, target.database, advance)
    if as_json:
        print_json(copied._asdict())
    else:
        events, cursors = counted(copied.events, "event"), counted(len(copied.cursors), "cursor")
        say(f"Copied the workspace {workspace_id!r}: {events} and {cursors}.")
