"""The storage port. It holds text and knows no rule of the workspace or the mirror."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

FORMAT_VERSION = 1
ERASED_FORMAT_VERSION = 1001
"""Format 1 with events erased or pruned. Scorewire 0.1 would misread that, and refuses this."""


class Row(NamedTuple):
    """One entry of a collection. Keys are short, and neither keys nor text hold NUL."""

    key: str
    text: str
    due: float | None = None


def up_to(max_size: int, events: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    """The first events, ending with the one that takes them past `max_size`."""
    page = []
    for event in events:
        page.append(event)
        if (max_size := max_size - len(event[1])) < 0:
            break
    return page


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


# What follows is optional. Nothing is ever added above, because released plugins would lack it.


class ErasingTransaction(Transaction, Protocol):
    """The transaction of an `ErasingStorage`.

    Both methods stamp the database with `ERASED_FORMAT_VERSION`, in this transaction.
    """

    def replace_events(self, events: Sequence[tuple[int, str]]) -> None:
        """Overwrite these events' texts. A new text may come back with spaces after it."""

    def drop_events(self, seqs: Sequence[int]) -> None:
        """Remove those of the events that exist."""


@runtime_checkable
class ErasingStorage(Storage, Protocol):
    """A storage whose transactions are `ErasingTransaction`s. `erase` and `prune` need one."""

    def scrub(self, *, rewrite: bool = False) -> None:
        """Clear what was replaced or removed out of the files, as far as the database allows.

        `rewrite` says that rows held private text too, not only events, and is worth a wait.
        Raises `StorageError` if that is held up, so that it must be called again.
        """


class SeekingTransaction(Transaction, Protocol):
    """Spares a distant database a round trip for each of many scattered events."""

    def events_at(self, seqs: Sequence[int], max_size: int) -> list[tuple[int, str]]:
        """Those that exist, in order, ending with the one that takes them past `max_size`."""


class PrefetchingStorage(Storage, Protocol):
    """Spares a distant database the round trips for rows that a writer is known to need."""

    def prefetching_transaction(
        self, workspace_id: str, lock: str, keys: Mapping[str, Sequence[str]]
    ) -> AbstractContextManager[Transaction]:
        """`transaction`, which will `get` these keys, by collection, and ask for the head."""


class WatchableStorage(Storage, Protocol):
    """Lets one query look for news on behalf of all of a process's idle mirrors."""

    @property
    def location(self) -> Hashable:
        """Equal for storages that reach the same database in the same way."""

    def heads(self, workspace_ids: Sequence[str]) -> list[int]:
        """The head of each workspace, in that order, as cheaply as may be."""
