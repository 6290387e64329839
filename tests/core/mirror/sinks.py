"""Sinks and hooks that the mirror's tests share."""

import time

from scorewire import FeedbackMirror, ScoresRejected
from tests.support.backends import ReadableSink
from tests.support.samples import QUICK
from tests.support.waiting import eventually


class FetchingSink(ReadableSink):
    """Its backend only queues what it accepts, and loses the writes for which `drops` is true."""

    delete_delay = 0

    def __init__(self, before_record=None, before_delete=None):
        super().__init__(before_record, before_delete)
        self.drops, self.ignores_deletes, self.before_fetch = lambda score: False, False, None
        self.fetches = []
        """When each began, and the ids that it asked for."""

    async def record(self, scores):
        before = dict(self.held)
        await super().record(scores)
        for score in filter(self.drops, scores):
            del self.held[score.id]
            if score.id in before:
                self.held[score.id] = before[score.id]

    async def delete(self, score):
        held = self.held.get(score.id)
        await super().delete(score)
        if held and self.ignores_deletes:
            self.held[score.id] = held

    async def fetch(self, scores):
        self.fetches.append((time.monotonic(), [score.id for score in scores]))
        if self.before_fetch:
            await self.before_fetch(scores)
        return [self.held[score.id] for score in scores if score.id in self.held]

    def as_stored(self, score):
        return score

    @property
    def fetched(self):
        return [score_id for _, ids in self.fetches for score_id in ids]


def mirror_of(workspace, sink, **options):
    return FeedbackMirror(workspace, sink, **{"cursor": "test", "timings": QUICK} | options)


def refusing(is_bad=lambda score: True, error=ScoresRejected):
    """A hook for `before_record` or `before_delete`."""

    def hook(scores):
        scores = scores if isinstance(scores, list | tuple) else [scores]
        if reasons := {score.id: "no thanks" for score in scores if is_bad(score)}:
            raise error(reasons)

    return hook


def alter(sink, score_id, **changes):
    sink.held[score_id] = sink.held[score_id].model_copy(update=changes)


async def confirmed(mirror):
    """Wait, beside a follower, until nothing is unsent, pending or unconfirmed."""

    async def is_quiet():
        status = await mirror.status()
        return not (status.lag or status.pending or status.unconfirmed)

    await eventually(is_quiet)


async def drained(mirror):
    """Drain until nothing is pending."""

    async def is_done():
        return not (await mirror.drain()).pending

    await eventually(is_done)
