"""Scores as Langfuse takes them, checked locally and ordered so that the latest wins."""

import math
import secrets
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from scorewire import Score, ScoresRejected, latest_by_id
from scorewire_langfuse.metadata import texts_that_would_change, with_exact_copies

_MAX_TEXT_UNITS = 500
_MAX_ID_UNITS = 800
_LARGEST_EXACT_INTEGER = 2**53
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_MILLISECOND = 10**15
_SMALLEST_LEAP = 1000
_LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC)

NUL_IN_ID = "Langfuse cannot delete a score whose id holds NUL; give it another id"


class Leap(NamedTuple):
    """From a score's own time to the time that a large revision stands for, maybe days later."""

    start: datetime
    end: datetime


class Write(NamedTuple):
    event_id: str
    timestamp: datetime
    body: dict[str, Any]
    leap: Leap | None


class _Clock:
    """Milliseconds that never repeat, since Langfuse judges ties in milliseconds."""

    _last = 0

    def tick(self) -> int:
        now = time.time_ns() // 1_000_000
        # No call on this line, so no other thread runs between its read and its write.
        self._last = now = now if now > self._last else self._last + 1
        return now


_clock = _Clock()


def prepare_writes(scores: Sequence[Score], environment: str | None) -> list[Write]:
    """One write per id. Raises `ScoresRejected` for what Langfuse is known to refuse."""
    latest = latest_by_id(scores)
    if problems := {score.id: problem for score in latest if (problem := _problem(score))}:
        raise ScoresRejected(problems)
    tick = _clock.tick()
    now = _EPOCH + tick * _MILLISECOND
    # Older servers settle a tie of timestamps for the event id that sorts first.
    prefix = f"{_LAST_MILLISECOND - tick:015d}-{secrets.token_hex(6)}"
    fragile = texts_that_would_change(latest)
    return [
        Write(
            f"{prefix}-{number}",
            _timestamp(score) or now,
            _body(score, environment, fragile),
            _leap(score),
        )
        for number, score in enumerate(latest)
    ]


def sorting_last(write: Write) -> Write:
    """Newer servers settle a tie within one second for the event id that sorts last."""
    return write._replace(event_id=f"z{_clock.tick():015d}-{write.event_id}")


def utf16_length(text: str) -> int:
    """Langfuse counts lengths as JavaScript does."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _problem(score: Score) -> str | None:
    if not (score.trace_id or score.session_id):
        return "Langfuse needs a target; give the score a trace_id or a session_id"
    if "\r" in score.id or (len(score.id) > 400 and utf16_length(score.id) > _MAX_ID_UNITS):
        return f"Langfuse takes ids of up to {_MAX_ID_UNITS} characters, without carriage returns"
    if "\0" in score.id:
        return NUL_IN_ID
    if score.data_type == "TEXT" and not score.value:
        return "Langfuse takes no empty text; leave the score out"
    return None


def _timestamp(score: Score) -> datetime | None:
    """Later with each revision, but on the same UTC day: another day would make a second row."""
    if score.timestamp is None:
        return None
    first = score.timestamp.astimezone(UTC)
    if not score.revision:
        return first
    room = first.replace(hour=23, minute=59, second=59, microsecond=999_999) - first
    return first + min(score.revision, room // _MILLISECOND) * _MILLISECOND


def _leap(score: Score) -> Leap | None:
    """After a repair or a restore, the revision must outrank writes of any later day too."""
    if score.revision < _SMALLEST_LEAP or score.timestamp is None:
        return None
    start = score.timestamp.astimezone(UTC)
    room = (_LAST_MOMENT - start) // _MILLISECOND
    return Leap(start, start + min(score.revision, room) * _MILLISECOND)


def _body(score: Score, environment: str | None, fragile: set[str]) -> dict[str, Any]:
    body: dict[str, Any] = {
        "id": score.id,
        "name": score.name,
        "value": int(score.value) if score.data_type == "BOOLEAN" else stored_value(score),
        "dataType": score.data_type,
    }
    if score.explanation or score.revision:
        body["comment"] = score.explanation  # null clears an earlier one; leaving it out would not
    if score.trace_id:  # Langfuse refuses a score with both a trace and a session
        body["traceId"] = score.trace_id
        if score.span_id:
            body["observationId"] = score.span_id
    else:
        body["sessionId"] = score.session_id
    if metadata := score.metadata:
        body["metadata"] = with_exact_copies(metadata, fragile) if fragile else metadata
    if environment:
        body["environment"] = environment
    return body


def stored_value(score: Score) -> bool | float | str:
    value = score.value
    if isinstance(value, str) and score.data_type == "TEXT":
        units = value[:_MAX_TEXT_UNITS].encode("utf-16-le")[: 2 * _MAX_TEXT_UNITS]
        return units.decode("utf-16-le", "ignore")  # drops half an emoji
    return stored_number(value) if isinstance(value, float) else value


def stored_number(number: float) -> float:
    """Rounded to the 15 digits that ClickHouse keeps: it parses 1.14 as 1.1400000000000001."""
    if number.is_integer() and abs(number) <= _LARGEST_EXACT_INTEGER:
        return number
    if abs(number) < sys.float_info.min:
        return 0.0
    rounded = float(f"{number:.15g}")
    return rounded if math.isfinite(rounded) else number
