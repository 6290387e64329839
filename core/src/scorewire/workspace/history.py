"""What has happened to the log apart from growing: restores, erasures and pruning."""

import re
from typing import NamedTuple

from pydantic_core import from_json, to_json

from scorewire.mapping.score import Score
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import events_at

_HISTORY, _KEY = "history", "log"
_EVENT_ID = re.compile(r'"id":\s*"([^"]*)"')
_LEAD = 1000


class History(NamedTuple):
    """While it stays the same, events that were read earlier are still as they were."""

    erasures: int = 0
    pruned: int = 0
    restores: int = 0
    restored_at: float = 0
    restored_head: int = 0
    lost_milliseconds: int = 0

    @classmethod
    def read(cls, transaction: Transaction) -> "History":
        row = transaction.get(_HISTORY, [_KEY]).get(_KEY)
        return cls() if row is None else cls(*from_json(row.text))

    def save(self, transaction: Transaction) -> None:
        """Needs the log's lock."""
        transaction.put(_HISTORY, [Row(_KEY, to_json(self).decode())])

    def lead(self, score: Score, *, is_of_an_edit: bool) -> int:
        """What to add to a revision, so that it outranks those that a restore lost.

        Nothing is edited more than once a millisecond, so the time lost bounds the edits lost.
        New scores get only a small lead, since a sink may add the revision to a score's time.
        """
        predates = score.timestamp is not None and score.timestamp.timestamp() < self.restored_at
        is_edited = score.revision or is_of_an_edit
        return _LEAD * self.restores + (self.lost_milliseconds if is_edited and predates else 0)


class Anchor(NamedTuple):
    """A place in the log, tied to the event that was there."""

    seq: int = 0
    event_id: str | None = None

    @classmethod
    def at(cls, transaction: Transaction, seq: int) -> "Anchor":
        return next((cls.of(*event) for event in events_at(transaction, [seq])), cls(seq))

    @classmethod
    def of(cls, seq: int, text: str) -> "Anchor":
        found = _EVENT_ID.search(text, 0, 100)
        return cls(seq, found[1] if found else None)

    def holds(self, transaction: Transaction) -> bool:
        """False once the log has gone back to before this place, even if it has grown again."""
        present = Anchor.at(transaction, self.seq).event_id if self.seq else None
        if present is None:  # pruned, unless it is beyond the head
            return self.seq <= transaction.head()
        return self.event_id in (None, present)
