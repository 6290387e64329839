import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from scorewire import (
    Counts,
    FeedbackMirror,
    InvalidValue,
    PluginError,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    without_text,
)
from tests.support.backends import ByRevision, ReadableSink
from tests.support.commands import scorewire, scorewire_json
from tests.support.databases import back_up
from tests.support.samples import (
    QUICK,
    TRACE,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    many_scores,
    quick_mirror,
)
from tests.support.waiting import following

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def counts(found):
    return found.checked, found.missing, found.different, found.leftover


def alter(sink, score_id, **changes):
    sink.held[score_id] = sink.held[score_id].model_copy(update=changes)


@pytest.mark.parametrize("beside_a_sender", [False, True])
async def test_differences_are_found_and_repaired_and_strangers_left(workspace, beside_a_sender):
    sink, ids = ByRevision(), await give_reviews(workspace, 5)
    mirror = quick_mirror(workspace, sink)
    await mirror.drain()
    withdrawn = sink.held[ids[3]]
    await workspace.withdraw(Review, actor="alice", session_id="session-3")
    await mirror.drain()
    del sink.held[ids[0]]
    alter(sink, ids[1], value=1.0, revision=7)
    alter(sink, ids[2], explanation="added")
    sink.held |= {ids[3]: withdrawn, "stranger": a_score("stranger")}
    found = await mirror.verify()
    assert counts(found) == (4, 1, 2, 1)
    assert [each.score_id for each in found.first] == ids[:4]
    async with following(
        quick_mirror(workspace, sink, "test" if beside_a_sender else "idle"), after_seq=6
    ):
        assert counts(await mirror.verify(repair=True)) == (4, 1, 2, 1)
    assert counts(await mirror.verify()) == (4, 0, 0, 0)
    await workspace.give(Review(rating=5), actor="alice", session_id="session-1")
    await mirror.drain()
    assert (sink.held[ids[1]].value, "stranger" in sink.held) == (5, True)


async def test_no_false_alarm_for_what_was_never_delivered(workspace):
    def refuse(scores):
        for name, error in (("refused", ScoresRejected), ("waiting", TargetsMissing)):
            if any(score.id == name for score in scores):
                raise error({name: "no"})

    sink = ReadableSink(refuse)
    sink.delete_delay = 0
    mirror = FeedbackMirror(workspace, sink, cursor="test", timings=QUICK, transform=without_text)
    await workspace.record([a_score("pruned")])
    await mirror.drain()
    await workspace.prune(before=datetime.now(UTC))
    await workspace.record([a_score("skipped")])
    await mirror.drain(after_seq=2)
    await workspace.record([a_score(name) for name in ("refused", "waiting", "edited", "fine")])
    await workspace.record(
        [a_score("text", value="t", data_type="TEXT"), a_score("going", evaluator="j")]
    )
    await mirror.drain()
    await workspace.record([a_score("unsent"), a_score("edited", value=1)])
    await workspace.remove(evaluator="j")
    found = await mirror.verify()
    assert (counts(found), found.awaiting_delete) == ((1, 0, 0, 0), 1)
    await mirror.drain(after_seq=0)
    del sink.held["skipped"]
    assert counts(await mirror.verify()) == (4, 1, 0, 0)


@pytest.mark.parametrize(
    ("sent", "kept", "differs"),
    [
        (0.123456, 0.1235, False),
        (0.123456, 0.1236, True),
        (0.4, 0.0, True),
        ("😀" * 500, "😀" * 250, False),
        ("a\0b", "ab", False),
        ("good enough", "good", True),
    ],
    ids=range(6),
)
async def test_what_a_backend_does_to_a_value_is_no_difference(workspace, sent, kept, differs):
    await workspace.record(
        [a_score(value=sent, data_type="TEXT" if isinstance(sent, str) else "NUMERIC")]
    )
    mirror = quick_mirror(workspace, sink := ReadableSink())
    await mirror.drain()
    alter(sink, "s1", value=kept)
    assert (await mirror.verify()).different == differs


async def test_what_was_delivered_within_the_delay_is_too_fresh(workspace):
    sink = ReadableSink()
    sink.delete_delay, mirror = 2, quick_mirror(workspace, sink)
    await workspace.record([a_score("old")])
    await mirror.drain()
    await workspace.record([a_score("an old event, delivered late")])
    await asyncio.sleep(2.1)
    await mirror.drain()
    sink.held.clear()
    found = await mirror.verify(repair=True)
    assert (found.missing, found.too_fresh) == (1, 1)
    sink.held.clear()
    assert (await mirror.verify()).missing == 0


@pytest.mark.parametrize("recorded", [False, True])
async def test_a_leftover_is_found_after_erasing_and_pruning(workspace, recorded):
    sink, judged = ReadableSink(), a_score(source={"actor": "alice"})
    await (workspace.record([judged]) if recorded else give_reviews(workspace, 1))
    mirror = quick_mirror(workspace, sink)
    await mirror.drain()
    before = dict(sink.held)
    await workspace.erase(actor="alice")
    await mirror.drain()
    await workspace.prune(before=datetime.now(UTC))
    sink.held = dict(before)
    assert await mirror.pull() == 0
    assert (await mirror.verify(repair=True)).leftover == 1
    assert sink.held == {}
    sink.held = {
        i: s.model_copy(update={"source": {"workspace_id": "x"}}) for i, s in before.items()
    }
    assert (await mirror.verify(repair=True)).leftover == 0


async def test_since_limits_both_sides(workspace):
    await workspace.record([a_score("old", timestamp=LONG_AGO), a_score("new")])
    mirror = quick_mirror(workspace, ReadableSink())
    await mirror.drain()
    assert counts(await mirror.verify(since=LONG_AGO + timedelta(days=1))) == (1, 0, 0, 0)


async def test_a_listing_that_breaks_off_is_an_error_and_repairs_nothing(workspace):
    class Breaking(ScriptedSink):
        async def read_scores(self, *, since=None):
            yield self.sent[0]
            raise OSError("reset")

    await give_reviews(workspace, 3)
    mirror = quick_mirror(workspace, sink := Breaking())
    await mirror.drain()
    with pytest.raises(SinkUnavailable, match="listing broke off: OSError: reset"):
        await mirror.verify(repair=True)
    assert (await mirror.drain(), len(sink.sent)) == (Counts(), 3)


async def test_what_cannot_be_verified_or_pulled_says_why(workspace):
    for method in ("verify", "pull"):
        with pytest.raises(PluginError, match=r"ScriptedSink has no read_scores\(\)"):
            await getattr(quick_mirror(workspace, ScriptedSink()), method)()
    with pytest.raises(InvalidValue, match="no cursor 'tset'"):
        await quick_mirror(workspace, ReadableSink(), "tset").verify()
    with pytest.raises(InvalidValue, match="named cursor"):
        await quick_mirror(workspace, ReadableSink(), None).pull()


async def test_two_backends_that_are_pulled_and_mirrored_settle(workspace):
    sinks = {name: ReadableSink() for name in "ab"}
    mirrors = [quick_mirror(workspace, sink, name) for name, sink in sinks.items()]
    theirs = a_score("made in a", source={"actor": "zoe"}, explanation="why", timestamp=LONG_AGO)
    sinks["a"].held[theirs.id], sinks["b"].held["made in b"] = theirs, a_score("made in b")
    await give_reviews(workspace, 1)
    await workspace.record([a_score("ours")])

    async def one_round():
        return [n for m in mirrors for n in (await m.pull(), (await m.drain()).delivered)]

    assert [await one_round() for _ in range(3)] == [[1, 2, 1, 3], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert list(workspace.find_sync(actor="zoe")) == [theirs]
    alter(sinks["a"], theirs.id, value=1.0)
    alter(sinks["a"], "ours", value=1.0)
    assert await one_round() == [1, 0, 0, 1]
    assert (sinks["b"].held[theirs.id].value, sinks["b"].held["ours"].value) == (1, 4)
    await workspace.erase(actor="zoe")
    assert await one_round() == [0, 0, 0, 0]
    assert [theirs.id in sink.held for sink in sinks.values()] == [False, False]


async def test_giving_again_takes_over_what_a_pull_brought_back(workspace, database):
    restore, sink = back_up(database), ReadableSink()
    [own] = await give_reviews(workspace, 1)
    await quick_mirror(workspace, sink).drain()
    restore()
    assert await quick_mirror(workspace, sink).pull() == 1
    await workspace.give(Review(rating=5), actor="alice", session_id="session-0")
    await quick_mirror(workspace, sink).drain()
    assert ([(s.id, s.value) for s in workspace.find_sync()], sink.values) == ([(own, 5)], [5])


async def test_the_commands_name_each_difference_and_exit_1(
    workspace, database, langfuse, langfuse_sink
):
    at = ("langfuse", *langfuse.arguments, "-o", "delete_delay=0", "--workspace", database)
    await workspace.record(many_scores(102))
    await quick_mirror(workspace, ScriptedSink(), "langfuse").drain()
    await langfuse_sink.record([a_score("s0", value=9), a_score("stranger")])
    said = scorewire("verify", *at, status=1).stdout
    assert (
        f"Different: review.rating on trace {TRACE}: its value is 9.0 there, and 0.0 here" in said
    )
    assert "And 2 more, which --json lists.\nChecked 102 scores: 101 missing, 1 different" in said
    assert len(scorewire_json("verify", *at, "--repair", status=1)["differences"]) == 102
    assert scorewire_json("verify", *at)["differences"] == []
    assert scorewire("pull", *at).stdout == "Pulled 1 new or changed score from langfuse.\n"
