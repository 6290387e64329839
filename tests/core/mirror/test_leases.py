"""One sender at a time holds a cursor, and the others stand by."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from scorewire import Counts, InvalidValue, SinkUnavailable, open_workspace, run_blocking
from tests.core.mirror.sinks import refusing
from tests.support.backends import Gate
from tests.support.samples import (
    QUICK,
    Review,
    ScriptedSink,
    give_reviews,
    quick_mirror,
    raising,
)
from tests.support.waiting import caught_up, eventually, following


async def test_after_a_clean_stop_another_sender_takes_over_at_once(workspace):
    first, second, hour = ScriptedSink(), ScriptedSink(), replace(QUICK, lease=3600)
    await give_reviews(workspace, 1)
    async with following(quick_mirror(workspace, first, timings=hour)):
        await caught_up(workspace)
    await give_reviews(workspace, 1, start=1)
    assert (await quick_mirror(workspace, second, timings=hour).drain()).delivered == 1


async def test_beside_a_running_sender_drain_waits_for_its_result(workspace):
    sender, bystander = ScriptedSink(), ScriptedSink()
    await give_reviews(workspace, 2)
    async with following(quick_mirror(workspace, sender)):
        await caught_up(workspace)
        assert await quick_mirror(workspace, bystander).drain(after_seq=0) == Counts(delivered=2)
    assert (len(sender.sent), bystander.sent) == (4, [])


@pytest.mark.service
async def test_a_locked_database_lets_no_other_databases_lease_run_out(tmp_path):
    timings = replace(QUICK, lease=2, poll=0.001)
    with open_workspace(tmp_path / "a.db") as locked, open_workspace(tmp_path / "b.db") as free:
        async with (
            following(quick_mirror(locked, ScriptedSink(), timings=timings)),
            following(quick_mirror(free, ScriptedSink(), timings=timings)),
        ):
            for workspace in (locked, free):
                await give_reviews(workspace, 1)
                await caught_up(workspace)
            with closing(sqlite3.connect(tmp_path / "a.db")) as intruder:
                intruder.execute("BEGIN IMMEDIATE")
                await asyncio.sleep(2.2 * timings.lease)
                with pytest.raises(InvalidValue, match="live sender"):
                    await free.drop_cursor("test")


async def test_beside_a_running_sender_retry_waits_for_its_result(workspace):
    sender, bystander = ScriptedSink(refusing(lambda score: True)), ScriptedSink()
    await give_reviews(workspace, 2)
    async with following(quick_mirror(workspace, sender)):
        await caught_up(workspace)
        sender.before_record = None
        assert await quick_mirror(workspace, bystander).retry() == Counts(delivered=2)
    assert (len(sender.held), bystander.sent) == (2, [])


@pytest.mark.service
async def test_the_lease_outlasts_sinks_that_fill_the_shared_threads(workspace):
    release, gate = threading.Event(), Gate()
    sender = ScriptedSink(gate)
    await give_reviews(workspace, 1)
    async with following(quick_mirror(workspace, sender)):
        await gate.reached.wait()
        hogs = asyncio.gather(*(run_blocking(release.wait) for _ in range(100)))
        try:
            await asyncio.sleep(1.5 * QUICK.lease)
            with pytest.raises(ValueError, match="live sender"):
                await workspace.drop_cursor("test")
        finally:
            release.set()
            await hogs


async def test_delivery_goes_on_when_the_clock_steps_back_an_hour(tmp_path, monkeypatch):
    sink = ScriptedSink(raising(OSError()))
    sink.delete_delay, real_time = 1, time.time
    with open_workspace(tmp_path / "a.db") as workspace:
        await give_reviews(workspace, 2)
        await workspace.withdraw(Review, actor="alice", session_id="session-0")
        mirror = quick_mirror(workspace, sink, timings=replace(QUICK, first_retry=0.05))
        with pytest.raises(SinkUnavailable):
            await mirror.drain(timeout=0.3)
        monkeypatch.setattr(time, "time", lambda: real_time() - 3600)
        sink.before_record = None
        assert (await mirror.drain(timeout=20)).delivered == 1
        monkeypatch.setattr(time, "time", lambda: real_time() - 7200)
        async with following(mirror):
            await eventually(lambda: sink.deletes, seconds=20)


async def test_a_lease_from_before_the_clock_was_set_back_holds_nobody_up(tmp_path, monkeypatch):
    real_time, timings = time.time, replace(QUICK, lease=600)
    with open_workspace(tmp_path / "a.db") as workspace:
        await give_reviews(workspace, 1)
        async with following(
            quick_mirror(workspace, ScriptedSink(hung := Gate()), timings=timings)
        ):
            await hung.reached.wait()
            monkeypatch.setattr(time, "time", lambda: real_time() - 3600)
            successor = quick_mirror(workspace, ScriptedSink(), timings=timings)
            assert (await successor.drain(timeout=20)).delivered == 1
