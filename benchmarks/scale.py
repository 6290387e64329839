"""Steps that show whether time per piece and memory stay flat as the log grows."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from benchmarks import commands, work
from benchmarks.awkward import score
from benchmarks.commands import about, cost
from benchmarks.ours import Helpfulness, give_sync
from benchmarks.stand_in import running_stand_in
from scorewire import get_sink, open_workspace

GIVES = 200


def mirror(database, pieces, url):
    keys = ["-o", f"base_url={url}", "-o", "public_key=pk", "-o", "secret_key=sk"]
    seconds, _ = commands.run(database, "mirror", "langfuse", "--once", *keys)
    work.check(work.scores_at(url), pieces * work.SCORES_PER_PIECE, "scores arrived")
    return cost(seconds, pieces)


def export(database, pieces):
    seconds, lines = commands.run(database, "export", read=lambda rows: sum(1 for _ in rows))
    work.check(lines - 1, pieces * work.SCORES_PER_PIECE, "scores exported")
    return cost(seconds, pieces)


def use(database, pieces, prefix):
    os.sync()  # so that writing earlier steps back does not slow this one
    with open_workspace(database) as workspace:

        def get(number):
            found = workspace.get_sync(Helpfulness, **about(number, pieces, 4, prefix))
            work.check(found.reason, work.piece(number)["reason"], "the reason")

        figures = _find(workspace, pieces, 4, prefix, 4 * work.SCORES_PER_PIECE)
        figures["get"] = work.median_milliseconds(get, range(0, pieces, pieces // 100))
        head = asyncio.run(workspace.head_seq())
        numbers = range(head, head + GIVES)
        figures["give"] = work.median_milliseconds(lambda n: give_sync(workspace, n), numbers)
        work.check(asyncio.run(workspace.head_seq()) - head, GIVES, "gives stored")

        person, started = about(0, pieces, 4, prefix)["actor"], time.perf_counter()
        work.check(workspace.erase_sync(actor=person), 4 * work.SCORES_PER_PIECE, "scores erased")
        figures["erase"] = time.perf_counter() - started
        work.check(list(workspace.find_sync(actor=person)), [], "scores left")
    status = work.median_milliseconds(lambda _: commands.run(database, "status"), range(9))
    return figures | {"status": status}


def find_recorded(database, count):
    def recorded(number):
        target = about(number, count, 10, "a")
        return score(number, source={"actor": target.pop("actor")}, **target)

    with open_workspace(database) as workspace:
        for start in range(0, count, 1000):
            workspace.record_sync([recorded(n) for n in range(start, min(start + 1000, count))])
        return _find(workspace, count, 10, "a", 10)


def prune(database, pieces):
    """Everything, with no cursor left to hold it back."""
    before = _bytes(database)
    with open_workspace(database) as workspace:
        workspace.drop_cursor_sync("langfuse")
        started = time.perf_counter()
        events = workspace.prune_sync(before=datetime.now(UTC))
        figures = cost(time.perf_counter() - started, events)
        work.check((events >= pieces, list(workspace.find_sync())), (True, []), "pruned, and left")
    pieces += GIVES
    return figures | {"before": before / pieces, "after": _bytes(database) / pieces}


def compact(database, pieces):
    if "://" in database:
        with psycopg.connect(database, autocommit=True) as connection:
            for table in _tables(connection):
                connection.execute(f"VACUUM FULL {table}")
    else:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("VACUUM")
    return {"bytes": _bytes(database) / (pieces + GIVES)}


async def otel(count, call_sizes):
    scores = [score(n, id=f"otel-{n:08}", trace_id=work.TRACE) for n in range(count)]
    figures = {}
    with running_stand_in(0) as url:
        sink = get_sink("otel", endpoint=f"{url}/v1/logs")
        await sink.record(scores[:1])
        for size in call_sizes:
            work.ask_stand_in(url, "reset")
            calls = (sink.record(scores[start : start + size]) for start in range(0, count, size))
            figures[size] = sum([await work.timed(call) for call in calls]) / count * 1e6
            work.check(work.scores_at(url), count, "scores arrived")
    return figures


def _find(workspace, total, each, prefix, expected):
    def find(where):
        work.check(len(list(workspace.find_sync(**where))), expected, f"scores with {where}")

    def filters(name, odd):
        numbers = range(odd, total, max(total // 100, 1) * 2)
        return [{name: about(number, total, each, prefix)[name]} for number in numbers]

    figures = {"first": work.median_milliseconds(find, filters("actor", 0)[:1])}
    for name, odd in ("actor", 0), ("trace_id", 0), ("session_id", 1):
        figures[name] = work.median_milliseconds(find, filters(name, odd))
    return figures


def _bytes(database):
    if "://" not in database:
        return sum(file.stat().st_size for file in Path(database).parent.iterdir())
    with psycopg.connect(database) as connection:
        query = "SELECT pg_total_relation_size(%s)"
        return sum(connection.execute(query, [t]).fetchone()[0] for t in _tables(connection))


def _tables(connection):
    query = "SELECT 'scorewire.' || tablename FROM pg_tables WHERE schemaname = 'scorewire'"
    return [name for (name,) in connection.execute(query)]
