"""Outages for the contract check, and strangers' sinks that can be read back."""

import asyncio
from contextlib import contextmanager

from tests.support.proxy import Proxy
from tests.support.samples import ScriptedSink
from tests.support.server import LoopbackServer, Reply


def failing(server):
    """`check_score_sink`'s `failing`, for a stand-in."""

    @contextmanager
    def answering(status):
        server.fault = Reply(status, {"message": "Not now", "detail": "Not now"})
        yield
        server.fault = None

    return answering


@contextmanager
def gateway(url):
    """Yields another address of a real server, and a `failing` for that address."""
    with LoopbackServer() as broken, Proxy(url) as proxy:

        @contextmanager
        def answering(status):
            broken.fault = Reply(status, b"Not now")
            proxy.point_at(broken.url)
            proxy.cut()
            yield
            proxy.point_at(url)
            proxy.cut()

        yield proxy.url, answering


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
