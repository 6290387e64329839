"""The backend's sink, and followers that hang, pause or crash in a call of it."""

import asyncio
import threading
import time
from contextlib import suppress

from scorewire import SinkUnavailable, Timings
from tests.core.mirror.model.backend import Call
from tests.core.mirror.model.oracle import WITHHELD, fate_of

TIMINGS = Timings(poll=0.01, lease=0.15, first_retry=0.002, longest_retry=0.02, call_timeout=0.5)
LATEST_LANDING = 0.9 * TIMINGS.call_timeout
"""A call that its sender gave up lands almost as late as the mirror allows for."""


class Sink:
    """Set `mishap`, and the next call is caught in it until `resumed` is set.

    - "hang": the call waits, while the sender goes on and keeps its lease.
    - "pause": the sender's whole event loop stands still, as under SIGSTOP.
    - "crash": the same, but the sender never hears of the call or makes another.
    """

    def __init__(self, backend, traits, outdated, faults):
        self.delete_delay = traits.delete_delay
        self.concurrency, self.max_batch = traits.concurrency, traits.max_batch
        self.outdated = outdated
        """Values that were edited or removed before this sink was made."""
        self.lateness = LATEST_LANDING
        """For how long a call that is given up on stays on its way."""
        self.mishap, self.caught, self.resumed = None, threading.Event(), threading.Event()
        self._backend, self._faults = backend, faults
        self._made, self._is_dead = time.monotonic(), False

    async def record(self, scores):
        for score in scores:
            if score.value in self.outdated or fate_of(score.value) == WITHHELD:
                self._faults.append(f"the sink was sent {score.value}")
        await self._make(Call(list(scores)))

    async def delete(self, score):
        if fate_of(score.value) == WITHHELD:
            self._faults.append(f"the sink saw {score.value} in a delete")
        self._backend.asked_to_delete.add(score.id)
        await self._make(Call([score], is_delete=True))

    async def read_scores(self, *, since=None):
        for score in self._backend.rows().values():
            yield score

    async def _make(self, call):
        await asyncio.sleep(0)
        if self._is_dead:
            raise SinkUnavailable("this sender has crashed")
        self._backend.answer(call)
        mishap, self.mishap = self.mishap, None
        if mishap == "crash":
            self._is_dead = True
            # Counted from a moment that surely precedes the takeover.
            self._backend.land_at(self._made + LATEST_LANDING, call)
        if mishap:
            self.caught.set()
            await self._hang(call) if mishap == "hang" else self.resumed.wait()
        if not self._is_dead:
            self._backend.accept(call)

    async def _hang(self, call):
        try:
            while not self.resumed.is_set():
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self._backend.land_at(time.monotonic() + self.lateness, call)
            raise


class FetchingSink(Sink):
    """For a backend that only queues what it accepts."""

    async def fetch(self, scores):
        self._backend.check_is_up()
        rows = self._backend.rows()
        return [rows[score.id] for score in scores if score.id in rows]

    def as_stored(self, score):
        return score


class Follower:
    """Stands in for a process: it follows with its own thread, event loop and workspace."""

    def __init__(self, workspace, mirror, sink):
        self.sink, self._workspace = sink, workspace
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(mirror.follow())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        with self._workspace, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))

    def resume(self):
        self.sink.mishap = None
        self.sink.resumed.set()

    def cancel(self):
        with suppress(RuntimeError):  # its loop is closed if it failed
            self._loop.call_soon_threadsafe(self._task.cancel)

    def stop(self):
        """As by Ctrl-C."""
        self.cancel()
        self.resume()
        self._thread.join(60)
        assert not self._thread.is_alive(), "follow() does not stop"
        if not self._task.cancelled():
            raise AssertionError("follow() ended by itself") from self._task.exception()
