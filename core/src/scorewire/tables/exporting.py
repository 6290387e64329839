"""Scores as CSV or JSON Lines."""

import csv
import io
import re
from collections.abc import Sequence
from datetime import UTC
from typing import Any

from pydantic_core import to_json

from scorewire.mapping.score import Score

CSV_HEADER = (
    "id,name,value,data_type,trace_id,span_id,session_id,timestamp,metadata,explanation,subject\r\n"
)
_FORMULA = re.compile("[\t\r\n]|[\\s\0]*[=+\\-@\uff1d\uff0b\uff0d\uff20]")


def as_json_lines(scores: Sequence[Score]) -> str:
    return b"".join([to_json(_fields(score)) + b"\n" for score in scores]).decode()


def as_csv(scores: Sequence[Score]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, _fields(score).values()) for score in scores])
    return text.getvalue()


def _fields(score: Score) -> dict[str, Any]:
    return {
        "id": score.id,
        "name": score.name,
        "value": score.value,
        "data_type": score.data_type,
        "trace_id": score.trace_id,
        "span_id": score.span_id,
        "session_id": score.session_id,
        "timestamp": score.timestamp and score.timestamp.astimezone(UTC).isoformat(),
        "metadata": score.metadata,
        "explanation": score.explanation,
        "subject": score.subject,
    }


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
        return "'" + value if _FORMULA.match(value) else value
    return to_json(value).decode() if isinstance(value, bool | dict) else value
