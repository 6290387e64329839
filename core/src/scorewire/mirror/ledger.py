"""One cursor's bookkeeping: what each reply of a sink means for its position and its lists."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

from scorewire.errors import LogWentBack, ScoresRejected, TargetsMissing
from scorewire.mapping.text import clean_text
from scorewire.mirror import lists
from scorewire.mirror.pacing import Timings, in_thread, until_it_works
from scorewire.mirror.reporting import Reporter
from scorewire.ports import ScoreSink
from scorewire.storage.port import Transaction
from scorewire.toolkit.sinks import delete_delay
from scorewire.workspace.books import (
    LISTS,
    WHOLE_EVENT,
    WITHHELD,
    Action,
    Books,
    Cursor,
    Entry,
    Progress,
    SenderState,
)
from scorewire.workspace.database import key_of
from scorewire.workspace.history import Anchor
from scorewire.workspace.log import Job, Log
from scorewire.workspace.restoring import mark_restored
from scorewire.workspace.watching import announce_write

Result = TypeVar("Result")
Reasoned = list[tuple[Job, str]]

_LONGEST_REASON = 2000
_TRAIL_STEPS = 10


class Opened(NamedTuple):
    books: Books
    log: Transaction


@dataclass
class Outcome:
    """What became of some jobs."""

    accepted: list[Job] = field(default_factory=list)
    outdated: list[Job] = field(default_factory=list)
    withheld: list[Job] = field(default_factory=list)
    """By the transform."""
    rejected: Reasoned = field(default_factory=list)
    targets_missing: Reasoned = field(default_factory=list)
    postponed: Reasoned = field(default_factory=list)
    error: str | None = None
    """Why others are not among these."""

    def add_refused(self, jobs: Iterable[Job], error: ScoresRejected) -> None:
        """Those of the jobs that the error names."""
        named = self.targets_missing if isinstance(error, TargetsMissing) else self.rejected
        reasons = error.reasons
        named += [(job, storable(reasons[job.score.id])) for job in jobs if job.score.id in reasons]

    def refused(self) -> list[Job]:
        return [job for job, _ in self.rejected + self.targets_missing + self.postponed]

    def jobs(self) -> list[Job]:
        return self.accepted + self.outdated + self.withheld + self.refused()

    def without_reasons(self) -> "Outcome":
        return replace(
            self.without_refusals_of(lambda _: True),
            postponed=[(job, WITHHELD) for job, _ in self.postponed],
            error=self.error and WITHHELD,
        )

    def without_refusals_of(self, is_private: Callable[[Job], bool]) -> "Outcome":
        rejected, targets_missing = (
            [(job, WITHHELD if is_private(job) else reason) for job, reason in reasoned]
            for reasoned in (self.rejected, self.targets_missing)
        )
        return replace(self, rejected=rejected, targets_missing=targets_missing)


def storable(reason: object) -> str:
    return clean_text(str(reason)[:_LONGEST_REASON])


class Ledger:
    """Whoever opens it learns if the log is no longer the one that this mirror last saw."""

    def __init__(
        self, log: Log, cursor: Cursor, sink: ScoreSink, timings: Timings, reporter: Reporter
    ) -> None:
        self.log = log
        self.cursor = cursor
        self.timings = timings
        self.reporter = reporter
        self.is_saved = cursor.database is log.database
        self.sink = sink
        self.recoveries = 0
        self._seen, self._seen_at = Anchor(), 0.0

    @contextmanager
    def opened(self, *, writing: bool = False, checked: bool = True) -> Iterator[Opened]:
        seen = self._seen  # before the snapshot, which might not reach what is seen later
        with (
            self.cursor.writing() if writing else self.cursor.reading() as books,
            nullcontext(books.transaction)
            if self.is_saved
            else self.log.database.transaction() as log,
        ):
            if checked and not seen.holds(log):
                raise LogWentBack
            yield Opened(books, log)

    async def persist(self, use_database: Callable[[], Result]) -> Result:
        """Run a blocking use of the database, again while that is locked, full or down."""
        attempt = partial(in_thread, use_database)
        return await until_it_works(attempt, self.timings, self.report_database)

    def report_database(self, error: Exception) -> None:
        self.reporter.failed(error, doing="use its database")

    def see_head(self, log: Transaction) -> int:
        head = log.head()
        self._seen_at = log.now()
        if head != self._seen.seq:
            self._seen = Anchor.at(log, head)
        return head

    def recover(self) -> None:
        """If the log went back, mark it as restored. A cursor that did not go with it replays."""
        seen = self._seen
        with self.opened(checked=False) as (books, log):
            went_back = not seen.holds(log)
            is_adrift = not books.names_its_event() if self.is_saved else went_back
        if not (went_back or is_adrift):
            return
        mark_restored(self.log.database, self._seen_at if went_back else None)
        with self.cursor.writing() as books:
            if is_adrift and not (self.is_saved and books.names_its_event()):
                books.save_position(0)
                books.state.replay_after = None
                books.progress = Progress(books.progress.clock, books.progress.skew)
                for name in LISTS:
                    books.remove(name, [entry.key for entry in books.entries(name)])
        # First, so that a sender in mid-call learns of it one way or the other.
        self.recoveries += 1
        self._seen = Anchor()
        self.reporter.went_back()

    def start(self, after_seq: int | None, *, sending: bool = True) -> tuple[int, SenderState]:
        """Create the cursor if it is new, move it if asked to, and return the head and totals."""
        self.recover()
        with self.opened(writing=True) as (books, log):
            head, was_after = self.see_head(log), books.resume_after
            # Skipping past the head would swallow feedback that is not even given yet.
            books.start_after(was_after if after_seq is None else min(after_seq, head))
            if after_seq is not None:
                books.progress.ahead = {}
            if books.state.replay_after is None and was_after < books.position:
                books.progress.skipped.append([was_after, books.position])
            if sending:
                books.progress.is_transformed = self.log.for_transform
            books.progress.sink = type(self.sink).__name__
            books.progress.can_delete = hasattr(self.sink, "delete")
        announce_write(self.log.database)
        return head, books.state

    def advance(self, opened: Opened, after: int, reached: int) -> bool:
        """Note that the events from `after` to `reached` are dealt with.

        False if somebody moved the cursor meanwhile, since that stands.
        """
        books, progress = opened.books, opened.books.progress
        if books.resume_after != after:
            books.save_position(max(reached, books.position))
            return False
        if reached == after:
            return True
        books.start_after(reached)
        progress.anchor = Anchor.at(opened.log, books.position)
        stretches = ([max(a, reached) if after <= a else a, b] for a, b in progress.skipped)
        progress.skipped = [[a, b] for a, b in stretches if a < b]
        if delay := delete_delay(self.sink):
            trail = progress.trail or [(0, after)]
            if len(trail) > 1 and books.now - trail[-2][0] < delay / _TRAIL_STEPS:
                trail.pop()
            while len(trail) > 1 and trail[1][0] < books.now - delay:
                trail.pop(0)
            progress.trail = [*trail, (books.now, reached)]
        return True

    def settle(self, books: Books, action: Action, outcome: Outcome) -> list[Entry]:
        """Write an outcome into the lists, and return the entries that it sets aside."""
        jobs = outcome.jobs()
        overtaken = lists.take_off(books, action, jobs)
        refused = outcome.refused()
        answered = outcome.accepted + outcome.withheld + refused
        asked = answered if action == "delete" else refused
        earlier = books.find("set_aside", [key_of(job.score.id) for job in asked])
        outranked = lists.outranked(answered, earlier) if action == "delete" else set()
        lists.forget_older(
            books, [(j.seq, j.score.id) for j in answered if j.score.id not in outranked]
        )
        if action == "send":  # a new value cancels a delete
            lists.drop(
                books, "delete", [(j.seq, j.score.id) for j in outcome.accepted], operator.le
            )
            self.schedule(books, lists.displaced_deletes(refused, earlier), at_once=True)
        edited = [job for job in outcome.withheld if job.score.revision]  # may have been sent
        self.schedule(books, [Entry(job.seq, job.score.id, "delete") for job in edited])
        self._note_recent(books, outcome.accepted)
        waiting, given_up = [], []
        due_after: dict[int, float] = {}  # one time for many, so that they stay in the log's order
        for reasoned, patience in (
            (outcome.rejected, 0),
            (outcome.targets_missing, self.timings.target_patience),
            (outcome.postponed, math.inf),
        ):
            for job, reason in reasoned:
                old = job.entry or earlier.get(key_of(job.score.id))
                attempts = old.attempts + 1 if old else 1
                entry = Entry(job.seq, job.score.id, action, attempts, reason)
                since = (old and old.waiting_since) or books.now
                if books.now - since >= patience and job.score.id not in outranked:
                    given_up.append(entry)
                elif entry.key not in overtaken:
                    due = due_after.setdefault(attempts, books.now + self.timings.backoff(attempts))
                    waiting.append(entry._replace(waiting_since=since, due=due))
        books.add(action, waiting)
        lists.set_aside(books, given_up)
        return given_up

    def schedule_removals(self, opened: Opened, removals: list[tuple[int, Entry]]) -> None:
        if not removals:
            return
        lists.forget_older(opened.books, [(seq, entry.score_id) for seq, entry in removals])
        deletes = [entry for _, entry in removals]
        cancelled, _ = lists.superseded(*opened, deletes)
        self.schedule(opened.books, [entry for entry in deletes if entry not in cancelled])

    def schedule(self, books: Books, entries: Sequence[Entry], *, at_once: bool = False) -> None:
        """Make work pending: sends at once, and deletes after the sink's delay if it can delete."""
        last = max((entry.seq for entry in entries), default=0)
        for action, delay in (("send", 0), ("delete", 0 if at_once else delete_delay(self.sink))):
            # A microsecond apart, so that they come in the log's order and each event is read once.
            due = [
                entry._replace(due=books.now + delay - min(last - entry.seq, 10**6) / 10**6)
                for entry in entries
                if entry.action == action
            ]
            if due and action == "delete" and not (at_once or hasattr(self.sink, "delete")):
                self.reporter.cannot_delete(self.sink)
            else:
                books.add("send" if action == "send" else "delete", due)

    def make_due_again(self) -> None:
        """Move what was set aside back to the pending lists."""
        with self.cursor.reading() as books:
            entries = sorted(books.entries("set_aside"))
        for start in range(0, len(entries), 5000):
            self._make_due(entries[start : start + 5000])
        announce_write(self.log.database)

    def _make_due(self, entries: list[Entry]) -> None:
        unreadable = {e: self.log.repaired(e) for e in entries if e.score_id == WHOLE_EVENT}
        with self.cursor.writing() as books:
            # The sender may have settled some of them meanwhile.
            current = books.find("set_aside", [entry.key for entry in entries])
            entries = [entry for entry in entries if current.get(entry.key) == entry]
            books.remove("set_aside", [entry.key for entry in entries])
            self.schedule(books, [new for entry in entries for new in unreadable.get(entry, [])])
            # A delete that was refused has waited for the sink's delay already.
            self.schedule(
                books, [entry for entry in entries if entry not in unreadable], at_once=True
            )

    def _note_recent(self, books: Books, accepted: list[Job]) -> None:
        """What comes from a list is not on the trail, and `verify` must know that it is fresh."""
        listed = [job.score.id for job in accepted if job.entry]
        if listed and (delay := delete_delay(self.sink)):
            books.drop_notes("recent", books.now, len(listed) + 100)
            books.note("recent", dict.fromkeys(listed, books.now + delay))
