"""What the log says so far of each piece and each recorded score. It holds none of their text."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from pydantic_core import from_json, to_json

from scorewire.mapping.checks import Target
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import key_of

PIECES = "feedback"
RECORDED = "recorded"
NAMESAKES = "namesakes"
"""A key among the pieces'. It says that a recorded score may have an id that a `give` will use."""
TAKEN_BACK = ""
"""A field among a piece's generations, once `remove` or `erase` has matched it."""
PRUNED = "pruned"
"""In place of the content digest of what stands in the backends, but is gone from the log."""


class PieceState(NamedTuple):
    seq: int = 0
    content_digest: str | None = None
    """None once the piece is withdrawn."""
    timestamp: datetime | None = None
    revisions: Mapping[str, int] = {}
    """The revision of each field's standing score."""
    generations: Mapping[str, int] = {}
    """How often each field's score was removed. Backends delete late, so no id is used again."""
    target: Target | None = None
    """A verdict's, whose ids may not tell one target from another."""

    def row(self, key: str) -> Row:
        return Row(key, to_json(self if self.target else self[:-1]).decode())


class RecordedState(NamedTuple):
    seq: int
    content_digest: str | None
    """None once the score is removed."""
    revision: int
    timestamp: str | None
    target: Target

    def row(self, score_id: str) -> Row:
        return Row(key_of(score_id), to_json(self).decode())


def piece_states(transaction: Transaction, row_keys: Iterable[str]) -> dict[str, PieceState]:
    states = {}
    for key, row in transaction.get(PIECES, list(set(row_keys))).items():
        seq, content_digest, time, revisions, generations, *target = from_json(row.text)
        time = time and datetime.fromisoformat(time)
        states[key] = PieceState(
            seq, content_digest, time, revisions, generations, *map(tuple, target)
        )
    return states


def recorded_states(transaction: Transaction, ids: Iterable[str]) -> dict[str, RecordedState]:
    by_key = {key_of(score_id): score_id for score_id in ids}
    states = {}
    for key, row in transaction.get(RECORDED, list(by_key)).items():
        seq, content_digest, revision, timestamp, target = from_json(row.text)
        states[by_key[key]] = RecordedState(seq, content_digest, revision, timestamp, tuple(target))
    return states
