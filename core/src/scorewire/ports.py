"""The two ports that a backend's plugin implements."""

from collections.abc import Collection, Sequence
from typing import Protocol, runtime_checkable

from scorewire.mapping.configs import ScoreConfig
from scorewire.mapping.score import Score


@runtime_checkable
class ScoreSink(Protocol):
    """Keeps one score per id. The last value wins, within one call too.

    The other parts are optional, and docs/writing-a-plugin.md has their rules:

    - Writing: `async flush()`, `async delete(score)`, `async aclose()`, `max_batch`,
      `concurrency`, `delete_delay`, `seconds_per_delete`, `durable` and `destination`.
    - Reading back: `read_scores(*, since=None)`, `async fetch(scores)`, `as_stored(score)`,
      `seconds_per_fetch` and `lookback_days`.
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
