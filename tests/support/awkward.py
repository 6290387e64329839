"""A backend that is awkward in every way that a mirror must bear, and a sender's way to it."""

import asyncio
import math
from contextlib import contextmanager
from datetime import timedelta

from scorewire import ScoresRejected, SinkUnavailable

CHOKED_ON = 4


def is_refusable(value):
    return value == 2 or str(value).endswith("rude")


class Backend:
    """One that `ranks` keeps the highest version of an id, as Langfuse does; others the last."""

    def __init__(self, max_batch, concurrency, ranks):
        self.max_batch, self.concurrency, self.ranks = max_batch, concurrency, ranks
        self.refuses = self.chokes = False
        self.held = {}
        self.offences = []

    def keep(self, score):
        if not (self.ranks and _rank(self.held.get(score.id, score)) > _rank(score)):
            self.held[score.id] = score


def _rank(score):
    return score.timestamp + timedelta(milliseconds=score.revision)


class Sink:
    """Takes `quota` scores in all. From call number `stall_at` on, calls wait for `go_on`."""

    def __init__(self, backend, is_current, quota=math.inf, stall_at=math.inf):
        self.max_batch, self.concurrency = backend.max_batch, backend.concurrency
        self.is_current = is_current
        self.in_flight, self.late = set(), set()
        self.needs_attention, self.go_on = asyncio.Event(), asyncio.Event()
        self._backend, self._quota, self._stall_at = backend, quota, stall_at
        self._calls = self._failures = 0

    async def record(self, scores):
        self._expect(len(scores) <= (self.max_batch or math.inf), "too large a batch")
        self._expect(all(map(self.is_current, scores)), f"not all of {scores} stand")
        with self._call(scores):
            await self._travel(scores)
            if self._backend.chokes and any(score.value == CHOKED_ON for score in scores):
                self._fail(KeyError(CHOKED_ON))
            for score in scores:
                if self._backend.refuses and is_refusable(score.value):
                    raise ScoresRejected({score.id: f"{score.value!r} from {score.source}"})
                self._use_quota()
                self._backend.keep(score)

    async def delete(self, score):
        with self._call([score]):
            await self._travel([score])
            self._use_quota()
            self._backend.held.pop(score.id, None)

    async def read_scores(self, *, since=None):
        for score in list(self._backend.held.values()):
            yield score

    @contextmanager
    def _call(self, scores):
        ids = {score.id for score in scores}
        self._expect(len(ids) == len(scores) and not ids & self.in_flight, f"{ids} sent twice")
        self.in_flight |= ids
        try:
            yield
        finally:
            self.in_flight -= ids

    async def _travel(self, scores):
        self._calls += 1
        if self._calls >= self._stall_at:
            self.late |= {score.id for score in scores}
            if not self.go_on.is_set():
                self.needs_attention.set()
            await self.go_on.wait()
        await asyncio.sleep(0.001 * (self._calls % 2))  # so that calls overtake each other

    def _use_quota(self):
        if self._quota <= 0:
            self._fail(SinkUnavailable("enough for one run"))
        self._quota -= 1

    def _fail(self, error):
        self._failures += 1
        if self._failures >= 9:
            self.needs_attention.set()
        raise error

    def _expect(self, condition, offence):
        """The mirror would take an `AssertionError` for an outage."""
        if not condition:
            self._backend.offences.append(offence)
