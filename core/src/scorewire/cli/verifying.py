"""`scorewire verify` and `scorewire pull`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Any

import click

from scorewire.cli.options import Moment, json_option, plugin_options, workspace_options
from scorewire.cli.output import counted, in_seconds, print_json, progress_bar, say, target_of, warn
from scorewire.cli.sinks import (
    cursor_option,
    require_transform,
    run_then_close,
    sink_argument,
    timeout_option,
    transform_option,
    verbose_option,
)
from scorewire.mapping.score import Score
from scorewire.mapping.transforms import Transform
from scorewire.mirror.mirror import FeedbackMirror
from scorewire.mirror.status import CursorStatus
from scorewire.mirror.verifying import Difference, Differences
from scorewire.plugins.selection import get_sink, open_workspace
from scorewire.ports import ScoreSink

_COUNTS = ("checked", "missing", "different", "leftover", "too_fresh", "awaiting_delete")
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
    transform: Transform | None,
    timeout: float,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Compare what was delivered to SINK with what it holds, and exit 1 if they differ.

    Give it the same --transform as the mirror has.
    """
    with (
        open_workspace(url, workspace_id=workspace_id, create=False) as workspace,
        TemporaryFile("w+") as every_difference,  # nothing is printed unless the listing is whole
    ):
        require_transform(workspace, cursor or sink_name, transform)
        sink = get_sink(sink_name, **options)
        if not getattr(sink, "durable", True):
            warn(
                f"The sink {sink_name!r} is not durable, so it may well have forgotten its scores."
            )
        mirror = FeedbackMirror(workspace, sink, cursor=cursor or sink_name, transform=transform)

        def keep(difference: Difference) -> None:
            if as_json:
                print(json.dumps(_as_data(difference)), file=every_difference)

        async def compare() -> tuple[Differences, CursorStatus]:
            with _progress() as advance:
                found = await mirror.verify(
                    since=since,
                    repair=repair,
                    timeout=timeout,
                    on_difference=keep,
                    on_progress=advance,
                )
            return found, await mirror.status()

        found, status = run_then_close(compare(), sink)
        queued = found.leftover if repair and hasattr(sink, "delete") else 0
        if as_json:
            counts = {name: getattr(found, name) for name in _COUNTS}
            _print_all(counts | {"deletes_queued": queued}, every_difference)
        else:
            _say_all(found, sink, status, queued if repair else None)
    if found.total:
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


def _say_all(found: Differences, sink: ScoreSink, status: CursorStatus, queued: int | None) -> None:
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
    if found.awaiting_delete:
        say(f"Still there: {counted(found.awaiting_delete, 'removed score')}, yet to be deleted.")
    if status.lag or status.pending or status.set_aside:
        say(
            f"Not compared: {counted(status.lag, 'unsent event')}, {status.pending:,} pending, "
            f"{status.set_aside:,} set aside. See: scorewire status --cursor {status.name}"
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
    part = "explanation" if ours.value == theirs.value else "value"
    there, here = getattr(theirs, part), getattr(ours, part)
    return f": its {part} is {there!r:.60} there, and {here!r:.60} here"
