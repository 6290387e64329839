"""Calling a sink as a mirror would, and comparing its backend with what was sent."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from copy import copy
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from uuid import uuid4

from scorewire.errors import ContractViolation, ScoresRejected, SinkUnavailable, describe
from scorewire.mapping.score import Score
from scorewire.ports import ScoreSink
from scorewire.testing.rules import Finding, brief, require, rule
from scorewire.toolkit.sinks import close, flush

Item = TypeVar("Item")
Held = Mapping[str, Sequence[Score]]

NO_TARGET = (
    "That score has no trace or session, and score_from_row() skips such rows: "
    "reject it in record(), or read it back with Score(...)"
)
_WAITS = 3


class Trial:
    """One run of the check. `expected` is what the backend must hold by now, by id."""

    def __init__(
        self,
        sink: Any,
        recorded: Callable[[], Awaitable[Iterable[Score]]],
        cannot_keep: Collection[str],
        secrets: Collection[str],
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
        self.deleted: dict[str, Score] = {}
        """The stubs of the scores that the backend must no longer hold."""
        self.odd: set[str] = set()
        """The ids of scores that the sink may have cut, cleaned or rounded."""
        self.aliases: dict[tuple[str, object], str] = {}
        """Ids by name and value, for scores that a backend may hold under a digest of the id."""
        self.can_list = False
        self.destination: str | None = None
        self.lookback_days: float | None = None
        self._recorded = recorded
        self._secrets = secrets
        self._largest_call = 0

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
            with self._explaining(batch):
                await self.submit(batch)

    async def submit(self, scores: Sequence[Score]) -> None:
        """`send`, but the sink's errors come out as they are."""
        for batch in self.batches(scores):
            given = list(batch)
            await self.sink.record(given)
            await flush(self.sink)
            require(len(given) == len(batch), "record() changed the list that it was given")
            self._largest_call = max(self._largest_call, len(batch))
            for score in batch:
                self.expected[score.id] = score
                self.deleted.pop(score.id, None)

    @contextmanager
    def _explaining(self, batch: Sequence[Score]) -> Iterator[None]:
        """Adds what was sent to an error, since a backend's reason seldom repeats it."""
        try:
            yield
        except ContractViolation:
            raise
        except Exception as error:
            finding = f"it raised {describe(error).rstrip('.')}"
            reasons = error.reasons if isinstance(error, ScoresRejected) else {}
            if refused := [score for score in batch if score.id in reasons]:
                finding += f". It was sent {_described(refused[0])}"
            blames_the_call = len(refused) in (0, len(batch))
            if blames_the_call and len(batch) > self._largest_call > 0:
                finding += (
                    f". That call had {len(batch):,} scores, the most so far: if the API takes "
                    f"fewer, set max_batch to its limit (it is {self.max_batch})"
                )
            raise Finding(finding) from error

    async def offer(self, odd: Sequence[Score]) -> list[Score]:
        """Send scores that may be refused by name, between two that may not. Returns the taken."""
        ordinary = [self.score(), self.score()]
        refused: set[str] = set()
        for batch in self.batches([ordinary[0], *odd, ordinary[1]]):
            while rest := [score for score in batch if score.id not in refused]:
                with self._explaining(rest):
                    try:
                        await self.submit(rest)
                        break
                    except ScoresRejected as refusal:
                        refused |= _named(refusal, rest)
        for score in ordinary:
            if score.id in refused:
                raise Finding(f"it refused an ordinary one with them: {_described(score)}")
        taken = [score for score in odd if score.id not in refused]
        self.odd |= {score.id for score in taken}
        await self.compare([*ordinary, *taken])
        return taken

    async def delete(self, score: Score) -> None:
        await self.sink.delete(stub := stub_of(score))
        await flush(self.sink)
        self.expected.pop(score.id, None)
        self.deleted[score.id] = stub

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
        with rule("the recorded() that you pass to the check must return the backend's Scores"):
            for score in await self._recorded():
                require(
                    score is not None, "one is None, as from score_from_row() for a skipped row"
                )
                require(hasattr(score, "data_type"), f"one is a {type(score).__name__}")
                held[self.aliases.get((score.name, score.value), score.id)].append(score)
        return dict(held)

    async def compare(self, scores: Iterable[Score], *parts: str) -> None:
        self.compare_with(await self.held(), scores, *parts)

    def compare_with(self, held: Held, scores: Iterable[Score], *parts: str) -> None:
        for score in scores:
            copies = held.get(score.id, [])
            if (count := len(copies)) != 1:
                hint = "" if count or has_target(score) else f". {NO_TARGET}"
                raise Finding(f"the backend holds {count} with the id {brief(score.id)}{hint}")
            for part in filter(self.keeps, parts):
                sent, kept = getattr(score, part), getattr(copies[0], part)
                if sent != kept:
                    raise Finding(f"its {part} {brief(sent)} came back as {brief(kept)}")

    async def compare_all(self) -> None:
        self.compare_all_with(await self.held(), list(self.expected.values()))

    def compare_all_with(self, held: Held, scores: Sequence[Score]) -> None:
        left = sorted(self.deleted.keys() & held.keys())
        require(not left, f"the backend still holds the deleted {brief(left)}")
        self.compare_with(held, scores)
        self.compare_with(held, self.ordinary(scores), "value")

    def ordinary(self, scores: Iterable[Score]) -> list[Score]:
        return [score for score in scores if score.id not in self.odd]

    def readable(self) -> list[Score]:
        """The scores that the sink must be able to read back: those well within its lookback."""
        days = self.lookback_days
        return [s for s in self.expected.values() if not (days and self.is_older(s, 0.95 * days))]

    def is_older(self, score: Score, days: float) -> bool:
        age = datetime.now(UTC) - score.timestamp if score.timestamp else timedelta()
        return age / timedelta(days=1) > days

    def require_no_secret(self, text: str, what: str = "it") -> None:
        require(not any(secret in text for secret in self._secrets), f"{what} shows a secret")


@asynccontextmanager
async def opened(trial: Trial, open_sink: Callable[[], ScoreSink]) -> AsyncIterator[Trial]:
    """The same trial through another sink. Both share what is expected."""
    other = copy(trial)
    with rule("a second sink must open"):
        other.sink = open_sink()
    try:
        yield other
    finally:
        with rule("aclose() must be async, and succeed"):
            await close(other.sink)


async def answer_of(sink: Any, name: str) -> Any:
    """An optional part that is either a value or an async method."""
    part = getattr(sink, name, None)
    if not callable(part):
        return part
    require(inspect.isawaitable(answer := part()), "it is a method that is not async")
    return await answer


async def patiently(call: Callable[[], Awaitable[Item]]) -> Item:
    """Wait as the mirror does when a sink asks for that, since real backends have quotas."""
    for _ in range(_WAITS):
        try:
            return await call()
        except SinkUnavailable as error:
            if error.retry_after is None:
                raise
            await asyncio.sleep(error.retry_after)
    return await call()


def stub_of(score: Score) -> Score:
    """What the mirror has left of a removed score. The removal counts as a revision."""
    kept = score.model_dump(include={"id", "name", "trace_id", "span_id", "session_id"})
    return Score(
        **kept, timestamp=score.timestamp, revision=score.revision + 1, value=0, data_type="NUMERIC"
    )


def edited(score: Score, **changes: Any) -> Score:
    """The next revision. Like a workspace's, it keeps the first one's target and time."""
    return Score(**{**dict(score), "revision": score.revision + 1, **changes})


def has_target(score: Score) -> bool:
    return bool(score.trace_id or score.session_id)


def this_second() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


async def together(*calls: Awaitable[None]) -> None:
    """`gather`, but no call outlives the first failure."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _described(score: Score) -> str:
    others = (pair for pair in score if pair[0] not in ("id", "value", "data_type"))
    parts = ", ".join(f"{name}={brief(part)}" for name, part in others if part)
    return f"the {score.data_type} value {brief(score.value)} ({parts})"


def _named(refusal: ScoresRejected, scores: Sequence[Score]) -> set[str]:
    named = set(refusal.reasons)
    require(
        named and named <= {score.id for score in scores},
        f"its refusal names {brief(list(named))}; name only ids of the scores in that call",
    )
    return named
