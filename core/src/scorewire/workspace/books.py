"""What is stored for a cursor: its position, its sender's state and its lists."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from scorewire.errors import InvalidValue
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import Database, key_of, pages_of_rows
from scorewire.workspace.history import Anchor

_CURSORS, _SENDERS, _PROGRESS = "cursors", "senders", "progress"

Action = Literal["send", "delete"]
ListName = Literal["send", "delete", "set_aside"]
"""Pending sends, pending deletes, and what was given up on."""
Notes = Literal["raised", "recent"]
"""Numbers by score id: what a repair added to its revision, and when its backend will have it."""

LISTS: tuple[ListName, ...] = get_args(ListName)
WHOLE_EVENT = ""
"""The score id in the entry of an event that cannot be read."""
WITHHELD = "the cause is not kept, since it may quote what was erased"


@dataclass
class SenderState:
    """Totals count from the cursor's first use. Scorewire 0.1 reads this, so add no field."""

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


@dataclass
class Progress:
    clock: float = 0
    """The books' time at their last write."""
    skew: float = 0
    """How far the database's clock has been set back, in all."""
    anchor: Sequence[int | str | None] = ()
    """The position's seq and its event's id."""
    ahead: dict[str, str] = field(default_factory=dict)
    """By seq, a bit in hex for each score beyond the position that is dealt with already."""
    ahead_of: Sequence[int] = ()
    """The position and number of erasures for which that holds."""
    batch: int | None = None
    """A size to start with, if the usual one has proved too large."""
    skipped: list[list[int]] = field(default_factory=list)
    """The stretches, each after one seq and up to another, that a caller had it skip."""
    trail: list[tuple[float, int]] = field(default_factory=list)
    """Some recent times, each with the position then, for a sink that applies writes late."""
    sink: str | None = None
    can_delete: bool = True
    """The class of the sink that last ran, and whether it has `delete`."""
    is_transformed: bool = False
    """Whether the mirror that last ran had a transform."""


class Entry(NamedTuple):
    """A score on one of the lists. It points into the log, and holds none of the score's text."""

    seq: int
    score_id: str
    action: Action
    attempts: int = 0
    reason: str = ""
    waiting_since: float | None = None
    due: float | None = None

    @property
    def key(self) -> str:
        return key_of(self.score_id or f"\0{self.seq}")


class Books:
    """One cursor's rows, inside one transaction."""

    def __init__(self, transaction: Transaction, cursor: str) -> None:
        self.transaction = transaction
        self.cursor = cursor
        self.state = SenderState(**json.loads(self._own(_SENDERS) or "{}"))
        self.progress = progress = Progress(**json.loads(self._own(_PROGRESS) or "{}"))
        self.wall_clock = transaction.now()
        # Whatever waits must not wait an hour longer when the clock is set back an hour.
        progress.skew = max(progress.skew, progress.clock - self.wall_clock)
        self.now = progress.clock = self.wall_clock + progress.skew

    @cached_property
    def position(self) -> int:
        return int(self._own(_CURSORS) or 0)

    @property
    def resume_after(self) -> int:
        """The seq after which the sender is to go on."""
        return self.position if self.state.replay_after is None else self.state.replay_after

    def save_position(self, seq: int) -> None:
        self.position = seq
        self.transaction.put(_CURSORS, [Row(self.cursor, str(seq))])

    def start_after(self, seq: int) -> None:
        self.save_position(max(seq, self.position))
        self.state.replay_after = seq if seq < self.position else None

    def names_its_event(self) -> bool:
        """False if the log was put back, and the cursor was not."""
        seq, event_id = self.progress.anchor or (None, None)
        is_anchored = seq == self.position  # unless `save_cursor` or Scorewire 0.1 moved it
        anchor = Anchor(self.position, str(event_id) if is_anchored and event_id else None)
        return anchor.holds(self.transaction)

    def is_leased(self, longest: float) -> bool:
        # A lease from the far future means that the clock was set back.
        return bool(self.state.owner) and 0 < self.state.lease_until - self.wall_clock < longest

    def count(self, name: ListName) -> int:
        return self.transaction.count(self._collection(name))

    def has_entries(self, name: ListName | Notes) -> bool:
        return bool(self.transaction.scan(self._collection(name), "", 1))

    def earliest(self, name: Action, limit: int) -> list[Entry]:
        return [_entry(row) for row in self.transaction.earliest(self._collection(name), limit)]

    def next_due(self, name: Action) -> float:
        """Infinity when nothing is pending."""
        return next((entry.due or 0 for entry in self.earliest(name, 1)), math.inf)

    def pages(self, name: ListName) -> Iterator[list[Entry]]:
        for rows in pages_of_rows(self.transaction, self._collection(name)):
            yield [_entry(row) for row in rows]

    def entries(self, *names: ListName) -> Iterator[Entry]:
        return (entry for name in names for page in self.pages(name) for entry in page)

    def find(self, name: ListName, keys: Sequence[str]) -> dict[str, Entry]:
        rows = self.transaction.get(self._collection(name), keys) if keys else {}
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
            self.transaction.put(self._collection(name), rows)

    def remove(self, name: ListName, keys: Sequence[str]) -> None:
        if keys:
            self.transaction.remove(self._collection(name), keys)

    def notes(self, name: Notes, ids: Iterable[str]) -> dict[str, float]:
        if not self.has_entries(name):
            return {}
        by_key = {key_of(score_id): score_id for score_id in ids}
        rows = self.transaction.get(self._collection(name), list(by_key))
        return {by_key[key]: row.due or 0 for key, row in rows.items()}

    def note(self, name: Notes, numbers: dict[str, float]) -> None:
        rows = [Row(key_of(score_id), "", number) for score_id, number in numbers.items()]
        self.transaction.put(self._collection(name), rows)

    def drop_notes(self, name: Notes, below: float, most: int) -> None:
        rows = self.transaction.earliest(self._collection(name), most)
        self.transaction.remove(
            self._collection(name), [r.key for r in rows if (r.due or 0) < below]
        )

    def save(self) -> None:
        self.transaction.put(_SENDERS, [Row(self.cursor, json.dumps(vars(self.state)))])
        self.transaction.put(_PROGRESS, [Row(self.cursor, json.dumps(vars(self.progress)))])

    def drop(self) -> None:
        for collection in (_CURSORS, _SENDERS, _PROGRESS):
            self.transaction.remove(collection, [self.cursor])
        for collection in map(self._collection, (*LISTS, *get_args(Notes))):
            for rows in pages_of_rows(self.transaction, collection):
                self.transaction.remove(collection, [row.key for row in rows])

    def _own(self, collection: str) -> str | None:
        row = self.transaction.get(collection, [self.cursor]).get(self.cursor)
        return row.text if row else None

    def _collection(self, name: str) -> str:
        return f"{name}/{self.cursor}"


class Cursor(NamedTuple):
    """Opens one cursor's books."""

    database: Database
    name: str

    @contextmanager
    def reading(self) -> Iterator[Books]:
        with self.database.transaction() as transaction:
            yield Books(transaction, self.name)

    @contextmanager
    def writing(self, *, saving: bool = True) -> Iterator[Books]:
        needs = {collection: [self.name] for collection in (_CURSORS, _SENDERS, _PROGRESS)}
        with self.database.transaction(f"cursor/{self.name}", needs) as transaction:
            books = Books(transaction, self.name)
            yield books
            if saving:
                books.save()

    def drop(self) -> None:
        with self.writing(saving=False) as books:
            require_cursor(books.transaction, self.name)
            if books.is_leased(math.inf):
                raise InvalidValue(
                    f"the cursor {self.name!r} has a live sender; stop its mirrors first"
                )
            books.drop()


def positions(transaction: Transaction) -> dict[str, int]:
    return {row.key: int(row.text) for page in pages_of_rows(transaction, _CURSORS) for row in page}


def require_cursor(transaction: Transaction, name: str) -> None:
    if name not in (known := positions(transaction)):
        raise InvalidValue(
            f"there is no cursor {name!r} (the workspace has: {', '.join(known) or 'none'}); "
            "check its name"
        )


def _entry(row: Row) -> Entry:
    return Entry(*json.loads(row.text))
