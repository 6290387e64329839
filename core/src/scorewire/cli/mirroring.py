"""`scorewire mirror` and `scorewire retry`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TypeVar

import click

from scorewire.cli.options import json_option, plugin_options, workspace_options
from scorewire.cli.output import counted, print_json, print_table, progress_bar, say, warn
from scorewire.cli.sinks import (
    cursor_option,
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
from scorewire.mirror.draining import Counts
from scorewire.mirror.mirror import FeedbackMirror, accept_transforms
from scorewire.mirror.status import read_status
from scorewire.plugins.selection import get_sink, open_workspace

Result = TypeVar("Result")


@click.command()
@sink_argument
@cursor_option
@click.option("--once", is_flag=True, help="Stop at the present end of the log, with a summary.")
@transform_option
@click.option("--no-transform", is_flag=True, help="Go on without the transform that it had.")
@click.option(
    "--rebind",
    is_flag=True,
    help="This is the cursor's backend at a new address, and these transforms are meant.",
)
@click.option("--no-confirm", is_flag=True, help="Do not read back what the backend accepted.")
@timeout_option
@plugin_options
@workspace_options
@json_option
@verbose_option
def mirror(
    sink_name: str,
    cursor: str | None,
    once: bool,
    transform: list[Transform],
    no_transform: bool,
    rebind: bool,
    no_confirm: bool,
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
        start = asyncio.run(workspace.cursor(cursor)) if cursor else 0
        if not (head := workspace.database.head()):
            warn(f"The workspace is empty. {SURPRISE_HINT}")
        mirror_with = partial(
            FeedbackMirror,
            workspace,
            sink,
            cursor=cursor,
            transform=transform,
            confirm=not no_confirm,
        )
        if no_transform:
            accept_transforms(mirror_with())
        if once:
            tally = Tally()
            with progress_bar("Mirroring", "events", head - start) as advance:

                def on_batch(scores: Sequence[Score], reached: int | None) -> None:
                    tally.add(scores)
                    if reached is not None:
                        advance(reached - start)

                work = _run(
                    mirror_with(on_batch=on_batch), rebind, lambda m: m.drain(timeout=timeout)
                )
                counts = run_then_close(work, sink)
            _report(counts, tally, sink_name, cursor, as_json)
            return
        with suppress(KeyboardInterrupt):  # the usual way for a service to end
            warn(f"Mirroring to {sink_name}. Stop with Ctrl-C.")
            run_then_close(_run(mirror_with(), rebind, FeedbackMirror.follow), sink)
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
    transform: list[Transform],
    timeout: float,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Send again what SINK rejected."""
    cursor = cursor or sink_name
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        read_status(workspace.database, cursor)  # which refuses a cursor that does not exist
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
        [after] = read_status(workspace.database, cursor).cursors
    _report(counts, tally, sink_name, cursor, as_json, lag=after.lag)


async def _run(
    mirror: FeedbackMirror, rebind: bool, work: Callable[[FeedbackMirror], Awaitable[Result]]
) -> Result:
    if rebind:
        await mirror.rebind()
    return await work(mirror)


def _report(
    counts: Counts, tally: Tally, sink_name: str, cursor: str | None, as_json: bool, **more: int
) -> None:
    summaries = tally.summaries()
    if as_json:
        print_json({**asdict(counts), **more, "cursor": cursor, "scores": summaries})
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
        if lag := more.get("lag"):
            say(
                f"The cursor is {counted(lag, 'event')} behind. Send the rest with: "
                f"scorewire mirror {sink_name} --cursor {cursor}"
            )
        if counts.pending:
            say("A later run does what is pending, such as deletes and scores without a trace.")
    if counts.set_aside:
        raise click.exceptions.Exit(1)
