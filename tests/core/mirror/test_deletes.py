"""Deletes have their own lane, wait for the sink's delay, and are not wasted."""

import asyncio
import time

import pytest

from scorewire import Counts, SinkUnavailable, TargetsMissing
from tests.core.mirror.sinks import FetchingSink, drained, mirror_of, refusing
from tests.support.backends import Gate
from tests.support.samples import (
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    many_scores,
    raising,
)
from tests.support.waiting import caught_up, eventually, following


async def withdrawn_after_delivery(workspace, mirror, count=1):
    await give_reviews(workspace, count)
    await mirror.drain()
    for number in range(count):
        await workspace.withdraw(Review, actor="alice", session_id=f"session-{number}")


async def test_a_delete_waits_for_the_delay(workspace):
    times = []
    sink = ScriptedSink(before_delete=lambda _: times.append(time.monotonic()))
    sink.delete_delay, mirror = 0.3, mirror_of(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    began = time.monotonic()
    await drained(mirror)
    assert times[0] - began >= sink.delete_delay
    [sent], [deleted] = sink.sent, sink.deletes
    for part in ("id", "name", "session_id", "timestamp"):
        assert getattr(deleted, part) == getattr(sent, part)


async def test_a_delete_in_its_delay_is_pending_and_drain_returns(workspace):
    sink = ScriptedSink()
    sink.delete_delay, mirror = 3600, mirror_of(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    assert (await mirror.drain(), sink.deletes) == (Counts(pending=1), [])


async def test_without_a_cursor_drain_waits_for_deletes_beyond_its_timeout(workspace):
    sink = ScriptedSink()
    sink.delete_delay, mirror = 1.2, mirror_of(workspace, sink, cursor=None)
    await withdrawn_after_delivery(workspace, mirror)
    assert await mirror.drain(timeout=1) == Counts(deleted=1)


async def test_without_a_cursor_drain_gives_up_on_a_delete_that_keeps_failing(workspace):
    sink = ScriptedSink(before_delete=refusing(error=TargetsMissing))
    mirror = mirror_of(workspace, sink, cursor=None)
    await withdrawn_after_delivery(workspace, mirror)
    with pytest.raises(SinkUnavailable, match="no progress"):
        await asyncio.wait_for(mirror.drain(timeout=0.3), 60)


async def test_a_hanging_delete_holds_up_no_score(workspace):
    mirror = mirror_of(workspace, sink := ScriptedSink(before_delete=(gate := Gate())))
    await withdrawn_after_delivery(workspace, mirror)
    async with following(mirror):
        await gate.reached.wait()
        await give_reviews(workspace, 1, start=1)
        await eventually(lambda: len(sink.held) == 2)


async def test_a_score_that_holds_the_cursor_holds_up_no_delete(workspace):
    await give_reviews(workspace, 1)
    await (mirror := mirror_of(workspace, sink := ScriptedSink())).drain()
    sink.before_record = raising(KeyError("odd"))
    await workspace.record([a_score("bad")])
    await workspace.erase(actor="alice")
    async with following(mirror):
        await eventually(lambda: not sink.held)


async def test_one_delete_that_always_fails_holds_up_no_other(workspace):
    sink = ScriptedSink(before_delete=lambda score: score.session_id == "session-0" and 1 / 0)
    mirror = mirror_of(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror, 3)
    async with following(mirror):
        await eventually(lambda: len(sink.held) == 1)
    assert await mirror.drain() == Counts(pending=1)


async def test_a_rejected_delete_is_set_aside_and_retried_without_a_second_delay(workspace):
    sink = ScriptedSink(before_delete=refusing())
    mirror = mirror_of(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    assert await mirror.drain() == Counts(set_aside=1)
    assert (await mirror.set_aside())[0].action == "delete"
    sink.before_delete, sink.delete_delay = None, 3600
    assert (await mirror.retry(), sink.held) == (Counts(deleted=1), {})


async def test_a_backend_that_asks_for_a_pause_gets_one_delete_and_no_more(workspace):
    tried = []

    async def too_many(score):
        tried.append(score)
        await asyncio.sleep(0)
        raise SinkUnavailable("too many requests", retry_after=3600)

    sink = ScriptedSink(before_delete=too_many)
    sink.concurrency = 4
    await withdrawn_after_delivery(workspace, mirror_of(workspace, sink), 5)
    for _ in range(2):
        assert (await mirror_of(workspace, sink).drain()).pending == 5
    assert len(tried) == 1


async def test_a_sink_without_delete_is_warned_of_once(workspace, caplog):
    class AppendOnly:
        async def record(self, scores):
            pass

    mirror = mirror_of(workspace, AppendOnly())
    for _ in range(2):
        await withdrawn_after_delivery(workspace, mirror, 2)
        assert await mirror.drain() == Counts()
    assert caplog.text.count("AppendOnly has no delete()") == 1


async def test_what_was_removed_before_the_first_run_is_deleted_only_if_it_is_there(workspace):
    await workspace.record(scores := many_scores(300, evaluator="judge"))
    await workspace.remove(evaluator="judge")
    sink = FetchingSink()
    sink.held["s7"], sink.delete_delay, began = scores[7], 0.2, time.monotonic()
    await drained(mirror_of(workspace, sink))
    assert ([score.id for score in sink.deletes], sink.held) == (["s7"], {})
    assert sink.fetches[0][0] - began >= sink.delete_delay
    assert len(sink.fetches) <= 5


async def test_a_sink_that_cannot_tell_gets_every_delete(workspace):
    await workspace.record(many_scores(3, evaluator="judge"))
    await workspace.remove(evaluator="judge")
    assert await mirror_of(workspace, ScriptedSink()).drain() == Counts(deleted=3)


async def test_what_was_removed_later_is_deleted_although_fetch_does_not_show_it_yet(workspace):
    sink = FetchingSink()
    sink.drops, mirror = lambda score: True, mirror_of(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    await drained(mirror)
    assert len(sink.deletes) == 1


@pytest.mark.parametrize("are_waiting", [False, True], ids=["all new", "behind a quota"])
async def test_erasures_go_before_other_deletes(workspace, are_waiting):
    await workspace.record(many_scores(20, evaluator="judge"))
    await workspace.record([a_score("zoe's", source={"actor": "zoe"})])
    await (mirror := mirror_of(workspace, sink := ScriptedSink())).drain()
    await workspace.remove(evaluator="judge")
    if are_waiting:
        sink.before_delete = raising(SinkUnavailable("429", retry_after=0.2))
        await mirror.drain()
    await workspace.erase(actor="zoe")
    if are_waiting:
        await mirror.drain()
    sink.before_delete = None
    await drained(mirror)
    # After a failure another delete may go first, to tell an outage from one that always fails.
    assert "zoe's" in [score.id for score in sink.deletes[: 1 + are_waiting]]


async def test_a_removed_id_that_is_recorded_again_is_safe_from_its_queued_delete(workspace):
    await workspace.record([a_score(value=1, evaluator="judge")])
    mirror = mirror_of(workspace, sink := ScriptedSink(before_delete=(gate := Gate())))
    async with following(mirror):
        await caught_up(workspace)
        await workspace.remove(evaluator="judge")
        await gate.reached.wait()
        await workspace.record([a_score(value=2, evaluator="judge")])
        await eventually(lambda: 2 in sink.values, seconds=20)
        gate.open()
        await eventually(lambda: sink.deletes)
    assert sink.values == [2]


class SharedQueue:
    """Scores and deletes share one queue, which the second flush loses."""

    def __init__(self, record_seconds, delete_seconds):
        self.queue, self.held, self.flushes = [], {}, 0
        self.record_seconds, self.delete_seconds = record_seconds, delete_seconds

    async def record(self, scores):
        self.queue += [(score.id, score) for score in scores]
        await asyncio.sleep(self.record_seconds)

    async def delete(self, score):
        self.queue.append((score.id, None))
        await asyncio.sleep(self.delete_seconds)

    async def flush(self):
        queue, self.queue = self.queue, []
        self.flushes += 1
        if self.flushes == 2:
            raise SinkUnavailable("503")
        self.held.update(queue)


@pytest.mark.parametrize("seconds", [(0.2, 0.1), (0.1, 0.2)], ids=["delete first", "send first"])
async def test_a_failed_flush_loses_nothing_of_the_other_lane(workspace, seconds):
    mirror = mirror_of(workspace, sink := SharedQueue(*seconds))
    await withdrawn_after_delivery(workspace, mirror)
    [old] = sink.held
    async with following(mirror):
        await eventually(lambda: sink.queue or sink.flushes > 1)
        [new] = await give_reviews(workspace, 1, start=1)
        await eventually(lambda: sink.held[old] is None and new in sink.held, seconds=20)
