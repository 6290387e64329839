"""Giving, editing and withdrawing people's feedback."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from scorewire.mapping.ids import feedback_score_id
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.events import Appender
from scorewire.workspace.outdated import Successor, mark_outdated
from scorewire.workspace.pieces import Draft, Piece

_FEEDBACK = "feedback"

Effect = Literal["new", "edited", "unchanged", "left_withdrawn"]


class Given(NamedTuple):
    effect: Effect
    timestamp: datetime | None
    seq: int
    """Of the piece's last event."""
    text: str | None = None
    """That event's, if it is new."""
    removed_scores: int = 0


class _State(NamedTuple):
    """What the log says of one piece so far. It holds none of the feedback's text."""

    seq: int
    content_digest: str | None
    """None once the piece is withdrawn."""
    timestamp: datetime | None
    revisions: Mapping[str, int]
    """The revision of each field's standing score."""
    generations: Mapping[str, int]
    """How often each field's score was removed. Backends delete late, so no id is used again."""


_NEVER_GIVEN = _State(0, None, None, {}, {})


class FeedbackWriter:
    """Changes distinct pieces of feedback in a transaction that holds the log's lock."""

    def __init__(self, transaction: Transaction, pieces: Sequence[Piece]) -> None:
        self._transaction = transaction
        self._log = Appender(transaction)
        self._keys = {piece.identity: piece.row_key for piece in pieces}
        self._stored = transaction.get(_FEEDBACK, list(self._keys.values()))
        self._rows: list[Row] = []
        self._outdated: dict[int, dict[str, Successor]] = {}

    def give(self, draft: Draft, *, revive: bool = True) -> Given:
        piece = draft.piece
        old = self._state(piece)
        if old.content_digest == draft.content_digest:
            return Given("unchanged", old.timestamp, old.seq)
        if old.seq and old.content_digest is None and not revive:
            return Given("left_withdrawn", None, old.seq)
        timestamp = old.timestamp or draft.timestamp or self._log.now
        revisions = {field: old.revisions.get(field, -1) + 1 for field in draft.fields}
        scores = [
            {
                "id": feedback_score_id(piece.identity, field, old.generations.get(field, 0)),
                "name": f"{piece.feedback_type}.{field}",
                "value": value,
                "data_type": data_type,
                "revision": revisions[field],
            }
            for field, (data_type, value) in draft.fields.items()
        ]
        event = {
            "type": "feedback_given",
            "value": draft.value,
            "timestamp": timestamp,
            "source": draft.source,
            "scores": scores,
        }
        seq, text = self._replace(piece, old, event, draft.content_digest, revisions)
        effect: Effect = "edited" if old.content_digest else "new"
        return Given(effect, timestamp, seq, text, len(old.revisions.keys() - revisions))

    def withdraw(self, piece: Piece) -> tuple[int, str] | None:
        old = self._state(piece)
        if old.content_digest is None:
            return None
        return self._replace(piece, old, {"type": "feedback_withdrawn"}, None, {})

    def write(self) -> None:
        if self._rows:
            self._log.write()
            self._transaction.put(_FEEDBACK, self._rows)
            mark_outdated(self._transaction, self._outdated)

    def _state(self, piece: Piece) -> _State:
        row = self._stored.get(self._keys[piece.identity])
        if row is None:
            return _NEVER_GIVEN
        seq, content_digest, timestamp, *counts = from_json(row.text)
        return _State(seq, content_digest, timestamp and datetime.fromisoformat(timestamp), *counts)

    def _replace(
        self,
        piece: Piece,
        old: _State,
        event: dict[str, Any],
        content_digest: str | None,
        revisions: Mapping[str, int],
    ) -> tuple[int, str]:
        old_ids = {
            field: feedback_score_id(piece.identity, field, old.generations.get(field, 0))
            for field in old.revisions
        }
        removed = [field for field in old_ids if field not in revisions]
        event.update(
            feedback_type=piece.feedback_type,
            trace_id=piece.trace_id,
            span_id=piece.span_id,
            session_id=piece.session_id,
            key=piece.key,
            replaces=old.seq if old.content_digest else None,
            removed=[old_ids[field] for field in removed],
        )
        seq, text = self._log.add(piece.actor, event)
        if old_ids:
            self._outdated[old.seq] = {
                score_id: Successor(seq, field in removed) for field, score_id in old_ids.items()
            }
        generations = {**old.generations, **{f: old.generations.get(f, 0) + 1 for f in removed}}
        state = _State(seq, content_digest, event.get("timestamp"), revisions, generations)
        self._rows.append(Row(self._keys[piece.identity], to_json(state).decode()))
        return seq, text
