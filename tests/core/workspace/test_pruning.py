from datetime import UTC, datetime

import pytest

from scorewire import Counts, InvalidValue, ScoresRejected, Verdict, scores
from tests.support.backends import Gate
from tests.support.commands import scorewire, scorewire_json
from tests.support.databases import found_in
from tests.support.samples import (
    TRACE,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    quick_mirror,
    raising,
)
from tests.support.waiting import caught_up, following

ALICE = {"actor": "alice", "trace_id": TRACE}


def now():
    return datetime.now(UTC)


async def test_even_the_newest_event_goes_and_no_seq_is_used_twice(workspace, database):
    sink = ScriptedSink()
    mirror = quick_mirror(workspace, sink)
    for day in range(1, 4):
        await workspace.give(Review(rating=1, reason="old words"), actor=f"a{day}", trace_id=TRACE)
        await workspace.append("tick", day)
        assert await mirror.drain() == Counts(delivered=2)
        assert await workspace.prune(before=now()) == 2
        assert (await workspace.read(), await workspace.head_seq()) == ([], 2 * day)
    assert workspace.prune_sync(before=now()) == 0
    assert await quick_mirror(workspace, sink, "new").drain() == Counts()
    assert (await workspace.cursor("new"), len(sink.held)) == (6, 6)
    await workspace.erase(actor="nobody")
    assert found_in(database, "old words") == []


async def test_what_changed_since_stays_whole(workspace):
    await workspace.give(Review(rating=1), **ALICE)
    await give_reviews(workspace, 1)
    moment = now()
    await workspace.give(Review(rating=2), **ALICE)
    assert await workspace.prune(before=moment, undelivered=True) == 1
    assert [envelope.seq for envelope in await workspace.read()] == [1, 3]


async def test_nothing_goes_that_a_cursor_owes_and_that_cursor_is_named(
    workspace, database, caplog
):
    ids = await give_reviews(workspace, 3)
    sink = ScriptedSink(
        lambda s: ids[0] in [x.id for x in s] and raising(ScoresRejected({ids[0]: "no"}))(s)
    )
    sink.delete_delay, mirror = 3600, quick_mirror(workspace, sink)
    await workspace.withdraw(Review, actor="alice", session_id="session-1")
    await mirror.drain()
    await give_reviews(workspace, 1, start=3)
    assert await workspace.prune(before=now()) == 1
    assert [envelope.seq for envelope in await workspace.read()] == [1, 2, 4, 5]
    assert "the cursor 'test' holds back 4" in caplog.text
    assert "`scorewire status --cursor test`" in caplog.text
    command = ("prune", "--before", now().isoformat(), "--workspace", database)
    assert scorewire_json(*command) == {"pruned": 0, "held_back": {"test": 4}}
    scorewire("drop-cursor", "test", "--workspace", database)
    command += ("--undelivered",)
    assert "Forget up to 4 events" in scorewire(*command, input="n\n", status=1).stderr
    assert scorewire(*command, "--yes").stdout == "Pruned 4 events.\n"


async def test_a_replay_that_is_under_way_holds_pruning_back(workspace):
    await give_reviews(workspace, 2)
    gate = Gate()
    await quick_mirror(workspace, ScriptedSink()).drain()
    async with following(quick_mirror(workspace, ScriptedSink(gate)), after_seq=0):
        await gate.reached.wait()
        assert await workspace.prune(before=now()) == 0


async def test_pruned_feedback_can_still_be_edited_and_withdrawn(workspace):
    sink = ScriptedSink()
    mirror = quick_mirror(workspace, sink)

    async def deliver_and_prune():
        await mirror.drain()
        await workspace.prune(before=now())

    first = await workspace.give(Review(rating=1, reason="r"), **ALICE)
    await deliver_and_prune()
    assert await workspace.get(Review, **ALICE) is None
    await workspace.give(Review(rating=2), **ALICE)
    await deliver_and_prune()
    [held] = sink.held.values()
    assert (held.value, held.revision, held.timestamp) == (2, 1, first.ts)
    await workspace.withdraw(Review, **ALICE)
    await deliver_and_prune()
    assert [(s.name, s.trace_id) for s in sink.deletes] == [
        ("review.reason", TRACE),
        ("review.rating", TRACE),
    ]
    again = await workspace.give(Review(rating=1, reason="r"), **ALICE)
    assert not {score.id for score in again.event.scores} & {score.id for score in sink.deletes}


async def test_judge_takes_over_recorded_scores_that_were_pruned(workspace):
    sink, judge = ScriptedSink(), {"evaluator": "j", "version": "1", "trace_id": TRACE}
    await workspace.record(scores(Verdict(value=Review(rating=1, reason="r"), **judge)))
    await quick_mirror(workspace, sink).drain()
    await workspace.prune(before=now())
    await workspace.judge(Verdict(value=Review(rating=2), **judge))
    await quick_mirror(workspace, sink).drain()
    assert sink.values == [2]


async def test_a_mirror_that_read_an_event_before_it_was_pruned_revives_nothing(workspace):
    async def withdraw_prune_and_fail(_):
        sink.before_record = None
        await workspace.remove(evaluator="judge")
        await workspace.prune(before=now(), undelivered=True)
        raise OSError

    await workspace.record([a_score(evaluator="judge")])
    sink = ScriptedSink(withdraw_prune_and_fail)
    await quick_mirror(workspace, sink, cursor=None).drain()
    assert sink.sent == []


async def test_a_cursor_is_dropped_with_its_retries_unless_it_is_live_or_unknown(workspace):
    await workspace.record([a_score()])
    mirror = quick_mirror(workspace, ScriptedSink(raising(ScoresRejected({"s1": "no"}))))
    async with following(mirror):
        await caught_up(workspace)
        with pytest.raises(InvalidValue, match="has a live sender"):
            await workspace.drop_cursor("test")
    with pytest.raises(InvalidValue, match=r"no cursor 'tset' \(the workspace has: test\)"):
        await workspace.drop_cursor("tset")
    workspace.drop_cursor_sync("test")
    assert (await workspace.cursor("test"), await mirror.set_aside()) == (0, [])


async def test_nothing_is_pruned_before_any_mirror_has_run(workspace, database):
    await give_reviews(workspace, 1)
    with pytest.raises(InvalidValue, match=r"no mirror has run .* undelivered=True"):
        await workspace.prune(before=now())
    command = ("prune", "--before", now().isoformat(), "--yes", "--workspace", database)
    assert "--undelivered" in scorewire(*command, status=1).stderr
    assert len(await workspace.read()) == 1


async def test_an_event_of_recorded_scores_keeps_only_those_that_are_owed(workspace, database):
    await workspace.record([a_score("old", explanation="old words"), a_score("refused")])
    sink = ScriptedSink(lambda s: len(s) > 1 and raising(ScoresRejected({"refused": "no"}))(s))
    await quick_mirror(workspace, sink).drain()
    assert await workspace.prune(before=now()) == 0
    [envelope] = await workspace.read()
    assert [score.id for score in envelope.event.scores] == ["refused"]
    assert [score.id for score in workspace.find_sync()] == ["refused"]


async def test_an_edit_stays_while_an_older_call_may_yet_overwrite_it(workspace):
    failures = [TimeoutError()]

    def fail_once(scores):
        if failures:
            raise failures.pop()

    mirror = quick_mirror(workspace, ScriptedSink(fail_once))
    for rating in (1, 2):
        await workspace.give(Review(rating=rating), **ALICE)
        await mirror.drain()
    assert await workspace.prune(before=now()) == 0
