"""The storage port. It holds text and knows no rule of the workspace or the mirror."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

FORMAT_VERSION = 1


class Row(NamedTuple):
    """One entry of a collection. Keys are short, and neither keys nor text hold NUL."""

    key: str
    text: str
    due: float | None = None


class Transaction(Protocol):
    """One workspace's events, and its named collections of rows."""

    def now(self) -> float:
        """The database's clock, in seconds since 1970."""

    def head(self) -> int:
        """The last event's seq, or 0."""

    def append(self, events: Sequence[tuple[int, str]]) -> None:
        """Add events, each a seq and its text."""

    def events(self, after: int, limit: int, max_size: int) -> list[tuple[int, str]]:
        """Up to `limit` events in order, ending with the one that takes them past `max_size`."""

    def get(self, collection: str, keys: Sequence[str]) -> dict[str, Row]:
        """Those of the rows that exist, by key."""

    def put(self, collection: str, rows: Sequence[Row]) -> None:
        """Add or replace rows, whose keys are distinct."""

    def remove(self, collection: str, keys: Sequence[str]) -> None:
        """Remove those of the rows that exist."""

    def scan(self, collection: str, after: str, limit: int) -> list[Row]:
        """Rows whose keys sort after `after`, in the order of their keys' bytes."""

    def earliest(self, collection: str, limit: int) -> list[Row]:
        """Rows that have a `due`, soonest first."""

    def count(self, collection: str) -> int:
        """The number of rows."""

    def collections(self) -> list[str]:
        """The names of the collections that hold a row."""


@runtime_checkable
class Storage(Protocol):
    """A database of workspaces. It is called from any thread, and in a forked child.

    Every failure is a `StorageError`, which never shows a password.
    """

    def open(self, *, create: bool) -> None:
        """Check the format, or set up an empty database if `create` allows.

        A newer format, and a database that is not ours, are refused untouched.
        """

    def transaction(
        self, workspace_id: str, lock: str | None = None
    ) -> AbstractContextManager[Transaction]:
        """All of it is safely stored when the block ends, or none of it if that raises.

        Without `lock`, it only reads, from one snapshot. With it, transactions that name the
        same workspace and lock run one after another, and each sees what the last committed.
        """

    def close(self) -> None:
        """Let go of every connection."""
