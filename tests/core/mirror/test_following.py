"""Draining and following, from the saved position or another."""

import asyncio
import logging
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from scorewire import (
    Counts,
    FeedbackMirror,
    SinkUnavailable,
    StorageError,
    Timings,
    get_sink,
    open_workspace,
)
from tests.support.backends import Gate
from tests.support.processes import run_python
from tests.support.samples import (
    QUICK,
    SPAN,
    TRACE,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    many_scores,
    quick_mirror,
    raising,
)
from tests.support.waiting import caught_up, eventually, following

GIVE_ONE = """
import sys
from scorewire import open_workspace
from tests.support.samples import Review

open_workspace(sys.argv[1]).give_sync(Review(rating=1), actor="bob", session_id="s")
"""


async def test_a_drain_sends_once_and_a_new_cursor_sends_again(workspace):
    ids, sink = await give_reviews(workspace, 5), ScriptedSink()
    assert await quick_mirror(workspace, sink).drain() == Counts(delivered=5)
    assert await quick_mirror(workspace, sink).drain() == Counts()
    assert await quick_mirror(workspace, sink, "other").drain() == Counts(delivered=5)
    assert [score.id for score in sink.sent] == ids * 2
    assert (len(sink.batches), await workspace.cursor("test")) == (2, 5)


async def test_a_persons_score_names_its_source_and_one_target(workspace):
    about = {"trace_id": TRACE, "span_id": SPAN, "session_id": "s", "source": {"page": "chat"}}
    envelope = await workspace.give(Review(rating=4), actor="alice", **about)
    source = {
        "page": "chat",
        "workspace_id": "default",
        "feedback_type": "review",
        "actor": "alice",
    }
    expected = a_score(
        envelope.event.scores[0].id, span_id=SPAN, timestamp=envelope.ts, source=source
    )
    assert await quick_mirror(workspace, ScriptedSink()).scores(envelope) == [expected]


async def test_mirror_records_one_envelope_without_cursor_or_retry(workspace):
    sink = ScriptedSink()
    mirror = quick_mirror(workspace, sink)
    envelope = await workspace.give(Review(rating=4), actor="alice", session_id="s")
    assert await mirror.mirror(envelope) == sink.sent == await mirror.scores(envelope)
    assert await mirror.mirror(await workspace.append("other", {})) == []
    assert await workspace.cursor("test") == 0
    sink.before_record = raising(KeyError("boom"))
    with pytest.raises(KeyError):
        await mirror.mirror(envelope)


async def test_without_a_cursor_every_run_starts_at_the_beginning(workspace):
    await give_reviews(workspace, 3)
    mirror = quick_mirror(workspace, ScriptedSink(), cursor=None)
    assert [(await mirror.drain()).delivered for _ in range(2)] == [3, 3]
    assert (await mirror.drain(after_seq=2)).delivered == 1


async def test_rewinding_resends_without_lowering_the_position(workspace):
    await give_reviews(workspace, 4)
    positions = []

    async def note_position(_):
        positions.append(await workspace.cursor("test"))

    mirror = quick_mirror(workspace, ScriptedSink(note_position))
    await mirror.drain()
    assert (await mirror.drain(after_seq=1)).delivered == 3
    assert (await mirror.drain()).delivered == 0
    assert positions == [0, 4]


async def test_starting_ahead_skips_but_never_what_is_yet_to_be_given(workspace):
    ids, sink = await give_reviews(workspace, 3), ScriptedSink()
    await quick_mirror(workspace, sink).drain(after_seq=2)
    await quick_mirror(workspace, sink).drain(after_seq=1000)
    ids += await give_reviews(workspace, 1, start=3)
    await quick_mirror(workspace, sink).drain()
    assert list(sink.held) == ids[2:]


async def test_the_cursor_waits_for_flush(workspace):
    await give_reviews(workspace, 1)
    sink = ScriptedSink()

    async def flush():
        raise OSError("the queue is stuck")

    sink.flush = flush
    with pytest.raises(SinkUnavailable, match="the queue is stuck"):
        await quick_mirror(workspace, sink).drain(timeout=1)
    assert await workspace.cursor("test") == 0


async def test_a_sink_that_fails_every_twenty_scores_still_gets_them_all(workspace):
    await workspace.record(many_scores(150))
    too_many = raising(SinkUnavailable("slow down"))
    sink = ScriptedSink(lambda scores: len(scores) > 20 and too_many(scores))
    assert (await quick_mirror(workspace, sink).drain()).delivered == 150


async def test_a_sink_that_hangs_is_timed_out(workspace):
    await give_reviews(workspace, 1)
    hangs = [asyncio.Event().wait]
    sink = ScriptedSink(lambda _: hangs and hangs.pop()())
    mirror = quick_mirror(workspace, sink, timings=replace(QUICK, call_timeout=0.1))
    assert (await mirror.drain()).delivered == 1


async def test_a_drain_ends_at_the_head_that_it_found(workspace):
    await give_reviews(workspace, 1)
    sink = ScriptedSink(lambda _: give_reviews(workspace, 1, start=len(sink.batches) + 1))
    assert (await quick_mirror(workspace, sink).drain()).delivered == 1


async def test_a_write_in_this_process_wakes_the_mirror_without_polling(workspace, database):
    sink = ScriptedSink()
    await give_reviews(workspace, 1)
    async with following(quick_mirror(workspace, sink, timings=Timings(poll=3600))):
        await caught_up(workspace)
        with open_workspace(database) as other:
            await asyncio.to_thread(other.give_sync, Review(rating=1), actor="bob", session_id="s")
        await eventually(lambda: len(sink.held) == 2)


async def test_follow_ends_when_its_workspace_is_closed(workspace):
    await give_reviews(workspace, 1)
    task = asyncio.create_task(quick_mirror(workspace, get_sink("memory")).follow())
    await caught_up(workspace)
    await workspace.aclose()
    with pytest.raises(StorageError, match="closed"):
        await task


async def test_a_failing_on_batch_stops_nothing(workspace, caplog):
    await workspace.record(many_scores(300))
    mirror = FeedbackMirror(workspace, ScriptedSink(), cursor="test", on_batch=lambda *_: 1 / 0)
    assert (await mirror.drain()).delivered == 300
    assert [record.levelno for record in caplog.records] == [logging.ERROR]


def test_a_mirror_needs_a_sink_and_a_usable_cursor(workspace):
    with pytest.raises(TypeError, match="no record"):
        FeedbackMirror(workspace, SimpleNamespace(), cursor="c")
    with pytest.raises(ValueError, match="cursor must not be empty"):
        FeedbackMirror(workspace, ScriptedSink(), cursor="")


async def finds_a_write_after_a_quiet_spell(workspace, database):
    sink, no_heartbeat = ScriptedSink(), Timings(poll=3600, lease=3600)
    await give_reviews(workspace, 1)
    with open_workspace(database, workspace_id="neighbour") as neighbour:
        async with (
            following(quick_mirror(workspace, sink, timings=no_heartbeat)),
            following(quick_mirror(neighbour, sink, timings=replace(QUICK, lease=3600))),
        ):
            await caught_up(workspace)
            await asyncio.sleep(0.5)
            await asyncio.to_thread(run_python, GIVE_ONE, database)
            await eventually(lambda: len(sink.held) == 2, 10)


async def test_a_write_from_another_process_is_found_after_a_quiet_spell(workspace, database):
    await finds_a_write_after_a_quiet_spell(workspace, database)


async def test_a_write_from_another_process_is_found_in_a_file_without_a_wal(tmp_path):
    open_workspace(path := tmp_path / "a.db").close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    with open_workspace(path) as workspace:
        await finds_a_write_after_a_quiet_spell(workspace, path)


async def test_a_rewind_stands_although_a_batch_was_in_flight(workspace):
    await workspace.record([a_score("old")])
    await quick_mirror(workspace, ScriptedSink()).drain()
    await workspace.record([a_score("new")])
    mirror = quick_mirror(workspace, sink := ScriptedSink(gate := Gate()))

    async def is_rewound():
        return (await mirror.status()).lag == 2

    async with following(quick_mirror(workspace, sink)):
        await gate.reached.wait()
        replay = asyncio.create_task(mirror.drain(after_seq=0))
        await eventually(is_rewound)
        gate.open()
        await replay
    assert set(sink.held) == {"old", "new"}


async def test_an_interrupted_rewind_goes_on_at_the_next_run(workspace):
    await give_reviews(workspace, 3)
    await quick_mirror(workspace, ScriptedSink()).drain()
    async with following(quick_mirror(workspace, ScriptedSink(gate := Gate())), after_seq=1):
        await gate.reached.wait()
    assert await quick_mirror(workspace, ScriptedSink()).drain() == Counts(delivered=2)


async def test_the_cursor_passes_events_without_scores(workspace):
    await asyncio.gather(*(workspace.append("tick", n) for n in range(3)))
    reached = []
    mirror = FeedbackMirror(
        workspace, ScriptedSink(), cursor="test", on_batch=lambda _, seq: reached.append(seq)
    )
    await mirror.drain()
    assert (reached, await workspace.cursor("test")) == ([3], 3)


async def test_one_batch_tries_the_sink_and_then_several_share_a_commit(workspace):
    await workspace.record(many_scores(2200))
    sink, commits = ScriptedSink(), []
    mirror = FeedbackMirror(
        workspace, sink, cursor="test", on_batch=lambda scores, _: commits.append(len(scores))
    )
    await mirror.drain()
    assert (commits[0], sum(commits)) == (100, 2200)
    assert len(commits) < len(sink.batches)
