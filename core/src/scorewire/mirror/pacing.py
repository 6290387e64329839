"""How long the mirror waits, and how much it does at once."""

import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass
from typing import TypeVar

import tenacity

from scorewire.errors import InvalidValue, LeaseLost, SinkUnavailable, WorkspaceClosed
from scorewire.toolkit.threads import Workers

Result = TypeVar("Result")

ROUND_SECONDS = 1
"""For which calls are started before their results are written down."""
_DAY = 86_400.0

in_thread = Workers(limit=32).run
"""For the database. Not `run_blocking`, whose threads sinks may use up."""


@dataclass(frozen=True)
class Timings:
    """The mirror's intervals, in seconds."""

    poll: float = 0.1
    """At most, between looks for what other processes wrote."""
    lease: float = 5.0
    """From a sender's last sign of life until another may take over."""
    first_retry: float = 0.1
    longest_retry: float = 10.0
    target_patience: float = 3600.0
    """How long a score waits for its trace or session before it is set aside."""
    call_timeout: float = 300.0
    """For one call of a sink, in case it has no timeout of its own."""

    def __post_init__(self) -> None:
        if not all(0 < seconds < math.inf for seconds in astuple(self)):
            raise InvalidValue("every timing must be a positive number of seconds")

    @property
    def heartbeat(self) -> float:
        return self.lease / 2

    @property
    def recheck(self) -> float:
        """Between looks for the rarer news from other processes, such as a retry or a rewind."""
        return self.poll * 25

    @property
    def standby(self) -> float:
        """Between looks at a lease that another process holds."""
        return min(self.poll * 5, self.lease / 5)

    def backoff(self, failures: int) -> float:
        longest = min(self.longest_retry, self.first_retry * 2.0 ** min(failures - 1, 60))
        return random.uniform(longest / 2, longest)


@dataclass
class Goal:
    """How far to go, and how long the caller waits for any progress. Following has no limits."""

    until: float = math.inf
    patience: float = math.inf
    on_commit: Callable[[], None] = lambda: None


def requested_wait(error: BaseException | None) -> float:
    """What the backend asked for, up to a day, so that one absurd header cannot stop a cursor."""
    if isinstance(error, SinkUnavailable) and error.retry_after and error.retry_after > 0:
        return min(error.retry_after, _DAY)
    return 0


async def until_it_works(
    attempt: Callable[[], Awaitable[Result]],
    timings: Timings,
    on_failure: Callable[[Exception], None],
) -> Result:
    """Repeat with jittered back-off, never sooner than the backend asked."""

    def is_passing(error: BaseException) -> bool:
        if not isinstance(error, Exception) or isinstance(error, LeaseLost | WorkspaceClosed):
            return False
        on_failure(error)
        return True

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return requested_wait(error) + timings.backoff(state.attempt_number)

    async def call() -> Result:
        return await attempt()

    return await tenacity.AsyncRetrying(retry=tenacity.retry_if_exception(is_passing), wait=wait)(
        call
    )


class BatchSize:
    """Grows while the sink keeps up, and shrinks so that a slow or flaky one still gets on.

    A caller with little `patience` gets small batches, so that one ends before it gives up.
    """

    FIRST = 100
    LARGEST = 2000
    _QUICK_SECONDS = 4
    _SLOW_SECONDS = 15

    def __init__(self, patience: float, remembered: int | None) -> None:
        self.scores = remembered or int(min(self.FIRST, max(10, 2 * patience)))
        self.has_shrunk = remembered is not None
        self._patience = patience

    def succeeded(self, seconds: float, *, was_full: bool) -> None:
        quick = self._SLOW_SECONDS if self.scores < self.FIRST else self._QUICK_SECONDS
        room = min(quick, self._patience / 4) / max(seconds, 0.001)
        if seconds > self._SLOW_SECONDS:
            self.shrink_below(self.scores)
        elif was_full and room > 1:  # a batch that was not full says nothing of a larger one
            growth = 2 if self.has_shrunk else min(20, max(2, room))
            self.scores = min(int(self.scores * growth), self.LARGEST)

    def shrink_below(self, scores: int, by: int = 2) -> None:
        self.scores = max(min(scores, self.scores) // by, 1)
        self.has_shrunk = True

    def worth_remembering(self) -> int | None:
        return self.scores if self.has_shrunk and self.scores < self.FIRST else None
