"""The filters of `find`, `remove` and `erase`."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypedDict
from uuid import UUID

from pydantic import BaseModel

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_name, checked_timestamp, target_as_given, trace_text
from scorewire.mapping.fields import type_name_of
from scorewire.mapping.layout import is_within
from scorewire.mapping.score import Score
from scorewire.workspace.events import (
    Envelope,
    FeedbackWithdrawn,
    Judgement,
    ScoresRecorded,
    scores_of,
)
from scorewire.workspace.index import Term


class Filters(TypedDict, total=False):
    """All that are given must match. `since` is inclusive, and `until` is not."""

    actor: str | None
    evaluator: str | None
    version: str | None
    type_name: str | type[BaseModel] | None
    trace_id: str | int | UUID | None
    session_id: str | UUID | None
    since: datetime | None
    until: datetime | None


class Where(NamedTuple):
    allowed: Mapping[str, set[str]] = {}
    """By filter, each spelling of its value."""
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, filters: Mapping[str, Any]) -> "Where":
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise TypeError(
                f"there is no filter {min(unknown)!r}; use {', '.join(Filters.__annotations__)}"
            )
        given = {name: value for name, value in filters.items() if value is not None}
        since, until = (
            checked_timestamp(given.pop(name, None), name) for name in ("since", "until")
        )
        return cls({name: _spellings(name, value) for name, value in given.items()}, since, until)

    @classmethod
    def to_take_back(cls, filters: Mapping[str, Any]) -> "Where":
        """A missing user id must never mean everyone."""
        if not filters:
            raise InvalidValue("name what is to go with at least one filter, such as actor")
        for name, value in filters.items():
            if value is None or (isinstance(value, str) and not value.strip()):
                raise InvalidValue(f"the filter {name} is empty; give it a value, or leave it out")
        return cls.of(filters)

    @property
    def terms(self) -> list[Term]:
        """What to look up in the index, if anything."""
        name = next((n for n in ("trace_id", "session_id", "actor") if n in self.allowed), "")
        return [(name, value) for value in self.allowed.get(name, ())]

    def select(self, envelope: Envelope, workspace_id: str) -> list[Score] | None:
        """The scores that match, whether or not they stand. None if nothing of the event does."""
        event = envelope.event
        if isinstance(event, ScoresRecorded):
            scores = filter(self._matches_score, event.scores) if any(self) else event.scores
            return list(scores) or None
        if not isinstance(event, Judgement | FeedbackWithdrawn):
            return None
        if self._matches(vars(event), envelope.actor, event.feedback_type):
            return scores_of(envelope, workspace_id)
        return None

    def _matches_score(self, score: Score) -> bool:
        return self._matches(
            vars(score), score.source.get("actor"), score.name.rpartition(".")[0] or score.name
        )

    def _matches(self, parts: Mapping[str, Any], actor: str | None, type_name: str) -> bool:
        for name, values in self.allowed.items():
            if name == "type_name":
                if not any(is_within(type_name, value) for value in values):
                    return False
            elif (actor if name == "actor" else parts.get(name)) not in values:
                return False
        time = parts.get("timestamp")
        if self.since and not (time and self.since <= time):
            return False
        return not self.until or bool(time and time < self.until)


def _spellings(name: str, value: Any) -> set[str]:
    if name == "type_name" and isinstance(value, type):
        value = type_name_of(value)
    if name != "trace_id" or value == "":
        return {checked_name(value, name)}
    spellings = {target_as_given(trace_text(value), None, None)[0]}
    with suppress(InvalidValue):  # Scorewire 0.1 stored a traceparent whole
        spellings.add(target_as_given(value, None, None)[0])
    return set(filter(None, spellings))
