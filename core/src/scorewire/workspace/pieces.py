"""A piece of feedback or a verdict, checked and mapped to scores before the database is touched."""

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
from scorewire.mapping.ids import feedback_score_id, verdict_score_id
from scorewire.mapping.stored import stored_value
from scorewire.mapping.verdict import Verdict, confidence_of, locate
from scorewire.workspace.database import digest
from scorewire.workspace.events import FeedbackWithdrawn, Judgement, VerdictGiven, check_size

RESERVED_SOURCE_KEYS = (*METADATA_KEYS, "workspace_id", "feedback_type", "actor")
_LONGEST_NUMBER = 4000  # digits that JSON's readers take


class Judge(NamedTuple):
    evaluator: str
    version: str
    about: str


class Piece(NamedTuple):
    """Who judged what, in which terms. Giving the same piece again edits it."""

    feedback_type: str
    actor: str | None
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    key: str | None
    identity: str
    """The text from which a person's score ids derive. Its form must never change."""
    row_key: str
    judge: Judge | None

    @property
    def target(self) -> Target:
        return self.trace_id, self.span_id, None if self.trace_id else self.session_id

    def score_id(self, field: str, generation: int) -> str:
        if self.judge is None:
            return feedback_score_id(self.identity, field, generation)
        evaluator, version, about = self.judge
        first = verdict_score_id(about, evaluator, version, f"{self.feedback_type}.{field}")
        return feedback_score_id(f'["{first}"]', field, generation) if generation else first


class Draft(NamedTuple):
    """What is to stand for a piece."""

    piece: Piece
    value: Any
    fields: dict[str, dict[str, Any]]
    """The value, data type, and any explanation and confidence of each field's score."""
    possible_fields: tuple[str, ...]
    source: dict[str, str]
    timestamp: datetime | None
    confidence: dict[str, float]
    content_digest: str


def identify(
    workspace_id: str,
    feedback_type: type[BaseModel] | str,
    actor: str,
    trace_id: object,
    span_id: object,
    session_id: object,
    key: object,
    read_target: Callable[[object, object, object], Target] = checked_target,
) -> Piece:
    if isinstance(feedback_type, BaseModel):
        raise InvalidValue(f"pass the class {type(feedback_type).__name__}, not an instance of it")
    if isinstance(feedback_type, type):
        feedback_type = type_name_of(feedback_type)
    name = checked_name(feedback_type, "feedback_type")
    actor = checked_name(actor, "actor")
    target = read_target(trace_id, span_id, session_id)
    if not any(target):
        raise InvalidValue("feedback needs a target; give it a trace_id or a session_id")
    return _piece(
        workspace_id, name, actor, target, None if key is None else checked_text(key, "key")
    )


def identify_stored(workspace_id: str, *naming: Any) -> list[Piece]:
    """The piece that these arguments name, then the one that they named in Scorewire 0.1."""
    pieces = []
    for read_target in (checked_target, target_as_given):
        with suppress(InvalidValue):
            pieces.append(identify(workspace_id, *naming, read_target))  # type: ignore[call-arg]
    return list(dict.fromkeys(pieces)) or [identify(workspace_id, *naming)]


def piece_of(workspace_id: str, actor: str | None, event: Judgement | FeedbackWithdrawn) -> Piece:
    target = event.trace_id, event.span_id, event.session_id
    judge = None
    if isinstance(event, VerdictGiven):
        judge = Judge(event.evaluator, event.version, event.about)
    return _piece(workspace_id, event.feedback_type, actor, target, event.key, judge)


def draft(
    piece: Piece,
    judgement: BaseModel,
    timestamp: datetime | None,
    source: Mapping[str, str] | None,
    verdict: "Verdict[Any] | None" = None,
) -> Draft:
    timestamp = checked_timestamp(timestamp)
    own_source = {} if source is None else dict(checked_source(source, RESERVED_SOURCE_KEYS))
    fields: dict[str, dict[str, Any]] = {}
    content, type_name = {}, piece.feedback_type if verdict else None
    for config, scored, explanation in scored_values(judgement, type_name):
        parts = fields[config.field] = {"value": scored, "data_type": config.data_type}
        if explanation is not None:
            parts["explanation"] = explanation
        if verdict and (sureness := confidence_of(verdict, config.field)) is not None:
            parts["confidence"] = sureness
        content[config.field] = [config.data_type, scored, *list(parts.values())[2:]]
    value = stored_value(judgement)
    confidence = dict(sorted(verdict.confidence.items())) if verdict else {}
    whole = [piece.identity, piece.session_id, value, content, sorted(own_source.items())]
    encoded = to_json([*whole, piece.target, piece.key, confidence] if verdict else whole)
    check_size(len(encoded), "this verdict" if verdict else "this feedback")
    if len(encoded) > _LONGEST_NUMBER:
        try:
            from_json(encoded)
        except ValueError as error:
            raise InvalidValue(f"it could not be read back ({error}); store that as text") from None
    return Draft(
        piece,
        value,
        fields,
        possible_fields(type(judgement)),
        own_source,
        timestamp and timestamp.astimezone(UTC),
        confidence,
        digest(encoded),
    )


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
    piece = _piece(
        "",
        checked_name(name, "type_name"),
        None,
        (found.trace_id, found.span_id, found.session_id),
        found.subject,
        Judge(verdict.evaluator, verdict.version, found.about),
    )
    return draft(piece, verdict.value, timestamp, source, verdict)


def _piece(
    workspace_id: str,
    name: str,
    actor: str | None,
    target: Target,
    key: str | None,
    judge: Judge | None = None,
) -> Piece:
    trace_id, span_id, session_id = target
    person = [workspace_id, name, actor, trace_id, span_id, None if trace_id else session_id, key]
    identity = to_json([name, *judge] if judge else person)
    return Piece(name, actor, *target, key, identity.decode(), digest(identity), judge)
