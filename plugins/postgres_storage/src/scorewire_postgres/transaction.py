"""The storage port's transaction. Reads come early and writes go late, to save round trips."""

import time
from collections.abc import Hashable, Mapping, Sequence

from psycopg.pq.abc import PGresult

from scorewire import Row, StorageError
from scorewire_postgres import sql
from scorewire_postgres.session import Session
from scorewire_postgres.wire import column
from scorewire_postgres.writes import Writes

_MAX_KEYS = 5000  # in one statement
# The server takes a lock away from a client that is quiet for long, so a busy one speaks up.
_MAX_QUIET_SECONDS = 1

Place = tuple[str, str]
"""A collection and a key."""


class PostgresTransaction:
    def __init__(self, session: Session, workspace: str, *, is_locked: bool) -> None:
        self._session = session
        self._sql = sql.Statements(workspace)
        self._is_locked = is_locked
        self._writes = Writes()
        self._has_written = False
        self._spoke_at = time.monotonic()
        self._began: float | None = None
        self._head: int | None = None
        self._prefetched: dict[Place, Row | None] = {}

    def begin(self, keys: Mapping[str, Sequence[str]]) -> None:
        """Take the lock now, and bring the clock, the head and these rows back with it."""
        places = [(collection, key) for collection in keys for key in keys[collection]][:_MAX_KEYS]
        if places:
            self._prefetched = dict.fromkeys(places) | self._fetch(places)
        else:
            self._read()

    def commit(self) -> None:
        if self._has_written:
            self._session.commit(*self._writes.take())

    def now(self) -> float:
        while self._began is None:
            self._read()
        return self._began

    def head(self) -> int:
        self._keep_lock()
        while self._head is None:
            self._read()
        return self._head

    def append(self, events: Sequence[tuple[int, str]]) -> None:
        for seq, text in events:
            self._write(sql.APPEND, seq, self._sql.event(seq, text))
            if self._head is not None:
                self._head = max(self._head, seq)

    def events(self, after: int, limit: int, max_size: int) -> list[tuple[int, str]]:
        return _events(*self._read(self._sql.events(after, limit, max_size)))

    def events_at(self, seqs: Sequence[int], max_size: int) -> list[tuple[int, str]]:
        if not seqs:
            return []
        return _events(*self._read(self._sql.events_at(sorted(set(seqs)), max_size)))

    def replace_events(self, events: Sequence[tuple[int, str]]) -> None:
        self._write(sql.STAMP, None, "")
        for seq, text in events:
            self._write(sql.REPLACE, seq, self._sql.event(seq, text))

    def drop_events(self, seqs: Sequence[int]) -> None:
        self._write(sql.STAMP, None, "")
        for seq in seqs:
            self._write(sql.DROP, seq, self._sql.event(seq))
        self._head = None

    def get(self, collection: str, keys: Sequence[str]) -> dict[str, Row]:
        self._keep_lock()
        found, unknown = {}, []
        for key in keys:
            if (place := (collection, key)) not in self._prefetched:
                unknown.append(place)
            elif row := self._prefetched[place]:
                found[key] = row
        for start in range(0, len(unknown), _MAX_KEYS):
            rows = self._fetch(unknown[start : start + _MAX_KEYS]).values()
            found.update((row.key, row) for row in rows)
        return found

    def put(self, collection: str, rows: Sequence[Row]) -> None:
        for row in rows:
            place = (collection, row.key)
            self._write(sql.PUT, place, self._sql.row(collection, row))
            if place in self._prefetched:
                self._prefetched[place] = row

    def remove(self, collection: str, keys: Sequence[str]) -> None:
        for key in keys:
            place = (collection, key)
            self._write(sql.REMOVE, place, self._sql.place(collection, key))
            if place in self._prefetched:
                self._prefetched[place] = None

    def scan(self, collection: str, after: str, limit: int) -> list[Row]:
        return _rows(*self._read(self._sql.scan(collection, after, limit)))

    def earliest(self, collection: str, limit: int) -> list[Row]:
        return _rows(*self._read(self._sql.earliest(collection, limit)))

    def count(self, collection: str) -> int:
        [result] = self._read(self._sql.count(collection))
        return int(column(result)[0])

    def collections(self) -> list[str]:
        [result] = self._read(self._sql.collections())
        return column(result)

    def _fetch(self, places: list[Place]) -> dict[Place, Row]:
        [result] = self._read(self._sql.get(places))
        found = {}
        for index, text, due in _rows(result):
            place = places[int(index)]
            found[place] = Row(place[1], text, due)
        return found

    def _read(self, *queries: str) -> list[PGresult]:
        """One round trip, with the waiting writes before the queries.

        Only a snapshot's head stays put. Any other is read again after the queries, so that it
        is never older than the rows that the caller has seen.
        """
        if self._head is not None and not self._is_locked:
            return self._session.ask(*queries)
        writes = self._writes.take()
        *results, state = self._session.ask(*writes, *queries, self._sql.clock_and_head())
        self._spoke_at = time.monotonic()
        self._head = int(column(state, 1)[0])
        if self._began is None:
            self._began = float(column(state, 0)[0])
        return results[len(writes) :]

    def _write(self, statement: str, target: Hashable, value: str) -> None:
        if not self._is_locked:
            raise StorageError("a transaction without a lock is read-only; name a lock to write")
        self._has_written = True
        self._writes.add(statement, target, value)
        if self._writes.is_full:
            self._read()
        self._keep_lock()

    def _keep_lock(self) -> None:
        if self._is_locked and time.monotonic() - self._spoke_at > _MAX_QUIET_SECONDS:
            self._read()


def _events(result: PGresult) -> list[tuple[int, str]]:
    return list(zip(map(int, column(result, 0)), column(result, 1), strict=True))


def _rows(result: PGresult) -> list[Row]:
    dues = [float(due) if due else None for due in column(result, 2)]
    return list(map(Row, column(result, 0), column(result, 1), dues))
