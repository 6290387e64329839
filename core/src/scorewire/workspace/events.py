"""The log's events, and the scores that each one holds."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import Field, ValidationError
from pydantic_core import to_json

from scorewire.errors import InvalidValue, StorageError
from scorewire.mapping.checks import FrozenDict
from scorewire.mapping.score import (
    FrozenModel,
    Score,
    ScoreDataType,
    ScoreValue,
    score_from_checked,
)
from scorewire.storage.port import Transaction

MAX_EVENT_BYTES = 1_000_000


class FieldScore(FrozenModel):
    """What the mapping made of one field, when the feedback was given."""

    id: str
    name: str
    value: ScoreValue
    data_type: ScoreDataType
    revision: int


class _FeedbackEvent(FrozenModel):
    feedback_type: str
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    key: str | None
    replaces: int | None
    """The seq of the event that stood for this piece of feedback until now."""
    removed: tuple[str, ...]
    """The ids of that event's scores that no longer stand."""


class FeedbackGiven(_FeedbackEvent):
    type: Literal["feedback_given"]
    value: Any
    """The whole model as JSON data."""
    timestamp: datetime
    """When the feedback was first given."""
    source: dict[str, str]
    scores: tuple[FieldScore, ...]


class FeedbackWithdrawn(_FeedbackEvent):
    type: Literal["feedback_withdrawn"]


class ScoresRecorded(FrozenModel):
    type: Literal["scores_recorded"]
    scores: tuple[Score, ...]


class AppEvent(FrozenModel):
    type: Literal["app_event"]
    name: str
    data: Any


class Envelope(FrozenModel):
    """An event with its place in the log."""

    seq: int
    id: str
    ts: datetime
    actor: str | None
    event: Annotated[
        FeedbackGiven | FeedbackWithdrawn | ScoresRecorded | AppEvent, Field(discriminator="type")
    ]


class Appender:
    """Gathers the events of a transaction that holds the log's lock."""

    def __init__(self, transaction: Transaction) -> None:
        self.now = datetime.fromtimestamp(transaction.now(), UTC)
        self._transaction = transaction
        self._head = transaction.head()
        self._events: list[tuple[int, str]] = []

    def add(self, actor: str | None, event: Mapping[str, Any]) -> tuple[int, str]:
        seq = self._head + len(self._events) + 1
        envelope = {"seq": seq, "id": uuid4(), "ts": self.now, "actor": actor, "event": event}
        self._events.append((seq, to_json(envelope).decode()))
        return self._events[-1]

    def write(self) -> None:
        if self._events:
            self._transaction.append(self._events)


def check_size(size: int, what: str) -> None:
    if size > MAX_EVENT_BYTES:
        raise InvalidValue(
            f"{what} takes {size:,} bytes, and an event may hold 1 MB; "
            "shorten it, or keep the large part elsewhere"
        )


def decode(seq: int, text: str) -> Envelope:
    try:
        return Envelope.model_validate_json(text)
    except ValidationError as error:
        raise StorageError(
            f"event {seq} cannot be read ({first_problem(error)}); restore it from a backup"
        ) from None


def first_problem(error: ValidationError) -> str:
    """Without the input, which Pydantic's own message quotes: it is people's text."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()


def read_event(transaction: Transaction, seq: int) -> Envelope:
    found = transaction.events(seq - 1, 1, 0)
    if not found or found[0][0] != seq:
        raise StorageError(f"event {seq} is missing; restore it from a backup")
    return decode(*found[0])


def scores_of(envelope: Envelope, workspace_id: str) -> list[Score]:
    """The event's scores as they were given, whether or not they still stand."""
    event = envelope.event
    if event.type == "scores_recorded":
        return list(event.scores)
    if event.type != "feedback_given":
        return []
    source = FrozenDict(
        event.source,
        workspace_id=workspace_id,
        feedback_type=event.feedback_type,
        actor=envelope.actor,
    )
    session_id = None if event.trace_id else event.session_id
    return [
        score_from_checked(
            {
                "id": field.id,
                "name": field.name,
                "value": field.value,
                "data_type": field.data_type,
                "trace_id": event.trace_id,
                "span_id": event.span_id,
                "session_id": session_id,
                "timestamp": event.timestamp,
                "evaluator": None,
                "version": None,
                "confidence": None,
                "source": source,
                "revision": field.revision,
                "explanation": None,
                "subject": event.key,
            }
        )
        for field in event.scores
    ]
