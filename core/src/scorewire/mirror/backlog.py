"""The scores that a sender has read and not yet settled, and which of them to try next."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from scorewire.errors import ScoresRejected, SinkUnavailable
from scorewire.mirror.ledger import Outcome, storable
from scorewire.mirror.outlet import Reply
from scorewire.workspace.books import Entry
from scorewire.workspace.history import History
from scorewire.workspace.log import Job, Page

KEEPS_FAILING = "it fails while others succeed: "
_LONE_TRIES = 4
_PARTS = 8
_MOST_CALLS_PER_LANE = 64
_MOST_BYTES = 32_000_000


@dataclass
class Parcel:
    """Jobs that go in one call, or in as few as their size allows."""

    jobs: list[Job]
    was_refused: bool = False
    """They are the rest of a call that the sink rejected."""
    failed_at: int | None = None
    """The number of answered calls when these first failed."""
    failed_alone_at: int = 0
    lone_failures: int = 0

    @property
    def is_listed(self) -> bool:
        return self.jobs[0].entry is not None

    @property
    def is_plain(self) -> bool:
        return (
            not self.was_refused and self.failed_at is None and not is_known_to_fail(self.jobs[0])
        )


def is_known_to_fail(job: Job) -> bool:
    return job.entry is not None and job.entry.reason.startswith(KEEPS_FAILING)


class Backlog:
    """The log's work from the cursor's position to `read_to`, and the pending work that is due."""

    def __init__(self, after: int, history: History, ahead: dict[str, str]) -> None:
        self.after = self.read_to = after
        self.history = history
        self._parcels: deque[Parcel] = deque()
        self._pages: deque[Page] = deque()
        self._done = defaultdict(int, {int(seq): int(bits, 16) for seq, bits in ahead.items()})
        self._answers = 0
        self._was_listed = True

    def has_room_for(self, scores: int) -> int:
        """How many more it takes to have this many from the log that are not under suspicion."""
        if sum(page.size for page in self._pages) > _MOST_BYTES:
            return 0
        return max(
            0,
            scores
            - sum(len(p.jobs) for p in self._parcels if not (p.lone_failures or p.is_listed)),
        )

    def listed(self) -> tuple[set[str], bool]:
        """The ids of the pending work that it holds, and whether all are under suspicion."""
        parcels = [parcel for parcel in self._parcels if parcel.is_listed]
        ids = {job.score.id for parcel in parcels for job in parcel.jobs}
        return ids, all(parcel.lone_failures for parcel in parcels)

    def add_page(self, page: Page) -> bool:
        """False if it has nothing to send, so that the cursor should move before more is read."""
        jobs, page.jobs = page.jobs, []
        if done := self._done:
            jobs = [job for job in jobs if not done.get(job.seq, 0) >> job.place & 1]
        self._add(jobs)
        self._pages.append(page)
        self.read_to = page.last
        return bool(jobs)

    def add_listed(self, jobs: list[Job]) -> None:
        self._add([job for job in jobs if not is_known_to_fail(job)])
        self._parcels += [Parcel([job]) for job in jobs if is_known_to_fail(job)]

    def take(self, size: int, lanes: int, max_batch: int | None, *, probing: bool) -> list[Parcel]:
        """One round's calls. They are of one kind, since a listed score may be in the log too."""
        # The kinds take turns, so that neither starves the other.
        self._parcels = deque(sorted(self._parcels, key=lambda p: p.is_listed == self._was_listed))
        self._was_listed = bool(self._parcels) and self._parcels[0].is_listed
        taken: list[Parcel] = []
        room, most_calls = size * lanes, 1 if probing else _MOST_CALLS_PER_LANE * lanes
        while self._parcels and room > 0 and len(taken) < most_calls:
            first, count = self._parcels[0], min(room, size, max_batch or size)
            if taken and first.is_listed != taken[0].is_listed:
                break
            taken.append(replace(first, jobs=first.jobs[:count]))
            room -= len(taken[-1].jobs)
            del first.jobs[:count]
            if not first.jobs:
                self._parcels.popleft()
        return taken

    def put_back(self, parcels: list[Parcel], replies: dict[int, Reply], outcome: Outcome) -> None:
        """Add what the replies settle to the outcome, and keep the rest for another round."""
        answers_before = self._answers
        self._answers += sum(not isinstance(r, SinkUnavailable) for r in replies.values())
        again: list[Parcel] = []
        failed: list[tuple[Parcel, SinkUnavailable]] = []
        for number, parcel in enumerate(parcels):
            reply = replies.get(number)
            if number not in replies:
                again.append(parcel)
            elif reply is None:
                outcome.accepted += parcel.jobs
            elif isinstance(reply, ScoresRejected):
                again += _rest_of(parcel, reply, outcome)
            else:
                parcel.failed_at = answers_before if parcel.failed_at is None else parcel.failed_at
                if len(parcel.jobs) > 1 or reply.retry_after:
                    again.append(parcel)
                else:
                    failed.append((parcel, reply))
        self._parcels.extendleft(reversed(again))
        for parcel, error in failed:
            self._failed_alone(parcel, error, outcome)
        if any(parcels[n].lone_failures > 1 and reply is None for n, reply in replies.items()):
            self._forgive()
        for job in outcome.jobs():
            if job.entry is None:
                self._done[job.seq] |= 1 << job.place

    def passable(self) -> tuple[int, list[tuple[int, Entry]], list[Entry], dict[str, str]]:
        """How far the cursor may go; all removals; the unreadable events so far; and `ahead`."""
        unsent = [parcel.jobs[0].seq - 1 for parcel in self._parcels if not parcel.is_listed]
        reached = min(unsent, default=self.read_to)
        pages = self._pages
        return (
            reached,
            [each for page in pages for each in page.removals],
            [
                each
                for page in pages
                for each in page.unreadable
                if self.after < each.seq <= reached
            ],
            {str(seq): f"{bits:x}" for seq, bits in self._done.items() if seq > reached},
        )

    def passed(self, reached: int) -> None:
        self.after = reached
        self._done = defaultdict(int, {seq: b for seq, b in self._done.items() if seq > reached})
        for page in self._pages:  # a score that holds the cursor holds up no delete
            page.removals = []
        while self._pages and self._pages[0].last <= reached:
            self._pages.popleft()

    def _add(self, jobs: list[Job]) -> None:
        if not jobs:
            return
        last, new = self._parcels[-1] if self._parcels else None, Parcel(jobs)
        if last and last.is_plain and last.is_listed == new.is_listed:
            last.jobs += jobs
        else:
            self._parcels.append(new)

    def _failed_alone(self, parcel: Parcel, error: SinkUnavailable, outcome: Outcome) -> None:
        """Tell a score that the sink chokes on from an outage, by trying others in between."""
        [job] = parcel.jobs
        if not parcel.lone_failures:
            parcel.failed_alone_at = self._answers
        parcel.lone_failures += 1
        others_succeed = self._answers > parcel.failed_alone_at or (
            # No other is left to try, but they succeeded once they were without this one.
            is_a_bug(error)
            and self._answers > (parcel.failed_at or 0)
            and all(other.lone_failures for other in self._parcels)
        )
        if is_known_to_fail(job) or (parcel.lone_failures >= _LONE_TRIES and others_succeed):
            outcome.postponed.append((job, storable(f"{KEEPS_FAILING}{error}")))
        elif parcel.lone_failures % 2:  # twice in a row, which a merely flaky sink lets through
            self._parcels.appendleft(parcel)
        else:
            self._parcels.append(parcel)
            # Its neighbours may well be of its kind, so the next try is of a distant score.
            if last := next((p for p in reversed(self._parcels) if len(p.jobs) > 1), None):
                self._parcels.appendleft(replace(last, jobs=[last.jobs.pop()]))

    def _forgive(self) -> None:
        """A suspect got through, so it was an outage, and the others need not go one by one."""
        jobs = [job for parcel in self._parcels for job in parcel.jobs]
        self._parcels.clear()
        self._add(sorted((job for job in jobs if not job.entry), key=lambda job: job.seq))
        self.add_listed([job for job in jobs if job.entry])


def is_a_bug(error: SinkUnavailable) -> bool:
    """An exception that the sink did not mean to raise, and that no network would cause."""
    cause = error.__cause__
    return isinstance(cause, Exception) and not isinstance(cause, OSError)


def _rest_of(parcel: Parcel, error: ScoresRejected, outcome: Outcome) -> Iterable[Parcel]:
    outcome.add_refused(parcel.jobs, error)
    rest = [job for job in parcel.jobs if job.score.id not in error.reasons]
    # A sink that names one bad score at a time would get the whole rest again for each.
    step = -(-len(rest) // _PARTS) if parcel.was_refused else len(rest)
    return [Parcel(rest[at : at + step], was_refused=True) for at in range(0, len(rest), step or 1)]
