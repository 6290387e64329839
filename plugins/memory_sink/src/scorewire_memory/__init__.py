"""A sink and a config store that keep what they get in a dict, for tests and previews."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from scorewire import (
    Closing,
    InvalidValue,
    Score,
    ScoreConfig,
    from_options,
    hookimpl,
    latest_by_id,
)

__all__ = ["InMemoryScoreConfigStore", "InMemoryScoreSink"]


class InMemoryScoreSink(Closing):
    """Holds the last score of each id in `scores`."""

    durable = False
    destination = "memory"

    def __init__(self) -> None:
        self.scores: dict[str, Score] = {}

    async def record(self, scores: Sequence[Score], /) -> None:
        self.scores.update({score.id: score for score in latest_by_id(scores)})

    async def delete(self, score: Score, /) -> None:
        self.scores.pop(score.id, None)

    async def flush(self) -> None:
        """Nothing is queued."""

    def as_stored(self, score: Score, /) -> Score:
        return score

    async def read_scores(self, *, since: datetime | None = None) -> AsyncIterator[Score]:
        for score in list(self.scores.values()):
            if since is None or score.timestamp is None or score.timestamp >= since:
                yield score


class _Configs(dict[str, ScoreConfig]):
    """Configs by name, which is also a store's optional method `configs()`."""

    async def __call__(self) -> list[ScoreConfig]:
        return list(self.values())


class InMemoryScoreConfigStore(Closing):
    """Holds each config by name in `configs`."""

    def __init__(self) -> None:
        self.configs = _Configs()

    async def names(self) -> list[str]:
        return list(self.configs)

    async def create(self, config: ScoreConfig, /) -> None:
        if config.name in self.configs:
            raise InvalidValue(f"a score config {config.name!r} exists already")
        self.configs[config.name] = config


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> InMemoryScoreSink:
    return from_options(InMemoryScoreSink, options)


@hookimpl
def scorewire_config_store(options: Mapping[str, Any]) -> InMemoryScoreConfigStore:
    return from_options(InMemoryScoreConfigStore, options)
