"""One round of the bare floor: sqlite3, uuid5 and httpx, with no checks, edits or retries."""

import asyncio
import json
import sqlite3
import sys
from uuid import NAMESPACE_URL, uuid5

import httpx

from benchmarks import work

DATA_TYPES = {"rating": "NUMERIC", "resolved": "BOOLEAN", "reason": "TEXT"}
PIECES_PER_REQUEST = 1000 // work.SCORES_PER_PIECE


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


async def one_round(folder, url, pieces):
    figures, total, memory = {}, pieces * work.SCORES_PER_PIECE, {}
    client = httpx.Client(base_url=url)
    database = sqlite3.connect(f"{folder}/backlog.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE log (seq INTEGER PRIMARY KEY, value); CREATE TABLE cursor (seq)"
    )

    def give(number):
        database.execute("INSERT INTO log VALUES (NULL, ?)", [json.dumps(work.piece(number))])

    def post(scores):
        usual = {"type": "score-create", "timestamp": "2026-01-01T00:00:00Z"}
        batch = [{"id": score["id"], **usual, "body": score} for score in scores]
        client.post("/api/public/ingestion", json={"batch": batch}).raise_for_status()

    async def drain(send, after=0):
        query = "SELECT seq, value FROM log WHERE seq > ? ORDER BY seq LIMIT ?"
        while rows := database.execute(query, [after, PIECES_PER_REQUEST]).fetchall():
            send([score for seq, text in rows for score in scores_of(str(seq), json.loads(text))])
            database.execute("INSERT INTO cursor VALUES (?)", [after := rows[-1][0]])

    async def give_all():
        for number in range(pieces):
            give(number)

    async def give_and_send(sample):
        give(sample)
        await drain(post, after=pieces + sample)

    figures["give"] = await work.per_second(pieces, give_all())
    figures["langfuse"] = await work.per_second(total, drain(post))
    work.check_arrived(work.ask_stand_in(url, "state")["scores"], pieces)
    to_memory = drain(lambda scores: memory.update((score["id"], score) for score in scores))
    figures["memory"] = await work.per_second(total, to_memory)
    work.check_arrived(len(memory), pieces)
    value = work.piece(1)
    figures["scores"] = work.microseconds_per_call(lambda: scores_of(work.TRACE, value))
    figures["same"] = await work.milliseconds_to_backend(give_and_send, url)
    figures["import"] = work.import_seconds("from pydantic import BaseModel")
    return figures


if __name__ == "__main__":
    print(json.dumps(asyncio.run(one_round(sys.argv[1], sys.argv[2], int(sys.argv[3])))))
