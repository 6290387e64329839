"""Feedback or a verdict, checked and mapped to scores before the database is touched."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import (
    METADATA_KEYS,
    Target,
    checked_name,
    checked_source,
    checked_target,
    checked_text,
    checked_timestamp,
    target_as_given,
)
from scorewire.mapping.configs import possible_fields, scored_values
from scorewire.mapping.fields import type_name_of
from scorewire.mapping.ids import feedback_score_id, later_score_id, verdict_score_id
from scorewire.mapping.score import ScoreDataType, ScoreValue
from scorewire.mapping.stored import stored_value
from scorewire.mapping.verdict import Verdict, confidence_of, locate
from scorewire.workspace.events import check_size
from scorewire.workspace.hashes import digest
from scorewire.workspace.rows import target_of

RESERVED_SOURCE_KEYS = (*METADATA_KEYS, "workspace_id", "feedback_type", "actor")
_LONGEST_NUMBER = 4000  # digits that JSON's readers take


class Judge(NamedTuple):
    evaluator: str
    version: str
    about: str


class Identity(NamedTuple):
    """Who judged what, in which terms. Giving with the same identity again is an edit."""

    type_name: str
    actor: str | None
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    subject: str | None
    judge: Judge | None
    text: str
    """What a person's score ids derive from. Its form must never change."""
    key: bytes

    @property
    def target(self) -> Target:
        return target_of(self.trace_id, self.span_id, self.session_id)

    def score_id(self, field: str, generation: int = 0) -> str:
        if self.judge is None:
            return feedback_score_id(self.text, field, generation)
        evaluator, version, about = self.judge
        first = verdict_score_id(about, evaluator, version, f"{self.type_name}.{field}")
        return later_score_id(first, field, generation)


class Value(NamedTuple):
    """What one score says."""

    value: ScoreValue
    data_type: ScoreDataType
    explanation: str | None = None
    confidence: float | None = None
    minimum: float | None = None
    maximum: float | None = None


class Draft(NamedTuple):
    identity: Identity
    model: Any
    """The whole model as JSON data."""
    values: dict[str, Value]
    """By field."""
    possible_fields: tuple[str, ...]
    source: dict[str, str] | None
    """None keeps the earlier one."""
    timestamp: datetime | None
    confidence: dict[str, float]
    digest: bytes
    changed_at: datetime | None = None
    """The time of its newest part, where a file dates each field by itself."""


def identify(
    workspace_id: str,
    feedback_type: type[BaseModel] | str,
    actor: str,
    trace_id: object,
    span_id: object,
    session_id: object,
    key: object,
    read_target: Callable[[object, object, object], Target] = checked_target,
) -> Identity:
    if isinstance(feedback_type, type):
        feedback_type = type_name_of(feedback_type)
    elif isinstance(feedback_type, BaseModel):
        raise InvalidValue(f"pass the class {type(feedback_type).__name__}, not an instance of it")
    name = checked_name(feedback_type, "feedback_type")
    actor = checked_name(actor, "actor")
    target = read_target(trace_id, span_id, session_id)
    if not any(target):
        raise InvalidValue("feedback needs a target; give it a trace_id or a session_id")
    subject = None if key is None else checked_text(key, "key")
    return identity_of(workspace_id, name, actor, target, subject)


def identify_stored(workspace_id: str, *naming: Any) -> list[Identity]:
    """What these arguments may name. The oldest feedback is stored under ids as they were typed."""
    identities = []
    for read_target in (checked_target, target_as_given):
        with suppress(InvalidValue):
            identities.append(identify(workspace_id, *naming, read_target))  # type: ignore[call-arg]
    return list(dict.fromkeys(identities)) or [identify(workspace_id, *naming)]


def identity_of(
    workspace_id: str,
    type_name: str,
    actor: str | None,
    target: Target,
    subject: str | None,
    judge: Judge | None = None,
) -> Identity:
    text = to_json(
        [type_name, *judge]
        if judge
        else [workspace_id, type_name, actor, *target_of(*target), subject]
    )
    return Identity(type_name, actor, *target, subject, judge, text.decode(), digest(text))


def draft(
    identity: Identity,
    judgement: BaseModel,
    timestamp: datetime | None,
    source: Mapping[str, str] | None,
    verdict: "Verdict[Any] | None" = None,
) -> Draft:
    timestamp = checked_timestamp(timestamp)
    own_source = None if source is None else dict(checked_source(source, RESERVED_SOURCE_KEYS))
    values = {
        config.field: Value(
            value,
            config.data_type,
            explanation,
            confidence_of(verdict, config.field) if verdict else None,
            config.minimum,
            config.maximum,
        )
        for config, value, explanation in scored_values(
            judgement, identity.type_name if verdict else None
        )
    }
    model = stored_value(judgement)
    encoded = to_json([identity.text, identity.session_id, model, own_source])
    check_size(len(encoded), "this verdict" if verdict else "this feedback")
    if len(encoded) > _LONGEST_NUMBER:
        try:
            from_json(encoded)
        except ValueError as error:
            raise InvalidValue(f"it could not be read back ({error}); store that as text") from None
    confidence = dict(sorted(verdict.confidence.items())) if verdict else {}
    return Draft(
        identity,
        model,
        values,
        possible_fields(type(judgement)),
        own_source,
        timestamp and timestamp.astimezone(UTC),
        confidence,
        content_digest(identity.key, model, values, confidence),
    )


def content_digest(
    key: bytes, model: Any, values: Mapping[str, Value], confidence: Mapping[str, float]
) -> bytes:
    """Tells an edit from the same again. Bounds are left out: a wider scale alone is no edit."""
    scores = [(field, value[:4]) for field, value in values.items()]
    return digest(key + to_json([model, scores, confidence]))


def draft_verdict(
    verdict: "Verdict[Any]",
    *,
    type_name: str | None = None,
    key: object = None,
    subject: object = None,
    trace_id: object = None,
    span_id: object = None,
    session_id: object = None,
    timestamp: datetime | None = None,
    source: Mapping[str, str] | None = None,
) -> Draft:
    if not isinstance(verdict, Verdict):
        raise TypeError(
            f"judge() takes a Verdict(value=..., evaluator=..., version=...), not a "
            f"{type(verdict).__name__}"
        )
    found = locate(
        verdict, key=key, subject=subject, trace_id=trace_id, span_id=span_id, session_id=session_id
    )
    name = type_name_of(type(verdict.value)) if type_name is None else type_name
    identity = identity_of(
        "",
        checked_name(name, "type_name"),
        None,
        (found.trace_id, found.span_id, found.session_id),
        found.subject,
        Judge(verdict.evaluator, verdict.version, found.about),
    )
    return draft(identity, verdict.value, timestamp, source, verdict)
