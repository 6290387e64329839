"""The two ports that a backend's plugin implements."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol, Self, runtime_checkable

from scorewire.mapping.configs import ScoreConfig
from scorewire.mapping.score import Score, as_score


@runtime_checkable
class ScoreSink(Protocol):
    """Keeps one score per id. The last value wins, within one call too.

    A sink may also have `async flush()` if it queues, `async delete(score)`, `delete_delay` in
    seconds if its backend applies writes late, `async aclose()`, and `durable = False` if what
    it takes may not last.
    """

    async def record(self, scores: Sequence[Score], /) -> None:
        """Once this and `flush` return, the backend has accepted every score.

        Raise `ScoresRejected` for scores that it never will accept, and `TargetsMissing` for
        those whose trace or session it lacks so far. Any other exception counts as an outage.
        """


@runtime_checkable
class ScoreConfigStore(Protocol):
    """A backend's definitions of score names."""

    async def names(self) -> Collection[str]:
        """The name of every config that the backend has."""

    async def create(self, config: ScoreConfig, /) -> None:
        """Add a config. Raise `ValueError` for one that the backend will never take."""


class Closing:
    """Gives `async with` to a class that overrides `aclose`."""

    async def aclose(self) -> None:
        """Let go of connections and other resources."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def latest_by_id(scores: Iterable[Score]) -> list[Score]:
    """The last score of each id. Look-alikes, such as evalr's, become Scorewire's `Score`."""
    return list({score.id: score for score in map(as_score, scores)}.values())


async def flush(sink: ScoreSink) -> None:
    if hasattr(sink, "flush"):
        await sink.flush()


async def close(sink_or_store: object) -> None:
    if hasattr(sink_or_store, "aclose"):
        await sink_or_store.aclose()


def delete_delay(sink: ScoreSink) -> float:
    return float(getattr(sink, "delete_delay", None) or 0)
