"""Calling one sink from the sender and the deleter at once."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from scorewire.errors import ScoresRejected, SinkUnavailable, TargetsMissing, describe
from scorewire.mapping.score import Score
from scorewire.mirror.ledger import Outcome, storable
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import flush
from scorewire.workspace.log import Job


class Outlet:
    """Each call gives an outcome, or raises `SinkUnavailable` for what is no verdict on its jobs.

    A sink has one queue, so a flush may take what the other task queued, and then fail.
    """

    def __init__(self, sink: ScoreSink, timeout: float) -> None:
        self._sink = sink
        self._timeout = timeout
        self._flushing = asyncio.Lock()
        self._failed_flushes = 0

    async def send(self, jobs: list[Job]) -> Outcome:
        return await self._outcome(partial(self._record, [job.score for job in jobs]), jobs)

    async def delete(self, job: Job) -> Outcome:
        return await self._outcome(partial(self._delete, job.score), [job])

    async def _record(self, scores: list[Score]) -> None:
        async with self._flushing:
            await self._sink.record(scores)
            await self._flush()

    async def _delete(self, score: Score) -> None:
        if not hasattr(self._sink, "delete"):  # the sink that had this cursor before could
            raise ScoresRejected({score.id: f"{type(self._sink).__name__} has no delete()"})
        failed_before = self._failed_flushes
        await self._sink.delete(score)  # outside the lock, so that a slow one holds up no score
        async with self._flushing:
            await self._flush()
        if self._failed_flushes > failed_before:
            raise SinkUnavailable("a flush that may have held this delete failed")

    async def _flush(self) -> None:
        try:
            await flush(self._sink)
        except BaseException:
            self._failed_flushes += 1
            raise

    async def _outcome(self, call: Callable[[], Awaitable[None]], jobs: list[Job]) -> Outcome:
        try:
            async with asyncio.timeout(self._timeout):
                await call()
        except ScoresRejected as error:
            return _rejection(error, jobs)
        except SinkUnavailable:
            raise
        except Exception as error:
            raise SinkUnavailable(describe(error)) from error
        return Outcome(accepted=jobs)


def _rejection(error: ScoresRejected, jobs: list[Job]) -> Outcome:
    reasons = error.reasons
    rejected = [(job, storable(reasons[job.score.id])) for job in jobs if job.score.id in reasons]
    if not rejected:
        raise SinkUnavailable(f"the sink rejected no score of its batch: {error}") from error
    return Outcome(
        rejected=rejected,
        targets_missing=isinstance(error, TargetsMissing),
        unsettled=[job for job in jobs if job.score.id not in reasons],
    )
