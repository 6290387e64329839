"""The storage port's transaction, in SQLite's SQL."""

import sqlite3
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter

from scorewire.storage.port import ERASED_FORMAT_VERSION, Row, up_to

HEAD = "SELECT ifnull(max(seq), 0) FROM events WHERE workspace = ?"
_EVENTS = "SELECT seq, text FROM events WHERE workspace = ? AND"
_KEYS_PER_QUERY = 500
_ROWS_PER_INSERT = 256
_PAGE_BYTES = 4096
_LEAST_BYTES_ON_ITS_PAGE = 480


class SQLiteTransaction:
    """It visits rows in the order of their keys. Most are hashes, which would thrash the cache."""

    def __init__(self, connection: sqlite3.Connection, workspace: str) -> None:
        self._connection = connection
        self._workspace = workspace

    def now(self) -> float:
        return time.time()

    def head(self) -> int:
        return int(self._run(HEAD).fetchall()[0][0])

    def append(self, events: Sequence[tuple[int, str]]) -> None:
        self._insert("INSERT INTO events", (self._workspace,), events)

    def events(self, after: int, limit: int, max_size: int) -> list[tuple[int, str]]:
        return up_to(max_size, self._run(f"{_EVENTS} seq > ? ORDER BY seq LIMIT ?", after, limit))

    def events_at(self, seqs: Sequence[int], max_size: int) -> list[tuple[int, str]]:
        found = (self._run(f"{_EVENTS} seq = ?", seq).fetchall() for seq in sorted(set(seqs)))
        return up_to(max_size, chain.from_iterable(found))

    def replace_events(self, events: Sequence[tuple[int, str]]) -> None:
        # At the same length SQLite overwrites a row where it is, and leaves no copy.
        self._connection.executemany(
            "UPDATE events SET text = :text || printf('%*s',"
            " max(0, length(CAST(text AS BLOB)) - length(CAST(:text AS BLOB))), '')"
            " WHERE workspace = :workspace AND seq = :seq",
            [{"text": text, "workspace": self._workspace, "seq": seq} for seq, text in events],
        )
        self._connection.execute(f"PRAGMA user_version = {ERASED_FORMAT_VERSION}")

    def drop_events(self, seqs: Sequence[int]) -> None:
        # Deleting moves the rows nearby and leaves copies, which a later erase could not reach.
        # So those rows are blank while they move.
        find = "SELECT rowid FROM events WHERE workspace = ? AND seq = ?"
        doomed = {rowid for seq in seqs for (rowid,) in self._run(find, seq)}
        nearby = [(text, rowid) for rowid, text in self._around(doomed).items()]
        write = "UPDATE events SET text = ? WHERE rowid = ?"
        self._connection.executemany(write, [(" " * len(t.encode()), r) for t, r in nearby])
        self._connection.executemany("DELETE FROM events WHERE rowid = ?", zip(doomed))
        self._connection.executemany(write, nearby)
        self._connection.execute(f"PRAGMA user_version = {ERASED_FORMAT_VERSION}")

    def get(self, collection: str, keys: Sequence[str]) -> dict[str, Row]:
        rows, keys = [], sorted(keys)
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            rows += self._rows(collection, f"key IN ({','.join('?' * len(some))})", *some)
        return {row.key: row for row in rows}

    def put(self, collection: str, rows: Sequence[Row]) -> None:
        rows = sorted(rows, key=attrgetter("key"))
        self._insert("INSERT OR REPLACE INTO records", (self._workspace, collection), rows)

    def remove(self, collection: str, keys: Sequence[str]) -> None:
        self._connection.executemany(
            "DELETE FROM records WHERE workspace = ? AND collection = ? AND key = ?",
            [(self._workspace, collection, key) for key in sorted(keys)],
        )

    def scan(self, collection: str, after: str, limit: int) -> list[Row]:
        return self._rows(collection, "key > ? ORDER BY key LIMIT ?", after, limit)

    def earliest(self, collection: str, limit: int) -> list[Row]:
        return self._rows(collection, "due IS NOT NULL ORDER BY due LIMIT ?", limit)

    def count(self, collection: str) -> int:
        query = "SELECT count(*) FROM records WHERE workspace = ? AND collection = ?"
        return int(self._run(query, collection).fetchone()[0])

    def collections(self) -> list[str]:
        query = "SELECT DISTINCT collection FROM records WHERE workspace = ?"
        return [name for (name,) in self._run(query)]

    def _insert(self, verb: str, scope: tuple[str, ...], rows: Sequence[Sequence[object]]) -> None:
        """Many rows to a statement. `executemany` would hand the GIL over and back for each."""
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            statement = _insertion(verb, len(scope), len(some[0]), len(some))
            self._connection.execute(statement, (*scope, *chain.from_iterable(some)))

    def _around(self, rowids: set[int]) -> dict[int, str]:
        """The texts of the other events, of any workspace, within three pages of these."""
        nearby = {}
        for rowid in rowids:
            for step, beyond in ((-1, "< ? ORDER BY rowid DESC"), (1, "> ? ORDER BY rowid")):
                if rowid + step in rowids:
                    continue
                room = 3 * _PAGE_BYTES
                query = f"SELECT rowid, text FROM events WHERE rowid {beyond}"
                for other, text in self._connection.execute(query, [rowid]):
                    if room < 0 or other in rowids:
                        break
                    nearby[other] = text
                    room -= min(len(text), _LEAST_BYTES_ON_ITS_PAGE)
        return nearby

    def _rows(self, collection: str, condition: str, *values: object) -> list[Row]:
        query = "SELECT key, text, due FROM records WHERE workspace = ? AND collection = ? AND "
        return [Row(*row) for row in self._run(query + condition, collection, *values)]

    def _run(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(query, (self._workspace, *values))


@lru_cache(maxsize=128)
def _insertion(verb: str, shared: int, own: int, rows: int) -> str:
    """The shared values are bound once, before those of the rows."""
    if rows == 1:  # which needs no journal of its own
        return f"{verb} VALUES ({','.join('?' * (shared + own))})"
    row = f"({','.join('?' * own)})"
    return f"{verb} SELECT {'?, ' * shared}* FROM (VALUES {','.join([row] * rows)})"
