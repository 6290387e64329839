"""One workspace's share of a storage, whatever that storage's optional abilities."""

import time
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from typing import cast

from scorewire.errors import InvalidValue, StorageError, WorkspaceClosed
from scorewire.mapping.checks import checked_name
from scorewire.storage.port import (
    ErasingStorage,
    PrefetchingStorage,
    Row,
    SeekingTransaction,
    Storage,
    Transaction,
)

# Every append holds this lock until it commits, so the log's order is the order of commits.
LOG_LOCK = "log"
PAGE_LENGTH = 500
PAGE_SIZE = 2_000_000
_MAX_LABEL = 200
_MAX_SEQ = 2**63 - 1

StoredEvent = tuple[int, str]
"""A seq and the event's text."""


class Database:
    def __init__(self, storage: Storage, workspace_id: str) -> None:
        self.workspace_id = checked_label(workspace_id, "workspace_id")
        self.storage = storage
        self.location: Hashable = getattr(storage, "location", None)
        self.is_closed = False

    def transaction(
        self, lock: str | None = None, needs: Mapping[str, Sequence[str]] | None = None
    ) -> AbstractContextManager[Transaction]:
        """`needs` names rows that a writer will ask for, by collection."""
        if self.is_closed:
            raise WorkspaceClosed("this workspace is closed; call open_workspace() again")
        if lock and needs and hasattr(self.storage, "prefetching_transaction"):
            prefetching = cast(PrefetchingStorage, self.storage)
            return prefetching.prefetching_transaction(self.workspace_id, lock, needs)
        return self.storage.transaction(self.workspace_id, lock)

    def head(self) -> int:
        with self.transaction() as transaction:
            return transaction.head()

    def erasing_storage(self, doing: str) -> ErasingStorage:
        if not isinstance(self.storage, ErasingStorage):
            raise StorageError(
                f"{type(self.storage).__name__} cannot {doing}: it lacks replace_events(), "
                "drop_events() and scrub(); upgrade its plugin, or use SQLite or PostgreSQL"
            )
        return self.storage


def checked_label(label: object, what: str) -> str:
    """A workspace id or a cursor name, which every database must be able to index."""
    text = checked_name(label, what)
    if len(text) > _MAX_LABEL or "\0" in text:
        raise InvalidValue(f"{what} must be at most {_MAX_LABEL} characters, without NUL")
    return text


def checked_count(number: object, what: str) -> int:
    if not isinstance(number, int) or not 0 <= number <= _MAX_SEQ:
        raise InvalidValue(f"{what} must be a whole number, 0 or more, not {number!r}")
    return number


def digest(content: bytes) -> str:
    """A short stand-in for content of any length, to use as a key or to tell whether it changed."""
    return sha256(content).hexdigest()[:32]


def key_of(score_id: str) -> str:
    return digest(score_id.encode())


def give_way(started: float) -> None:
    """Pause between the pages of a long job: SQLite's waiting writers only poll for the lock."""
    time.sleep((time.monotonic() - started) / 2)


def pages_of_rows(transaction: Transaction, collection: str) -> Iterator[list[Row]]:
    after = ""
    while rows := transaction.scan(collection, after, PAGE_LENGTH):
        yield rows
        after = rows[-1].key


def pages_of_events(transaction: Transaction, after: int = 0) -> Iterator[list[StoredEvent]]:
    while events := transaction.events(after, PAGE_LENGTH, PAGE_SIZE):
        yield events
        after = events[-1][0]


def events_between(transaction: Transaction, after: int, until: int) -> list[StoredEvent]:
    """A page of the events after `after`, up to `until`. It is empty only if there are none."""
    events = transaction.events(after, max(1, min(PAGE_LENGTH, until - after)), PAGE_SIZE)
    return [event for event in events if event[0] <= until]


def events_at(transaction: Transaction, seqs: Iterable[int]) -> Iterator[StoredEvent]:
    """Those that exist, in order, with a page at a time in memory."""
    wanted = sorted(set(seqs), reverse=True)
    while wanted:
        some = wanted[: -PAGE_LENGTH - 1 : -1]
        if hasattr(transaction, "events_at"):
            events = cast(SeekingTransaction, transaction).events_at(some, PAGE_SIZE)
        else:
            some = [seq for seq in some if seq < some[0] + PAGE_LENGTH]
            events = events_between(transaction, some[0] - 1, some[-1])
        yield from (event for event in events if event[0] in some)
        reached = events[-1][0] if events and events[-1][0] < some[-1] else some[-1]
        while wanted and wanted[-1] <= reached:
            wanted.pop()
