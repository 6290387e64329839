"""Letting tasks wait cheaply, and end promptly without dropping their work."""

import asyncio
import math
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

PARTING_SECONDS = 1


@asynccontextmanager
async def running(work: Coroutine[Any, Any, None]) -> AsyncIterator[asyncio.Task[None]]:
    """A task that lasts as long as the block. Its failure does not interrupt the block."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def finish_even_if_cancelled(work: Coroutine[Any, Any, None]) -> None:
    """A cancellation gives the work a moment to end before it takes effect."""
    async with running(work) as task:
        try:
            await asyncio.wait([task], timeout=PARTING_SECONDS if is_cancelled() else None)
        except asyncio.CancelledError:
            await asyncio.wait([task], timeout=PARTING_SECONDS)
            raise
        if is_cancelled():
            raise asyncio.CancelledError
        task.result()


def is_cancelled() -> bool:
    """Whether the current task was told to stop, whatever became of that `CancelledError`."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time is up, and clear it."""
    timer = (
        asyncio.get_running_loop().call_later(seconds, event.set) if seconds < math.inf else None
    )
    try:
        await event.wait()
    finally:
        if timer:
            timer.cancel()
    event.clear()
