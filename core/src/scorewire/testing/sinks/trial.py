"""Calling a sink as a mirror would, and comparing its backend with what was sent."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import uuid4

from scorewire.errors import ContractViolation, ScoresRejected
from scorewire.mapping.score import Score
from scorewire.testing.rules import brief, require
from scorewire.toolkit.sinks import flush

Item = TypeVar("Item")
Held = Mapping[str, Sequence[Score]]


class Trial:
    """One run of the check. `expected` is what the backend must hold by now, by id."""

    def __init__(
        self,
        sink: Any,
        recorded: Callable[[], Awaitable[Iterable[Score]]],
        cannot_keep: Collection[str],
        trace_id: str,
        span_id: str,
        session_id: str,
    ) -> None:
        self.sink = sink
        self.cannot_keep = set(cannot_keep)
        self.trace_id = trace_id
        self.targets: dict[str, dict[str, Any]] = {"trace": {}, "span": {"span_id": span_id}}
        if self.keeps("session_id"):
            self.targets["session"] = {"trace_id": None, "session_id": session_id}
        self.expected: dict[str, Score] = {}
        self.deleted: set[str] = set()
        self.odd: set[str] = set()
        """The ids of scores that the sink may have cut, cleaned or rounded."""
        self.aliases: dict[tuple[str, object], str] = {}
        """Ids by name and value, for scores that a backend may hold under a digest of the id."""
        self._recorded = recorded

    @property
    def max_batch(self) -> int | None:
        return getattr(self.sink, "max_batch", None)

    @property
    def concurrency(self) -> int:
        return getattr(self.sink, "concurrency", None) or 1

    def keeps(self, part: str) -> bool:
        return part not in self.cannot_keep

    def score(self, **fields: Any) -> Score:
        usual = {"id": str(uuid4()), "name": "check.score", "value": 1, "data_type": "NUMERIC"}
        return Score(**{**usual, "trace_id": self.trace_id, **fields})

    def batches(self, scores: Sequence[Score]) -> list[Sequence[Score]]:
        size = self.max_batch or len(scores) or 1
        return [scores[start : start + size] for start in range(0, len(scores), size)]

    async def send(self, scores: Sequence[Score]) -> None:
        for batch in self.batches(scores):
            given = list(batch)
            await self.sink.record(given)
            await flush(self.sink)
            require(len(given) == len(batch), "record() changed the list that it was given")
            self.expected |= {score.id: score for score in batch}
            self.deleted -= {score.id for score in batch}

    async def offer(self, odd: Sequence[Score]) -> list[Score]:
        """Send scores that may be refused by name, between two that may not. Returns the taken."""
        ordinary = [self.score(), self.score()]
        refused: set[str] = set()
        for batch in self.batches([ordinary[0], *odd, ordinary[1]]):
            while rest := [score for score in batch if score.id not in refused]:
                try:
                    await self.send(rest)
                    break
                except ScoresRejected as refusal:
                    refused |= _named(refusal, rest)
        require(refused.isdisjoint(s.id for s in ordinary), "it refused an ordinary one with them")
        taken = [score for score in odd if score.id not in refused]
        self.odd |= {score.id for score in taken}
        await self.compare([*ordinary, *taken])
        return taken

    async def delete(self, score: Score) -> None:
        await self.sink.delete(score)
        await flush(self.sink)
        self.expected.pop(score.id, None)
        self.deleted.add(score.id)

    async def delete_or_refuse(self, score: Score) -> None:
        try:
            await self.delete(score)
        except ScoresRejected as refusal:
            _named(refusal, [score])

    async def in_parallel(
        self, call: Callable[[Item], Awaitable[None]], items: Iterable[Item]
    ) -> None:
        """With as many calls in flight as the sink allows."""
        waiting = iter(items)

        async def work() -> None:
            for item in waiting:
                await asyncio.sleep(0)
                await call(item)

        await together(*(work() for _ in range(self.concurrency)))

    async def round_trip(self, scores: Sequence[Score], *parts: str) -> None:
        await self.send(scores)
        await self.compare({score.id: score for score in scores}.values(), *parts)

    async def held(self) -> Held:
        held = defaultdict(list)
        for score in await self._recorded():
            held[self.aliases.get((score.name, score.value), score.id)].append(score)
        return dict(held)

    async def compare(self, scores: Iterable[Score], *parts: str) -> None:
        self.compare_with(await self.held(), scores, *parts)

    def compare_with(self, held: Held, scores: Iterable[Score], *parts: str) -> None:
        for score in scores:
            copies = held.get(score.id, [])
            if (count := len(copies)) != 1:
                raise ContractViolation(f"the backend holds {count} with the id {brief(score.id)}")
            for part in filter(self.keeps, parts):
                sent, kept = getattr(score, part), getattr(copies[0], part)
                if sent != kept:
                    raise ContractViolation(f"its {part} {brief(sent)} came back as {brief(kept)}")

    async def compare_all(self) -> None:
        self.compare_all_with(await self.held())

    def compare_all_with(self, held: Held) -> None:
        left = sorted(self.deleted & held.keys())
        require(not left, f"the backend still holds the deleted {brief(left)}")
        self.compare_with(held, self.expected.values())
        self.compare_with(held, self.ordinary(), "value")

    def ordinary(self) -> list[Score]:
        return [score for score in self.expected.values() if score.id not in self.odd]


def edited(score: Score, **changes: Any) -> Score:
    """The next revision. Like a workspace's, it keeps the first one's target and time."""
    return Score(**{**dict(score), "revision": score.revision + 1, **changes})


def this_second() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


async def together(*calls: Awaitable[None]) -> None:
    """`gather`, but no call outlives the first failure."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _named(refusal: ScoresRejected, scores: Sequence[Score]) -> set[str]:
    named = set(refusal.reasons)
    require(
        named and named <= {score.id for score in scores},
        f"its refusal names {brief(list(named))}; name only ids of the scores in that call",
    )
    return named
