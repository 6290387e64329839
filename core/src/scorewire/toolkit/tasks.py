"""Letting the mirror's tasks wait cheaply, and end promptly without dropping their work."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from scorewire.toolkit.threads import Workers

PARTING_SECONDS = 1

# Each idle mirror holds a thread, so they must not use up those that do the work.
_watchers = Workers(limit=10_000)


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


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time is up, and clear it."""
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
    event.clear()


async def poll(
    has_changed: Callable[[], bool], every: float, for_seconds: float, wake: threading.Event
) -> None:
    """Wait for a change, for `wake` or until the time is up, and clear `wake`.

    It all happens in one thread: waking the event loop for each look would double the idle cost.
    """

    def watch() -> None:
        deadline = time.monotonic() + for_seconds
        while (left := deadline - time.monotonic()) > 0:
            if wake.wait(min(every, left)) or has_changed():
                return

    try:
        await _watchers.run(watch)
    except asyncio.CancelledError:
        wake.set()  # lets the thread go
        raise
    wake.clear()
