"""The mirror: what applications call to get a workspace's scores into a sink."""

from functools import partial

from scorewire.mapping.score import Score
from scorewire.mirror.pacing import Timings
from scorewire.mirror.reporting import OnBatch, Reporter, untraced
from scorewire.mirror.route import Route
from scorewire.mirror.runner import Counts, Snapshot, make_due_again, serve, work_until_done
from scorewire.mirror.status import SetAside, read_set_aside
from scorewire.ports import ScoreSink
from scorewire.storage.sqlite import IN_MEMORY, SQLiteStorage
from scorewire.toolkit.sinks import flush
from scorewire.toolkit.threads import run_blocking
from scorewire.workspace.books import Ledger
from scorewire.workspace.cursors import checked_count
from scorewire.workspace.database import Database, checked_label
from scorewire.workspace.events import Envelope, scores_of
from scorewire.workspace.log import LogReader
from scorewire.workspace.workspace import Workspace


class FeedbackMirror:
    """Delivers each standing score of a workspace to a sink, at least once.

    `cursor` names the saved position, and each sink needs a name of its own. An unused name
    replays the whole log. With None nothing is saved, and every run starts at the beginning.

    `on_batch(scores, seq)` is told of each batch that this mirror delivered, and of the position
    that it reached if the batch came from the log.
    """

    def __init__(
        self,
        workspace: Workspace,
        sink: ScoreSink,
        *,
        cursor: str | None,
        timings: Timings | None = None,
        on_batch: OnBatch | None = None,
    ) -> None:
        if not isinstance(sink, ScoreSink):
            raise TypeError(f"a {type(sink).__name__} has no record(); get a sink from get_sink()")
        self._is_saved = cursor is not None
        if cursor is None:
            ledger = _ledger_in_memory()
        else:
            ledger = Ledger(workspace.database, checked_label(cursor, "cursor"))
        self._route = Route(
            workspace_id=workspace.workspace_id,
            log=LogReader(workspace.database),
            ledger=ledger,
            sink=sink,
            timings=timings or Timings(),
            reporter=Reporter(workspace.workspace_id, cursor, on_batch),
        )

    async def follow(self, *, after_seq: int | None = None) -> None:
        """Mirror what lies after the cursor, then each new event, until cancelled.

        Every worker may call this: one sends, and the others stand by.
        """
        start = partial(self._start, self._starting_point(after_seq))
        with untraced():
            await self._route.persist(start)
            await serve(self._route, None, lambda: None)

    async def drain(self, *, after_seq: int | None = None, timeout: float | None = 60) -> Counts:
        """Mirror up to the present head, with whatever pending work is due.

        Raises `SinkUnavailable` after `timeout` seconds without progress.
        """
        with untraced():
            head, start = await run_blocking(self._start, self._starting_point(after_seq))
            return await work_until_done(
                self._route, start, head, timeout, leave_pending=self._is_saved
            )

    async def scores(self, envelope: Envelope) -> list[Score]:
        """The envelope's scores as they were given, without recording them."""
        return scores_of(envelope, self._route.workspace_id)

    async def mirror(self, envelope: Envelope) -> list[Score]:
        """Record the envelope's scores as they are. No cursor moves, and errors are yours."""
        scores = await self.scores(envelope)
        if scores:
            with untraced():
                await self._route.sink.record(list(scores))
                await flush(self._route.sink)
        return scores

    async def set_aside(self) -> list[SetAside]:
        """What the sink rejected, in the log's order."""
        with untraced():
            return await run_blocking(read_set_aside, self._route.ledger)

    async def retry(self, *, timeout: float | None = 60) -> Counts:
        """Try again what was set aside, unless it was since edited or withdrawn."""
        with untraced():
            start = await run_blocking(make_due_again, self._route)
            return await work_until_done(self._route, start, 0, timeout, leave_pending=True)

    def _starting_point(self, after_seq: int | None) -> int | None:
        if after_seq is not None:
            return checked_count(after_seq, "after_seq")
        return None if self._is_saved else 0

    def _start(self, after_seq: int | None) -> tuple[int, Snapshot]:
        head = self._route.log.head()
        with self._route.ledger.writing() as books:
            # Skipping past the head would swallow feedback that is not even given yet.
            books.start_after(books.resume_after() if after_seq is None else min(after_seq, head))
            return head, Snapshot.of(books)


def _ledger_in_memory() -> Ledger:
    storage = SQLiteStorage(IN_MEMORY)
    with untraced():
        storage.open(create=True)
    return Ledger(Database(storage, "unsaved"), "unsaved")
