"""The mirror: what applications call to get a workspace's scores into a sink."""

import inspect
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from functools import partial

from scorewire.errors import (
    InvalidValue,
    PluginError,
    ScoresRejected,
    SinkUnavailable,
    describe,
)
from scorewire.mapping.checks import checked_timestamp
from scorewire.mapping.score import Score, as_score
from scorewire.mapping.transforms import Transform, transformed
from scorewire.mirror.ledger import Ledger
from scorewire.mirror.outlet import limit_of
from scorewire.mirror.pacing import Goal, Timings, in_thread
from scorewire.mirror.reporting import OnBatch, Reporter, untraced
from scorewire.mirror.runner import Counts, Runner
from scorewire.mirror.status import CursorStatus, SetAside, cursor_status, read_set_aside
from scorewire.mirror.verifying import Comparison, Difference, Differences, OnProgress
from scorewire.ports import ScoreSink
from scorewire.storage.sqlite import SQLiteStorage
from scorewire.storage.sqlite_file import IN_MEMORY
from scorewire.toolkit.sinks import flush
from scorewire.toolkit.tasks import running
from scorewire.workspace.books import Cursor, require_cursor
from scorewire.workspace.database import PAGE_LENGTH, Database, checked_count, checked_label
from scorewire.workspace.events import Envelope, scores_of
from scorewire.workspace.log import Log
from scorewire.workspace.recording import record_scores
from scorewire.workspace.watching import announce_write
from scorewire.workspace.workspace import Workspace


class FeedbackMirror:
    """Delivers each standing score of a workspace to a sink, at least once.

    `cursor` names the saved position, and each sink needs a name of its own. An unused name
    replays the whole log. With None nothing is saved, and every run starts at the beginning.

    `transform(score)` returns what the sink is to get in its place, or None to keep it back.

    `on_batch(scores, seq)` is told of each batch that this mirror delivered, and of the position
    that it reached if the batch came from the log.
    """

    def __init__(
        self,
        workspace: Workspace,
        sink: ScoreSink,
        *,
        cursor: str | None,
        transform: Transform | None = None,
        timings: Timings | None = None,
        on_batch: OnBatch | None = None,
    ) -> None:
        if not isinstance(sink, ScoreSink):
            raise TypeError(f"a {type(sink).__name__} has no record(); get a sink from get_sink()")
        if transform is not None and (
            not callable(transform) or inspect.iscoroutinefunction(transform)
        ):
            raise TypeError("transform must be a plain function from a Score to a Score or None")
        limit_of(sink, "concurrency")
        self._max_batch = limit_of(sink, "max_batch")
        database = workspace.database
        self._ledger = Ledger(
            Log(database, cursor, for_transform=transform is not None),
            _unsaved_cursor()
            if cursor is None
            else Cursor(database, checked_label(cursor, "cursor")),
            sink,
            timings or Timings(),
            Reporter(workspace.workspace_id, cursor, on_batch),
        )
        self._runner = Runner(self._ledger, transform)

    async def follow(self, *, after_seq: int | None = None) -> None:
        """Mirror what lies after the cursor, then each new event, until cancelled.

        Every worker may call this: one sends, and the others stand by.
        """
        ledger = self._ledger
        with untraced():
            await ledger.persist(partial(ledger.start, self._starting_point(after_seq)))
            with ledger.reporter.observing(self._status):
                async with running(self._runner.serve(Goal())) as serving:
                    await serving

    async def drain(self, *, after_seq: int | None = None, timeout: float | None = 60) -> Counts:
        """Mirror up to the present head, with whatever pending work is due.

        Raises `SinkUnavailable` after `timeout` seconds without progress.
        """
        ledger = self._ledger
        with untraced():
            head, totals = await in_thread(ledger.start, self._starting_point(after_seq))
            return await self._runner.work_until_done(
                totals, head, timeout, leave_pending=ledger.is_saved
            )

    async def scores(self, envelope: Envelope) -> list[Score]:
        """The envelope's scores as they were given, without recording them."""
        return scores_of(envelope, self._ledger.log.database.workspace_id)

    async def mirror(self, envelope: Envelope) -> list[Score]:
        """Record the envelope's scores, and return them. No cursor moves, and errors are yours."""
        sink, transform = self._ledger.sink, self._runner.transform
        if transform is None:
            scores = await self.scores(envelope)
        else:
            whole = self._ledger.log.scores(envelope)
            scores = [shown for score in whole if (shown := transformed(transform, score))]
        with untraced():
            step = self._max_batch or len(scores) or 1
            for start in range(0, len(scores), step):
                await sink.record(scores[start : start + step])
                await flush(sink)
        return scores

    async def status(self) -> CursorStatus:
        """How far the cursor has come, and what is stuck. One that has never run is refused."""
        with untraced():
            return await in_thread(self._status)

    async def set_aside(self) -> list[SetAside]:
        """What the sink rejected, in the log's order."""
        with untraced():
            return await in_thread(read_set_aside, self._ledger.cursor)

    async def retry(self, *, timeout: float | None = 60) -> Counts:
        """Try again what was set aside, unless it was since edited or withdrawn."""
        with untraced():
            totals = (await in_thread(self._runner.snapshot)).state
            await in_thread(self._ledger.make_due_again)
            return await self._runner.work_until_done(totals, 0, timeout, leave_pending=True)

    async def verify(
        self,
        *,
        since: datetime | None = None,
        repair: bool = False,
        timeout: float | None = 60,
        on_difference: Callable[[Difference], None] = lambda _: None,
        on_progress: OnProgress = lambda *_: None,
    ) -> Differences:
        """Compare what this cursor has delivered with what the backend holds.

        `repair` then sends or deletes what differs, as pending work of the cursor. The callbacks
        may be called from other threads.
        """
        pages = self._backends_scores("verified", checked_timestamp(since))
        with untraced():
            totals = (await in_thread(self._runner.snapshot)).state
            comparison = Comparison(
                self._ledger, self._runner.transform, since, repair, on_difference, on_progress
            )
            found = await comparison.run(pages)
            if repair and found.total:
                announce_write(self._ledger.log.database)
                await self._runner.work_until_done(totals, 0, timeout, leave_pending=True)
        return found

    async def pull(
        self, *, since: datetime | None = None, on_progress: OnProgress = lambda *_: None
    ) -> int:
        """Record the backend's scores that are not ours, and return how many are new or changed.

        This cursor never sends them back, but deletes them when they are removed here.
        """
        ledger = self._ledger
        pages = self._backends_scores("pulled from", checked_timestamp(since))
        if not ledger.is_saved:
            raise InvalidValue("pull() needs a named cursor, so as never to send its scores back")
        pulled = listed = 0
        with untraced():
            await in_thread(ledger.start, None, sending=False)
            async for page in pages:
                pulled += await in_thread(self._keep_pulled, page)
                on_progress("Pulling", listed := listed + len(page), None)
        return pulled

    def _keep_pulled(self, scores: list[Score]) -> int:
        log = self._ledger.log
        try:
            return record_scores(log.database, scores, log.cursor)
        except ScoresRejected as error:
            self._ledger.reporter.cannot_pull(error)
            rest = [score for score in scores if score.id not in error.reasons]
            return record_scores(log.database, rest, log.cursor)

    def _backends_scores(self, doing: str, since: datetime | None) -> AsyncIterator[list[Score]]:
        sink = self._ledger.sink
        if not hasattr(sink, "read_scores"):
            raise PluginError(
                f"{type(sink).__name__} has no read_scores(), so its backend cannot be {doing}; "
                "upgrade its plugin, if that backend can list scores at all"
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

        return pages()

    def _status(self) -> CursorStatus:
        with self._ledger.opened(checked=False) as (books, log):
            require_cursor(books.transaction, books.cursor)
            return cursor_status(books, log)

    def _starting_point(self, after_seq: int | None) -> int | None:
        if after_seq is not None:
            return checked_count(after_seq, "after_seq")
        return None if self._ledger.is_saved else 0


def _unsaved_cursor() -> Cursor:
    storage = SQLiteStorage(IN_MEMORY)
    with untraced():
        storage.open(create=True)
    return Cursor(Database(storage, "unsaved"), "unsaved")
