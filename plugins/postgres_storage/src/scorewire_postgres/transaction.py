"""The storage port's transaction. Reads come early and writes go late, to save round trips."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from scorewire import ERASED_FORMAT_VERSION, Row, StorageError
from scorewire_postgres import sql
from scorewire_postgres.session import Session
from scorewire_postgres.wire import rows_of
from scorewire_postgres.writes import Writes

_MAX_KEYS = 5000  # of one collection in one statement


class PostgresTransaction:
    def __init__(self, session: Session, workspace: str, *, is_locked: bool) -> None:
        self._session = session
        self._sql = sql.Statements(workspace)
        self._is_locked = is_locked
        self._writes = Writes()
        self._has_written = False
        self._began: float | None = None
        self._head: int | None = None
        self._prefetched: dict[str, dict[str, Row | None]] = {}  # None if it does not exist

    def begin(self, keys: Mapping[str, Sequence[str]]) -> None:
        """Take the lock now, and bring the clock, the head and these rows back with it."""
        wanted = {collection: some[:_MAX_KEYS] for collection, some in keys.items() if some}
        if not wanted:
            self._read()
            return
        found = self._read(self._sql.get(wanted))
        self._prefetched = {collection: dict.fromkeys(some) for collection, some in wanted.items()}
        for collection, key, text, due in found:
            self._prefetched[collection][key] = Row(key, text, due)

    def commit(self) -> None:
        if self._has_written:
            self._session.commit(*self._writes.take())

    def now(self) -> float:
        while self._began is None:
            self._read()
        return self._began

    def head(self) -> int:
        while self._head is None:
            self._read()
        return self._head

    def append(self, events: Sequence[tuple[int, str]]) -> None:
        self._write(sql.APPEND, self._sql.event_values(events))
        if events and self._head is not None:
            self._head = max(self._head, max(seq for seq, _ in events))

    def events(self, after: int, limit: int, max_size: int) -> list[tuple[int, str]]:
        return self._read(self._sql.events(after, limit, max_size))

    def events_at(self, seqs: Sequence[int], max_size: int) -> list[tuple[int, str]]:
        if not seqs:
            return []
        return self._read(self._sql.events_at(sorted(set(seqs)), max_size))

    def replace_events(self, events: Sequence[tuple[int, str]]) -> None:
        self._stamp()
        self._write(sql.REPLACE, self._sql.event_values(events))

    def drop_events(self, seqs: Sequence[int]) -> None:
        self._stamp()
        self._write(sql.DROP, self._sql.seq_values(seqs))
        self._head = None

    def get(self, collection: str, keys: Sequence[str]) -> dict[str, Row]:
        known = self._prefetched.get(collection, {})
        found = {key: row for key in keys if (row := known.get(key))}
        unknown = [key for key in keys if key not in known]
        for start in range(0, len(unknown), _MAX_KEYS):
            query = self._sql.get({collection: unknown[start : start + _MAX_KEYS]})
            found |= {key: Row(key, text, due) for _, key, text, due in self._read(query)}
        return found

    def put(self, collection: str, rows: Sequence[Row]) -> None:
        self._write(sql.PUT, self._sql.row_values(collection, rows), collection)
        if known := self._prefetched.get(collection):
            known.update({row.key: row for row in rows if row.key in known})

    def remove(self, collection: str, keys: Sequence[str]) -> None:
        self._write(sql.REMOVE, self._sql.key_values(collection, keys), collection)
        if known := self._prefetched.get(collection):
            known.update(dict.fromkeys(known.keys() & keys))

    def scan(self, collection: str, after: str, limit: int) -> list[Row]:
        return list(map(Row._make, self._read(self._sql.scan(collection, after, limit))))

    def earliest(self, collection: str, limit: int) -> list[Row]:
        return list(map(Row._make, self._read(self._sql.earliest(collection, limit))))

    def count(self, collection: str) -> int:
        return int(self._read(self._sql.count(collection))[0][0])

    def collections(self) -> list[str]:
        return [name for (name,) in self._read(self._sql.collections())]

    def _read(self, query: str | None = None) -> list[Any]:
        """One round trip, with the waiting writes before the query.

        Only a snapshot's head stays put. Any other is read again after the query, so that it is
        never older than the rows that the caller has seen.
        """
        if query and self._head is not None and not self._is_locked:
            return rows_of(*self._session.ask(query))
        statements = self._writes.take() + ([query] if query else [])
        *results, state = self._session.ask(*statements, self._sql.clock_and_head())
        [(clock, self._head)] = rows_of(state)
        if self._began is None:
            self._began = clock
        return rows_of(results[-1]) if query else []

    def _stamp(self) -> None:
        self._write(sql.STAMP, iter([str(ERASED_FORMAT_VERSION)]))

    def _write(self, statement: str, values: Iterator[str], collection: str = "") -> None:
        for first in values:  # once more each time that the buffer fills
            if not self._is_locked:
                raise StorageError("a transaction without a lock is read-only; name one to write")
            self._has_written = True
            self._writes.fill(statement, collection, chain([first], values))
            if self._writes.is_full:
                self._read()
