"""Sinks that are slow or refuse scores, and what they cost."""

import asyncio
import logging

from benchmarks import work
from benchmarks.ours import opened
from scorewire import Feedback, FeedbackMirror, Score, ScoresRejected, get_sink

logging.getLogger("scorewire").setLevel(logging.ERROR)  # each refusal would warn


class Thumbs(Feedback):
    up: bool


def score(number, **fields):
    if "trace_id" not in fields:
        fields.setdefault("session_id", f"session-{number}")
    usual = {"id": f"score-{number}", "name": "judge.quality", "data_type": "NUMERIC"}
    return Score(value=number, **usual | fields)


class OneACall:
    max_batch = 1

    def __init__(self, concurrency):
        self.concurrency, self.written = concurrency, []

    async def record(self, scores):
        await asyncio.sleep(0.02)
        [only] = scores
        self.written.append(only.id)


class NamesTheFirstBad:
    def __init__(self):
        self.sends, self.accepted = 0, set()

    async def record(self, scores):
        self.sends += len(scores)
        if bad := next((score for score in scores if score.value % 10 == 9), None):
            raise ScoresRejected({bad.id: "one in ten is bad"})
        self.accepted.update(score.id for score in scores)


class RefusesAll:
    async def record(self, scores):
        raise ScoresRejected({score.id: "not today" for score in scores})


async def one_a_call(database, count, concurrency):
    sink, scores = OneACall(concurrency), [score(n) for n in range(count)]
    async with opened(database) as workspace:
        await workspace.record(scores)
        seconds = await work.timed(FeedbackMirror(workspace, sink, cursor="slow").drain())
    work.check((len(sink.written), len(set(sink.written))), (count, count), "writes, and scores")
    return {"rate": count / seconds}


async def picky(database, count):
    sink = NamesTheFirstBad()
    async with opened(database) as workspace:
        await workspace.record([score(n) for n in range(count)])
        counts = await FeedbackMirror(workspace, sink, cursor="picky").drain()
    work.check(counts.set_aside, count // 10, "scores set aside")
    work.check(len(sink.accepted), count - count // 10, "scores accepted")
    return {"sends": sink.sends / count}


async def set_all_aside(workspace, count):
    counts = await FeedbackMirror(workspace, RefusesAll(), cursor="memory").drain()
    work.check(counts.set_aside, count, "scores set aside")


async def retry(database, count, away):
    """Far away, each score has an event of its own, which is the worst case for round trips."""
    sink = get_sink("memory")
    async with opened(database) as workspace:
        if away:
            thumbs = Thumbs(up=True)
            gives = (workspace.give(thumbs, actor="user", session_id=f"s{n}") for n in range(count))
            await asyncio.gather(*gives)
        else:
            await workspace.record([score(n) for n in range(count)])
        await set_all_aside(workspace, count)
    async with opened(database, away) as workspace:
        seconds = await work.timed(FeedbackMirror(workspace, sink, cursor="memory").retry())
    work.check(len(sink.scores), count, "scores arrived")
    return {"seconds": seconds}
