"""The log goes backwards, by a restore or a failover."""

import asyncio

import pytest

from scorewire import Counts, ScoresRejected, open_workspace
from tests.core.workspace.test_sqlite import run_sql
from tests.support.backends import ByRevision, Gate
from tests.support.databases import back_up
from tests.support.samples import Review, ScriptedSink, a_score, give_reviews, quick_mirror
from tests.support.waiting import caught_up, eventually, following

ALICE = {"actor": "alice", "session_id": "s"}


def refuse_all(scores):
    raise ScoresRejected({score.id: "not now" for score in scores})


async def test_a_drain_goes_on_to_the_restored_logs_head(workspace, database):
    restore, ids = back_up(database), []

    async def restore_and_give(_):
        sink.before_record = None
        await asyncio.to_thread(restore)
        ids.extend(await give_reviews(workspace, 3, start=100))

    await give_reviews(workspace, 10)
    sink = ScriptedSink(restore_and_give)
    await quick_mirror(workspace, sink).drain()
    assert set(ids) <= set(sink.held)


async def test_a_cursor_that_was_saved_past_the_head_replays(workspace):
    await workspace.save_cursor("test", 60)
    await give_reviews(workspace, 3)
    assert await quick_mirror(workspace, ScriptedSink()).drain() == Counts(delivered=3)


async def test_a_cursor_is_tied_to_its_event_across_a_restart(tmp_path):
    with open_workspace(tmp_path / "a.db") as workspace:
        await give_reviews(workspace, 5)
        await quick_mirror(workspace, ScriptedSink()).drain()
    run_sql(tmp_path / "a.db", "DELETE FROM events WHERE seq > 2")
    with open_workspace(tmp_path / "a.db") as workspace:
        ids, sink = await give_reviews(workspace, 5, start=5), ScriptedSink()
        await quick_mirror(workspace, sink).drain()
    assert set(ids) <= set(sink.held)


async def edited_and_restored(workspace, database, sink):
    await workspace.give(Review(rating=1), **ALICE)
    restore = back_up(database)
    for rating in (2, 3):
        await workspace.give(Review(rating=rating), **ALICE)
        await quick_mirror(workspace, sink).drain()
    restore()
    return restore


@pytest.mark.parametrize("rating", [5, 1], ids=["a new value", "the backup's value"])
async def test_after_mark_restored_an_edit_wins_in_langfuse(
    workspace, database, langfuse, langfuse_sink, command, rating
):
    await edited_and_restored(workspace, database, langfuse_sink)
    command("mark-restored")
    await workspace.give(Review(rating=rating), **ALICE)
    await quick_mirror(workspace, langfuse_sink).drain()
    assert list(langfuse.values.values()) == [rating]


async def test_restoring_one_backup_twice_outranks_both_lost_parts(workspace, database):
    sink = ByRevision()
    restore = await edited_and_restored(workspace, database, sink)
    for ratings in ((4, 2, 4), (5,)):
        await workspace.mark_restored()
        for rating in ratings:
            await workspace.give(Review(rating=rating), **ALICE)
            await quick_mirror(workspace, sink).drain()
        assert sink.values == [ratings[-1]]
        restore()


@pytest.mark.parametrize("is_listed", [False, True], ids=["from the log", "from a list"])
async def test_a_field_first_filled_after_the_backup_outranks_both_lost_parts(
    workspace, database, is_listed
):
    sink = ByRevision()
    restore = await edited_and_restored(workspace, database, sink)
    for reasons in (("first", "second"), ("third",)):
        await workspace.mark_restored()
        for reason in reasons:
            await workspace.give(Review(rating=1, reason=reason), **ALICE)
            if is_listed:
                await quick_mirror(workspace, ScriptedSink(refuse_all)).drain()
                await quick_mirror(workspace, sink).retry()
            await quick_mirror(workspace, sink).drain()
        assert sink.values == [1, reasons[-1]]
        restore()


async def test_what_was_never_edited_keeps_its_time_after_a_restore(workspace):
    sink = ByRevision()
    await workspace.give(Review(rating=1), **ALICE)
    await asyncio.sleep(0.01)
    await workspace.mark_restored()
    await quick_mirror(workspace, sink).drain()
    assert [score.revision for score in sink.sent] == [1000]


async def test_what_only_the_lost_part_had_is_outranked_too(workspace, database):
    sink, restore = ByRevision(), back_up(database)
    for value in (1, 2, 3):
        await workspace.record([a_score(value=value)])
        await quick_mirror(workspace, sink).drain()
    restore()
    await workspace.record([a_score(value=5)])
    await workspace.mark_restored()
    await quick_mirror(workspace, sink).drain()
    assert sink.values == [5]


async def test_a_running_mirror_marks_the_restore_itself(workspace, database, caplog):
    sink = ByRevision()
    await workspace.give(Review(rating=1), **ALICE)
    async with following(quick_mirror(workspace, sink)):
        await caught_up(workspace)
        restore = await asyncio.to_thread(back_up, database)
        for rating in (2, 3):
            await workspace.give(Review(rating=rating), **ALICE)
            await caught_up(workspace)
        await asyncio.to_thread(restore)
        await workspace.give(Review(rating=5), **ALICE)
        await eventually(lambda: sink.values == [5], seconds=20)
    assert "marked as restored" in caplog.text


async def test_a_standby_sees_a_restore_too(workspace, database, caplog):
    gate = Gate()
    await give_reviews(workspace, 1)
    async with following(quick_mirror(workspace, ScriptedSink(gate))):
        await gate.reached.wait()
        restore = await asyncio.to_thread(back_up, database)
        async with following(quick_mirror(workspace, ScriptedSink())):
            await asyncio.sleep(0.2)
            await workspace.record([a_score("lost")])
            await asyncio.sleep(0.5)
            await asyncio.to_thread(restore)
            await eventually(lambda: "saw the log go backwards" in caplog.text, seconds=20)
