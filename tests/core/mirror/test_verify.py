"""`verify` compares the backend with the workspace, and `repair` mends what differs."""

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
from tests.core.mirror.sinks import FetchingSink, alter, mirror_of
from tests.support.backends import ByRevision, ReadableSink
from tests.support.samples import (
    QUICK,
    SPAN,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    quick_mirror,
)
from tests.support.waiting import following

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def counts(found):
    return found.checked, found.missing, found.different, found.leftover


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
    with pytest.raises(PluginError, match="`scorewire status --cursor hook`"):
        await quick_mirror(workspace, ScriptedSink(), "hook").verify()
    with pytest.raises(InvalidValue, match="no cursor 'tset'"):
        await quick_mirror(workspace, ReadableSink(), "tset").verify()
    with pytest.raises(InvalidValue, match="named cursor"):
        await quick_mirror(workspace, ReadableSink(), None).pull()


class ExactSink(ReadableSink):
    def as_stored(self, score):
        return score


@pytest.mark.parametrize(
    "change",
    [
        {"name": "another.name"},
        {"trace_id": "f" * 32},
        {"span_id": SPAN},
        {"source": {"actor": "bob"}},
        {"value": 0.0},
        {"explanation": "x" * 100},
    ],
    ids=lambda change: next(iter(change)),
)
async def test_a_sink_with_as_stored_is_compared_exactly(workspace, change):
    await workspace.record([a_score(value=0.004, explanation="x" * 400, source={"actor": "ann"})])
    await (mirror := quick_mirror(workspace, sink := ExactSink())).drain()
    assert (await mirror.verify()).is_proved
    alter(sink, "s1", **change)
    found = await mirror.verify(repair=True)
    assert (found.different, found.is_proved) == (1, False)
    assert (await mirror.verify()).is_proved


class ShortSighted(ReadableSink):
    async def lookback_days(self):
        return 30

    def read_scores(self, *, since=None):
        return super().read_scores(since=datetime.now(UTC) - timedelta(days=30))


async def test_what_is_older_than_the_sink_can_see_is_not_checkable_and_never_repaired(workspace):
    await workspace.record([a_score("old", timestamp=LONG_AGO), a_score("new")])
    await (mirror := quick_mirror(workspace, sink := ShortSighted())).drain()
    found = await mirror.verify(repair=True)
    assert (found.not_checkable, found.total, len(sink.sent)) == (1, 0, 2)


async def test_pull_warns_that_the_sink_sees_only_so_far_back(workspace, command):
    assert "cannot pull scores from before" in command("pull", "test", sink=ShortSighted())


async def test_an_erased_score_from_another_workspace_is_not_overlooked(workspace):
    sink = ReadableSink()
    sink.held["theirs"] = a_score("theirs", source={"workspace_id": "app", "actor": "zoe"})
    mirror = quick_mirror(workspace, sink)
    await mirror.pull()
    await workspace.erase(actor="zoe")
    assert (await mirror.verify()).awaiting_delete == 1


async def test_the_old_value_of_a_withheld_edit_must_be_gone(workspace):
    sink = FetchingSink()
    sink.ignores_deletes = True
    mirror = mirror_of(workspace, sink, transform=lambda score: None if score.value == 1 else score)
    for rating in (2, 1):
        await workspace.give(Review(rating=rating), actor="zoe", session_id="s")
        await mirror.drain()
    assert (await mirror.verify()).awaiting_delete == 1
