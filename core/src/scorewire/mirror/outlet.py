"""How the lanes call a sink: through the transforms, and with a time limit."""

import asyncio
import inspect
import math
import time
from collections.abc import Awaitable, Coroutine, Sequence
from datetime import datetime
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from scorewire.errors import InvalidValue, ScoresRejected, SinkUnavailable, describe
from scorewire.mapping.score import Score, as_score, stub_of
from scorewire.mapping.text import MAX_EXPLANATION, MAX_TEXT
from scorewire.mapping.transforms import Transform, name_of, transformed
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import flush
from scorewire.toolkit.tasks import is_cancelled

Result = TypeVar("Result")


class Outlet:
    """Its calls raise `ScoresRejected` for particular scores, and else only `SinkUnavailable`."""

    def __init__(self, sink: ScoreSink, transforms: Sequence[Transform], timeout: float) -> None:
        self.sink = sink
        self.transforms = transforms
        self.transform_names = sorted(set(map(name_of, transforms)))
        self.max_batch = _limit(sink, "max_batch")
        self.concurrency = _limit(sink, "concurrency") or 1
        """Calls in flight for each lane. A record, a delete and a fetch may always overlap."""
        self.destination: str | None = None
        self._lookback_days: float | None = None
        self._timeout = timeout
        self._failed_flushes = 0
        self._flush_locks: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()

    @property
    def _flushing(self) -> asyncio.Lock:
        """One for each event loop, because a mirror may be run by several in turn."""
        return self._flush_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())

    @property
    def apply_delay(self) -> float:
        """How long the backend may take to apply what it has accepted."""
        return self.seconds("delete_delay")

    def seconds(self, name: str) -> float:
        return float(getattr(self.sink, name, None) or 0)

    def has(self, method: str) -> bool:
        return callable(getattr(self.sink, method, None))

    async def introduce(self) -> None:
        """Ask where the sink writes and how far back it sees, which may take a request."""
        destination = await self._call(_part(self.sink, "destination"))
        self.destination = None if destination is None else str(destination)
        self._lookback_days = await self._call(_part(self.sink, "lookback_days"))

    @property
    def horizon(self) -> float:
        """The backend shows no score that is dated before this time."""
        days = self._lookback_days
        return -math.inf if days is None else time.time() - 86_400 * days

    def can_see(self, timestamp: datetime | None) -> bool:
        """Whether the backend shows a score of this time."""
        return timestamp is None or timestamp.timestamp() > self.horizon

    def outgoing(self, score: Score, *, is_recorded: bool) -> Score | None:
        """What the sink is to get, if anything. Raises `InvalidValue` if a transform fails.

        Text is cut last, because half an address would slip past a transform's pattern.
        """
        if self.transforms and (score := transformed(self.transforms, score)) is None:  # type: ignore[assignment]
            return None
        if score.explanation and len(score.explanation) > MAX_EXPLANATION:
            score = score.model_copy(update={"explanation": score.explanation[:MAX_EXPLANATION]})
        if isinstance(score.value, str) and len(score.value) > MAX_TEXT and not is_recorded:
            score = score.model_copy(update={"value": score.value[:MAX_TEXT]})
        return score

    def outgoing_delete(self, score: Score, *, is_recorded: bool) -> Score:
        """A transform can keep a delete from showing anything, but never stop it."""
        try:
            return self.outgoing(score, is_recorded=is_recorded) or stub_of(score)
        except InvalidValue:
            return stub_of(score)

    async def record(self, scores: list[Score]) -> None:
        await self._call(self._record(scores), scores)

    async def delete(self, scores: list[Score]) -> None:
        await self._call(self._delete(*scores), scores)

    async def fetch(self, scores: list[Score]) -> dict[str, Score]:
        """By id, what the backend holds."""
        return await self._call(self._fetch(scores))

    async def _record(self, scores: list[Score]) -> None:
        if self.concurrency > 1:
            await self._flushed(self.sink.record(list(scores)))
            return
        async with self._flushing:
            await self.sink.record(list(scores))
            await self._flush()

    async def _delete(self, score: Score) -> None:
        if not hasattr(self.sink, "delete"):  # the sink that had this cursor before could
            raise ScoresRejected({score.id: f"{type(self.sink).__name__} has no delete()"})
        await self._flushed(self.sink.delete(score))

    async def _fetch(self, scores: list[Score]) -> dict[str, Score]:
        found = self.sink.fetch(list(scores))  # type: ignore[attr-defined]
        held = [each async for each in found] if hasattr(found, "__aiter__") else await found
        return {score.id: score for score in map(as_score, held)}

    async def _flushed(self, call: Awaitable[None]) -> None:
        """A sink has one queue, so another call's flush may take what this one queued, and fail."""
        failed_before = self._failed_flushes
        await call  # outside the lock, so that a slow call holds up no other
        async with self._flushing:
            await self._flush()
        if self._failed_flushes > failed_before:
            raise SinkUnavailable("a flush that may have held this call failed")

    async def _flush(self) -> None:
        try:
            await flush(self.sink)
        except BaseException:
            self._failed_flushes += 1
            raise

    async def _call(
        self, call: Coroutine[Any, Any, Result], scores: Sequence[Score] = ()
    ) -> Result:
        try:
            # In a task of its own, so that a sink which cancels itself stops nothing else.
            async with asyncio.timeout(self._timeout):
                return await asyncio.create_task(call)
        except ScoresRejected as error:
            if any(score.id in error.reasons for score in scores):
                raise
            raise SinkUnavailable(f"the sink rejected no score of its batch: {error}") from None
        except SinkUnavailable:
            raise
        except (Exception, asyncio.CancelledError) as error:
            raise SinkUnavailable(describe(error)) from error
        finally:
            if is_cancelled():  # whatever the sink made of that
                raise asyncio.CancelledError


async def _part(sink: ScoreSink, name: str) -> Any:
    """An optional part that is a plain value, or a method that returns one."""
    part = getattr(sink, name, None)
    part = part() if callable(part) else part
    return await part if inspect.isawaitable(part) else part


def _limit(sink: ScoreSink, name: str) -> int | None:
    limit = getattr(sink, name, None)
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise InvalidValue(
            f"{type(sink).__name__}.{name} must be a whole number above 0, not {limit!r:.40}"
        )
    return limit
