"""Confirming where a transform, a restore, a late call or a failed fetch comes into it."""

from dataclasses import replace
from datetime import UTC, datetime

from scorewire import Counts, SinkUnavailable, without_text
from tests.core.mirror.sinks import FetchingSink, mirror_of
from tests.support.samples import QUICK, Review, ScriptedSink, a_score
from tests.support.waiting import eventually, following


async def test_a_late_call_is_put_right_for_a_score_too_old_to_be_read_back(workspace):
    old = {"timestamp": datetime(2020, 1, 1, tzinfo=UTC)}

    async def time_out_and_edit(_):
        sink.before_record = None
        await workspace.record([a_score(value=2, **old)])
        raise TimeoutError

    sink = FetchingSink(time_out_and_edit)
    sink.lookback_days = 30
    await workspace.record([a_score(value=1, **old)])
    mirror = mirror_of(workspace, sink, timings=replace(QUICK, call_timeout=2))
    await mirror.drain()
    await mirror.drain()
    sink.held["s1"] = a_score(value=1, **old)  # the first call lands
    async with following(mirror):
        await eventually(lambda: sink.values == [2])


async def test_after_a_restore_a_withheld_first_value_costs_no_delete(workspace):
    await workspace.mark_restored()
    await workspace.give(Review(rating=1, reason="private"), actor="ann", session_id="s")
    mirror = mirror_of(workspace, ScriptedSink(), transform=without_text)
    assert await mirror.drain() == Counts(delivered=1)


async def test_a_delete_is_confirmed_although_the_transform_fails_on_its_stub(workspace):
    def needs_the_actor(score):
        return score if score.source["actor"] else None

    await workspace.record([a_score(source={"actor": "zoe"})])
    mirror = mirror_of(workspace, sink := FetchingSink(), transform=needs_the_actor)
    await mirror.drain()
    sink.ignores_deletes = True
    await workspace.erase(actor="zoe")
    async with following(mirror):
        await eventually(lambda: len(sink.deletes) > 1)


async def test_a_failed_fetch_counts_against_the_read_quota_too(workspace):
    async def fail(_):
        raise SinkUnavailable("down")

    sink = FetchingSink()
    sink.before_fetch, sink.seconds_per_fetch = fail, 3600
    await workspace.record([a_score()])
    for _ in range(4):
        await mirror_of(workspace, sink).drain()
    assert len(sink.fetches) == 1
