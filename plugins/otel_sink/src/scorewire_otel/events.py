"""Scores as OpenTelemetry events."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scorewire import Score, ScoresRejected, latest_by_id

_HEX_TRACE_ID = re.compile(r"[0-9a-f]{32}")
_HEX_SPAN_ID = re.compile(r"[0-9a-f]{16}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

Attributes = dict[str, str | float | int]


class Event(NamedTuple):
    score_id: str
    name: str
    nanoseconds: int
    trace_id: str | None
    span_id: str | None
    attributes: Attributes


def result_events(scores: Sequence[Score], target: str | None, date_when_sent: bool) -> list[Event]:
    """One `gen_ai.evaluation.result` event per id.

    An edit is dated now, since log stores such as Loki refuse an entry that is far behind the rest.
    """
    now = time.time_ns()
    events = [
        _event(
            score,
            "gen_ai.evaluation.result",
            now if date_when_sent or score.revision else _nanoseconds(score, now),
            _result(score, target),
        )
        for score in latest_by_id(scores)
    ]
    if out_of_range := [event.score_id for event in events if not 0 <= event.nanoseconds < 2**64]:
        raise ScoresRejected(dict.fromkeys(out_of_range, "OTLP holds times from 1970 to 2554 only"))
    return events


def deletion_event(score: Score) -> Event:
    [score] = latest_by_id([score])
    return _event(score, "scorewire.score.deleted", time.time_ns(), {})


def _event(score: Score, name: str, nanoseconds: int, attributes: Attributes) -> Event:
    attributes["gen_ai.evaluation.name"] = score.name
    attributes["scorewire.score.id"] = score.id
    if score.session_id:
        attributes["session.id"] = score.session_id
    # A record has room for OpenTelemetry's ids only. Other vendors' go in attributes.
    trace_id, span_id = score.trace_id, score.span_id
    if trace_id and not _HEX_TRACE_ID.fullmatch(trace_id):
        attributes["scorewire.trace_id"], trace_id = trace_id, None
    if span_id and not (trace_id and _HEX_SPAN_ID.fullmatch(span_id)):
        attributes["scorewire.span_id"], span_id = span_id, None
    return Event(score.id, name, nanoseconds, trace_id, span_id, attributes)


def _result(score: Score, target: str | None) -> Attributes:
    attributes: Attributes = {"scorewire.score.revision": score.revision}
    if score.data_type in ("NUMERIC", "BOOLEAN"):
        attributes["gen_ai.evaluation.score.value"] = float(score.value)
    if score.data_type == "BOOLEAN":
        attributes["gen_ai.evaluation.score.label"] = "true" if score.value else "false"
    elif score.data_type == "CATEGORICAL":
        attributes["gen_ai.evaluation.score.label"] = score.value
    is_text = score.data_type == "TEXT"
    for key, value in (
        ("gen_ai.evaluation.explanation", score.value if is_text else score.explanation),
        ("scorewire.explanation", score.explanation if is_text else None),
        ("scorewire.score.timestamp", score.timestamp.isoformat() if score.timestamp else None),
        ("gen_ai.evaluation.target", target),
        ("scorewire.evaluator.name", score.evaluator),
        ("scorewire.evaluator.version", score.version),
        ("scorewire.confidence", score.confidence),
    ):
        if value is not None:
            attributes[key] = value
    for key, text in score.source.items():
        attributes[f"scorewire.source.{key}"] = text
    return attributes


def _nanoseconds(score: Score, now: int) -> int:
    return now if score.timestamp is None else (score.timestamp - _EPOCH) // _MICROSECOND * 1000
