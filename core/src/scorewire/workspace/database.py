"""One workspace's share of a storage."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from hashlib import sha256

from scorewire.errors import InvalidValue, WorkspaceClosed
from scorewire.mapping.checks import checked_name
from scorewire.storage.port import Row, Storage, Transaction

# Every append holds this lock until it commits, so the log's order is the order of commits.
LOG_LOCK = "log"
PAGE_LENGTH = 500
PAGE_SIZE = 2_000_000
_MAX_LABEL = 200


class Database:
    def __init__(self, storage: Storage, workspace_id: str) -> None:
        self.workspace_id = checked_label(workspace_id, "workspace_id")
        self._storage = storage
        self._closed = False

    def transaction(self, lock: str | None = None) -> AbstractContextManager[Transaction]:
        if self._closed:
            raise WorkspaceClosed("this workspace is closed; call open_workspace() again")
        return self._storage.transaction(self.workspace_id, lock)

    def head(self) -> int:
        with self.transaction() as transaction:
            return transaction.head()

    def close(self) -> None:
        self._closed = True
        self._storage.close()


def checked_label(label: object, what: str) -> str:
    """A workspace id or a cursor name, which every database must be able to index."""
    text = checked_name(label, what)
    if len(text) > _MAX_LABEL or "\0" in text:
        raise InvalidValue(f"{what} must be at most {_MAX_LABEL} characters, without NUL")
    return text


def digest(content: bytes) -> str:
    """A short stand-in for content of any length, to use as a key or to tell whether it changed."""
    return sha256(content).hexdigest()[:32]


def pages_of_rows(transaction: Transaction, collection: str) -> Iterator[list[Row]]:
    after = ""
    while rows := transaction.scan(collection, after, PAGE_LENGTH):
        yield rows
        after = rows[-1].key


def pages_of_events(transaction: Transaction, after: int = 0) -> Iterator[list[tuple[int, str]]]:
    while events := transaction.events(after, PAGE_LENGTH, PAGE_SIZE):
        yield events
        after = events[-1][0]
