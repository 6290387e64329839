"""`scorewire status`."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from scorewire.cli.options import json_option, workspace_options
from scorewire.cli.output import Failure, counted, print_json, print_table, say
from scorewire.mirror.ledger import Ledger
from scorewire.mirror.status import CursorStatus, SetAside, read_set_aside, read_status
from scorewire.plugins.selection import open_workspace


@click.command()
@click.option("--cursor", metavar="NAME", help="Show one cursor, and list what it has set aside.")
@click.option(
    "--max-lag", type=click.IntRange(min=0), metavar="N", help="Exit 1 above N unsent events."
)
@workspace_options
@json_option
def status(
    cursor: str | None, max_lag: int | None, url: str, workspace_id: str, as_json: bool
) -> None:
    """Show how far each cursor has come, and what is stuck."""
    set_aside = None
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        head, cursors = read_status(workspace.database)
        if cursor is not None:
            cursors = [select_cursor(cursors, cursor)]
            set_aside = read_set_aside(Ledger(workspace.database, cursor))
    if as_json:
        result = {"workspace_id": workspace_id, "head": head, "cursors": list(map(asdict, cursors))}
        print_json(
            result | ({} if set_aside is None else {"set_aside": list(map(asdict, set_aside))})
        )
    else:
        _show(workspace_id, head, cursors, set_aside or [])
    # Before any mirror has run, everything is unsent.
    lag, name = max(
        ((c.lag, f"the cursor {c.name!r}") for c in cursors), default=(head, "mirroring")
    )
    if max_lag is not None and lag > max_lag:
        raise Failure(f"{name} is {counted(lag, 'event')} behind, above --max-lag {max_lag}")


def select_cursor(cursors: Sequence[CursorStatus], name: str) -> CursorStatus:
    for cursor in cursors:
        if cursor.name == name:
            return cursor
    names = ", ".join(cursor.name for cursor in cursors) or "none"
    raise Failure(f"there is no cursor {name!r} (the workspace has: {names}); check --cursor")


def _show(
    workspace_id: str, head: int, cursors: Sequence[CursorStatus], set_aside: Sequence[SetAside]
) -> None:
    doubt = "" if head else " It is empty; if that is a surprise, check --workspace-id."
    say(f"Workspace {workspace_id!r}, head {head:,}.{doubt}")
    if not cursors:
        say("No cursor yet. Start one with: scorewire mirror SINK")
        return
    print_table(
        ["Cursor", "Position", "Lag", "Oldest unsent", "Pending", "Set aside"],
        (
            [c.name, c.position, c.lag, _age(c.oldest_unsent_seconds), c.pending, c.set_aside]
            for c in cursors
        ),
    )
    for cursor in cursors:
        if cursor.last_error:
            say(f"Last error of {cursor.name}: {cursor.last_error}")
    if set_aside:
        say("")
        print_table(
            ["Seq", "Score id", "Attempts", "Why it was set aside"],
            ([entry.seq, entry.score_id, entry.attempts, entry.reason] for entry in set_aside),
        )


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
