"""`scorewire mirror` and `scorewire retry`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

import click

from scorewire.cli.options import json_option, plugin_options, workspace_options
from scorewire.cli.output import counted, print_json, print_table, progress_bar, say, warn
from scorewire.cli.sinks import (
    cursor_option,
    require_transform,
    run_then_close,
    sink_argument,
    timeout_option,
    transform_option,
    verbose_option,
)
from scorewire.cli.status import SURPRISE_HINT
from scorewire.cli.tally import Tally, in_words
from scorewire.mapping.score import Score
from scorewire.mapping.transforms import Transform
from scorewire.mirror.mirror import FeedbackMirror
from scorewire.mirror.runner import Counts
from scorewire.mirror.status import read_status
from scorewire.plugins.selection import get_sink, open_workspace
from scorewire.ports import ScoreSink
from scorewire.workspace.workspace import Workspace


@click.command()
@sink_argument
@cursor_option
@click.option("--once", is_flag=True, help="Stop at the present end of the log, with a summary.")
@transform_option
@click.option("--no-transform", is_flag=True, help="Go on without the transform that it had.")
@timeout_option
@plugin_options
@workspace_options
@json_option
@verbose_option
def mirror(
    sink_name: str,
    cursor: str | None,
    once: bool,
    transform: Transform | None,
    no_transform: bool,
    timeout: float,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Send the workspace's scores to SINK, and follow until stopped.

    For a sink that is not durable, no cursor is saved unless one is named, so
    `mirror memory --once` is a preview.
    """
    sink = get_sink(sink_name, **options)
    if cursor is None and getattr(sink, "durable", True):
        cursor = sink_name
    with open_workspace(url, workspace_id=workspace_id) as workspace:
        if cursor and not no_transform:
            require_transform(workspace, cursor, transform)
        if not asyncio.run(workspace.head_seq()):
            warn(f"The workspace is empty. {SURPRISE_HINT}")
        if once:
            tally = Tally()
            counts = run_then_close(
                _drain(workspace, sink, cursor, transform, timeout, tally), sink
            )
            _report(counts, tally, sink_name, cursor, as_json)
            return
        with suppress(KeyboardInterrupt):  # the usual way for a service to end
            warn(f"Mirroring to {sink_name}. Stop with Ctrl-C.")
            run_then_close(
                FeedbackMirror(workspace, sink, cursor=cursor, transform=transform).follow(), sink
            )
        warn("Stopped.")


@click.command()
@sink_argument
@cursor_option
@transform_option
@timeout_option
@plugin_options
@workspace_options
@json_option
@verbose_option
def retry(
    sink_name: str,
    cursor: str | None,
    transform: Transform | None,
    timeout: float,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Send again what SINK rejected."""
    cursor = cursor or sink_name
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        read_status(workspace, cursor)  # which refuses a cursor that does not exist
        require_transform(workspace, cursor, transform)
        sink = get_sink(sink_name, **options)
        tally = Tally()
        feedback_mirror = FeedbackMirror(
            workspace,
            sink,
            cursor=cursor,
            transform=transform,
            on_batch=lambda scores, _: tally.add(scores),
        )
        counts = run_then_close(feedback_mirror.retry(timeout=timeout), sink)
    _report(counts, tally, sink_name, cursor, as_json)


async def _drain(
    workspace: Workspace,
    sink: ScoreSink,
    cursor: str | None,
    transform: Transform | None,
    timeout: float,
    tally: Tally,
) -> Counts:
    start = await workspace.cursor(cursor) if cursor else 0
    with progress_bar("Mirroring", "events", await workspace.head_seq() - start) as advance:

        def on_batch(scores: Sequence[Score], reached: int | None) -> None:
            tally.add(scores)
            if reached is not None:
                advance(reached - start)

        feedback_mirror = FeedbackMirror(
            workspace, sink, cursor=cursor, transform=transform, on_batch=on_batch
        )
        return await feedback_mirror.drain(timeout=timeout)


def _report(
    counts: Counts, tally: Tally, sink_name: str, cursor: str | None, as_json: bool
) -> None:
    summaries = tally.summaries()
    if as_json:
        print_json({**asdict(counts), "cursor": cursor, "scores": summaries})
    else:
        if summaries:
            print_table(
                ["Score", "Type", "Count", "Summary"],
                ([s["name"], s["data_type"], s["count"], in_words(s)] for s in summaries),
            )
        say(
            f"Delivered {counted(counts.delivered, 'score')} to {sink_name}: {counts.deleted:,} "
            f"deleted, {counts.pending:,} pending, {counts.set_aside:,} set aside."
        )
        if cursor is None:
            say("This sink is not durable, so no cursor was saved.")
        elif counts.set_aside or counts.pending:
            say(f"See why with: scorewire status --cursor {cursor}")
        if counts.pending:
            say("A later run does what is pending, such as deletes and scores without a trace.")
    if counts.set_aside:
        raise click.exceptions.Exit(1)
