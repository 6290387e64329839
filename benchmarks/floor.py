"""The bare floor: sqlite3, uuid5 and httpx, with no checks, edits or retries."""

import json
import sqlite3
import time
from functools import partial
from uuid import NAMESPACE_URL, uuid5

import httpx

from benchmarks import work
from benchmarks.stand_in import running_stand_in

DATA_TYPES = {"rating": "NUMERIC", "resolved": "BOOLEAN", "reason": "TEXT"}
FEEDBACK_PER_REQUEST = 1000 // work.SCORES_EACH


def scores_of(about, value):
    return [
        {
            "id": str(uuid5(NAMESPACE_URL, f"{about}|{field}")),
            "name": f"helpfulness.{field}",
            "value": value[field],
            "dataType": data_type,
            "sessionId": about,
        }
        for field, data_type in DATA_TYPES.items()
    ]


class Log:
    def __init__(self, path):
        self.database = sqlite3.connect(path)
        self.database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE log (seq INTEGER PRIMARY KEY, value); CREATE TABLE cursor (seq)"
        )

    async def give(self, *numbers):
        with self.database:
            rows = [[json.dumps(work.feedback(number))] for number in numbers]
            self.database.executemany("INSERT INTO log VALUES (NULL, ?)", rows)

    async def drain(self, send, after=0):
        query = "SELECT seq, value FROM log WHERE seq > ? ORDER BY seq LIMIT ?"
        while rows := self.database.execute(query, [after, FEEDBACK_PER_REQUEST]).fetchall():
            send([score for seq, text in rows for score in scores_of(str(seq), json.loads(text))])
            with self.database:
                self.database.execute("INSERT INTO cursor VALUES (?)", [after := rows[-1][0]])

    async def to_langfuse(self, count, seconds_per_request):
        with running_stand_in(seconds_per_request) as url, httpx.Client(base_url=url) as client:
            drain = self.drain(partial(post, client))
            return await work.scores_per_second(count, drain, partial(work.scores_at, url))

    async def to_counter(self, count):
        sent = []
        drain = self.drain(lambda scores: sent.append(len(scores)))
        return await work.scores_per_second(count, drain, lambda: sum(sent))


def post(client, scores):
    usual = {"type": "score-create", "timestamp": "2026-01-01T00:00:00Z"}
    batch = [{"id": score["id"], **usual, "body": score} for score in scores]
    client.post("/api/public/ingestion", json={"batch": batch}).raise_for_status()


async def one_caller(turns, folder, count):
    log = Log(f"{folder}/log.db")
    async for figures in work.gives_in_turns(log.give, count, turns):
        yield figures
    for _ in range(turns):
        yield {"langfuse": await log.to_langfuse(count, 0.02)}
        yield {"counted": await log.to_counter(count)}


async def crowd(turns, path, seconds):
    """As if all the givers always shared one commit."""
    log, total = Log(path), 0
    for _ in range(turns):
        before, started = total, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            await log.give(*range(total, total := total + work.GIVERS))
        yield {"give": (total - before) / elapsed}
    work.check(*log.database.execute("SELECT count(*) FROM log").fetchone(), total, "gives stored")


async def delays(folder, samples, start_at):
    log = Log(f"{folder}/log.db")
    with running_stand_in(0.02) as url, httpx.Client(base_url=url) as client:

        async def give_and_send(sample):
            await log.give(sample)
            await log.drain(partial(post, client), after=sample)

        return {"same": await work.delay_to_backend(give_and_send, url, samples, start_at)}
