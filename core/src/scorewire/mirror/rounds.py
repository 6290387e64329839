"""One round of calls to a sink, and what came of each score."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

from scorewire.errors import ScoresRejected, SinkUnavailable, TargetsMissing
from scorewire.mapping.score import Score
from scorewire.mirror.jobs import Job
from scorewire.toolkit.tasks import running

Call = Callable[[list[Score]], Awaitable[None]]


def round_seconds(patience: float) -> float:
    """For which calls are started before they are settled, and so the most that a crash repeats."""
    return min(1, patience / 4)


class Failure(NamedTuple):
    """A call that the sink did not answer."""

    jobs: list[Job]
    error: SinkUnavailable
    seconds: float
    timed_out: bool


class Round:
    """Makes calls until one fails or the time is up. Its results are whole even if cancelled."""

    def __init__(self, outgoing: Mapping[Job, Score], patience: float) -> None:
        self.outgoing = outgoing
        """Each score as the sink is to get it."""
        self.called: list[Job] = []
        self.accepted: list[Job] = []
        self.rejected: dict[Job, str] = {}
        self.lacking_target: dict[Job, str] = {}
        self.failures: list[Failure] = []
        self.was_cancelled_in_a_call = False
        self.slowest = 0.0
        self._patience = patience
        self._is_over = False

    @property
    def was_answered(self) -> bool:
        return bool(self.accepted or self.rejected or self.lacking_target)

    @property
    def may_land_late(self) -> bool:
        """Whether a call went unanswered. A backend that asks for a pause has answered."""
        is_unanswered = any(not failure.error.retry_after for failure in self.failures)
        return bool(self.called) and (is_unanswered or self.was_cancelled_in_a_call)

    def is_own_fault(self, failure: Failure) -> bool:
        """Whether one score failed by itself. Any other failure counts as an outage."""
        if len(failure.jobs) > 1 or failure.error.retry_after:
            return False
        return self.was_answered or is_suspect(failure.jobs[0])

    @property
    def outage(self) -> Failure | None:
        outages = (failure for failure in self.failures if not self.is_own_fault(failure))
        return max(outages, key=lambda failure: failure.error.retry_after or 0, default=None)

    async def run(
        self,
        call: Call,
        batches: Iterable[list[Job]],
        *,
        concurrency: int,
        first_alone: bool,
        should_stop: Callable[[], bool],
    ) -> None:
        """`first_alone` spares a backend that may be down all calls but one."""
        waiting = deque(batches)
        deadline = time.monotonic() + round_seconds(self._patience)

        async def work() -> None:
            while waiting and not (self._is_over or should_stop()):
                await self._call(call, waiting.popleft(), waiting)
                self._is_over |= time.monotonic() > deadline

        if first_alone and waiting:
            await self._call(call, waiting.popleft(), waiting)
        async with AsyncExitStack() as stack:
            helpers = range(1, min(concurrency, len(waiting)))
            others = [await stack.enter_async_context(running(work())) for _ in helpers]
            await work()
            await asyncio.gather(*others)

    async def _call(self, call: Call, jobs: list[Job], waiting: deque[list[Job]]) -> None:
        self.called += jobs
        started = time.monotonic()
        try:
            await call([self.outgoing[job] for job in jobs])
        except ScoresRejected as refusal:
            named = self.lacking_target if isinstance(refusal, TargetsMissing) else self.rejected
            rest = [job for job in jobs if job.score.id not in refusal.reasons]
            named.update(
                {j: refusal.reasons[j.score.id] for j in jobs if j.score.id in refusal.reasons}
            )
            # In halves after the first time, or a sink that names one bad score at a time would
            # get the whole rest again for each.
            is_first = len(self.rejected) + len(self.lacking_target) == len(jobs) - len(rest)
            middle = 0 if is_first else len(rest) // 2
            waiting.extendleft(half for half in (rest[middle:], rest[:middle]) if half)
        except SinkUnavailable as error:
            timed_out = isinstance(error.__cause__, TimeoutError)
            self.failures.append(Failure(jobs, error, time.monotonic() - started, timed_out))
            self._is_over |= bool(error.retry_after) or not is_suspect(jobs[0])
        except asyncio.CancelledError:
            self.was_cancelled_in_a_call = True
            if (seconds := time.monotonic() - started) > self._patience / 2:  # the caller gave up
                silence = SinkUnavailable(f"the sink did not answer in {seconds:.1f} s")
                self.failures.append(Failure(jobs, silence, seconds, True))
            raise
        else:
            self.accepted += jobs
            self.slowest = max(self.slowest, time.monotonic() - started)


def is_suspect(job: Job) -> bool:
    return bool(job.retry and job.retry.is_suspect)


def in_batches(jobs: Sequence[Job], size: int, most: int, failures: int) -> list[list[Job]]:
    """The calls for up to `most` of these scores. Suspects go last, and one at a time."""
    suspects = [job for job in jobs if job.retry and is_suspect(job)]
    usual = [job for job in jobs if not is_suspect(job)] if suspects else list(jobs)
    if size == 1 and (distance := min(probe_distance(failures), len(usual) - 1)) > 0:
        usual.insert(0, usual.pop(random.randint(1, distance)))
    batches = [usual[start : start + size] for start in range(0, min(most, len(usual)), size)]
    return batches + [[job] for job in suspects]


def probe_distance(failures: int) -> int:
    """How far ahead to pick a score to try first, or 0 to keep the order.

    When a single score keeps failing, either it is at fault or the backend is down. To tell which,
    every second round begins with another. It may lie far ahead, since neighbours may be bad too.
    """
    return int(4 ** (failures // 2 % 6 + 1)) if failures % 2 else 0


class BatchSize:
    """Grows while the sink keeps up, and shrinks until a score that it chokes on is alone."""

    FIRST = 100
    LARGEST = 2000
    _QUICK_SECONDS = 4
    _SLOW_SECONDS = 15

    def __init__(self, patience: float, remembered: int | None) -> None:
        # A caller with little patience gets small batches, so that one ends before it gives up.
        self.scores = remembered or int(min(self.FIRST, max(10, 2 * patience)))
        self._has_shrunk = remembered is not None
        self._patience = patience

    def adapt(self, round_: Round) -> None:
        if outage := round_.outage:
            if not outage.error.retry_after:
                self._shrink(len(outage.jobs) // (10 if outage.timed_out else 2))
        elif round_.slowest > self._SLOW_SECONDS:
            self._shrink(self.scores // 2)
        elif len(round_.accepted) >= self.scores:  # a batch that was not full says nothing
            quick = self._SLOW_SECONDS if self.scores < self.FIRST else self._QUICK_SECONDS
            if (room := min(quick, self._patience / 4) / max(round_.slowest, 0.001)) > 1:
                growth = 2 if self._has_shrunk else min(20, max(2, room))
                self.scores = min(int(self.scores * growth), self.LARGEST)

    def worth_remembering(self) -> int | None:
        return self.scores if self._has_shrunk and self.scores < self.FIRST else None

    def _shrink(self, scores: int) -> None:
        self.scores, self._has_shrunk = max(scores, 1), True
