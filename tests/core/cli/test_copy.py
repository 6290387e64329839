import asyncio
import sqlite3
from contextlib import closing

import pytest

from scorewire import Counts, ScoresRejected, open_workspace
from tests.support.commands import scorewire
from tests.support.samples import Review, ScriptedSink, a_score, give_reviews, quick_mirror


@pytest.fixture
async def source(tmp_path):
    """A SQLite workspace with an edit, a pending delete and a score set aside."""

    def reject_one(scores):
        if any(score.id == "s1" for score in scores):
            raise ScoresRejected({"s1": "no"})

    sink = ScriptedSink(reject_one)
    sink.delete_delay = 3600
    with open_workspace(tmp_path / "source.db") as workspace:
        await asyncio.gather(*(give_reviews(workspace, 300, start) for start in (0, 300)))
        await workspace.give(Review(rating=5, reason="\0"), actor="alice", session_id="session-0")
        await workspace.withdraw(Review, actor="alice", session_id="session-1")
        await workspace.record([a_score()])
        await quick_mirror(workspace, sink).drain()
    return tmp_path / "source.db"


async def test_a_copy_is_whole_and_sends_nothing_again(source, database, tmp_path):
    assert "603 events and 1 cursor" in scorewire("copy", source, database).stdout
    scorewire("copy", database, tmp_path / "back.db")
    with open_workspace(source) as original:
        events = await original.read()
    for url in (database, tmp_path / "back.db"):
        with open_workspace(url) as copied:
            assert await copied.read() == events
            mirror = quick_mirror(copied, ScriptedSink())
            assert await mirror.drain() == Counts(pending=1, set_aside=1)
            assert (await mirror.drain(after_seq=0)).delivered == 601
            edit = await copied.give(Review(rating=1), actor="alice", session_id="session-0")
            [rating] = edit.event.scores
            assert (rating.id, rating.revision) == (events[600].event.scores[0].id, 2)


async def test_a_target_that_is_not_empty_is_refused(source, workspace, database):
    await workspace.save_cursor("only a cursor", 1)
    assert "is not empty" in scorewire("copy", source, database, status=1).stderr
    assert await workspace.head_seq() == 0


async def test_a_failed_copy_leaves_the_target_empty(source, workspace, database):
    def run_sql(statement):
        with closing(sqlite3.connect(source, isolation_level=None)) as connection:
            connection.execute(statement)

    # Text that is not UTF-8 fails to be read after all the events have been written.
    run_sql("UPDATE cursors SET sink = CAST(x'ff' AS TEXT)")
    scorewire("copy", source, database, status=1)
    assert await workspace.head_seq() == 0
    run_sql("UPDATE cursors SET sink = NULL")
    scorewire("copy", source, database)
