"""What is stored for a cursor: its position, its sender's state and its three lists."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scorewire.storage.port import Row, Transaction
from scorewire.workspace import cursors
from scorewire.workspace.database import Database, digest, pages_of_rows

_SENDERS = "senders"

Action = Literal["send", "delete"]
ListName = Literal["send", "delete", "set_aside"]
"""Pending sends, pending deletes, and what was given up on."""

WHOLE_EVENT = ""
"""The score id in the entry of an event that cannot be read."""


@dataclass
class SenderState:
    """Times are by the database's clock, and totals count from the cursor's first use."""

    owner: str | None = None
    lease_until: float = 0
    replay_after: int | None = None
    """How far a rewind has come. The saved position is never lowered."""
    sends_held_until: float = 0
    deletes_held_until: float = 0
    send_error: str | None = None
    delete_error: str | None = None
    delivered: int = 0
    deleted: int = 0
    refused: int = 0
    failed_deletes: int = 0


class Entry(NamedTuple):
    """A score on one of the lists. It points into the log, and holds none of the score's text."""

    seq: int
    score_id: str
    action: Action
    attempts: int = 0
    reason: str = ""
    missing_since: float | None = None
    due: float | None = None

    @property
    def key(self) -> str:
        return key_of(self.score_id or f"\0{self.seq}")


def key_of(score_id: str) -> str:
    return digest(score_id.encode())


class Books:
    """One cursor's rows, inside one transaction."""

    def __init__(self, transaction: Transaction, cursor: str) -> None:
        self._transaction = transaction
        self._cursor = cursor
        row = transaction.get(_SENDERS, [cursor]).get(cursor)
        self.state = SenderState() if row is None else SenderState(**json.loads(row.text))
        self.now = transaction.now()

    def position(self) -> int:
        return cursors.position(self._transaction, self._cursor)

    def resume_after(self) -> int:
        """The seq after which the sender is to go on."""
        replay_after = self.state.replay_after
        return self.position() if replay_after is None else replay_after

    def start_after(self, seq: int) -> None:
        position = cursors.move_forward(self._transaction, self._cursor, seq)
        self.state.replay_after = seq if seq < position else None

    def advance(self, after: int, reached: int) -> None:
        """Note that the events from `after` to `reached` are dealt with."""
        if self.resume_after() == after:
            self.start_after(reached)
        else:  # somebody moved the cursor meanwhile, and that stands
            cursors.move_forward(self._transaction, self._cursor, reached)

    def count(self, name: ListName) -> int:
        return self._transaction.count(self._collection(name))

    def has_entries(self, name: ListName) -> bool:
        return bool(self._transaction.scan(self._collection(name), "", 1))

    def earliest(self, name: Action, limit: int) -> list[Entry]:
        return [_entry(row) for row in self._transaction.earliest(self._collection(name), limit)]

    def next_due(self, name: Action) -> float:
        """Infinity when nothing is pending."""
        return next((entry.due or 0 for entry in self.earliest(name, 1)), math.inf)

    def pages(self, name: ListName) -> Iterator[list[Entry]]:
        for rows in pages_of_rows(self._transaction, self._collection(name)):
            yield [_entry(row) for row in rows]

    def find(self, name: ListName, keys: Sequence[str]) -> dict[str, Entry]:
        rows = self._transaction.get(self._collection(name), keys) if keys else {}
        return {key: _entry(row) for key, row in rows.items()}

    def add(self, name: ListName, entries: Iterable[Entry]) -> None:
        """Add or replace entries, but never a later version of a score by an earlier one."""
        added = {entry.key: entry for entry in entries}
        present = self.find(name, list(added))
        rows = [
            Row(key, json.dumps(entry), entry.due)
            for key, entry in added.items()
            if present.get(key, entry).seq <= entry.seq
        ]
        if rows:
            self._transaction.put(self._collection(name), rows)

    def remove(self, name: ListName, keys: Sequence[str]) -> None:
        if keys:
            self._transaction.remove(self._collection(name), keys)

    def save_state(self) -> None:
        self._transaction.put(_SENDERS, [Row(self._cursor, json.dumps(vars(self.state)))])

    def _collection(self, name: ListName) -> str:
        return f"{name}/{self._cursor}"


def _entry(row: Row) -> Entry:
    return Entry(*json.loads(row.text))


class Ledger:
    """Opens a cursor's books."""

    def __init__(self, database: Database, cursor: str) -> None:
        self._database = database
        self._cursor = cursor

    @contextmanager
    def reading(self) -> Iterator[Books]:
        with self._database.transaction() as transaction:
            yield Books(transaction, self._cursor)

    @contextmanager
    def writing(self) -> Iterator[Books]:
        with self._database.transaction(cursors.cursor_lock(self._cursor)) as transaction:
            books = Books(transaction, self._cursor)
            yield books
            books.save_state()
