"""The log's events, which say what happened. The other tables say what is true now."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from scorewire.errors import InvalidValue, StorageError, first_problem
from scorewire.mapping.checks import FrozenDict
from scorewire.mapping.score import (
    STORED,
    FrozenModel,
    Score,
    ScoreDataType,
    ScoreValue,
    score_from_checked,
)

MAX_EVENT_BYTES = 1_000_000


class FieldScore(FrozenModel):
    """What the mapping made of one field, when the judgement was given."""

    id: str
    name: str
    value: ScoreValue
    data_type: ScoreDataType
    revision: int
    explanation: str | None = None
    confidence: float | None = None


class _Event(FrozenModel):
    model_config = ConfigDict(extra="ignore")  # events of format 1 have further fields


class _Replacing(_Event):
    replaces: int | None = None
    """The seq of the event that held these scores until now."""
    removed: tuple[str, ...] = ()
    """The ids of that event's scores that are to be deleted."""


class _OfFeedback(_Replacing):
    feedback_type: str
    trace_id: str | None = None
    span_id: str | None = None
    session_id: str | None = None
    key: str | None = None


class Given(_OfFeedback):
    value: Any
    """The whole model as JSON data."""
    timestamp: datetime
    """When it was first given."""
    source: dict[str, str] = Field(default_factory=dict)
    scores: tuple[FieldScore, ...]


class FeedbackGiven(Given):
    type: Literal["feedback_given"]


class VerdictGiven(Given):
    type: Literal["verdict_given"]
    evaluator: str
    version: str
    about: str
    """What its scores' ids derive from."""
    confidence: dict[str, float]


class FeedbackWithdrawn(_OfFeedback):
    type: Literal["feedback_withdrawn"]


class ScoresRemoved(_Replacing):
    """Scores were removed by a filter, or this is what is left of an event that was erased."""

    type: Literal["scores_removed", "erased"]


class ScoresRecorded(_Event):
    type: Literal["scores_recorded"]
    scores: tuple[Score, ...]
    origin: str | None = None
    """The cursor from whose backend they were pulled."""


class AppEvent(_Event):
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
        FeedbackGiven
        | FeedbackWithdrawn
        | VerdictGiven
        | ScoresRecorded
        | ScoresRemoved
        | AppEvent,
        Field(discriminator="type"),
    ]


def check_size(size: int, what: str) -> None:
    if size > MAX_EVENT_BYTES:
        raise InvalidValue(
            f"{what} takes {size:,} bytes, and an event may hold 1 MB; "
            "shorten it, or keep the large part elsewhere"
        )


def decode(seq: int, text: str) -> Envelope:
    try:
        return Envelope.model_validate_json(text, context=STORED)
    except ValidationError as error:
        raise StorageError(
            f"event {seq} cannot be read ({first_problem(error)}); restore it from a backup"
        ) from None


def scores_of(envelope: Envelope, workspace_id: str) -> list[Score]:
    """The event's scores as they were given, whether or not they are still current."""
    event = envelope.event
    if isinstance(event, ScoresRecorded):
        return list(event.scores)
    if not isinstance(event, Given):
        return []
    shared = dict.fromkeys(Score.model_fields) | {
        "trace_id": event.trace_id,
        "span_id": event.span_id,
        "session_id": event.session_id,
        "timestamp": event.timestamp,
        "subject": event.key,
    }
    if isinstance(event, VerdictGiven):
        shared.update(evaluator=event.evaluator, version=event.version)
        shared["source"] = FrozenDict(event.source)
    else:
        shared["session_id"] = None if event.trace_id else event.session_id
        shared["source"] = FrozenDict(
            event.source,
            workspace_id=workspace_id,
            feedback_type=event.feedback_type,
            actor=envelope.actor,
        )
    return [score_from_checked(shared | vars(field)) for field in event.scores]
