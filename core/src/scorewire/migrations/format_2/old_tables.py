"""Reading format 1's tables: `events (workspace, seq, text)`, and `records`, which has the rest.

A record has a workspace, a collection, a key, a text that is mostly JSON, and a number `due`.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json

from scorewire.errors import StorageError
from scorewire.storage.dialect import Transaction
from scorewire.workspace.database import PAGE_LENGTH, Log, marks

logger = logging.getLogger("scorewire.upgrade")

_PAGE_BYTES = 500_000  # decoded, an event takes some twenty times its size
_SECONDS_BETWEEN_REPORTS = 3
_RECORDS = "SELECT key, text, due FROM old_records WHERE workspace = ? AND collection = ?"


class Record(NamedTuple):
    key: str
    data: Any
    due: float | None


class Progress:
    """Logs how much of the old text has been read."""

    def __init__(self, transaction: Transaction, collections: Sequence[str]) -> None:
        size = "SELECT coalesce(sum(length(text)), 0) FROM"
        [(events,)], [(records,)] = transaction.queries(
            (f"{size} old_events", []),
            (f"{size} old_records WHERE collection IN ({marks(collections)})", collections),
        )
        self._done, self._total = 0, max(1, int(events + records))
        self._reported_at = time.monotonic()

    def advance(self, characters: int) -> None:
        self._done += characters
        if time.monotonic() - self._reported_at > _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            logger.info("upgrading: %d%% done", min(99, 100 * self._done // self._total))


class OldWorkspace:
    def __init__(self, transaction: Transaction, name: str, progress: Progress) -> None:
        self._transaction, self.name, self._progress = transaction, name, progress
        [(head,)] = transaction.query("SELECT max(seq) FROM old_events WHERE workspace = ?", name)
        self.log = Log(name, head or 0, *self.get("history", "log") or ())

    def events(self) -> Iterator[list[tuple[int, str]]]:
        after = 0
        while rows := self._transaction.page(
            "SELECT seq, CAST(text AS TEXT) AS text, length(text) AS bytes FROM old_events"
            f" WHERE workspace = ? AND seq > ? ORDER BY seq LIMIT {PAGE_LENGTH}",
            self.name,
            after,
            max_bytes=_PAGE_BYTES,
        ):
            yield [(seq, text.rstrip()) for seq, text, _ in rows]  # an erase padded with spaces
            after = rows[-1][0]
            self._progress.advance(sum(row[-1] for row in rows))

    def records(self, collection: str) -> Iterator[list[Record]]:
        after = ""
        while rows := self._transaction.page(
            "SELECT key, text, due, length(text) AS bytes FROM old_records"
            f" WHERE workspace = ? AND collection = ? AND key > ? ORDER BY key LIMIT {PAGE_LENGTH}",
            self.name,
            collection,
            after,
            max_bytes=_PAGE_BYTES,
        ):
            yield [self._record(collection, *row[:3]) for row in rows]
            after = rows[-1][0]
            self._progress.advance(sum(row[-1] for row in rows))

    def find(self, collection: str, keys: Sequence[str]) -> list[Record]:
        sql = f"{_RECORDS} AND key IN ({marks(keys)})"
        rows = self._transaction.query(sql, self.name, collection, *keys)
        return [self._record(collection, *row) for row in rows]

    def get(self, collection: str, key: str) -> Any:
        """One record's data, or None."""
        return next((record.data for record in self.find(collection, [key])), None)

    def _record(self, collection: str, key: str, text: str, due: float | None) -> Record:
        try:
            return Record(key, from_json(text) if text else None, due)
        except ValueError:
            raise StorageError(
                f"nothing was upgraded, because the row {key!r} of the collection {collection!r} "
                f"in the table records is damaged (workspace {self.name!r}); "
                "restore it from a backup"
            ) from None
