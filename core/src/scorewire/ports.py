"""The two ports that a backend's plugin implements."""

from collections.abc import Collection, Sequence
from typing import Protocol, runtime_checkable

from scorewire.mapping.configs import ScoreConfig
from scorewire.mapping.score import Score


@runtime_checkable
class ScoreSink(Protocol):
    """Keeps one score per id. The last value wins, within one call too.

    A sink may also have `async flush()` if it queues, `async delete(score)`, `delete_delay` in
    seconds if its backend applies writes late, `async aclose()`, and `durable = False` if what
    it takes may not last. `max_batch` limits the scores in one call, `concurrency` allows several
    calls in flight, and `read_scores(*, since=None)` iterates over what the backend holds.
    `seconds_per_delete` is the pace at which the backend works off its deletes.
    """

    async def record(self, scores: Sequence[Score], /) -> None:
        """Once this and `flush` return, the backend has accepted every score.

        Raise `ScoresRejected` for scores that it never will accept, and `TargetsMissing` for
        those whose trace or session it lacks so far. Any other exception counts as an outage.
        """


@runtime_checkable
class ScoreConfigStore(Protocol):
    """A backend's definitions of score names. It may also have `async configs()`."""

    async def names(self) -> Collection[str]:
        """The name of every config that the backend has."""

    async def create(self, config: ScoreConfig, /) -> None:
        """Add a config. Raise `ValueError` for one that the backend will never take."""
