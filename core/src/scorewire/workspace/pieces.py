"""A piece of feedback, checked and mapped to scores before the database is touched."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import (
    METADATA_KEYS,
    checked_name,
    checked_source,
    checked_target,
    checked_text,
    checked_timestamp,
)
from scorewire.mapping.configs import score_values
from scorewire.mapping.fields import type_name_of
from scorewire.mapping.score import ScoreDataType, ScoreValue
from scorewire.mapping.text import clean_json
from scorewire.workspace.database import digest
from scorewire.workspace.events import check_size

_RESERVED_SOURCE_KEYS = (*METADATA_KEYS, "workspace_id", "feedback_type", "actor")


class Piece(NamedTuple):
    """Who judged what, in which terms. Giving the same piece again edits it."""

    feedback_type: str
    actor: str
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    key: str | None
    identity: str
    """The text from which its score ids derive. Its form must never change."""

    @property
    def row_key(self) -> str:
        return digest(self.identity.encode())


class Draft(NamedTuple):
    """What is to stand for a piece."""

    piece: Piece
    value: Any
    fields: dict[str, tuple[ScoreDataType, ScoreValue]]
    source: dict[str, str]
    timestamp: datetime | None
    content_digest: str


def identify(
    workspace_id: str,
    feedback_type: type[BaseModel] | str,
    actor: str,
    trace_id: str | None,
    span_id: str | None,
    session_id: str | None,
    key: str | None,
) -> Piece:
    if isinstance(feedback_type, type):
        feedback_type = type_name_of(feedback_type)
    name = checked_name(feedback_type, "feedback_type")
    actor = checked_name(actor, "actor")
    trace_id, span_id, session_id = checked_target(trace_id, span_id, session_id)
    if trace_id is None and session_id is None:
        raise InvalidValue("feedback needs a target; give it a trace_id or a session_id")
    key = None if key is None else checked_text(key, "key")
    target = (trace_id, span_id, None if trace_id else session_id)
    identity = to_json([workspace_id, name, actor, *target, key]).decode()
    return Piece(name, actor, trace_id, span_id, session_id, key, identity)


def draft(
    piece: Piece, feedback: BaseModel, timestamp: datetime | None, source: Mapping[str, str] | None
) -> Draft:
    timestamp = checked_timestamp(timestamp)
    own_source = {} if source is None else dict(checked_source(source, _RESERVED_SOURCE_KEYS))
    fields = {
        config.field: (config.data_type, scored)
        for config, scored in score_values(type(feedback), vars(feedback))
    }
    value = clean_json(feedback.model_dump(mode="json"))
    content = to_json([piece.identity, piece.session_id, value, fields, sorted(own_source.items())])
    check_size(len(content), "this feedback")
    return Draft(
        piece, value, fields, own_source, timestamp and timestamp.astimezone(UTC), digest(content)
    )
