"""Strangers' sinks that can be read back, and that order writes as Langfuse does."""

import asyncio

from tests.support.samples import ScriptedSink


class ReadableSink(ScriptedSink):
    async def read_scores(self, *, since=None):
        for score in list(self.held.values()):
            if since is None or score.timestamp >= since:
                yield score


class ByRevision(ReadableSink):
    """Keeps the highest revision of each id."""

    async def record(self, scores):
        before = dict(self.held)
        await super().record(scores)
        self.held |= {i: old for i, old in before.items() if old.revision > self.held[i].revision}


class Gate:
    """A hook that holds its first call until `open()`."""

    def __init__(self):
        self.reached, self._opened = asyncio.Event(), asyncio.Event()
        self.open = self._opened.set

    async def __call__(self, _):
        if not self.reached.is_set():
            self.reached.set()
            await self._opened.wait()
