"""What is pending, and what is set aside."""

import asyncio
import time
from dataclasses import replace

import pytest

from scorewire import Counts, ScoresRejected, SinkUnavailable, TargetsMissing, open_workspace
from tests.support.samples import (
    QUICK,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    many_scores,
    quick_mirror,
    raising,
)
from tests.support.waiting import caught_up, eventually, following

ALICE = {"actor": "alice", "session_id": "s"}


def refusing(is_bad, error=ScoresRejected):
    def hook(scores):
        if reasons := {score.id: "no thanks" for score in scores if is_bad(score)}:
            raise error(reasons)

    return hook


async def test_rejected_scores_are_set_aside_durably_and_the_rest_sent(workspace, database):
    await workspace.record(many_scores(5))
    sink = ScriptedSink(refusing(lambda score: score.id == "s2"))
    assert await quick_mirror(workspace, sink).drain() == Counts(delivered=4, set_aside=1)
    with open_workspace(database) as reopened:
        mirror = quick_mirror(reopened, sink)
        assert await mirror.retry() == Counts(set_aside=1)
        [entry] = await mirror.set_aside()
        assert (entry.seq, entry.score_id, entry.reason, entry.attempts) == (
            1,
            "s2",
            "no thanks",
            2,
        )
        sink.before_record = None
        assert await mirror.retry() == Counts(delivered=1)
    assert len(sink.held) == 5


@pytest.mark.parametrize("reasons", [{}, {"a stranger": "no"}])
async def test_a_rejection_that_names_no_score_of_the_batch_is_an_outage(workspace, reasons):
    await give_reviews(workspace, 1)
    mirror = quick_mirror(workspace, ScriptedSink(raising(ScoresRejected(reasons))))
    with pytest.raises(SinkUnavailable, match="rejected no score of its batch"):
        await mirror.drain(timeout=1)
    assert (await mirror.set_aside(), await workspace.cursor("test")) == ([], 0)


async def test_any_reason_can_be_stored(workspace):
    await workspace.record([a_score("\0" + "x" * 5000)])
    sink = ScriptedSink(raising(ScoresRejected({"\0" + "x" * 5000: "\0\ud800"})))
    mirror = quick_mirror(workspace, sink)
    await mirror.drain()
    assert (await mirror.set_aside())[0].reason == "\0\ufffd"


@pytest.mark.parametrize("error", [ScoresRejected, TargetsMissing])
async def test_an_edit_or_withdrawal_clears_the_older_value_from_the_lists(workspace, error):
    sink = ScriptedSink(refusing(lambda score: score.value == 2, error))
    mirror = quick_mirror(workspace, sink, timings=replace(QUICK, first_retry=60, longest_retry=60))
    for actor in ("alice", "bob"):
        await workspace.give(Review(rating=2), actor=actor, session_id="s")
    counts = await mirror.drain()
    assert counts.pending + counts.set_aside == 2
    await workspace.give(Review(rating=5), **ALICE)
    await workspace.withdraw(Review, actor="bob", session_id="s")
    assert await mirror.drain() == Counts(delivered=1, deleted=1)


async def test_retry_does_not_send_a_value_that_was_since_edited(workspace):
    sink = ScriptedSink(refusing(lambda score: True))
    await workspace.give(Review(rating=2), **ALICE)
    await quick_mirror(workspace, sink).drain()
    await workspace.give(Review(rating=5), **ALICE)
    sink.before_record = None
    assert await quick_mirror(workspace, sink).retry() == Counts()
    assert sink.sent == []


async def test_an_edit_during_an_outage_replaces_the_value_being_retried(workspace):
    async def edit_then_fail(_):
        sink.before_record = None
        await workspace.give(Review(rating=5), **ALICE)
        raise SinkUnavailable("down")

    sink = ScriptedSink(edit_then_fail)
    await workspace.give(Review(rating=2), **ALICE)
    async with following(quick_mirror(workspace, sink)):
        await eventually(lambda: sink.sent)
    assert [score.value for score in sink.sent] == [5]


async def test_beside_a_running_sender_retry_waits_for_its_result(workspace):
    sender, bystander = ScriptedSink(refusing(lambda score: True)), ScriptedSink()
    await give_reviews(workspace, 2)
    async with following(quick_mirror(workspace, sender)):
        await caught_up(workspace)
        sender.before_record = None
        assert await quick_mirror(workspace, bystander).retry() == Counts(delivered=2)
    assert (len(sender.held), bystander.sent) == (2, [])


async def test_a_missing_target_stays_pending_and_holds_up_nothing(workspace):
    await workspace.record(many_scores(3))
    sink = ScriptedSink(refusing(lambda score: score.id == "s0", TargetsMissing))
    assert await quick_mirror(workspace, sink).drain() == Counts(delivered=2, pending=1)
    assert await workspace.cursor("test") == 1
    sink.before_record = None
    async with following(quick_mirror(workspace, sink)):
        await eventually(lambda: "s0" in sink.held)


async def test_a_target_that_never_comes_is_set_aside(workspace):
    await give_reviews(workspace, 1)
    sink = ScriptedSink(refusing(lambda score: True, TargetsMissing))
    mirror = quick_mirror(workspace, sink, None, replace(QUICK, target_patience=0.3))
    assert await mirror.drain() == Counts(set_aside=1)
    assert (await mirror.set_aside())[0].attempts > 1


async def withdrawn_after_delivery(workspace, mirror, count=1):
    await give_reviews(workspace, count)
    await mirror.drain()
    for number in range(count):
        await workspace.withdraw(Review, actor="alice", session_id=f"session-{number}")


async def test_a_delete_waits_for_the_delay_and_is_given_the_score_as_it_was_sent(workspace):
    sink = ScriptedSink(before_delete=lambda _: times.append(time.time()))
    sink.delete_delay, mirror = 2, quick_mirror(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    times = [time.time()]
    assert await mirror.drain() == Counts(pending=1)
    async with following(quick_mirror(workspace, sink)):
        await eventually(lambda: sink.deletes)
    assert sink.deletes == sink.sent
    assert times[1] - times[0] >= 2


async def test_without_a_cursor_drain_waits_for_deletes_beyond_its_timeout(workspace):
    sink = ScriptedSink()
    sink.delete_delay, mirror = 2, quick_mirror(workspace, sink, cursor=None)
    await withdrawn_after_delivery(workspace, mirror)
    assert await mirror.drain(timeout=1.5) == Counts(deleted=1)


async def test_a_hanging_delete_holds_up_no_score(workspace):
    started = asyncio.Event()
    sink = ScriptedSink(before_delete=lambda _: started.set() or asyncio.Event().wait())
    mirror = quick_mirror(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    async with following(mirror):
        await started.wait()
        await give_reviews(workspace, 1, start=1)
        await eventually(lambda: len(sink.held) == 2)


async def test_one_delete_that_always_fails_holds_up_no_other(workspace):
    sink = ScriptedSink(before_delete=lambda score: score.session_id == "session-0" and 1 / 0)
    mirror = quick_mirror(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror, 3)
    async with following(mirror):
        await eventually(lambda: len(sink.held) == 1)
    assert await mirror.drain() == Counts(pending=1)


async def test_a_rejected_delete_is_set_aside_and_retried_as_a_delete(workspace):
    sink = ScriptedSink(before_delete=lambda score: refusing(lambda _: True)([score]))
    mirror = quick_mirror(workspace, sink)
    await withdrawn_after_delivery(workspace, mirror)
    assert await mirror.drain() == Counts(set_aside=1)
    assert (await mirror.set_aside())[0].action == "delete"
    sink.before_delete = None
    assert await mirror.retry() == Counts(deleted=1)
    assert sink.held == {}


async def test_a_sink_without_delete_is_warned_of_once(workspace, caplog):
    class AppendOnly:
        async def record(self, scores):
            pass

    mirror = quick_mirror(workspace, AppendOnly())
    for _ in range(2):
        await withdrawn_after_delivery(workspace, mirror, 2)
        assert await mirror.drain() == Counts()
    assert caplog.text.count("AppendOnly has no delete()") == 1


class Queueing:
    """Scores and deletes share one queue, which the second flush loses."""

    def __init__(self):
        self.queue, self.held, self.flushes = [], {}, 0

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


@pytest.mark.parametrize("seconds", [(0.4, 0.2), (0.2, 0.4)], ids=["delete first", "send first"])
async def test_a_failed_flush_loses_neither_the_other_tasks_score_nor_its_delete(
    workspace, seconds
):
    sink = Queueing()
    sink.record_seconds, sink.delete_seconds = seconds
    mirror = quick_mirror(workspace, sink)
    [old] = await give_reviews(workspace, 1)
    await mirror.drain()
    await workspace.withdraw(Review, actor="alice", session_id="session-0")
    async with following(mirror):
        await eventually(lambda: sink.queue)
        [new] = await give_reviews(workspace, 1, start=1)
        await eventually(lambda: sink.held[old] is None and new in sink.held, seconds=20)
