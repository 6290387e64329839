"""Waking this process's mirrors as soon as something is written."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# By workspace id, not by object: an application may well open one database twice. A needless
# wake-up, for a namesake in another database, costs one poll.
_listeners: dict[asyncio.Event, tuple[str, asyncio.AbstractEventLoop]] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_listeners.clear)


@contextmanager
def listening(workspace_id: str) -> Iterator[asyncio.Event]:
    """An event that is set after each write to the workspace, from whichever thread."""
    written = asyncio.Event()
    _listeners[written] = (workspace_id, asyncio.get_running_loop())
    try:
        yield written
    finally:
        _listeners.pop(written, None)


def announce_write(workspace_id: str) -> None:
    for written, (listens_to, loop) in _listeners.copy().items():
        if listens_to == workspace_id and not written.is_set():
            with suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(written.set)


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time is up, and clear it."""
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
    event.clear()
