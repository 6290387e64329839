"""The mirror: what applications call to get a workspace's scores into a sink."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import datetime
from functools import partial

from scorewire.errors import InvalidValue, PluginError, ScoresRejected, SinkUnavailable, describe
from scorewire.mapping.checks import checked_timestamp
from scorewire.mapping.score import Score, as_score
from scorewire.mapping.text import clean_text
from scorewire.mapping.transforms import Transform, checked_transforms
from scorewire.mirror import status
from scorewire.mirror.channel import Channel
from scorewire.mirror.draining import Counts, drain, stalled
from scorewire.mirror.outlet import Outlet
from scorewire.mirror.repairing import queue_repairs
from scorewire.mirror.reporting import OnBatch, Reporter, untraced
from scorewire.mirror.schedule import Goal
from scorewire.mirror.serving import serve
from scorewire.mirror.status import CursorStatus, SetAside
from scorewire.mirror.timings import Timings, in_thread, until_it_works
from scorewire.mirror.verifying import Comparison, Difference, Differences, OnProgress
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import flush
from scorewire.toolkit.tasks import running
from scorewire.workspace.cursors import Cursor
from scorewire.workspace.database import PAGE_LENGTH, checked_count, checked_label, chunks
from scorewire.workspace.events import Envelope, scores_of
from scorewire.workspace.recording import record
from scorewire.workspace.watching import announce_write
from scorewire.workspace.workspace import Workspace

_DIFFERENCES_NAMED = 100


class FeedbackMirror:
    """Delivers each current score of a workspace to a sink, at least once.

    `cursor` names the saved position, and each backend needs a name of its own. An unused name
    sends everything. With None nothing is saved, and every run starts at the beginning.

    `transform(score)` returns what the sink is to get in its place, or None to keep it back. A
    list of them runs in order. `confirm=False` spares a sink that has `fetch` all reads.

    `on_batch(scores, seq)` is told of each batch that this mirror delivered, and of the position
    that it reached if the cursor moved.
    """

    def __init__(
        self,
        workspace: Workspace,
        sink: ScoreSink,
        *,
        cursor: str | None,
        transform: Transform | Sequence[Transform] | None = None,
        confirm: bool = True,
        timings: Timings | None = None,
        on_batch: OnBatch | None = None,
    ) -> None:
        if not isinstance(sink, ScoreSink):
            raise TypeError(f"a {type(sink).__name__} has no record(); get a sink from get_sink()")
        timings = timings or Timings()
        self._outlet = Outlet(sink, checked_transforms(transform), timings.call_timeout)
        self._channel = Channel(
            workspace.database,
            None if cursor is None else checked_label(cursor, "cursor"),
            self._outlet,
            timings,
            Reporter(workspace.workspace_id, cursor, on_batch),
            confirm=confirm,
        )

    async def follow(self, *, after_seq: int | None = None) -> None:
        """Mirror what lies after the cursor, then each new event, until cancelled.

        Every worker may call this: one sends, and the others stand by.
        """
        channel, start = self._channel, self._starting_point(after_seq)
        with untraced(), channel.reporter.observing(self._status):
            await self._introduce(None)
            await channel.persist(partial(channel.start, start))
            async with running(serve(channel, Goal())) as serving:
                await serving

    async def drain(self, *, after_seq: int | None = None, timeout: float | None = 60) -> Counts:
        """Mirror up to the present head, with whatever pending work is due.

        Raises `SinkUnavailable` after `timeout` seconds without progress.
        """
        channel, start = self._channel, self._starting_point(after_seq)
        with untraced():
            await self._introduce(timeout)
            view = await in_thread(channel.start, start)
            goal = Goal(view.log.head, _patience(timeout), confirm_by=view.now)
            return await drain(channel, goal, view.cursor, leave_pending=channel.is_saved)

    async def retry(self, *, timeout: float | None = 60) -> Counts:
        """Try again what was set aside, unless it was since edited or withdrawn."""

        def make_due() -> Cursor:
            with self._channel.open(writing=True, checked=False) as view:
                self._channel.create(view)
                self._channel.bind(view.cursor)
                view.rows.retry_set_aside()
            return view.cursor

        with untraced():
            await self._introduce(timeout)
            return await self._do_pending(await in_thread(make_due), timeout)

    async def rebind(self) -> None:
        """Say that this is the same backend at a new address, or that the transforms are meant."""
        with untraced():
            await self._outlet.introduce()
            await in_thread(partial(self._rebind, destination=True))

    async def scores(self, envelope: Envelope) -> list[Score]:
        """The envelope's scores as they were given, without recording them."""
        return scores_of(envelope, self._channel.database.workspace_id)

    async def mirror(self, envelope: Envelope) -> list[Score]:
        """Record the envelope's scores, and return them. No cursor moves, and errors are yours."""
        outlet, is_recorded = self._outlet, envelope.event.type == "scores_recorded"
        with untraced():
            if self._channel.is_saved:
                await in_thread(self._check_transforms)
            outgoing = (
                outlet.outgoing(s, is_recorded=is_recorded) for s in await self.scores(envelope)
            )
            scores = [score for score in outgoing if score is not None]
            for batch in chunks(scores, outlet.max_batch or len(scores) or 1):
                await outlet.sink.record(batch)
                await flush(outlet.sink)
        return scores

    async def status(self) -> CursorStatus:
        """How far the cursor has come, and what is stuck. One that has never run is refused."""
        with untraced():
            return await in_thread(self._status)

    async def set_aside(self) -> list[SetAside]:
        """What the sink rejected or never stored, in the log's order."""

        def read() -> list[SetAside]:
            with self._channel.open(checked=False) as view:
                return [stuck.entry for stuck in status.set_aside(view.rows, view.tables, view.log)]

        with untraced():
            return await in_thread(read)

    async def verify(
        self,
        *,
        since: datetime | None = None,
        repair: bool = False,
        wait: bool = False,
        timeout: float | None = 60,
        on_difference: Callable[[Difference], None] = lambda _: None,
        on_progress: OnProgress = lambda *_: None,
    ) -> Differences:
        """Compare the current scores with what the backend holds.

        `wait` looks a second time, after the sink's delay, if something was too fresh to judge.
        `repair` then sends or deletes what differs, as pending work of the cursor.
        """
        channel, since = self._channel, checked_timestamp(since, "since")
        listing = self._listing("verified", since)
        with untraced():
            await self._outlet.introduce()
            comparison = Comparison(channel, since)
            await comparison.run(listing(), on_progress)
            if wait and comparison.worth_waiting:
                channel.reporter.waiting(comparison.worth_waiting)
                await asyncio.sleep(comparison.worth_waiting)
                comparison = Comparison(channel, since, comparison.head)
                await comparison.run(listing(), on_progress)
            first: list[Difference] = []
            for page in comparison.differences():
                first += page[: _DIFFERENCES_NAMED - len(first)]
                for difference in page:
                    on_difference(difference)
                if repair:
                    await in_thread(queue_repairs, channel, page)
            if repair and first:
                await self._do_pending(comparison.cursor, timeout)
        return Differences(**comparison.counts, first=tuple(first))

    async def pull(
        self, *, since: datetime | None = None, on_progress: OnProgress = lambda *_: None
    ) -> int:
        """Record the backend's scores that are not ours, and return how many are new or changed.

        This cursor never sends them back, but deletes them when they are removed here.
        """
        channel, since = self._channel, checked_timestamp(since, "since")
        listing = self._listing("pulled from", since)
        if not channel.is_saved:
            raise InvalidValue("pull() needs a named cursor, so as never to send its scores back")

        def start() -> None:  # it sends nothing, so it needs no transform
            with channel.open(writing=True, checked=False) as view:
                channel.create(view)
                channel.bind_destination(view.cursor)

        pulled = listed = 0
        with untraced():
            await self._outlet.introduce()
            await in_thread(start)
            if (since.timestamp() if since else -math.inf) < self._outlet.horizon:
                channel.reporter.cannot_pull_before(self._outlet.horizon)
            async for page in listing():
                pulled += await in_thread(self._keep_pulled, page)
                on_progress("Pulling", listed := listed + len(page), None)
        return pulled

    async def _introduce(self, timeout: float | None) -> None:
        """Nothing is sent before the sink has said where it writes, so an outage is waited out."""
        channel, causes = self._channel, ["the sink has not said where it writes"]

        async def ask() -> None:
            try:
                await self._outlet.introduce()
            except SinkUnavailable as error:
                channel.reporter.failed(error)
                if str(error) != causes[-1]:
                    causes[:] = [str(error)]
                    await channel.persist(partial(channel.start, error=clean_text(causes[0])))
                raise

        try:
            async with asyncio.timeout(timeout):
                await until_it_works(ask, channel.timings, lambda e: isinstance(e, SinkUnavailable))
        except TimeoutError:
            raise stalled(timeout or 0, causes[-1]) from None

    async def _do_pending(self, start: Cursor, timeout: float | None) -> Counts:
        announce_write(self._channel.database)
        goal = Goal(0, _patience(timeout), confirm_by=-1, is_mirroring=False)
        return await drain(self._channel, goal, start, leave_pending=True)

    def _rebind(self, *, destination: bool) -> None:
        with self._channel.open(writing=True, checked=False) as view:
            self._channel.create(view)
            view.cursor.transforms = self._outlet.transform_names
            if destination:
                view.cursor.destination = self._outlet.destination

    def _check_transforms(self) -> None:
        with self._channel.open(checked=False) as view:
            self._channel.bind_transforms(view.cursor)

    def _keep_pulled(self, scores: list[Score]) -> int:
        store = partial(record, self._channel.database, origins=self._channel.origins)
        try:
            outcomes = store(scores)
        except ScoresRejected as error:
            self._channel.reporter.cannot_pull(error)
            outcomes = store([score for score in scores if score.id not in error.reasons])
        return sum(outcome.effect != "unchanged" for outcome in outcomes.values())

    def _listing(
        self, doing: str, since: datetime | None
    ) -> Callable[[], AsyncIterator[list[Score]]]:
        sink = self._outlet.sink
        if not hasattr(sink, "read_scores"):
            raise PluginError(
                f"{type(sink).__name__} has no read_scores(), so its backend cannot be {doing}; "
                f"`scorewire status --cursor {self._channel.name or 'NAME'}` shows what is still "
                "to be sent or deleted; for what the backend holds, look in the backend itself"
            )
        read_scores = sink.read_scores

        async def pages() -> AsyncIterator[list[Score]]:
            page = []
            try:
                async for score in read_scores(since=since):
                    page.append(as_score(score))
                    if len(page) == PAGE_LENGTH:
                        yield page
                        page = []
            except SinkUnavailable:
                raise
            except Exception as error:
                raise SinkUnavailable(f"the listing broke off: {describe(error)}") from error
            yield page

        return pages

    def _status(self) -> CursorStatus:
        with self._channel.open(checked=False) as view:
            view.rows.require()
            return status.cursor_status(view.rows, view.tables, view.log)

    def _starting_point(self, after_seq: int | None) -> int | None:
        if after_seq is not None:
            return checked_count(after_seq, "after_seq")
        return None if self._channel.is_saved else 0


def accept_transforms(mirror: FeedbackMirror) -> None:
    """`--no-transform`: the half of `rebind` that leaves the destination checked."""
    mirror._rebind(destination=False)


def _patience(timeout: float | None) -> float:
    return math.inf if timeout is None else timeout
