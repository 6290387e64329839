"""The embedded database: one SQLite file, shared by the processes of one machine."""

import os
import sqlite3
import time
from array import array
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import chain
from math import nan
from typing import Any

from scorewire.errors import StorageError
from scorewire.storage.dialect import Query
from scorewire.storage.sqlite_file import SQLiteFile

DEFAULT_TIMEOUT = 10.0
_APPLICATION_ID = int.from_bytes(b"ScWr")
_MOST_ROWS_PER_INSERT = 256
_BYTES_MIGRATED_A_SECOND = 50_000  # even a slow and busy machine is quicker than this


class SQLiteStorage:
    upgrades_on_opening = True

    def __init__(self, path: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._file = SQLiteFile(path, timeout)
        self.location: Hashable = os.path.realpath(self._file.name) if self._file.path else object()
        self.words: Mapping[str, str] = {
            "text": "TEXT",
            "bytes": "BLOB",
            "shown": "{0}",
            "time": "{0}",
            "json": "{0}",
            "on_server": "-- ",
            "name_start": "name",  # a function in an index would make each INSERT keep a journal
        }

    def __str__(self) -> str:
        return self._file.name

    def format_version(self) -> int | None:
        if self._file.path and not self._file.path.exists():  # connecting would create the file
            return None
        with self._file.connected(writing=True) as connection:
            return self._version(connection)

    @contextmanager
    def changing_schema(self, version: int) -> Iterator[tuple["SQLiteTransaction", int | None]]:
        with self._file.connected(writing=True) as connection:
            self._file.when_free(connection, "PRAGMA journal_mode = WAL")
            with connection, _reading_damaged_text(connection):
                # The lock's holder may be another process that is migrating.
                self._file.when_free(connection, "BEGIN IMMEDIATE", _BYTES_MIGRATED_A_SECOND)
                yield SQLiteTransaction(connection), self._version(connection)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {version}")

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator["SQLiteTransaction"]:
        with self._file.connected(writing=lock is not None) as connection, connection:
            if lock is None:
                connection.execute("BEGIN")
            else:  # SQLite has one write lock for the whole file, which serves every lock name
                self._file.begin_writing(connection)
            yield SQLiteTransaction(connection)

    def last_write(self) -> Hashable:
        return self._file.wal_state()

    def scrub(self) -> None:
        """Rewrite the file. `secure_delete` is not enough: rows that moved leave copies behind."""
        with self._file.connected(writing=True) as connection:
            self._file.when_free(connection, "VACUUM")
        deadline = time.monotonic() + self._file.patience
        while not self._empty_the_wal():
            if time.monotonic() > deadline:
                raise StorageError(
                    f"it is erased, but a reader keeps {self}-wal from being cleared, "
                    "so its bytes are still there; erase again once that reader is done"
                )
            time.sleep(0.05)

    def close(self) -> None:
        self._file.close()

    def _empty_the_wal(self) -> bool:
        with self._file.connected(writing=True) as connection:
            # This checkpoint holds up writers while it waits for readers, so it must not wait long.
            connection.execute("PRAGMA busy_timeout = 100").fetchall()
            try:
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
            finally:
                connection.execute(f"PRAGMA busy_timeout = {self._file.timeout * 1000:.0f}")

    def _version(self, connection: sqlite3.Connection) -> int | None:
        [(application_id, version, tables)] = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchall()
        # SQLite takes a file of one byte for an empty database.
        is_one_byte = self._file.path is not None and self._file.path.stat().st_size == 1
        if not (application_id or version or tables or is_one_byte):
            return None
        if application_id != _APPLICATION_ID:
            raise StorageError(f"{self} is not a Scorewire workspace; name another file")
        return int(version)


class SQLiteTransaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def now(self) -> float:
        return time.time()

    def query(self, sql: str, *values: Any) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def queries(self, *queries: Query) -> list[list[Any]]:
        return [self._connection.execute(sql, values).fetchall() for sql, values in queries]

    def page(self, sql: str, *values: Any, max_bytes: int) -> list[Any]:
        rows = []
        with closing(self._connection.execute(sql, values)) as cursor:
            for row in cursor:
                rows.append(row)
                if (max_bytes := max_bytes - row[-1]) <= 0:
                    break
        return rows

    def numbers(self, sql: str, *values: Any) -> Sequence[int]:
        return array("q", chain.from_iterable(self._connection.execute(sql, values)))

    def execute(self, sql: str, *values: Any) -> None:
        self._connection.execute(sql, values)

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Many rows to a statement, because `executemany` gives up the GIL for each row."""
        start = 0
        while left := min(len(rows) - start, _MOST_ROWS_PER_INSERT):
            # A few lengths only, so that the prepared statements stay in their cache.
            count = left if left < 16 else 1 << left.bit_length() - 1
            # SQLite stores NaN as NULL, and Python binds it many times as fast as None.
            values = [nan if v is None else v for row in rows[start : start + count] for v in row]
            self._connection.execute(_with_rows(sql, count, len(rows[0])), values)
            start += count


@contextmanager
def _reading_damaged_text(connection: sqlite3.Connection) -> Iterator[None]:
    """One row that is not UTF-8 must not stop a migration."""
    connection.text_factory = lambda text: text.decode(errors="replace")
    try:
        yield
    finally:
        connection.text_factory = str


@lru_cache(maxsize=256)
def _with_rows(sql: str, rows: int, columns: int) -> str:
    # An error ends the transaction anyway, so SQLite need keep no journal to undo one statement.
    sql = sql.replace("INSERT INTO", "INSERT OR ROLLBACK INTO")
    return sql.format(rows=",".join([f"({','.join('?' * columns)})"] * rows))
