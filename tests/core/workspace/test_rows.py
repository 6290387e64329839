"""The view `scores`, `rows` and `export`, and that text stays whole until it is sent."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated

import pandas as pd
import psycopg
import pytest
from pydantic import BaseModel

from scorewire import Explains, Verdict
from tests.support.commands import exported, scorewire
from tests.support.databases import is_postgres
from tests.support.samples import SPAN, TRACE, Review, ScriptedSink, a_score, quick_mirror

DAY = datetime(2026, 3, 1, 2, tzinfo=timezone(timedelta(hours=2)))
COLUMNS = [
    *("workspace", "id", "name", "data_type", "number", "text", "explanation", "minimum"),
    *("maximum", "actor", "evaluator", "version", "confidence", "trace_id", "span_id"),
    *("session_id", "subject", "timestamp", "updated_at"),
]


class Graded(BaseModel):
    grade: int
    why: Annotated[str, Explains()]


def select(database, query):
    if is_postgres(database):
        with psycopg.connect(database, options="-c search_path=scorewire") as connection:
            cursor = connection.execute(query)
            return [column.name for column in cursor.description], cursor.fetchall()
    with closing(sqlite3.connect(database)) as connection:
        cursor = connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


def test_the_obvious_sql_counts_only_what_is_current(workspace, database):
    for actor, votes in {"ann": [False, True], "bob": [False], "cyd": [False]}.items():
        for vote in votes:
            workspace.give_sync(Review(rating=1, resolved=vote), actor=actor, session_id="s")
    workspace.withdraw_sync(Review, actor="cyd", session_id="s")
    query = "SELECT * FROM scores WHERE name = 'review.resolved' AND number = 0"
    columns, [row] = select(database, query)
    assert columns == [*COLUMNS, "source"]
    assert row[columns.index("actor")] == "bob"


async def test_rows_are_typed_and_spread_the_source(workspace):
    given = await workspace.give(
        Review(rating=4, resolved=True, reason="a\0b"),
        actor="ann",
        trace_id=TRACE,
        span_id=SPAN,
        session_id="chat",
        key="turn-1",
        timestamp=DAY,
        source={"model": "a"},
    )
    verdict = Verdict(
        value=Review(rating=2), evaluator="j", version="1", confidence={"rating": 0.5}
    )
    await workspace.judge(verdict, subject="item")
    rows = [row async for row in workspace.rows()]
    assert rows == list(workspace.rows_sync())
    assert list(rows[0]) == [*COLUMNS, "source.model"]
    assert list(rows[0].values()) == [
        *("default", given.event.scores[0].id, "review.rating", "NUMERIC", 4, None, None, 1, 5),
        *("ann", None, None, None, TRACE, SPAN, "chat", "turn-1", DAY, given.ts, "a"),
    ]
    assert [(row["number"], row["text"]) for row in rows[1:3]] == [(1, None), (None, "a\0b")]
    assert (rows[3]["evaluator"], rows[3]["confidence"], rows[3]["subject"]) == ("j", 0.5, "item")
    frame = pd.DataFrame(rows)
    assert (frame["number"].dtype, str(frame["timestamp"].dt.tz)) == ("float64", "UTC")


def test_export_has_the_views_columns_a_session_and_one_time_format(workspace, database):
    ann = {"actor": "ann", "trace_id": TRACE, "session_id": "chat"}
    workspace.give_sync(Review(rating=4), **ann, timestamp=DAY, source={"model": "a"})
    workspace.record_sync([a_score(timestamp=DAY + timedelta(microseconds=5))])
    first, second = csv.DictReader(io.StringIO(scorewire("export", "--workspace", database).stdout))
    assert list(first)[:11] == [
        "id",
        "name",
        "value",
        "data_type",
        "trace_id",
        "span_id",
        "session_id",
        "timestamp",
        "metadata",
        "explanation",
        "subject",
    ]
    assert set(first) == {*COLUMNS, "source", "value", "metadata"}
    assert (first["session_id"], first["maximum"]) == ("chat", "5.0")
    assert json.loads(first["source"]) == {"model": "a"}
    assert [first["timestamp"], second["timestamp"]] == [
        "2026-03-01T00:00:00.000000+00:00",
        "2026-03-01T00:00:00.000005+00:00",
    ]
    assert datetime.fromisoformat(first["updated_at"]) < datetime.now(UTC)


@pytest.mark.parametrize("through", ["drain", "mirror"])
async def test_text_is_whole_here_and_cut_on_the_way_to_a_sink(workspace, database, through):
    comment, why = "é" * 2000, "y" * 12_000
    await workspace.give(Review(rating=1, reason=comment), actor="ann", session_id="s")
    verdict = Verdict(value=Graded(grade=1, why=why), evaluator="j", version="1")
    await workspace.judge(verdict, session_id="s")
    await workspace.record([a_score(explanation=why)])
    whole = [(1, None), (comment, None), (1, why), (4, why)]
    assert [(score.value, score.explanation) for score in workspace.find_sync()] == whole
    assert [(row["value"], row["explanation"]) for row in exported(database)] == whole
    mirror = quick_mirror(workspace, sink := ScriptedSink())
    if through == "drain":
        await mirror.drain()
    for envelope in await workspace.read() if through == "mirror" else ():
        await mirror.mirror(envelope)
    cut = [(1, None), (comment[:500], None), (1, why[:10_000]), (4, why[:10_000])]
    assert [(score.value, score.explanation) for score in sink.sent] == cut


def test_large_texts_are_read_in_several_pages(workspace):
    texts = [f"{number:02}" * 450_000 for number in range(25)]
    workspace.record_sync([a_score(text[:2], value=text, data_type="TEXT") for text in texts])
    assert [score.value for score in workspace.find_sync()] == texts
