"""Waiting for a condition, never for a fixed time."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager, suppress


async def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


@asynccontextmanager
async def following(mirror, **arguments):
    task = asyncio.create_task(mirror.follow(**arguments))
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def caught_up(workspace, cursor="test"):
    head = await workspace.head_seq()

    async def at_head():
        return await workspace.cursor(cursor) >= head

    await eventually(at_head)
