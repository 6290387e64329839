"""`scorewire status`."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from scorewire.cli.options import json_option, workspace_options
from scorewire.cli.output import (
    Failure,
    counted,
    in_seconds,
    print_json,
    print_table,
    say,
    target_of,
)
from scorewire.mirror.status import CursorStatus, Stuck, read_deletes, read_status, read_stuck
from scorewire.plugins.selection import open_workspace

SURPRISE_HINT = "If that is a surprise, check --workspace and --workspace-id."
_PENDING_LISTED = 20


@click.command()
@click.option(
    "--cursor", metavar="NAME", help="Show one cursor, and list the scores that are stuck."
)
@click.option(
    "--max-lag", type=click.IntRange(min=0), metavar="N", help="Exit 1 above N unsent events."
)
@click.option(
    "--max-age",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Exit 1 if work that is unsent, pending or set aside is older.",
)
@click.option(
    "--max-set-aside", type=click.IntRange(min=0), metavar="N", help="Exit 1 above N set aside."
)
@workspace_options
@json_option
def status(
    cursor: str | None,
    max_lag: int | None,
    max_age: float | None,
    max_set_aside: int | None,
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Show how far each cursor has come, and what is stuck."""
    details: dict[str, object] = {}
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        head, cursors, events, log_age = read_status(workspace.database, cursor)
        if cursor is not None:
            set_aside, pending = read_stuck(workspace.database, cursor, _PENDING_LISTED)
            [deletes] = read_deletes(workspace.database, cursor)
            details = {
                "deletes_to_go": deletes.to_go if deletes.can_delete else None,
                "set_aside": list(map(_as_data, set_aside)),
                "pending": list(map(_as_data, pending)),
            }
    if as_json:
        result = {"workspace_id": workspace_id, "head": head, "cursors": list(map(asdict, cursors))}
        print_json(result | details)
    else:
        _show(workspace_id, head, cursors)
        if details:
            if deletes.can_delete:
                say_deletes_to_go(deletes.cursor, deletes.to_go)
            _list("Set aside", set_aside, len(set_aside))
            _list("Pending", pending, cursors[0].pending)
    figures = [(f"the cursor {c.name!r}", c.lag, c.age_seconds, c.set_aside) for c in cursors]
    problems = []
    # Before any mirror has run, everything is unsent.
    for name, lag, age, refused in figures or [("mirroring", events, log_age, 0)]:
        if max_lag is not None and lag > max_lag:
            problems.append(f"{name} is {counted(lag, 'event')} behind, above --max-lag {max_lag}")
        if max_age is not None and age > max_age:
            problems.append(f"{name} has work {in_seconds(age)} old, above --max-age {max_age:g}")
        if max_set_aside is not None and refused > max_set_aside:
            problems.append(
                f"{name} has {refused:,} set aside, above --max-set-aside {max_set_aside}"
            )
    if problems:
        raise Failure("; ".join(problems))


def say_deletes_to_go(cursor: str, count: int) -> None:
    say(f"The cursor {cursor!r} has {counted(count, 'delete')} still to go.")


def _as_data(stuck: Stuck) -> dict[str, object]:
    target = ("name", "trace_id", "span_id", "session_id")
    return asdict(stuck.entry) | {part: getattr(stuck.stub, part) for part in target}


def _show(workspace_id: str, head: int, cursors: Sequence[CursorStatus]) -> None:
    doubt = "" if head else f" It is empty. {SURPRISE_HINT}"
    say(f"Workspace {workspace_id!r}, head {head:,}.{doubt}")
    if not cursors:
        say("No cursor yet. Start one with: scorewire mirror SINK")
        return
    print_table(
        [
            "Cursor",
            "Sender",
            "Position",
            "Lag",
            "Oldest unsent",
            "Pending",
            "Unconfirmed",
            "Set aside",
        ],
        (
            [
                c.name,
                "running" if c.sender_alive else "none",
                c.position,
                c.lag,
                _age(c.oldest_unsent_seconds),
                c.pending,
                c.unconfirmed,
                c.set_aside,
            ]
            for c in cursors
        ),
    )
    for cursor in cursors:
        if cursor.last_error:
            say(f"Last error of {cursor.name}: {cursor.last_error}")


def _age(seconds: float | None) -> str:
    return "-" if seconds is None else in_seconds(seconds)


def _list(title: str, listed: Sequence[Stuck], total: int) -> None:
    if not listed:
        return
    say("")
    say(f"{title}:" if len(listed) >= total else f"{title}, {len(listed)} of {total:,}:")
    for entry, score in listed:
        what = f"{score.name} on {target_of(score)}"
        why = entry.reason or "it waits for its turn"
        say(f"  {'Deleting ' if entry.action == 'delete' else ''}{what}: {why}")
        attempts = counted(entry.attempts, "attempt")
        say(f"    event {entry.seq}, score id {entry.score_id}, {attempts}")
