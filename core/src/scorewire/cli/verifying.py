"""`scorewire verify` and `scorewire pull`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Any

import click

from scorewire.cli.options import Moment, json_option, plugin_options, workspace_options
from scorewire.cli.output import counted, in_seconds, print_json, progress_bar, say, target_of, warn
from scorewire.cli.sinks import (
    cursor_option,
    run_then_close,
    sink_argument,
    timeout_option,
    transform_option,
    verbose_option,
)
from scorewire.mapping.score import Score
from scorewire.mapping.transforms import Transform
from scorewire.mirror.comparing import compared_parts
from scorewire.mirror.mirror import FeedbackMirror
from scorewire.mirror.verifying import Difference, Differences
from scorewire.plugins.selection import get_sink, open_workspace
from scorewire.ports import ScoreSink

_COUNTS = [field.name for field in fields(Differences) if field.name != "first"]
_since_option = click.option("--since", type=Moment(), help="Only scores dated from this time on.")


@click.command()
@sink_argument
@cursor_option
@click.option("--repair", is_flag=True, help="Send or delete what differs.")
@_since_option
@transform_option
@timeout_option
@plugin_options
@workspace_options
@json_option
@verbose_option
def verify(
    sink_name: str,
    cursor: str | None,
    repair: bool,
    since: datetime | None,
    transform: list[Transform],
    timeout: float,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Compare the current scores with what SINK holds, and exit 0 only if they are shown to match.

    Give it the same --transform as the mirror has.
    """
    with (
        open_workspace(url, workspace_id=workspace_id, create=False) as workspace,
        TemporaryFile("w+") as every_difference,  # nothing is printed unless the listing is whole
    ):
        sink = get_sink(sink_name, **options)
        if not getattr(sink, "durable", True):
            warn(
                f"The sink {sink_name!r} is not durable, so it may well have forgotten its scores."
            )
        mirror = FeedbackMirror(workspace, sink, cursor=cursor or sink_name, transform=transform)

        def keep(difference: Difference) -> None:
            if as_json:
                print(json.dumps(_as_data(difference)), file=every_difference)

        with _progress() as advance:
            comparing = mirror.verify(
                since=since,
                repair=repair,
                wait=True,
                timeout=timeout,
                on_difference=keep,
                on_progress=advance,
            )
            found = run_then_close(comparing, sink)
        queued = found.leftover if repair and hasattr(sink, "delete") else 0
        if as_json:
            counts = {name: getattr(found, name) for name in _COUNTS}
            _print_all(
                counts | {"deletes_queued": queued, "is_proved": found.is_proved}, every_difference
            )
        else:
            _say_all(found, sink, cursor or sink_name, queued if repair else None)
    if not found.is_proved:
        raise click.exceptions.Exit(1)


@click.command()
@sink_argument
@cursor_option
@_since_option
@plugin_options
@workspace_options
@json_option
@verbose_option
def pull(
    sink_name: str,
    cursor: str | None,
    since: datetime | None,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Record the scores in SINK that are not ours, such as ratings made in its own interface."""
    sink = get_sink(sink_name, **options)
    with open_workspace(url, workspace_id=workspace_id) as workspace, _progress() as advance:
        mirror = FeedbackMirror(workspace, sink, cursor=cursor or sink_name)
        pulled = run_then_close(mirror.pull(since=since, on_progress=advance), sink)
    if as_json:
        print_json({"pulled": pulled})
    else:
        say(f"Pulled {counted(pulled, 'new or changed score')} from {sink_name}.")


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int | None], None]]:
    with progress_bar("Listing", "items") as advance:
        yield lambda label, done, total: advance(done, total, label)


def _as_data(difference: Difference) -> dict[str, Any]:
    score = difference.ours or difference.theirs
    parts = ("name", "trace_id", "span_id", "session_id")
    data: dict[str, Any] = {"kind": difference.kind, "score_id": difference.score_id}
    data |= {part: getattr(score, part) for part in parts}
    for side, held in (("ours", difference.ours), ("theirs", difference.theirs)):
        data[side] = held and {"value": held.value, "explanation": held.explanation}
    return data


def _print_all(counts: dict[str, int], differences: IO[str]) -> None:
    differences.seek(0)
    click.echo(f'{json.dumps(counts)[:-1]}, "differences": [')
    for number, line in enumerate(differences):
        click.echo(f"{',' if number else ' '} {line}", nl=False)
    click.echo("]}")


def _say_all(found: Differences, sink: ScoreSink, cursor: str, queued: int | None) -> None:
    for each in found.first:
        score = each.ours or each.theirs
        place = f"{score.name} on {target_of(score)}" if score else ""
        say(f"{each.kind.capitalize()}: {place}{_how(each.ours, each.theirs)} (id {each.score_id})")
    if more := found.total - len(found.first):
        say(f"And {more:,} more, which --json lists.")
    say(
        f"Checked {counted(found.checked, 'score')}: {found.missing:,} missing, "
        f"{found.different:,} different, {found.leftover:,} left over."
    )
    if found.too_fresh:
        say(f"{found.too_fresh:,} more changed too recently to judge; verify again later.")
    see = f"See: scorewire status --cursor {cursor}"
    if found.awaiting_delete:
        removed = counted(found.awaiting_delete, "removed score")
        say(f"Still there: {removed}, yet to be deleted. {see}")
    if found.undelivered:
        say(f"Unsent, pending or set aside: {counted(found.undelivered, 'score')}. {see}")
    if found.not_checkable:
        say(
            f"Not checkable: {counted(found.not_checkable, 'score')}, older than the backend "
            "lists. Leave those out with --since."
        )
    if found.lost:
        say(
            f"The backend has {counted(found.lost, 'score')} of this workspace that a restore "
            "lost. Bring them back with `scorewire pull`, and repeat any erasure since the backup."
        )
    if queued is not None and found.total:
        resent = counted(found.missing + found.different, "score")
        say(f"Sent {resent} again, and queued {counted(queued, 'delete')}. Verify again.")
    elif found.total:
        say("Mend them with --repair.")
    if found.leftover and (seconds := getattr(sink, "seconds_per_delete", 0)):
        say(
            f"This backend may run one delete every {seconds:g} s, so those that it has queued "
            f"already may take {in_seconds(seconds * found.leftover)}."
        )


def _how(ours: Score | None, theirs: Score | None) -> str:
    if not (ours and theirs):
        return ""
    here, there = compared_parts(ours), compared_parts(theirs)
    part = next((part for part in here if here[part] != there[part]), "value")
    return f": its {part} is {there[part]!r:.60} there, and {here[part]!r:.60} here"
