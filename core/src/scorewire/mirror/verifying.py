"""Comparing what a cursor has delivered with what its backend holds, and mending that."""

import math
import pickle
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from scorewire.errors import InvalidValue, StorageError
from scorewire.mapping.score import Score
from scorewire.mapping.transforms import Transform, transformed
from scorewire.mirror.ledger import Ledger
from scorewire.mirror.pacing import in_thread
from scorewire.toolkit.sinks import delete_delay
from scorewire.workspace.books import LISTS, WHOLE_EVENT, Books, Entry, require_cursor
from scorewire.workspace.database import PAGE_LENGTH
from scorewire.workspace.log import Job, outdated_among, removed_at

Kind = Literal["missing", "different", "leftover"]
OnProgress = Callable[[str, int, int | None], None]
"""Takes a stage, a count and any total."""

_NAMED = 100
_SHORTEST_CUT = 100
_FEWEST_PLACES = 2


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
    """The standing scores that the cursor has delivered."""
    missing: int = 0
    different: int = 0
    leftover: int = 0
    """Removed here, and still there."""
    too_fresh: int = 0
    """Those that differ, but changed within the sink's `delete_delay`."""
    awaiting_delete: int = 0
    """Removed here and still there, but the cursor has yet to send their deletes."""
    first: tuple[Difference, ...] = ()
    """The first 100."""

    @property
    def total(self) -> int:
        return self.missing + self.different + self.leftover


class Comparison:
    """The backend's scores wait in a temporary file, so that memory stays flat."""

    def __init__(
        self,
        ledger: Ledger,
        transform: Transform | None,
        since: datetime | None,
        repair: bool,
        on_difference: Callable[[Difference], None],
        on_progress: OnProgress,
    ) -> None:
        self._ledger, self._transform, self._since, self._repair = ledger, transform, since, repair
        self._on_difference, self._on_progress = on_difference, on_progress
        self._counts: Counter[str] = Counter()
        self._first: list[Difference] = []

    async def run(self, pages: AsyncIterator[list[Score]]) -> Differences:
        # Closed only on success: a thread may outlive a cancelled call, and still be using it.
        self._file = sqlite3.connect("", check_same_thread=False)
        try:
            await in_thread(self._begin)
            listed = 0
            async for page in pages:
                await in_thread(self._hold, page)
                self._on_progress("Listing", listed := listed + len(page), None)
            steps = self._compare()
            while await in_thread(next, steps, False):
                pass
        except sqlite3.Error as error:
            raise StorageError(
                f"cannot keep the backend's scores in a temporary file: {error}; "
                "free some space, or point TMPDIR at a larger disk"
            ) from error
        self._file.close()
        return Differences(**self._counts, first=tuple(self._first))

    def _begin(self) -> None:
        """Only what was delivered before the listing began can be expected in it."""
        self._file.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE held (id BLOB PRIMARY KEY, score);"
            "CREATE TABLE listed (id BLOB PRIMARY KEY)"
        )
        with self._ledger.cursor.reading() as books:
            require_cursor(books.transaction, books.cursor)
            if self._repair and books.progress.is_transformed and self._transform is None:
                raise InvalidValue(
                    f"the cursor {books.cursor!r} is mirrored through a transform, and a repair "
                    "without it would send what that keeps back; give this mirror the same one"
                )
            self._began, self._after = books.now, books.resume_after
            self._skipped = books.progress.skipped
            long_ago = books.now - delete_delay(self._ledger.sink)
            is_recent = books.progress.trail and books.progress.trail[-1][0] > long_ago
            trail = books.progress.trail if is_recent else []
            self._settled = [self._after, *(seq for at, seq in trail if at <= long_ago)][-1]
            self._excuse_listed(books)

    def _excuse_listed(self, books: Books) -> None:
        unreadable = (e.seq for e in books.entries("set_aside") if e.score_id == WHOLE_EVENT)
        self._skipped += [[seq - 1, seq] for seq in unreadable]
        ids = ((entry.score_id.encode(),) for entry in books.entries(*LISTS))
        self._file.executemany("INSERT OR IGNORE INTO listed VALUES (?)", ids)

    def _hold(self, scores: list[Score]) -> None:
        rows = [(score.id.encode(), pickle.dumps(score)) for score in scores]
        self._file.executemany("INSERT OR IGNORE INTO held VALUES (?, ?)", rows)

    def _compare(self) -> Iterator[bool]:
        """A page at each step, so that it can be cancelled."""
        log, after = self._ledger.log, 0
        with self._ledger.cursor.reading() as books:
            self._excuse_listed(books)
            # Counted first, since a newer value of the id may stand here.
            owed = (e.score_id for e in books.entries(*LISTS) if e.action == "delete")
            self._counts["awaiting_delete"] += sum(self._take_held(i) is not None for i in owed)
        while after < self._after:
            page = log.page(after, self._after)
            with log.database.transaction() as transaction:
                outdated = outdated_among(transaction, page.jobs)
            self._check_sent([j for j in page.jobs if (j.seq, j.score.id) not in outdated])
            self._on_progress("Comparing", after := page.last, self._after)
            yield True
        with closing(self._file.execute("SELECT score FROM held")) as unmatched:
            while rows := unmatched.fetchmany(PAGE_LENGTH):
                self._check_removed([pickle.loads(score) for (score,) in rows])
                yield True

    def _check_sent(self, jobs: list[Job]) -> None:
        differing = []
        for job in jobs:
            theirs = self._take_held(job.score.id)
            if (ours := self._delivered(job)) is None:
                continue
            self._counts["checked"] += 1
            if theirs is None or not _agree(ours, theirs):
                kind: Kind = "missing" if theirs is None else "different"
                differing.append((job.seq, Difference(kind, ours.id, ours, theirs)))
        if (differing := self._report(differing)) and self._repair:
            with self._ledger.cursor.writing() as books:
                books.note("raised", _leads(books, [found for _, found in differing]))
                self._ledger.schedule(books, [Entry(s, d.score_id, "send") for s, d in differing])

    def _take_held(self, score_id: str) -> Score | None:
        key = [score_id.encode()]
        found = self._file.execute("SELECT score FROM held WHERE id = ?", key).fetchall()
        self._file.execute("DELETE FROM held WHERE id = ?", key)
        return pickle.loads(found[0][0]) if found else None

    def _check_removed(self, scores: list[Score]) -> None:
        log = self._ledger.log
        own = log.database.workspace_id
        theirs = {s.id: s for s in scores if s.source.get("workspace_id", own) == own}
        with log.database.transaction() as transaction:
            removals = removed_at(transaction, list(theirs))
        sent = {i: s for i, s in removals.items() if s <= self._after and self._was_passed_on(s, i)}
        self._counts["awaiting_delete"] += len(removals) - len(sent)
        leftovers = self._report(
            (seq, Difference("leftover", score_id, None, theirs[score_id]))
            for score_id, seq in sent.items()
        )
        if leftovers and self._repair and hasattr(self._ledger.sink, "delete"):
            deletes = log.add_stubs([theirs[found.score_id] for _, found in leftovers])
            with self._ledger.cursor.writing() as books:
                self._ledger.schedule(books, deletes, at_once=True)

    def _delivered(self, job: Job) -> Score | None:
        """The score as the sink got it, if it did."""
        score = job.score
        if self._since and not (score.timestamp and score.timestamp >= self._since):
            return None
        if not self._was_passed_on(job.seq, score.id):
            return None
        with suppress(InvalidValue):
            return transformed(self._transform, score) if self._transform else score
        return None

    def _was_passed_on(self, seq: int, score_id: str) -> bool:
        listed = self._file.execute("SELECT 1 FROM listed WHERE id = ?", [score_id.encode()])
        return not listed.fetchall() and not any(a < seq <= b for a, b in self._skipped)

    def _report(self, found: Iterable[tuple[int, Difference]]) -> list[tuple[int, Difference]]:
        """Returns those that are old enough to count."""
        found, old = list(found), []
        if not found:
            return []
        with self._ledger.cursor.reading() as books:
            fresh_until = books.notes("recent", [each.score_id for _, each in found])
        for seq, difference in found:
            if seq > self._settled or fresh_until.get(difference.score_id, 0) > self._began:
                self._counts["too_fresh"] += 1
                continue
            self._counts[difference.kind] += 1
            if len(self._first) < _NAMED:
                self._first.append(difference)
            self._on_difference(difference)
            old.append((seq, difference))
        return old


def _leads(books: Books, differences: list[Difference]) -> dict[str, float]:
    """Enough to outrank a change made by now, where a revision counts as a millisecond."""
    changed = [(each.ours, each.theirs) for each in differences if each.ours and each.theirs]
    earlier = books.notes("raised", [ours.id for ours, _ in changed])
    return {
        ours.id: 1
        + max(
            earlier.get(ours.id, 0),
            theirs.revision - ours.revision,
            math.ceil(1000 * (books.wall_clock - ours.timestamp.timestamp()))
            if ours.timestamp
            else 0,
        )
        for ours, theirs in changed
    }


def _agree(ours: Score, theirs: Score) -> bool:
    """Allowing for what backends do to a value: rounding it, cutting it, or taking NUL out."""
    sent, kept = ours.value, theirs.value
    if isinstance(sent, str) or isinstance(kept, str):
        is_same = isinstance(sent, str) and isinstance(kept, str) and _same_text(sent, kept)
    else:
        is_same = math.isclose(sent, kept, rel_tol=1e-7, abs_tol=1e-300) or any(
            round(sent, places) == kept for places in range(_FEWEST_PLACES, 13)
        )
    return is_same and _same_text(ours.explanation or "", theirs.explanation or "")


def _same_text(sent: str, kept: str) -> bool:
    sent, kept = (text.replace("\0", "").replace("\ufffd", "").strip() for text in (sent, kept))
    kept_part = kept.removesuffix("…").removesuffix("...")
    return sent == kept or (len(kept_part) >= _SHORTEST_CUT and sent.startswith(kept_part))
