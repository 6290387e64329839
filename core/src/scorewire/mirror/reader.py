"""Decoding the next pages of the log while the sink waits for its replies."""

import asyncio
from collections import deque
from contextlib import suppress

from scorewire.errors import StorageError
from scorewire.mirror.pacing import in_thread
from scorewire.workspace.history import History
from scorewire.workspace.log import Log, Page

_MOST_BYTES = 8_000_000


class Reader:
    def __init__(self, log: Log, most_scores: int) -> None:
        self._log = log
        self._most_scores = most_scores
        self._pages: deque[Page] = deque()
        self._arrived = asyncio.Event()
        self._reading: asyncio.Task[None] | None = None

    async def page(self, after: int, end: int, history: History, *, wait: bool) -> Page | None:
        """The page that follows `after`. Without `wait`, only if it has been read already."""
        while wait and self._reading and not self._reading.done() and not self._pages:
            self._arrived.clear()
            await self._arrived.wait()
        if self._pages and (self._pages[0].after, self._pages[0].history) == (after, history):
            return self._pages.popleft()
        if not wait:
            return None
        self.stop()
        return await in_thread(self._log.page, after, end)

    def read_ahead(self, after: int, end: int) -> None:
        if self._pages and self._pages[0].after != after:
            self.stop()
        after = self._pages[-1].last if self._pages else after
        if after < end and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(self._read(after, end))

    def stop(self) -> None:
        if self._reading:
            self._reading.cancel()
        self._reading = None
        self._pages.clear()

    async def _read(self, after: int, end: int) -> None:
        try:
            with suppress(StorageError):  # read again, and reported, when its turn comes
                while after < end and not self._is_full():
                    self._pages.append(page := await in_thread(self._log.page, after, end))
                    self._arrived.set()
                    after = page.last
        finally:
            self._arrived.set()

    def _is_full(self) -> bool:
        scores, size = sum(len(p.jobs) for p in self._pages), sum(p.size for p in self._pages)
        return scores >= self._most_scores or size > _MOST_BYTES
