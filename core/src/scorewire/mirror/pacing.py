"""How long the mirror waits, and how much it sends at once."""

import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass
from typing import TypeVar

import tenacity

from scorewire.errors import InvalidValue, LeaseLost, SinkUnavailable, WorkspaceClosed

Result = TypeVar("Result")

_DAY = 86_400.0


@dataclass(frozen=True)
class Timings:
    """The mirror's intervals, in seconds."""

    poll: float = 0.1
    """Between looks for what other processes wrote."""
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
        return self.lease / 5

    @property
    def recheck(self) -> float:
        """Between looks for the rarer news from other processes, such as a retry or a rewind."""
        return self.poll * 10

    def backoff(self, failures: int) -> float:
        longest = min(self.longest_retry, self.first_retry * 2.0 ** min(failures - 1, 60))
        return random.uniform(longest / 2, longest)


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
    """Grows while the sink keeps up, and shrinks so that a slow or flaky one still gets on."""

    _FIRST = 100
    _LARGEST = 2000
    _INSTANT_SECONDS = 0.25
    _QUICK_SECONDS = 4
    _SLOW_SECONDS = 15

    def __init__(self) -> None:
        self.scores = self._FIRST
        self._has_shrunk = False

    def succeeded(self, scores: int, seconds: float) -> None:
        if seconds > self._SLOW_SECONDS:
            self.shrink()
        elif scores < self.scores:
            return  # a batch that was not full says nothing of a larger one
        elif seconds < self._INSTANT_SECONDS and not self._has_shrunk:
            self.scores = self._LARGEST
        elif seconds < self._QUICK_SECONDS or scores < self._FIRST:
            self.scores = min(2 * self.scores, self._LARGEST)

    def shrink(self) -> None:
        self.scores = max(self.scores // 2, 1)
        self._has_shrunk = True
