"""What is pending, and what is set aside."""

from dataclasses import replace

import pytest

from scorewire import Counts, ScoresRejected, SinkUnavailable, TargetsMissing, open_workspace
from tests.core.mirror.sinks import refusing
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
from tests.support.waiting import eventually, following

ALICE = {"actor": "alice", "session_id": "s"}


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
