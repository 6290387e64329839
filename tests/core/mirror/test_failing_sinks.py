"""Sinks that are slow, picky, buggy or without a batch route."""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from scorewire import (
    Counts,
    FeedbackMirror,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    open_workspace,
)
from tests.support.backends import Gate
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


def choking_on(*ids, error=KeyError):
    def hook(scores):
        if any(score.id in ids for score in scores):
            raise error("odd")

    return hook


async def test_a_sink_that_takes_150_a_run_gets_through_one_large_event(database):
    sink, allowed = ScriptedSink(), 0
    sink.before_record = lambda s: len(sink.sent) + len(s) > allowed and raising(OSError())(s)
    with open_workspace(database) as workspace:
        await workspace.record(many_scores(400))
    for allowed in (150, 300):
        with open_workspace(database) as workspace:
            async with following(quick_mirror(workspace, sink)):
                await eventually(lambda allowed=allowed: len(sink.held) == allowed)
    allowed = 450
    with open_workspace(database) as workspace:
        assert (await quick_mirror(workspace, sink).drain()).pending == 0
    assert len(sink.sent) == len(sink.held) == 400


async def test_a_sink_too_slow_for_its_first_batch_gets_a_smaller_one_next_run(workspace):
    await workspace.record(many_scores(30))
    sink = ScriptedSink(lambda scores: len(scores) > 1 and asyncio.Event().wait())
    for _ in range(3):
        with suppress(SinkUnavailable):
            await quick_mirror(workspace, sink).drain(timeout=1)
        if sink.held:
            break
    assert sink.held


@pytest.mark.parametrize("bad", [["s0"], ["s299"], ["s7", "s8", "s150"]], ids=str)
@pytest.mark.parametrize("max_batch", [None, 1])
async def test_a_score_that_the_sink_chokes_on_stays_pending_alone(workspace, bad, max_batch):
    await workspace.record(many_scores(300))
    sink = ScriptedSink(choking_on(*bad))
    sink.max_batch, mirror = max_batch, quick_mirror(workspace, sink)
    assert await mirror.drain() == Counts(delivered=300 - len(bad), pending=len(bad))
    assert (await workspace.cursor("test"), len(sink.sent)) == (1, 300 - len(bad))
    await give_reviews(workspace, 2)
    assert await mirror.drain() == Counts(delivered=2, pending=len(bad))
    sink.before_record = None
    async with following(mirror):
        await eventually(lambda: len(sink.held) == 302)


async def test_a_lone_failing_score_is_named_and_gives_way_once_others_come(workspace, command):
    await workspace.record([a_score("bad")])
    sink = ScriptedSink(choking_on("bad"))
    mirror = quick_mirror(workspace, sink)
    with pytest.raises(SinkUnavailable, match=r"KeyError: 'odd' \(score bad\)"):
        await mirror.drain(timeout=1)
    async with following(mirror):
        await give_reviews(workspace, 1)
        await caught_up(workspace)
    [pending] = json.loads(command("status", "--cursor", "test", "--json"))["pending"]
    assert (pending["score_id"], "KeyError: 'odd'" in pending["reason"]) == ("bad", True)


async def test_a_failing_retry_gives_way_to_one_new_score(workspace):
    await workspace.record([a_score("bad"), a_score("removed", evaluator="judge")])
    await workspace.remove(evaluator="judge")  # to reach its delete, the cursor passes "bad"
    calls = []

    async def choke(scores):
        calls.append(scores)
        if len(calls) == 3:
            await workspace.record([a_score("good")])
        choking_on("bad")(scores)

    async with following(quick_mirror(workspace, sink := ScriptedSink(choke))):
        await eventually(lambda: sink.held or len(calls) > 20)
    assert list(sink.held) == ["good"]


@pytest.mark.parametrize("error", [KeyError, SinkUnavailable])
async def test_an_outage_of_the_whole_sink_only_holds_the_cursor(workspace, error):
    await workspace.record(many_scores(3))
    calls = []
    sink = ScriptedSink(lambda scores: calls.append(1) or raising(error("down"))(scores))
    mirror = quick_mirror(workspace, sink)
    async with following(mirror):
        await eventually(lambda: len(calls) > 20)
    status = await mirror.status()
    assert (status.position, status.pending, status.set_aside) == (0, 0, 0)


async def test_a_sink_that_fails_every_other_call_leaves_nothing_pending(workspace):
    await workspace.record(many_scores(12))
    calls = []
    sink = ScriptedSink(lambda _: calls.append(1) or (len(calls) % 2 and 1 / 0))
    assert await quick_mirror(workspace, sink).drain() == Counts(delivered=12)


async def test_a_sink_that_names_only_the_first_bad_score_gets_each_a_few_times(workspace):
    await workspace.record(many_scores(3000))
    offered = []

    def refuse_the_first(scores):
        offered.append(len(scores))
        if bad := next((score for score in scores if score.value % 10 == 0), None):
            raise ScoresRejected({bad.id: "no"})

    counts = await quick_mirror(workspace, ScriptedSink(refuse_the_first)).drain()
    assert counts == Counts(delivered=2700, set_aside=300)
    assert sum(offered) <= 10 * 3000


class OneAtATime(ScriptedSink):
    max_batch, concurrency = 1, 8

    def __init__(self):
        super().__init__(self.enter, lambda score: self.enter([score]))
        self.flying, self.most, self.writes = set(), 0, Counter()
        self.failures = {}

    async def enter(self, scores):
        [score] = scores
        assert score.id not in self.flying
        self.flying.add(score.id)
        self.most = max(self.most, len(self.flying))
        await asyncio.sleep(0.001)
        self.flying.remove(score.id)
        self.writes[score.id] += 1
        if error := self.failures.pop(score.id, None):
            raise error


async def test_one_write_each_with_eight_in_flight_and_deletes_likewise(workspace):
    await workspace.record(many_scores(200, evaluator="judge"))
    sink = OneAtATime()
    sink.failures = {"s50": ScoresRejected({"s50": "no"}), "s90": OSError()}
    mirror = quick_mirror(workspace, sink)
    assert await mirror.drain() == Counts(delivered=199, set_aside=1)
    assert ({i for i, n in sink.writes.items() if n != 1}, sink.most) == ({"s90"}, 8)
    sink.most = 0
    await workspace.remove(evaluator="judge")
    assert await mirror.drain() == Counts(deleted=200)
    assert (sink.held, sink.most) == ({}, 8)


async def test_accepted_calls_are_not_repeated_after_a_restart(workspace):
    await workspace.record(many_scores(40))
    sink, gate = OneAtATime(), Gate()
    sink.before_record = lambda scores: scores[0].id == "s20" and gate(scores)
    async with following(quick_mirror(workspace, sink)):
        await eventually(lambda: len(sink.held) == 39)
    assert await quick_mirror(workspace, sink).drain() == Counts(delivered=1)


@pytest.mark.parametrize("name", ["max_batch", "concurrency"])
def test_a_limit_that_is_no_count_is_refused(workspace, name):
    sink = ScriptedSink()
    setattr(sink, name, 0)
    with pytest.raises(ValueError, match=f"ScriptedSink.{name} must be a whole number above 0"):
        FeedbackMirror(workspace, sink, cursor="test")


def leak(_):
    raise asyncio.CancelledError


async def cancel_itself(_):
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


@pytest.mark.parametrize("hook", [leak, cancel_itself])
async def test_a_sinks_own_cancellation_is_an_outage(workspace, caplog, hook):
    sink = ScriptedSink(hook, hook)
    await give_reviews(workspace, 1)
    async with following(quick_mirror(workspace, sink)):
        await eventually(lambda: "cannot send, and will try again: Cancelled" in caplog.text)
        sink.before_record = None
        await eventually(lambda: sink.held)
        await workspace.withdraw(Review, actor="alice", session_id="session-0")
        await eventually(lambda: "cannot delete, and will try again: Cancelled" in caplog.text)
        sink.before_delete = None
        await eventually(lambda: not sink.held)


async def test_pending_scores_that_are_always_due_starve_no_new_one(workspace):
    def wait_for_traces(scores):
        if missing := {score.id: "not yet" for score in scores if score.id.startswith("s")}:
            raise TargetsMissing(missing)

    await workspace.record(many_scores(2100))  # more than one round holds
    sink = ScriptedSink(wait_for_traces)
    at_once = replace(QUICK, first_retry=1e-6, longest_retry=1e-6)
    async with following(quick_mirror(workspace, sink, timings=at_once)):
        await caught_up(workspace)
        await workspace.record([a_score("new")])
        await eventually(lambda: "new" in sink.held, seconds=20)


async def test_a_run_of_scores_that_fail_is_not_tried_to_its_end_first(workspace):
    await workspace.record(many_scores(300))
    failures, choke = [], choking_on(*(f"s{n}" for n in range(30)))
    sink = ScriptedSink(lambda scores: (sink.held or failures.append(1), choke(scores)))
    async with following(quick_mirror(workspace, sink)):
        await eventually(lambda: sink.held)
    assert len(failures) < 30


@pytest.mark.parametrize("bad", ["s0", "s3", "s9"])
async def test_a_sink_that_hangs_on_one_score_does_not_stall_the_rest_for_good(workspace, bad):
    await workspace.record(many_scores(10))
    sink = ScriptedSink(lambda scores: any(s.id == bad for s in scores) and asyncio.Event().wait())
    for _ in range(8):
        with suppress(SinkUnavailable):
            await quick_mirror(workspace, sink).drain(timeout=0.4)
        if len(sink.held) == 9:
            break
    assert len(sink.held) == 9


async def test_a_long_outage_walks_no_backlog_into_the_retries(workspace):
    await workspace.record(many_scores(200))
    calls = []

    def fail_after_the_first(_):
        calls.append(1)
        if len(calls) > 1:
            raise OSError("down")

    sink = ScriptedSink(fail_after_the_first)
    sink.max_batch = 10
    mirror = quick_mirror(workspace, sink, timings=replace(QUICK, longest_retry=0.001))
    async with following(mirror):
        await eventually(lambda: len(calls) > 40)
    status = await mirror.status()
    assert (status.lag, status.pending, status.set_aside) == (1, 0, 0)


async def gives_up(mirror):
    with pytest.raises(SinkUnavailable, match="no progress"):
        await asyncio.wait_for(mirror.drain(timeout=0.5), 20)


async def test_a_failing_transform_is_no_progress_in_an_outage(workspace):
    def transform(score):
        return 1 / 0 if score.id == "s1" else score

    await workspace.record(many_scores(2))
    sink = ScriptedSink(raising(OSError("down")))
    await gives_up(
        FeedbackMirror(workspace, sink, cursor="test", timings=QUICK, transform=transform)
    )


async def test_a_delete_that_keeps_failing_is_no_progress_in_an_outage(workspace):
    await workspace.record(many_scores(3, evaluator="judge"))
    sink = ScriptedSink(before_delete=lambda score: choking_on("s1")([score]))
    await workspace.remove(evaluator="judge")
    async with following(mirror := quick_mirror(workspace, sink)):
        await eventually(lambda: len(sink.deletes) == 2)
    sink.before_record = raising(OSError("down"))
    await give_reviews(workspace, 1)
    await gives_up(mirror)


async def test_without_a_cursor_a_score_that_keeps_failing_ends_the_drain(workspace):
    await workspace.record(many_scores(3))
    await gives_up(quick_mirror(workspace, ScriptedSink(choking_on("s1")), cursor=None))


async def test_trying_each_pending_score_once_may_take_longer_than_the_timeout(workspace):
    await workspace.record(many_scores(61))
    choke, slow = choking_on(*(f"s{n}" for n in range(1, 60, 2))), []

    async def fail(scores):
        await asyncio.sleep(0.1 if slow else 0)
        choke(scores)

    sink = ScriptedSink(fail)
    sink.max_batch = 1
    mirror = quick_mirror(workspace, sink)
    assert await mirror.drain() == Counts(delivered=31, pending=30)
    slow.append(True)
    await asyncio.sleep(QUICK.longest_retry)
    assert await mirror.drain(timeout=2) == Counts(pending=30)
