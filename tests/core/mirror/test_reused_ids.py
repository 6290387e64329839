"""An id is removed and then recorded again, so its delete and its new value meet."""

import asyncio
import threading
from dataclasses import replace

import pytest

from scorewire import Counts, FeedbackMirror, ScoresRejected, SinkUnavailable, TargetsMissing
from tests.support.backends import Gate, ReadableSink
from tests.support.rigged import Clock, rigged_workspace
from tests.support.samples import QUICK, a_score, quick_mirror, raising
from tests.support.waiting import eventually, following

REFUSE = raising(ScoresRejected({"s1": "not this one"}))


async def with_a_leftover(workspace):
    sink = ReadableSink()
    await workspace.record([a_score(value=1)])
    await quick_mirror(workspace, sink).drain()
    await workspace.remove(type_name="review")
    await quick_mirror(workspace, ReadableSink()).drain()
    return sink


async def withhold_an_edit(workspace, sink):
    for value in (1, 2):
        await workspace.record([a_score(value=value)])
        await FeedbackMirror(
            workspace, sink, cursor="test", transform=lambda s: s if s.value == 1 else None
        ).drain()


async def test_a_repair_does_not_delete_a_value_that_came_just_after_its_look(workspace, database):
    sink, loop = await with_a_leftover(workspace), asyncio.get_running_loop()

    async def record_again():
        await workspace.record([a_score(value=2)])
        await quick_mirror(workspace, sink).drain()

    def after(used):
        if "append" in used:  # the repair has noted the leftover, and is about to list its delete
            asyncio.run_coroutine_threadsafe(record_again(), loop).result()

    with rigged_workspace(database, Clock(), after) as repairing:
        assert (await quick_mirror(repairing, sink).verify(repair=True)).leftover == 1
    assert (await quick_mirror(workspace, sink).drain()).pending == 0
    assert (sink.values, sink.deletes) == ([2], [])


async def test_a_delete_waits_for_a_pending_send_of_the_value_that_was_withheld(workspace):
    sink = ReadableSink(before_delete=raising(SinkUnavailable("this key may not delete")))
    await withhold_an_edit(workspace, sink)
    sink.before_record = raising(TargetsMissing({"s1": "no such trace"}))
    slow = replace(QUICK, first_retry=60, longest_retry=60)
    assert (await quick_mirror(workspace, sink, timings=slow).drain(after_seq=0)).pending == 2
    sink.before_delete = None
    assert await quick_mirror(workspace, sink).drain() == Counts(pending=2)


@pytest.mark.parametrize("is_delete_first", [True, False], ids=["delete first", "value first"])
async def test_a_refused_delete_is_not_forgotten_for_a_refused_value(workspace, is_delete_first):
    mirror = quick_mirror(workspace, sink := ReadableSink())
    await workspace.record([a_score(value=1, explanation="private")])
    await mirror.drain()
    await workspace.erase(type_name="review")
    sink.before_record, tries = REFUSE, []
    sink.before_delete = lambda score: (tries.append(score), REFUSE(score))
    if is_delete_first:
        assert (await mirror.drain()).set_aside == 1
    await workspace.record([a_score(value=2)])
    async with following(mirror):
        await eventually(lambda: len(tries) > 2, 10)
        assert (await mirror.verify()).awaiting_delete == 1
        sink.before_delete = None
        await eventually(lambda: not sink.held, 10)
    assert [(each.action, each.seq) for each in await mirror.set_aside()] == [("send", 3)]


async def test_a_drain_without_a_cursor_leaves_a_later_value_to_the_next(workspace):
    await workspace.record([a_score(value=1), a_score("other", name="other.name")])
    await workspace.remove(type_name="review")
    sink = ReadableSink(gate := Gate())
    sink.delete_delay = 0.5
    draining = asyncio.create_task(quick_mirror(workspace, sink, cursor=None).drain())
    await gate.reached.wait()
    await workspace.record([a_score(value=2)])
    gate.open()
    assert await asyncio.wait_for(draining, 10) == Counts(delivered=1)


async def test_a_drain_without_a_cursor_gives_up_on_a_delete_that_stays_pending(workspace):
    await workspace.record([a_score()])
    await workspace.remove(type_name="review")
    sink = ReadableSink(before_delete=raising(TargetsMissing({"s1": "no such trace"})))
    with pytest.raises(SinkUnavailable, match="no progress"):
        await asyncio.wait_for(quick_mirror(workspace, sink, cursor=None).drain(timeout=0.5), 10)


async def test_a_slow_transform_of_a_delete_holds_up_no_score(workspace):
    await workspace.record([a_score()])
    await workspace.remove(type_name="review")
    sink, began, may_end = ReadableSink(), threading.Event(), threading.Event()

    def transform(score):
        if score.id == "s1":
            began.set()
            may_end.wait(20)
        return score

    async with following(FeedbackMirror(workspace, sink, cursor="test", transform=transform)):
        await eventually(began.is_set)
        await workspace.record([a_score("new")])
        await eventually(lambda: "new" in sink.held, 10)
        may_end.set()


@pytest.mark.parametrize("is_delete_refused", [False, True], ids=["deleted", "delete refused"])
async def test_a_refused_value_stays_listed_past_the_delete_from_when_it_was_withheld(
    workspace, is_delete_refused
):
    sink, tries = ReadableSink(before_delete=raising(SinkUnavailable("not now"))), []
    await withhold_an_edit(workspace, sink)
    sink.before_record = REFUSE
    mirror = quick_mirror(workspace, sink)
    await mirror.drain(after_seq=0)
    async with following(mirror):
        await eventually(mirror.set_aside, 10)
        sink.before_delete = lambda s: (tries.append(s), is_delete_refused and REFUSE(s))
        await eventually(lambda: len(tries) > 1 if is_delete_refused else not sink.held, 10)
    assert [(each.action, each.seq) for each in await mirror.set_aside()] == [("send", 2)]
    sink.before_record = None
    await mirror.retry()
    assert sink.values == [2]


async def test_a_refused_value_does_not_displace_the_delete_from_when_it_was_withheld(workspace):
    sink = ReadableSink(before_delete=REFUSE)
    await withhold_an_edit(workspace, sink)
    sink.before_record, sink.before_delete = REFUSE, None
    await (mirror := quick_mirror(workspace, sink)).drain(after_seq=0)
    assert await mirror.drain() in (Counts(set_aside=1), Counts(deleted=1, set_aside=1))
    assert sink.values == []


async def test_a_value_that_is_skipped_does_not_cancel_a_delete(workspace):
    sink = ReadableSink(before_delete=raising(SinkUnavailable("not now")))
    await workspace.record([a_score(value=1)])
    await (mirror := quick_mirror(workspace, sink)).drain()
    await workspace.erase(type_name="review")
    assert (await mirror.drain()).pending == 1
    await workspace.record([a_score(value=2)])
    sink.before_delete = None
    assert await mirror.drain(after_seq=3) == Counts(deleted=1)
    assert sink.values == []
