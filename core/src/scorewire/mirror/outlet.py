"""The one way to a sink: through the transform, and with as many calls in flight as it allows."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from scorewire.errors import InvalidValue, ScoresRejected, SinkUnavailable, describe
from scorewire.mapping.score import Score
from scorewire.mapping.transforms import Transform, transformed
from scorewire.mirror.pacing import in_thread
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import flush
from scorewire.toolkit.tasks import is_cancelled, running
from scorewire.workspace.events import stub_of

Item = TypeVar("Item")
Reply = ScoresRejected | SinkUnavailable | None
"""None is acceptance. Beside a rejection, nothing is claimed of the other scores."""


class Outlet:
    """Shared by one tenure's sender and deleter."""

    def __init__(self, sink: ScoreSink, transform: Transform | None, timeout: float) -> None:
        self.max_batch = limit_of(sink, "max_batch")
        self.concurrency = limit_of(sink, "concurrency") or 1
        self.transform = transform
        self._sink = sink
        self._timeout = timeout
        self._flushing = asyncio.Lock()
        self._transforming = asyncio.Lock()
        self._failed_flushes = 0

    async def send(self, scores: list[Score]) -> Reply:
        return await self._reply(self._record(scores), scores)

    async def delete(self, score: Score) -> Reply:
        if self.transform is not None:
            async with self._transforming:  # a slow one must not use up the database's threads
                score = await in_thread(_shown_in_a_delete, self.transform, score)
        return await self._reply(self._delete(score), [score])

    async def _record(self, scores: list[Score]) -> None:
        if self.concurrency > 1:
            await self._flushed(self._sink.record(list(scores)))
            return
        async with self._flushing:
            await self._sink.record(list(scores))
            await self._flush()

    async def _delete(self, score: Score) -> None:
        if not hasattr(self._sink, "delete"):  # the sink that had this cursor before could
            raise ScoresRejected({score.id: f"{type(self._sink).__name__} has no delete()"})
        await self._flushed(self._sink.delete(score))

    async def _flushed(self, call: Awaitable[None]) -> None:
        """A sink has one queue, so another's flush may take what this call queued, and fail."""
        failed_before = self._failed_flushes
        await call  # outside the lock, so that a slow call holds up no other
        async with self._flushing:
            await self._flush()
        if self._failed_flushes > failed_before:
            raise SinkUnavailable("a flush that may have held this call failed")

    async def _flush(self) -> None:
        try:
            await flush(self._sink)
        except BaseException:
            self._failed_flushes += 1
            raise

    async def _reply(self, call: Coroutine[Any, Any, None], scores: list[Score]) -> Reply:
        reply: Reply = None
        try:
            # In a task of its own, so that a sink which cancels itself stops nothing else.
            async with asyncio.timeout(self._timeout):
                await asyncio.create_task(call)
        except ScoresRejected as error:
            reply = error.with_traceback(None)  # whose frames would keep the batch in memory
            if not any(score.id in error.reasons for score in scores):
                reply = SinkUnavailable(f"the sink rejected no score of its batch: {error}")
        except SinkUnavailable as error:
            reply = error
        except (Exception, asyncio.CancelledError) as error:
            reply = SinkUnavailable(describe(error))
            reply.__cause__ = error
        if is_cancelled():
            raise asyncio.CancelledError
        return reply


def _shown_in_a_delete(transform: Transform, score: Score) -> Score:
    """A transform can keep a delete from showing anything, but never stop it."""
    try:
        return transformed(transform, score) or stub_of(score)
    except InvalidValue:
        return stub_of(score)


def limit_of(sink: ScoreSink, name: str) -> int | None:
    limit = getattr(sink, name, None)
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise InvalidValue(
            f"{type(sink).__name__}.{name} must be a whole number above 0, not {limit!r:.40}"
        )
    return limit


async def in_lanes(
    items: Sequence[Item],
    call: Callable[[Item], Awaitable[bool]],
    lanes: int,
    seconds: float,
) -> None:
    """Call for each item in order, some at a time, until one returns False or the time is up."""
    waiting = iter(items)
    deadline = time.monotonic() + seconds

    async def lane() -> None:
        nonlocal deadline
        for item in waiting:
            if not await call(item):
                deadline = 0
            if time.monotonic() > deadline:
                return

    async with AsyncExitStack() as stack:
        others = [
            await stack.enter_async_context(running(lane()))
            for _ in range(1, min(lanes, len(items)))
        ]
        await lane()
        await asyncio.gather(*others)
