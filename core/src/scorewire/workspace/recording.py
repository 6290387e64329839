"""Keeping finished scores, such as an evaluator's, in the log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from scorewire.errors import ScoresRejected
from scorewire.mapping.checks import Target
from scorewire.mapping.score import Score
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import digest
from scorewire.workspace.events import MAX_EVENT_BYTES, Appender, first_problem
from scorewire.workspace.outdated import Successor, mark_outdated

_RECORDED = "recorded"
_SCORES_PER_EVENT = 1000
_ENVELOPE_BYTES = 1000
_FIELDS = tuple(Score.model_fields)


class _State(NamedTuple):
    """What the log says of one score id so far."""

    seq: int
    content_digest: str
    revision: int
    timestamp: datetime | str
    target: Target


class _Change(NamedTuple):
    key: str
    fields: dict[str, Any]
    state: _State
    """The new state, but with the seq of the event that it outdates, or 0."""


def checked_again(scores: Sequence[Score]) -> list[Score]:
    """`model_copy` skips validation, and one bad score would make its whole event unreadable."""
    checked, reasons = [], {}
    for score in scores:
        try:
            checked.append(Score(**{name: getattr(score, name) for name in _FIELDS}))
        except ValidationError as error:
            reasons[str(score.id)] = first_problem(error)
    if reasons:
        raise ScoresRejected(reasons)
    return checked


def record_scores(transaction: Transaction, scores: Sequence[Score]) -> None:
    """Append those of the scores, whose ids are distinct, that are new or changed."""
    log = Appender(transaction)
    keys = [digest(score.id.encode()) for score in scores]
    stored = transaction.get(_RECORDED, keys)
    changes = [
        change
        for key, score in zip(keys, scores, strict=True)
        if (change := _change(key, score, stored.get(key), log.now))
    ]
    rows = []
    outdated: dict[int, dict[str, Successor]] = defaultdict(dict)
    for group in _event_sized(changes):
        seq, _ = log.add(None, {"type": "scores_recorded", "scores": [c.fields for c in group]})
        for key, fields, state in group:
            rows.append(Row(key, to_json(state._replace(seq=seq)).decode()))
            if state.seq:
                outdated[state.seq][fields["id"]] = Successor(seq, removed=False)
    log.write()
    transaction.put(_RECORDED, rows)
    mark_outdated(transaction, outdated)


def _change(key: str, score: Score, row: Row | None, now: datetime) -> _Change | None:
    target = (score.trace_id, score.span_id, score.session_id)
    if row is None:
        old = _State(0, "", -1, (score.timestamp or now).astimezone(UTC), target)
    else:
        old = _State(*from_json(row.text))
    # Backends cannot move a score, so an id keeps the first target that it was given.
    target = old.target if any(old.target) else target
    fields = dict(vars(score), source=dict(sorted(score.source.items())))
    fields.update(zip(("trace_id", "span_id", "session_id"), target, strict=True))
    fields.update(timestamp=None, revision=None)
    for name in ("explanation", "subject"):  # so that digests from before these fields still hold
        if fields[name] is None:
            del fields[name]
    content_digest = digest(to_json(fields))
    if content_digest == old.content_digest:
        return None
    state = _State(old.seq, content_digest, old.revision + 1, old.timestamp, target)
    fields.update(timestamp=state.timestamp, revision=state.revision, source=score.source)
    return _Change(key, {name: v for name, v in fields.items() if v is not None}, state)


def _event_sized(changes: Sequence[_Change]) -> Iterator[list[_Change]]:
    room = MAX_EVENT_BYTES - _ENVELOPE_BYTES
    sizes = [len(to_json(change.fields)) + 1 for change in changes]
    if too_large := {
        change.fields["id"]: f"it takes {size:,} bytes, and an event may hold 1 MB; shorten it"
        for change, size in zip(changes, sizes, strict=True)
        if size > room
    }:
        raise ScoresRejected(too_large)
    group: list[_Change] = []
    used = 0
    for change, size in zip(changes, sizes, strict=True):
        if used + size > room or len(group) == _SCORES_PER_EVENT:
            yield group
            group, used = [], 0
        group.append(change)
        used += size
    if group:
        yield group
