"""Feedback types, scores and a sink that many tests use."""

import asyncio
from typing import Annotated

from pydantic import Field

from scorewire import Feedback, FeedbackMirror, Score, Timings

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
SPAN = "00f067aa0ba902b7"
QUICK = Timings(poll=0.01, lease=2, first_retry=0.01, longest_retry=0.05)


class Review(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool | None = None
    reason: str | None = None


def a_score(id="s1", **fields):  # noqa: A002
    usual = {"name": "review.rating", "value": 4, "data_type": "NUMERIC", "trace_id": TRACE}
    return Score(id=id, **(usual | fields))


def many_scores(count, **fields):
    return [a_score(f"s{number}", value=number, **fields) for number in range(count)]


def quick_mirror(workspace, sink, cursor="test", timings=QUICK):
    return FeedbackMirror(workspace, sink, cursor=cursor, timings=timings)


async def give_reviews(workspace, count, start=0):
    """Returns the ids of the scores, one for each review."""
    envelopes = [
        await workspace.give(Review(rating=3), actor="alice", session_id=f"session-{number}")
        for number in range(start, start + count)
    ]
    return [envelope.event.scores[0].id for envelope in envelopes]


class ScriptedSink:
    """A stranger's sink, whose backend is a dict. `before_record` and `before_delete` may raise."""

    def __init__(self, before_record=None, before_delete=None):
        self.before_record, self.before_delete = before_record, before_delete
        self.held, self.batches, self.deletes = {}, [], []

    async def record(self, scores):
        await _call(self.before_record, scores)
        self.batches.append(list(scores))
        self.held.update({score.id: score for score in scores})

    async def delete(self, score):
        await _call(self.before_delete, score)
        self.deletes.append(score)
        self.held.pop(score.id, None)

    @property
    def sent(self):
        return [score for batch in self.batches for score in batch]

    @property
    def values(self):
        return [score.value for score in self.held.values()]


async def _call(hook, argument):
    if hook and asyncio.iscoroutine(result := hook(argument)):
        await result


def raising(error):
    def hook(_):
        raise error

    return hook
