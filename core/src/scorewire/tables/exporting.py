"""Scores as CSV or JSON Lines."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json, to_json

from scorewire.mapping.score import Score
from scorewire.workspace.database import Database
from scorewire.workspace.filters import Where
from scorewire.workspace.reading import Matches, Row
from scorewire.workspace.rows import JOINED_COLUMNS, scores_from

CSV_HEADER = (
    "id,name,value,data_type,trace_id,span_id,session_id,timestamp,metadata,explanation,subject,"
    "workspace,number,text,minimum,maximum,actor,evaluator,version,confidence,updated_at,source\r\n"
)
_COLUMNS = (
    f"{JOINED_COLUMNS}, j.session_id, j.timestamp, s.number, s.text, s.minimum, s.maximum,"
    " j.actor, j.updated_at, j.source"
)
_FORMULA = re.compile("[\t\r\n]|[\\s\0]*[=+\\-@\uff1d\uff0b\uff0d\uff20]")


def exported(database: Database, where: Where) -> Matches[Row]:
    """Each score's own parts, and then the other columns of the view `scores`."""

    def build(rows: list[Any]) -> list[Row]:
        scores = scores_from(database.workspace_id, rows)
        return [
            _fields(database.workspace_id, s, row[-11:-2])
            for s, row in zip(scores, rows, strict=True)
        ]

    return Matches(database, where, _COLUMNS, build)


def as_json_lines(rows: Sequence[Row]) -> str:
    return b"".join([to_json(row) + b"\n" for row in rows]).decode()


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, row.values()) for row in rows])
    return text.getvalue()


def _fields(workspace: str, score: Score, stored: Sequence[Any]) -> Row:
    session_id, timestamp, number, text, minimum, maximum, actor, updated_at, source = stored
    return {
        "id": score.id,
        "name": score.name,
        "value": score.value,
        "data_type": score.data_type,
        "trace_id": score.trace_id,
        "span_id": score.span_id,
        "session_id": session_id,
        "timestamp": timestamp,
        "metadata": score.metadata,
        "explanation": score.explanation,
        "subject": score.subject,
        "workspace": workspace,
        "number": number,
        "text": text,
        "minimum": minimum,
        "maximum": maximum,
        "actor": actor,
        "evaluator": score.evaluator,
        "version": score.version,
        "confidence": score.confidence,
        "updated_at": updated_at,
        "source": from_json(source),
    }


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
        return "'" + value if _FORMULA.match(value) else value
    return to_json(value).decode() if isinstance(value, bool | dict) else value
