"""What is particular to PostgreSQL. The workspace and mirror suites run against it too."""

import asyncio
import logging
import time

import psycopg
import pytest

from scorewire import Counts, StorageError, open_workspace
from tests.support.commands import scorewire_process
from tests.support.postgres import PASSWORD
from tests.support.samples import Review, ScriptedSink, give_reviews, quick_mirror
from tests.support.waiting import caught_up, eventually, following, wait_until
from tests.support.workers import final_review

pytestmark = pytest.mark.service


def waiting_for_locks(postgres):
    return postgres.as_admin("SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0]


@pytest.mark.parametrize("commits", [True, False])
async def test_a_late_writer_is_never_skipped_and_a_rollback_stalls_nobody(
    postgres, workspace, database, commits
):
    sink, name = ScriptedSink(), database.rpartition("/")[2]
    # A write about the session "slow" stops just before its commit, until `gate` lets go.
    postgres.as_admin(
        "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN"
        f" PERFORM pg_advisory_xact_lock(1); ASSERT {commits}; RETURN NEW; END';"
        "CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON scorewire.judgements INITIALLY DEFERRED"
        " FOR EACH ROW WHEN (NEW.session_id = 'slow') EXECUTE FUNCTION pause()",
        name,
    )
    async with open_workspace(database) as other, following(quick_mirror(workspace, sink)):
        with psycopg.connect(database) as gate:
            gate.execute("SELECT pg_advisory_xact_lock(1)")
            slow = asyncio.ensure_future(
                other.give(Review(rating=1), actor="slow", session_id="slow")
            )
            await eventually(lambda: waiting_for_locks(postgres) == 1)
            quick = asyncio.create_task(give_reviews(workspace, 1))
            await eventually(lambda: waiting_for_locks(postgres) == 2)
            with open_workspace(database, workspace_id="another") as another:
                await give_reviews(another, 1)
            assert sink.sent == []
        await asyncio.gather(slow, return_exceptions=True)
        await quick
        await caught_up(workspace)
    assert [score.source["actor"] for score in sink.sent] == ["slow", "alice"][not commits :]


async def test_it_works_behind_pgbouncer_in_transaction_mode(postgres, database):
    sink = ScriptedSink()
    with (
        postgres.pgbouncer(database) as url,
        open_workspace(url) as one,
        open_workspace(url) as two,
    ):
        async with following(quick_mirror(one, sink)), following(quick_mirror(two, sink)):
            await asyncio.gather(*(give_reviews((one, two)[n % 2], 25, 25 * n) for n in range(8)))
            await one.withdraw(Review, actor="alice", session_id="session-0")
            assert (await quick_mirror(two, sink).drain()).pending == 0
    assert len(sink.held) == 199
    assert len(sink.sent) == len({score.id for score in sink.sent})


async def test_dropped_connections_go_unnoticed(postgres, workspace, database):
    await asyncio.gather(*(give_reviews(workspace, 3, 3 * n) for n in range(4)))
    postgres.as_admin(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'app'"
    )
    await give_reviews(workspace, 1, start=12)
    assert await quick_mirror(workspace, ScriptedSink()).drain() == Counts(delivered=13)


async def test_follow_outlasts_a_restart_and_no_message_holds_the_password(
    postgres, workspace, database, caplog
):
    caplog.set_level(logging.DEBUG)
    sink = ScriptedSink()
    async with following(quick_mirror(workspace, sink)):
        await give_reviews(workspace, 1)
        await caught_up(workspace)
        postgres.crash()
        try:
            with pytest.raises(StorageError, match="refused") as raised:
                await give_reviews(workspace, 1, start=1)
            down = scorewire_process("status", "--workspace", database, status=1).stderr
            await eventually(lambda: "will try again" in caplog.text)
        finally:
            postgres.start()
        await give_reviews(workspace, 1, start=1)
        await eventually(lambda: len(sink.held) == 2)
    up = scorewire_process("status", "--workspace", database).stdout
    assert PASSWORD[-8:] not in f"{raised.value}{caplog.text}{down}{up}{workspace!r}"


@pytest.mark.timeout(900)
async def test_eight_writers_three_mirrors_five_kills_and_two_crashes(
    postgres, database, langfuse, langfuse_sink, processes
):
    def start_mirror(name):
        return processes.worker("mirror", url=database, langfuse=langfuse.options, name=name)

    mirrors = {name: start_mirror(name) for name in ("a", "b", "c")}
    writers = [
        processes.worker("fickle_writer", url=database, actor=f"w{n}", pieces=2500)
        for n in range(8)
    ]
    for step, trouble in enumerate(["kill", "kill", "crash", "kill", "kill", "crash", "kill"], 1):
        wait_until(lambda step=step: len(langfuse.accepted) > 3000 * step, seconds=300)
        if trouble == "crash":
            postgres.crash()
            time.sleep(1)
            postgres.start()
            continue
        sender = wait_until(
            lambda: (name := langfuse.accepted[-1]["environment"]) in mirrors and name
        )
        mirrors.pop(sender).kill()
        mirrors[f"spare-{step}"] = start_mirror(f"spare-{step}")
    assert [writer.wait() for writer in writers] == [0] * 8
    with open_workspace(database) as workspace:
        assert await workspace.head_seq() == 24_000
        counts = await quick_mirror(workspace, langfuse_sink).drain()
    assert (counts.pending, counts.set_aside) == (0, 0)
    expected = [
        (f"w{writer}", f"s{number}", f"review.{field}", value)
        for writer in range(8)
        for number in range(2500)
        for field, value in final_review(number) or ()
        if value is not None
    ]
    held = [(r["metadata"]["actor"], r["sessionId"], r["name"], r["value"]) for r in langfuse.rows]
    assert (len(held), set(held)) == (len(expected), set(expected))
