"""An evaluator's verdict, and the scores that it gives."""

from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import Generic, Self, TypeVar

from pydantic import BaseModel, Field, SerializeAsAny, model_validator
from pydantic_core import PydanticSerializationError, to_json

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import (
    HEX_TRACE_ID,
    NO_SOURCE,
    FrozenDict,
    checked_name,
    checked_target,
    checked_text,
    checked_timestamp,
)
from scorewire.mapping.configs import score_values
from scorewire.mapping.ids import verdict_score_id
from scorewire.mapping.score import Confidence, FrozenModel, Score, score_from_checked
from scorewire.mapping.text import clean_json

Judgement = TypeVar("Judgement", bound=BaseModel)


class Verdict(FrozenModel, Generic[Judgement]):
    """What one version of an evaluator judged, with its confidence in each field."""

    value: SerializeAsAny[Judgement]
    evaluator: str
    version: str
    confidence: Mapping[str, Confidence] = Field(default_factory=dict)
    trace_id: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        model = type(self.value)
        if model is BaseModel:  # what Pydantic makes of a dict when it does not know the type
            raise InvalidValue("value must be a Pydantic model, or use Verdict[YourType](...)")
        if unknown := [name for name in self.confidence if name not in model.model_fields]:
            raise InvalidValue(
                f"confidence names {', '.join(unknown)}, "
                f"but the fields of {model.__name__} are {', '.join(model.model_fields)}"
            )
        if self.trace_id is not None and not HEX_TRACE_ID.fullmatch(self.trace_id):
            raise InvalidValue(
                "a verdict's trace_id must be 32 hex digits; pass any other form to scores()"
            )
        self.__dict__.update(
            evaluator=checked_name(self.evaluator, "evaluator"),
            version=checked_name(self.version, "version"),
            confidence=FrozenDict(self.confidence),
            trace_id=self.trace_id and self.trace_id.lower(),
        )
        return self


def scores(
    verdict: Verdict[Judgement],
    *,
    type_name: str | None = None,
    subject: str | None = None,
    trace_id: str | None = None,
    span_id: str | None = None,
    session_id: str | None = None,
    timestamp: datetime | None = None,
) -> list[Score]:
    """One score for each filled field of the verdict.

    Judging the same thing again with the same evaluator and version gives the same ids, so the
    new scores replace the old. That thing is `subject`, else the trace, else the session, else
    the verdict's value. Pass `subject` when there is no trace, or several spans of one are judged.
    """
    value, evaluator, version = verdict.value, verdict.evaluator, verdict.version
    trace_id, span_id, session_id = checked_target(
        trace_id or verdict.trace_id, span_id, session_id
    )
    timestamp = checked_timestamp(timestamp)
    subject = None if subject is None else checked_text(subject, "subject")
    about = subject or trace_id or session_id or _content_digest(value)
    return [
        score_from_checked(
            {
                "id": verdict_score_id(about, evaluator, version, config.name),
                "name": config.name,
                "value": scored,
                "data_type": config.data_type,
                "trace_id": trace_id,
                "span_id": span_id,
                "session_id": session_id,
                "timestamp": timestamp,
                "evaluator": evaluator,
                "version": version,
                "confidence": verdict.confidence.get(config.field),
                "source": NO_SOURCE,
                "revision": 0,
                "explanation": None,
                "subject": subject,
            }
        )
        for config, scored in score_values(type(value), vars(value), type_name=type_name)
    ]


def _content_digest(value: BaseModel) -> str:
    try:
        content = value.model_dump_json().encode()
    except PydanticSerializationError:  # a lone surrogate
        content = to_json(clean_json(value.model_dump(mode="json")))
    return sha256(content).hexdigest()
