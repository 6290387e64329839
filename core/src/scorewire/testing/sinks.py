"""The contract of a score sink."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from uuid import uuid4

from scorewire.errors import InvalidValue
from scorewire.mapping.score import DATA_TYPES, Score, ScoreDataType, ScoreValue
from scorewire.ports import ScoreSink
from scorewire.testing.rules import require, rule
from scorewire.toolkit.sinks import delete_delay, flush

_OPTIONAL_PARTS = ("trace_id", "span_id", "session_id", "timestamp", "metadata")
_LARGE_BATCH = 1200
_SAMPLES: dict[ScoreDataType, tuple[ScoreValue, ...]] = {
    "NUMERIC": (4.0, 0.0, -2.5),
    "BOOLEAN": (True, False),
    "CATEGORICAL": ("helpful", "1"),
    "TEXT": ("It answered the question.",),
}
_UNICODE = 'Größe 品質 😀 "quoted" \\ \'; --\nsecond line'


async def check_score_sink(
    sink: ScoreSink,
    recorded: Callable[[], Awaitable[Iterable[Score]]],
    *,
    cannot_keep: Collection[str] = (),
    trace_id: str | None = None,
    span_id: str | None = None,
    session_id: str | None = None,
) -> None:
    """Raise `ContractViolation`, stating the rule, unless the sink keeps them all.

    `await recorded()` returns the scores that the backend holds; others than the check's own are
    ignored. `cannot_keep` names what the backend has no place for: `trace_id`, `span_id`,
    `session_id`, `timestamp`, `metadata`, or a data type other than NUMERIC. Give the three ids
    if the backend takes scores only for targets that exist.
    """
    allowed = (*_OPTIONAL_PARTS, *DATA_TYPES[1:])
    if unknown := [name for name in cannot_keep if name not in allowed]:
        raise InvalidValue(f"cannot_keep takes a list of {', '.join(allowed)}, not {unknown[0]!r}")
    check = _SinkCheck(sink, recorded, cannot_keep, trace_id or uuid4().hex)
    await check.empty_batch()
    await check.values()
    await check.targets(span_id or uuid4().hex[:16], session_id or f"session-{uuid4()}")
    await check.time_and_metadata()
    await check.replacement()
    await check.large_batch()
    if hasattr(sink, "delete"):
        await check.deletion(sink.delete)
    with rule("later calls must leave earlier scores as they are"):
        await check.compare(list(check.expected.values()), "value")


class _SinkCheck:
    def __init__(
        self,
        sink: ScoreSink,
        recorded: Callable[[], Awaitable[Iterable[Score]]],
        cannot_keep: Collection[str],
        trace_id: str,
    ) -> None:
        self.expected: dict[str, Score] = {}
        self._sink = sink
        self._recorded = recorded
        self._cannot_keep = cannot_keep
        self._trace_id = trace_id

    async def empty_batch(self) -> None:
        with rule("record() must be async, and take an empty batch"):
            await self._sink.record([])
        with rule("flush() must be async, and work when nothing is queued"):
            await flush(self._sink)

    async def values(self) -> None:
        with rule("when record() and flush() have returned, the backend must hold every score"):
            await self._round_trip([self._score(), self._score()], "name")
        for data_type, values in _SAMPLES.items():
            if data_type not in self._cannot_keep:
                with rule(f"a {data_type} score must keep its value and data type"):
                    scores = [self._score(value=value, data_type=data_type) for value in values]
                    await self._round_trip(scores, "data_type", "value")
        with rule("text must keep every Unicode character"):
            kinds = [kind for kind in ("CATEGORICAL", "TEXT") if kind not in self._cannot_keep]
            scores = [self._score(value=_UNICODE, data_type=kind) for kind in kinds]
            scores.append(self._score(name="check.qualité_品質", source={"note": _UNICODE}))
            await self._round_trip(scores, "name", "value", "metadata")

    async def targets(self, span_id: str, session_id: str) -> None:
        with rule("a score must stay on its trace"):
            await self._round_trip([self._score()], "trace_id", "span_id")
        with rule("a score must stay on its span"):
            await self._round_trip([self._score(span_id=span_id)], "trace_id", "span_id")
        if "session_id" not in self._cannot_keep:
            with rule("a score without a trace must stay on its session"):
                score = self._score(trace_id=None, session_id=session_id)
                await self._round_trip([score], "session_id", "trace_id")

    async def time_and_metadata(self) -> None:
        with rule("a score must keep its timestamp"):
            zone = timezone(timedelta(hours=5, minutes=30))
            earlier = (datetime.now(zone) - timedelta(days=3)).replace(microsecond=250_000)
            await self._round_trip([self._score(timestamp=earlier)], "timestamp")
        with rule("a score must keep its metadata"):
            score = self._score(evaluator="judge", version="v2", confidence=0.75, source={"a": "b"})
            await self._round_trip([score], "metadata")

    async def replacement(self) -> None:
        with rule("recording a score again must leave one score"):
            first = self._score(value=2, timestamp=datetime.now(UTC))
            await self._round_trip([first])
            await self._round_trip([first])
        with rule("a later value of an id must replace the earlier one"):
            await self._round_trip(
                [first.model_copy(update={"value": 5.0, "revision": 1})], "value"
            )
            untimed = self._score(value=5)
            await self._round_trip([untimed])
            await self._round_trip([untimed.model_copy(update={"value": 1.0})], "value")
        with rule("within one call, the last value of an id must win"):
            first = self._score(value=2)
            await self._round_trip([first, first.model_copy(update={"value": 3.0})], "value")

    async def large_batch(self) -> None:
        with rule(f"a batch of {_LARGE_BATCH:,} scores must arrive whole"):
            await self._round_trip([self._score(value=n) for n in range(_LARGE_BATCH)], "value")

    async def deletion(self, delete: Callable[[Score], Awaitable[None]]) -> None:
        with rule("delete_delay must be a number of seconds, 0 or more"):
            require(delete_delay(self._sink) >= 0, "it is not")
        doomed, neighbour = self._score(), self._score()
        with rule("delete() must remove the score"):
            await self._round_trip([doomed, neighbour])
            await delete(self.expected.pop(doomed.id))
            await flush(self._sink)
            require(doomed.id not in await self._held(), "the backend still holds it")
        with rule("delete() must remove no other score"):
            await self.compare([neighbour])
        with rule("delete() must succeed for a score that the backend does not hold"):
            await delete(doomed)
            await delete(self._score())
            await flush(self._sink)

    async def compare(self, scores: Sequence[Score], *parts: str) -> None:
        held = await self._held()
        for score in scores:
            copies = held.get(score.id, [])
            require(len(copies) == 1, f"the backend holds {len(copies)} with the id {score.id}")
            for part in parts:
                sent, kept = getattr(score, part), getattr(copies[0], part)
                if part not in self._cannot_keep:
                    require(sent == kept, f"its {part} {sent!r} came back as {kept!r}")

    async def _round_trip(self, scores: list[Score], *parts: str) -> None:
        await self._sink.record(list(scores))
        await flush(self._sink)
        latest = {score.id: score for score in scores}
        self.expected |= latest
        await self.compare(list(latest.values()), *parts)

    async def _held(self) -> dict[str, list[Score]]:
        held = defaultdict(list)
        for score in await self._recorded():
            held[score.id].append(score)
        return held

    def _score(self, **fields: Any) -> Score:
        usual = {"name": "check.score", "value": 1, "data_type": "NUMERIC"}
        return Score(id=str(uuid4()), **{**usual, "trace_id": self._trace_id, **fields})
