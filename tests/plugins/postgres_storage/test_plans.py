"""No frequent query reads a whole workspace, whatever the planner's statistics say."""

import asyncio
from datetime import UTC, datetime

import psycopg
import pytest

from scorewire import FeedbackMirror, Timings, Verdict, open_workspace
from tests.support.samples import TRACE, Review, ScriptedSink, a_score
from tests.support.waiting import wait_until

pytestmark = pytest.mark.service

REVIEWS = 34_000  # of three scores each
RETRIES = 30_000
MOST_ROWS, MOST_PAGES = 200, 400  # the smallest index of the scores has more pages than this
MIRRORS_SHARE = 15  # it makes a few dozen transactions
TABLES = "workspaces", "events", "judgements", "versions", "score_states", "cursors", "retries"
LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)
# A scan that tests an index's later column counts no rows, so pages are counted too.
READS = """
SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
    + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes),
    sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))
FROM pg_statio_user_tables WHERE schemaname = 'scorewire'
"""


def give(workspace, number, rating=1):
    review = Review(rating=rating, resolved=True, reason="why")
    return workspace.give(review, actor=f"user-{number}", session_id=f"session-{number}")


async def fill(url):
    with open_workspace(url) as workspace, psycopg.connect(url, autocommit=True) as connection:
        for table in TABLES:
            connection.execute(f"ALTER TABLE scorewire.{table} SET (autovacuum_enabled = off)")
        verdict = Verdict(value=Review(rating=1), evaluator="judge", version="v1", trace_id=TRACE)
        await workspace.judge(verdict, type_name="rare", timestamp=LONG_AGO)
        await workspace.append("note", {})
        await asyncio.gather(*(give(workspace, number) for number in range(REVIEWS)))
        await workspace.save_cursor("test", await workspace.head_seq())
        connection.execute(
            "INSERT INTO scorewire.retries SELECT workspace, 'test', key, 'send', 1e12, 0, 1, '',"
            f" 0, 0 FROM scorewire.score_states LIMIT {RETRIES}"
        )
    for tenant in range(30):
        with open_workspace(url, workspace_id=f"tenant-{tenant}") as workspace:
            await give(workspace, tenant)


def analyze_without_the_large_workspace(connection):
    for table in TABLES:
        connection.execute(
            f"CREATE TEMPORARY TABLE kept AS TABLE scorewire.{table}; TRUNCATE scorewire.{table};"
            f"INSERT INTO scorewire.{table} SELECT * FROM kept WHERE workspace <> 'default';"
            f"ANALYZE scorewire.{table};"
            f"INSERT INTO scorewire.{table} SELECT * FROM kept WHERE workspace = 'default';"
            "DROP TABLE kept"
        )


def calls(turn):
    def find(count, **filters):
        async def call(workspace):
            assert len([score async for score in workspace.find(**filters)]) == count

        return call

    async def get(workspace):
        assert await workspace.get(Review, actor="user-20000", session_id="session-20000")

    async def send(workspace):
        sink = ScriptedSink()
        mirror = FeedbackMirror(workspace, sink, cursor="test", timings=Timings(poll=60))
        follower = asyncio.create_task(mirror.follow())
        head = await workspace.head_seq()
        while await workspace.cursor("test") < head:
            await asyncio.sleep(0.5)
        follower.cancel()
        await asyncio.wait([follower])
        assert sink.sent

    people = [f"user-{number}" for number in range(1000, REVIEWS, 7000)]
    return {
        "give": lambda w: asyncio.gather(*(give(w, f"{turn}-{n}") for n in range(2))),
        "edit": lambda w: asyncio.gather(*(give(w, n, rating=2 + turn) for n in (7, 30_000))),
        "record": lambda w: w.record(
            [a_score(f"r{n}", value=turn, trace_id="a" * 32) for n in "ab"]
        ),
        "get": get,
        "actor": find(15, actor=people),
        "session": find(3, session_id="session-20000"),
        "trace": find(1, trace_id=TRACE),
        "evaluator": find(1, evaluator="judge"),
        "version": find(1, version="v1"),
        "name": find(1, name="rare.rating"),
        "types": find(1, type_name=["rare", "absent"]),
        "until": find(1, until=datetime(2002, 1, 1, tzinfo=UTC)),
        "since": find(0, since=datetime(2200, 1, 1, tzinfo=UTC)),
        "actor and others": find(3, actor="user-9", type_name="review", since=LONG_AGO),
        "read": lambda w: w.read(name="note"),
        "remove": lambda w: w.remove(actor=[f"user-{100 + turn}", f"user-{31_000 + turn}"]),
        "mirror": send,
    }


@pytest.mark.timeout(900)
async def test_frequent_calls_read_little_with_missing_stale_or_fresh_statistics(
    postgres, database
):
    name = database.rpartition("/")[2]

    def reads():
        """A connection reports its reads when it ends."""
        connected = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{name}' AND usename = 'app'"
        wait_until(lambda: not postgres.as_admin(connected))
        return postgres.as_admin(READS, name)[0]

    statistics = {
        "missing": lambda _: None,
        "stale": analyze_without_the_large_workspace,
        "fresh": lambda connection: connection.execute("ANALYZE"),
    }
    await fill(database)
    costs = {}
    for turn, (kind, prepare) in enumerate(statistics.items()):
        with psycopg.connect(database) as connection:
            prepare(connection)
        before = reads()
        for what, call in calls(turn).items():
            with open_workspace(database) as workspace:
                await call(workspace)
            after = reads()
            costs[kind, what] = int(after[0] - before[0]), int(after[1] - before[1])
            before = after
    assert {
        (kind, what): cost
        for (kind, what), cost in costs.items()
        if max(cost[0] / MOST_ROWS, cost[1] / MOST_PAGES)
        > (MIRRORS_SHARE if what == "mirror" else 1)
    } == {}
