"""Small parts that most sinks need, and calling a sink's optional ones."""

from collections.abc import Iterable
from typing import Self

from scorewire.mapping.score import Score, as_score
from scorewire.ports import ScoreSink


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
