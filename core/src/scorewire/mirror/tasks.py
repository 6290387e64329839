"""Ending the mirror's tasks promptly, without dropping what they were about to save."""

import asyncio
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
            await asyncio.wait([task])
        except asyncio.CancelledError:
            await asyncio.wait([task], timeout=PARTING_SECONDS)
            raise
        task.result()
