"""One workspace's share of a database."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeVar

from scorewire.errors import InvalidValue, WorkspaceClosed
from scorewire.mapping.checks import checked_name
from scorewire.storage.dialect import Query, Storage, Transaction

Item = TypeVar("Item")

PAGE_LENGTH = 500
PAGE_BYTES = 8_000_000
PLACES = 1_000_000
"""A position is a seq times this, plus a score's place within that event."""
_MAX_LABEL = 200
_MAX_SEQ = 2**63 // PLACES - 2


class Log(NamedTuple):
    """A row of `workspaces`: how far the log has come, and what else has happened to it."""

    workspace: str
    head: int = 0
    erasures: int = 0
    pruned: int = 0
    restores: int = 0
    restored_at: float = 0
    restored_head: int = 0
    lost_milliseconds: int = 0


class Database:
    def __init__(self, storage: Storage, workspace_id: str) -> None:
        self.workspace_id = checked_label(workspace_id, "workspace_id")
        self.storage = storage
        self.is_closed = False
        self.log_query: Query = "SELECT * FROM workspaces WHERE workspace = ?", [self.workspace_id]

    def reading(self) -> AbstractContextManager[Transaction]:
        return self._transaction(None)

    def writing(self, lock: str = "log") -> AbstractContextManager[Transaction]:
        """The log's lock is held until commit, so seqs are in the order of commits."""
        return self._transaction(f"{self.workspace_id}/{lock}")

    def log(self, transaction: Transaction) -> Log:
        return self.log_from(transaction.queries(self.log_query)[0])

    def log_from(self, rows: list[Log]) -> Log:
        return Log(*rows[0]) if rows else Log(self.workspace_id)

    def head(self) -> int:
        with self.reading() as transaction:
            return self.log(transaction).head

    def _transaction(self, lock: str | None) -> AbstractContextManager[Transaction]:
        if self.is_closed:
            raise WorkspaceClosed("this workspace is closed; call open_workspace() again")
        return self.storage.transaction(lock)


def end_of(seq: int) -> int:
    """The last position within an event."""
    return seq * PLACES + PLACES - 1


def seq_passed(position: int) -> int:
    """The last event that lies wholly at or before a position."""
    return (position + 1) // PLACES - 1


def marks(values: Sequence[object]) -> str:
    """The `?`s of an IN list. An empty list matches nothing."""
    return ",".join("?" * len(values)) or "NULL"


def chunks(items: Sequence[Item], length: int = PAGE_LENGTH) -> Iterator[Sequence[Item]]:
    return (items[start : start + length] for start in range(0, len(items), length))


def upsert(table: str, columns: Sequence[str], key: Sequence[str]) -> str:
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in key)
    on_conflict = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
    return f"INSERT INTO {table} VALUES {{rows}} {on_conflict}"


SAVE_LOG = upsert("workspaces", Log._fields, ["workspace"])


def give_way(started: float) -> None:
    """Pause between the pages of a long job, because SQLite's waiting writers only poll."""
    time.sleep((time.monotonic() - started) / 2)


def checked_label(label: object, what: str) -> str:
    """A workspace id or a cursor name, which every database must be able to index."""
    text = checked_name(label, what)
    if len(text) > _MAX_LABEL or "\0" in text:
        raise InvalidValue(f"{what} must be at most {_MAX_LABEL} characters, without NUL")
    return text


def checked_count(number: object, what: str) -> int:
    if not isinstance(number, int) or not 0 <= number < 2**63:
        raise InvalidValue(f"{what} must be a whole number, 0 or more, not {number!r}")
    return min(number, _MAX_SEQ)
