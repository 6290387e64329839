"""Comparing a backend's whole listing with the table of scores."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from scorewire.errors import InvalidValue, StorageError
from scorewire.mapping.score import Score
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.comparing import is_stored
from scorewire.mirror.deadlines import landed_by
from scorewire.mirror.jobs import Job, pages_of_jobs
from scorewire.mirror.timings import in_thread
from scorewire.workspace.cursors import LOOKS
from scorewire.workspace.database import PAGE_LENGTH, end_of, marks, seq_passed
from scorewire.workspace.hashes import key_of

Kind = Literal["missing", "different", "leftover"]
OnProgress = Callable[[str, int, int | None], None]
"""Takes a stage, a count and any total."""

_POSITIONS_PER_PAGE = 5000


@dataclass(frozen=True)
class Difference:
    """`ours` is None for a leftover, and `theirs` for what is missing."""

    kind: Kind
    score_id: str
    ours: Score | None
    theirs: Score | None


@dataclass(frozen=True)
class Differences:
    """What `verify` found, before any repair."""

    checked: int = 0
    """The current scores that the cursor has delivered."""
    missing: int = 0
    different: int = 0
    leftover: int = 0
    """Removed here, and still there."""
    too_fresh: int = 0
    """Those that differ, but changed within the sink's `delete_delay`."""
    awaiting_delete: int = 0
    """Removed here and still there, but the cursor has yet to delete them."""
    undelivered: int = 0
    """Current scores that are unsent, pending or set aside."""
    not_checkable: int = 0
    """Too old for the backend to list."""
    lost: int = 0
    """This workspace's scores in the backend that a restore took out of the workspace."""
    first: tuple[Difference, ...] = ()
    """The first 100."""

    @property
    def total(self) -> int:
        return self.missing + self.different + self.leftover

    @property
    def is_proved(self) -> bool:
        """Whether the backend was shown to match."""
        doubts = self.too_fresh, self.awaiting_delete, self.undelivered, self.not_checkable
        return not (self.total or any(doubts) or self.lost)


class Comparison:
    """One listing. What was seen and what differs wait in a temporary file, to keep memory flat."""

    def __init__(self, channel: Channel, since: datetime | None, head: int | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self.head = head
        """Scores that changed after this seq are left out."""
        self.worth_waiting = 0.0
        """The seconds after which another listing would settle some doubts."""
        self._channel, self._outlet, self._since = channel, channel.outlet, since

    async def run(self, pages: AsyncIterator[list[Score]], on_progress: OnProgress) -> None:
        # Never closed by us: a thread may outlive a cancelled call, and still be using it.
        self._file = sqlite3.connect("", check_same_thread=False)
        try:
            await in_thread(self._begin)
            listed = 0
            async for page in pages:
                await in_thread(self._check_listed, page)
                on_progress("Listing", listed := listed + len(page), None)
            after = 0
            while after < self._end:
                after = await in_thread(self._check_unlisted, after)
                on_progress("Comparing", seq_passed(after), self.head)
        except sqlite3.Error as error:
            raise StorageError(
                f"cannot keep the backend's scores in a temporary file: {error}; "
                "free some space, or point TMPDIR at a larger disk"
            ) from error

    def differences(self) -> Iterator[list[Difference]]:
        """In pages, in the log's order."""
        found = self._file.execute("SELECT difference FROM differences ORDER BY position")
        while rows := found.fetchmany(PAGE_LENGTH):
            yield [pickle.loads(difference) for (difference,) in rows]

    def _begin(self) -> None:
        """Only what was delivered before the listing began can be expected in it."""
        self._file.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE listed (position INTEGER PRIMARY KEY);"
            "CREATE TABLE differences (position, difference)"
        )
        with self._channel.open(checked=False) as view:
            view.rows.require()
            self._channel.bind(view.cursor)
            self.cursor, self._began = view.cursor, view.now
            self._was_pending = view.rows.pending_keys()
            self._is_served = view.cursor.is_leased(view.rows.wall_clock)
        self.head = view.log.head if self.head is None else self.head
        self._end, self._landed = end_of(self.head), landed_by(view.cursor, view.now)

    def _check_listed(self, scores: list[Score]) -> None:
        workspace = self._channel.database.workspace_id
        theirs = {key_of(score.id): score for score in scores}
        view, jobs = self._read(list(theirs))
        positions = [job.position for job in jobs if job.score.id]
        sql = f"SELECT position FROM listed WHERE position IN ({marks(positions)})"
        repeated = {position for (position,) in self._file.execute(sql, positions)}
        if positions:
            rows = ",".join(["(?)"] * len(positions))
            self._file.execute(f"INSERT OR IGNORE INTO listed VALUES {rows}", positions)
        for job in jobs:
            held = theirs.pop(job.key)
            if not (job.score.id and job.position in repeated):
                self._check(job, held)
        if view.log.restores:
            ours = (s.source.get("workspace_id") == workspace for s in theirs.values())
            self.counts["lost"] += sum(ours)

    def _check_unlisted(self, after: int) -> int:
        """One page of our scores. Returns the position that it reaches."""
        with self._channel.database.reading() as tables:
            ours = tables.query(
                "SELECT position, key FROM score_states INDEXED BY scores_by_position"
                " WHERE workspace = ? AND position > ? AND position <= ? AND state <> 'pruned'"
                f" AND id IS NOT NULL ORDER BY position LIMIT {_POSITIONS_PER_PAGE}",
                self._channel.database.workspace_id,
                after,
                self._end,
            )
        reached = int(ours[-1][0]) if len(ours) == _POSITIONS_PER_PAGE else self._end
        sql = "SELECT position FROM listed WHERE position > ? AND position <= ?"
        listed = {position for (position,) in self._file.execute(sql, [after, reached])}
        keys = [key for position, key in ours if position not in listed]
        for start in range(0, len(keys), PAGE_LENGTH):
            for job in self._read(keys[start : start + PAGE_LENGTH])[1]:
                time = job.score.timestamp
                if not self._since or (time and time >= self._since):
                    self._check(job, None)
        return reached

    def _read(self, keys: Sequence[bytes]) -> tuple[View, list[Job]]:
        with self._channel.open(checked=False) as view:
            jobs = [job for page in pages_of_jobs(view.tables, view.log, keys) for job in page]
            retries = view.rows.find(keys)
        for job in jobs:
            job.retry = retries.get(job.key)
        return view, jobs

    def _check(self, job: Job, theirs: Score | None) -> None:
        cursor, retry = self.cursor, job.retry
        if job.position > self._end or job.state == "pruned":
            return
        is_unsent = job.position > cursor.sent or job.key in self._was_pending
        is_owed = is_unsent or bool(retry and (retry.queue == "check" or retry.queue not in LOOKS))
        ours = None
        if not job.is_gone:
            if self._channel.is_source_of(job) or cursor.has_skipped(job.position):
                return
            ours = job.score  # if the transform fails, the score is set aside
            with suppress(InvalidValue):
                ours = self._outlet.outgoing(job.score, is_recorded=job.is_recorded)
            if ours is None:  # withheld, so only a delete of its earlier value can be owed
                is_owed = is_owed or retry is not None
                if not (theirs and is_owed):
                    return
        if is_owed and (ours or theirs):
            self.counts["undelivered" if ours else "awaiting_delete"] += 1
            if is_unsent and self._is_served:
                self.worth_waiting = max(self.worth_waiting, self._outlet.apply_delay + 1)
        elif theirs is None and not self._outlet.can_see(job.score.timestamp):
            self.counts["not_checkable"] += 1
        elif ours:
            self.counts["checked"] += 1
            if theirs is None or not is_stored(self._outlet.sink, ours, theirs):
                self._differs(
                    job, Difference("different" if theirs else "missing", ours.id, ours, theirs)
                )
        elif theirs:
            self._differs(job, Difference("leftover", theirs.id, None, theirs))

    def _differs(self, job: Job, difference: Difference) -> None:
        retry, delay = job.retry, self._outlet.apply_delay
        is_just_accepted = retry and retry.queue == "confirm" and not retry.failed_looks
        if (retry and is_just_accepted and retry.since + delay > self._began) or (
            not job.is_gone and job.position > self._landed
        ):
            self.counts["too_fresh"] += 1
            self.worth_waiting = max(self.worth_waiting, delay)
        else:
            self.counts[difference.kind] += 1
            row = job.position, pickle.dumps(difference)
            self._file.execute("INSERT INTO differences VALUES (?, ?)", row)
