"""`scorewire mirror` and `scorewire retry`."""

import asyncio
import logging
import signal
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeVar

import click

from scorewire.cli.options import json_option, plugin_options, workspace_options
from scorewire.cli.output import counted, print_json, print_table, progress_bar, say, warn
from scorewire.cli.status import SURPRISE_HINT, select_cursor
from scorewire.cli.tally import Tally, in_words
from scorewire.mapping.score import Score
from scorewire.mirror.mirror import FeedbackMirror
from scorewire.mirror.runner import Counts
from scorewire.mirror.status import read_status
from scorewire.plugins.selection import get_sink, open_workspace
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import close
from scorewire.workspace.workspace import Workspace

Result = TypeVar("Result")

_CLOSING_SECONDS = 5


def _log_tracebacks(_: click.Context, __: click.Parameter, verbose: bool) -> None:
    if verbose:
        logging.getLogger("scorewire").setLevel(logging.DEBUG)


_verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_log_tracebacks,
    help="Show the traceback of a sink's failure.",
)
_cursor_option = click.option(
    "--cursor", metavar="NAME", help="The saved position's name.  [default: the sink's name]"
)
_timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Give up after this long without progress. Following never gives up.",
)


@click.command()
@click.argument("sink_name", metavar="SINK")
@_cursor_option
@click.option("--once", is_flag=True, help="Stop at the present end of the log, with a summary.")
@_timeout_option
@plugin_options
@workspace_options
@json_option
@_verbose_option
def mirror(
    sink_name: str,
    cursor: str | None,
    once: bool,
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
        if not workspace.database.head():
            warn(f"The workspace is empty. {SURPRISE_HINT}")
        if once:
            tally = Tally()
            counts = _run(_drain(workspace, sink, cursor, timeout, tally), sink)
            _report(counts, tally, sink_name, cursor, as_json)
            return
        with suppress(KeyboardInterrupt):  # the usual way for a service to end
            warn(f"Mirroring to {sink_name}. Stop with Ctrl-C.")
            _run(FeedbackMirror(workspace, sink, cursor=cursor).follow(), sink)
        warn("Stopped.")


@click.command()
@click.argument("sink_name", metavar="SINK")
@_cursor_option
@_timeout_option
@plugin_options
@workspace_options
@json_option
@_verbose_option
def retry(
    sink_name: str,
    cursor: str | None,
    timeout: float,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Send again what SINK rejected."""
    cursor = cursor or sink_name
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        select_cursor(read_status(workspace.database)[1], cursor)
        sink = get_sink(sink_name, **options)
        tally = Tally()
        feedback_mirror = FeedbackMirror(
            workspace, sink, cursor=cursor, on_batch=lambda scores, _: tally.add(scores)
        )
        counts = _run(feedback_mirror.retry(timeout=timeout), sink)
    _report(counts, tally, sink_name, cursor, as_json)


async def _drain(
    workspace: Workspace, sink: ScoreSink, cursor: str | None, timeout: float, tally: Tally
) -> Counts:
    start = await workspace.cursor(cursor) if cursor else 0
    with progress_bar("Mirroring", "events", await workspace.head_seq() - start) as advance:

        def on_batch(scores: Sequence[Score], reached: int | None) -> None:
            tally.add(scores)
            if reached is not None:
                advance(reached - start)

        return await FeedbackMirror(workspace, sink, cursor=cursor, on_batch=on_batch).drain(
            timeout=timeout
        )


def _run(work: Coroutine[Any, Any, Result], sink: ScoreSink) -> Result:
    """SIGTERM cancels the work as Ctrl-C does, so that the lease is handed over at once."""

    async def work_then_close() -> Result:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            return await task
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(close(sink), _CLOSING_SECONDS)

    usual_handler = signal.getsignal(signal.SIGTERM)
    try:
        return asyncio.run(work_then_close())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGTERM, usual_handler)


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
            say("A later run sends what is pending: deletes, and scores whose trace is missing.")
    if counts.set_aside:
        raise click.exceptions.Exit(1)
