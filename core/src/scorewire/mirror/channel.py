"""One cursor, with the workspace that it reads and the sink that it feeds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple, TypeVar

from scorewire.errors import InvalidValue, LogWentBack, StorageError, WorkspaceClosed
from scorewire.migrations import open_database
from scorewire.mirror.jobs import Job
from scorewire.mirror.outlet import Outlet
from scorewire.mirror.reporting import Reporter, untraced
from scorewire.mirror.timings import Timings, in_thread, until_it_works
from scorewire.storage.dialect import Transaction
from scorewire.storage.sqlite import SQLiteStorage
from scorewire.storage.sqlite_file import IN_MEMORY
from scorewire.workspace.cursors import SOME_TRANSFORM, Cursor, CursorRows, open_cursor
from scorewire.workspace.database import Database, Log, end_of
from scorewire.workspace.restoring import mark_restored
from scorewire.workspace.watching import announce_write

Result = TypeVar("Result")

_EVENT_TIMES = (
    "SELECT seq, time FROM events WHERE workspace = ?"
    " AND seq IN (?, ?, (SELECT head FROM workspaces WHERE workspace = ?))"
)


class Anchor(NamedTuple):
    """An event. After a restore its seq is missing, or belongs to an event of another time."""

    seq: int = 0
    time: float | None = None

    def holds(self, log: Log, times: dict[int, float]) -> bool:
        is_pruned = self.time is None or self.seq not in times
        return self.seq <= log.head and (is_pruned or times[self.seq] == self.time)


NO_ANCHOR = Anchor()


class View(NamedTuple):
    """The cursor and the workspace, within one transaction."""

    rows: CursorRows
    cursor: Cursor
    now: float
    tables: Transaction
    log: Log
    anchor: Anchor
    """The last event."""


class Channel:
    def __init__(
        self,
        database: Database,
        name: str | None,
        outlet: Outlet,
        timings: Timings,
        reporter: Reporter,
        *,
        confirm: bool,
    ) -> None:
        self.database = database
        self.is_saved = name is not None
        self.name = name or ""
        self.home = database if self.is_saved else _in_memory()
        """Where the cursor and its retries are kept."""
        self.outlet = outlet
        self.timings = timings
        self.reporter = reporter
        self.can_confirm = confirm and self.is_saved and outlet.has("fetch")
        """Whether this mirror could. `Cursor.confirms` says whether the cursor's sender does."""
        self._seen, self._seen_at = NO_ANCHOR, 0.0

    @contextmanager
    def open(
        self, *, writing: bool = False, planned: Anchor = NO_ANCHOR, checked: bool = True
    ) -> Iterator[View]:
        """Raises `LogWentBack` if an event that this mirror saw, or planned by, is no more."""
        seen = self._seen  # before the snapshot, which may not reach what another thread sees later
        workspace = self.database.workspace_id
        of_log = [
            self.database.log_query,
            (_EVENT_TIMES, [workspace, seen.seq, planned.seq, workspace]),
        ]
        along = of_log if self.is_saved else ()  # if the cursor is in the same database
        with (
            open_cursor(self.home, self.name, writing=writing, along=along) as rows,
            nullcontext(rows.transaction) if self.is_saved else self.database.reading() as tables,
        ):
            log_rows, events = rows.read_along or tables.queries(*of_log)
            log, times = self.database.log_from(log_rows), dict(events)
            head = Anchor(log.head, times.get(log.head))
            if checked:
                if not (seen.holds(log, times) and planned.holds(log, times)):
                    raise LogWentBack
                # Only a reading transaction is sure to be one snapshot on PostgreSQL.
                if not writing and head.seq >= self._seen.seq:
                    self._seen, self._seen_at = head, rows.wall_clock
            yield View(rows, rows.cursor, rows.now, tables, log, head)
            if writing:
                rows.save()

    async def persist(self, use_database: Callable[[], Result]) -> Result:
        """Run a blocking use of the database, again while that is locked, full or down."""
        return await until_it_works(partial(in_thread, use_database), self.timings, self.outlasts)

    def outlasts(self, error: Exception) -> bool:
        """Whether this is trouble with the database that will pass. If so it is reported."""
        if isinstance(error, WorkspaceClosed) or not isinstance(error, StorageError):
            return False
        self.reporter.failed(error, doing="use its database")
        return True

    def start(self, after_seq: int | None = None, *, error: str | None = None) -> View:
        """Create the cursor if it is new, check what it is bound to, and move it if asked to."""
        self.recover()
        with self.open(writing=True, checked=False) as view:  # the sender sees any later restore
            self.create(view)
            self.bind(view.cursor)
            if after_seq is not None:  # not past the head, or it would skip what is yet to be given
                view.cursor.jump_to(end_of(min(after_seq, view.log.head)))
            if error:
                view.cursor.health["send"].error = error
        announce_write(self.database)
        return view

    @property
    def origins(self) -> list[str]:
        """What `pulled_by` holds for this backend: the cursor, or where a dropped one sent to."""
        return [name for name in (self.name, self.outlet.destination) if name]

    def is_source_of(self, job: Job) -> bool:
        """Whether the score was pulled from this cursor's backend, and so is never sent there."""
        return job.pulled_by in self.origins

    def create(self, view: View) -> None:
        if not view.rows.exists:
            view.cursor.made_at = end_of(view.log.head)
            self.describe_sink(view.cursor)

    def describe_sink(self, cursor: Cursor) -> None:
        cursor.sink = type(self.outlet.sink).__name__
        cursor.can_delete = int(self.outlet.has("delete"))
        cursor.set_confirming(self.can_confirm)

    def bind(self, cursor: Cursor) -> None:
        """Refuse a run that differs from the cursor's earlier ones, or else remember this one."""
        self.bind_destination(cursor)
        self.bind_transforms(cursor)

    def bind_destination(self, cursor: Cursor) -> None:
        here = self.outlet.destination
        if here and cursor.destination and here != cursor.destination:
            raise InvalidValue(
                f"the cursor {cursor.name!r} sends to {cursor.destination}, but this sink writes "
                f"to {here}. For another backend, name a new cursor (--cursor NAME). For the same "
                "backend at a new address, say so with `scorewire mirror --rebind`, or rebind()"
            )
        cursor.destination = here or cursor.destination

    def bind_transforms(self, cursor: Cursor) -> None:
        """One forgotten option must not send what the mirror has been keeping back."""
        names = self.outlet.transform_names
        present = {*names, SOME_TRANSFORM} if names else set()
        if missing := [name for name in cursor.transforms if name not in present]:
            raise InvalidValue(
                f"the cursor {cursor.name!r} is mirrored through {' and '.join(missing)}, which "
                "this run lacks; give it with --transform or transform=. If the change is meant, "
                "say so with `scorewire mirror --rebind` or --no-transform, or rebind()"
            )
        cursor.transforms = names

    def recover(self) -> None:
        """If the log went back, mark it as restored. A cursor beyond its head starts afresh."""
        try:
            with self.open() as view:
                if view.cursor.seq <= view.log.head:
                    return
            marked_after = None
        except LogWentBack:
            marked_after = self._seen_at  # another process may have marked it already
        mark_restored(self.database, marked_after)
        with self.open(writing=True, checked=False) as view:
            if view.cursor.seq > view.log.head or not self.is_saved:
                view.cursor.jump_to(end_of(0))
                view.cursor.seq, view.cursor.skipped = 0, []
        self._seen = NO_ANCHOR
        self.reporter.went_back()


def _in_memory() -> Database:
    storage = SQLiteStorage(IN_MEMORY)
    with untraced():
        open_database(storage, create=True)
    return Database(storage, "unsaved")
