"""An evaluator's verdict, and the scores that it gives."""

import re
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Generic, NamedTuple, Self, TypeVar
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field, SerializeAsAny, model_validator
from pydantic_core import PydanticSerializationError, to_json

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import (
    HEX_TRACE_ID,
    NO_SOURCE,
    NO_TRACE_ID,
    FrozenDict,
    checked_name,
    checked_target,
    checked_text,
    checked_timestamp,
    trace_text,
)
from scorewire.mapping.configs import cut, possible_fields, scored_values
from scorewire.mapping.ids import verdict_score_id
from scorewire.mapping.layout import is_within
from scorewire.mapping.score import Confidence, FrozenModel, Score, score_from_checked
from scorewire.mapping.text import clean_json

Judgement = TypeVar("Judgement", bound=BaseModel)

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _verdict_trace(given: object) -> str | None:
    text = trace_text(given.decode() if isinstance(given, bytes) else given)
    if given is None or text in NO_TRACE_ID or _UUID.fullmatch(text or ""):
        return text
    if text is None or not HEX_TRACE_ID.fullmatch(text):
        raise InvalidValue(
            "a verdict's trace_id must be 32 hex digits or a UUID; "
            "pass any other form to scores() or judge()"
        )
    return text.lower()


class Verdict(FrozenModel, Generic[Judgement]):
    """What one version of an evaluator judged, with its confidence in each field."""

    value: SerializeAsAny[Judgement]
    evaluator: str
    version: str
    confidence: Mapping[str, Confidence] = Field(default_factory=dict)
    trace_id: Annotated[str | None, BeforeValidator(_verdict_trace)] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        model = type(self.value)
        if model is BaseModel:  # what Pydantic makes of a dict when it does not know the type
            raise InvalidValue("value must be a Pydantic model, or use Verdict[YourType](...)")
        if unknown := [name for name in self.confidence if not _has_part(model, name)]:
            raise InvalidValue(
                f"confidence names {', '.join(unknown)}, "
                f"but the fields of {model.__name__} are {', '.join(model.model_fields)}"
            )
        self.__dict__.update(
            evaluator=checked_name(self.evaluator, "evaluator"),
            version=checked_name(self.version, "version"),
            confidence=FrozenDict(self.confidence),
        )
        return self


def _has_part(model: type[BaseModel], name: str) -> bool:
    if name in model.model_fields:
        return True
    return bool(name) and any(is_within(field, name) for field in possible_fields(model))


def confidence_of(verdict: Verdict[Judgement], field: str) -> float | None:
    """The confidence in a score: its own, or else that of the field which holds it."""
    confidence = verdict.confidence
    while field not in confidence and "." in field:
        field = field.rpartition(".")[0]
    return confidence.get(field)


class Located(NamedTuple):
    """Which thing a verdict judged, and where its scores go."""

    about: str
    """The text from which its score ids derive. Its form must never change."""
    subject: str | None
    trace_id: str | None
    span_id: str | None
    session_id: str | None


def locate(
    verdict: Verdict[Judgement],
    *,
    key: object,
    subject: object,
    trace_id: object,
    span_id: object,
    session_id: object,
) -> Located:
    if key is not None and subject is not None:
        raise InvalidValue(
            "give key or subject, not both: a key names a thing within its trace, span or "
            "session, and a subject names it anywhere"
        )
    named = None if subject is None else checked_text(subject, "subject")
    trace = None if trace_id is None else trace_text(trace_id)
    if trace is None or trace in NO_TRACE_ID:
        trace = verdict.trace_id or trace
    trace, span, session = checked_target(trace, span_id, session_id, may_be_lost=bool(named))
    if key is None:
        about = named or trace or session or _content_digest(verdict.value)
    else:
        named = checked_text(key, "key")
        about = to_json([trace, span, None if trace else session, named]).decode()
    return Located(about, named, trace, span, session)


def scores(
    verdict: Verdict[Judgement],
    *,
    type_name: str | None = None,
    key: str | UUID | None = None,
    subject: str | UUID | None = None,
    trace_id: str | int | UUID | None = None,
    span_id: str | int | None = None,
    session_id: str | UUID | None = None,
    timestamp: datetime | None = None,
) -> list[Score]:
    """One score for each filled field of the verdict.

    Judging the same thing again with the same evaluator and version gives the same ids, so the
    new scores replace the old. That thing is `key` within the trace, span or session. Without a
    key it is `subject`, else the trace, else the session, else the verdict's value.
    """
    evaluator, version = verdict.evaluator, verdict.version
    about, subject, trace_id, span_id, session_id = locate(
        verdict, key=key, subject=subject, trace_id=trace_id, span_id=span_id, session_id=session_id
    )
    timestamp = checked_timestamp(timestamp)
    return [
        score_from_checked(
            {
                "id": verdict_score_id(about, evaluator, version, config.name),
                "name": config.name,
                "value": cut(scored),
                "data_type": config.data_type,
                "trace_id": trace_id,
                "span_id": span_id,
                "session_id": session_id,
                "timestamp": timestamp,
                "evaluator": evaluator,
                "version": version,
                "confidence": confidence_of(verdict, config.field),
                "source": NO_SOURCE,
                "revision": 0,
                "explanation": explanation,
                "subject": subject,
            }
        )
        for config, scored, explanation in scored_values(verdict.value, type_name)
    ]


def _content_digest(value: BaseModel) -> str:
    try:
        content = value.model_dump_json().encode()
    except PydanticSerializationError:  # a lone surrogate
        content = to_json(clean_json(value.model_dump(mode="json")))
    return sha256(content).hexdigest()
