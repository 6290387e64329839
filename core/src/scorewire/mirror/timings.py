"""How long the mirror waits."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass
from itertools import count
from typing import TypeVar

from scorewire.errors import InvalidValue, SinkUnavailable
from scorewire.toolkit.threads import Workers

Result = TypeVar("Result")

_DAY = 86_400.0

in_thread = Workers(limit=32).run
"""For the database and transforms. Not `run_blocking`, whose threads sinks may use up."""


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
    """How long a score waits for its target, or to be confirmed, before it is set aside."""
    call_timeout: float = 300.0
    """For one call of a sink, and for how long a call that was given up on may still land."""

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
        longest = min(self.longest_retry, self.first_retry * 2.0 ** min(max(failures - 1, 0), 60))
        return random.uniform(longest / 2, longest)


def requested_wait(error: BaseException | None) -> float:
    """What the backend asked for, up to a day, so that one absurd header cannot stop a cursor."""
    if isinstance(error, SinkUnavailable) and error.retry_after and error.retry_after > 0:
        return min(error.retry_after, _DAY)
    return 0


async def until_it_works(
    attempt: Callable[[], Awaitable[Result]],
    timings: Timings,
    is_transient: Callable[[Exception], bool],
) -> Result:
    """Repeat after each error that will pass, never sooner than a backend asked."""
    failures = count(1)
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not is_transient(error):
                raise
            wait = requested_wait(error) + timings.backoff(next(failures))
        await asyncio.sleep(wait)
