"""A storage plugin written against Scorewire 0.1. Do not bring it up to date: it must keep working.

It has one connection and one lock, and takes its port at its word: a reading transaction cannot
write, and no key or text may hold NUL.
"""

import sqlite3
import threading
import time
from contextlib import contextmanager

from scorewire import FORMAT_VERSION, Row, StorageError, hookimpl

TABLES = (
    "CREATE TABLE log (space, seq, text, PRIMARY KEY (space, seq),"
    " CHECK (NOT instr(text, char(0))))",
    "CREATE TABLE rows (space, name, key, text, due, PRIMARY KEY (space, name, key),"
    " CHECK (NOT instr(key, char(0)) AND NOT instr(text, char(0))))",
)


class ShelfStorage:
    def __init__(self, path):
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )

    def open(self, *, create):
        with self._transaction(writing=True) as connection:
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise StorageError(f"the shelf has the newer format {version}")
            if not version and not create:
                raise StorageError("the shelf is empty")
            if not version:
                for statement in (*TABLES, f"PRAGMA user_version = {FORMAT_VERSION}"):
                    connection.execute(statement)

    @contextmanager
    def transaction(self, workspace_id, lock=None):
        with self._transaction(writing=lock is not None) as connection:
            yield ShelfTransaction(connection, workspace_id)

    def close(self):
        with self._lock:
            self._connection.close()

    @contextmanager
    def _transaction(self, writing):
        try:
            with self._lock, self._connection as connection:
                connection.execute(f"PRAGMA query_only = {not writing}")
                connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except sqlite3.Error as error:
            raise StorageError(f"cannot use the shelf: {error}") from error


class ShelfTransaction:
    def __init__(self, connection, space):
        self._connection, self._space = connection, space

    def now(self):
        return time.time()

    def head(self):
        return self._run("SELECT max(seq) FROM log WHERE space = ?")[0][0] or 0

    def append(self, events):
        for seq, text in events:
            self._run("INSERT INTO log VALUES (?, ?, ?)", seq, text)

    def events(self, after, limit, max_size):
        query = "SELECT seq, text FROM log WHERE space = ? AND seq > ? ORDER BY seq LIMIT ?"
        found = []
        for seq, text in self._run(query, after, limit):
            if max_size >= 0:
                found.append((seq, text))
            max_size -= len(text)
        return found

    def get(self, collection, keys):
        return {row.key: row for key in keys for row in self._rows(collection, "key = ?", key)}

    def put(self, collection, rows):
        for key, text, due in rows:
            self._run("REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", collection, key, text, due)

    def remove(self, collection, keys):
        for key in keys:
            self._run("DELETE FROM rows WHERE space = ? AND name = ? AND key = ?", collection, key)

    def scan(self, collection, after, limit):
        return self._rows(collection, "key > ? ORDER BY key LIMIT ?", after, limit)

    def earliest(self, collection, limit):
        return self._rows(collection, "due IS NOT NULL ORDER BY due LIMIT ?", limit)

    def count(self, collection):
        return self._run("SELECT count(*) FROM rows WHERE space = ? AND name = ?", collection)[0][0]

    def collections(self):
        return [name for (name,) in self._run("SELECT DISTINCT name FROM rows WHERE space = ?")]

    def _rows(self, collection, condition, *values):
        query = f"SELECT key, text, due FROM rows WHERE space = ? AND name = ? AND {condition}"
        return [Row(*row) for row in self._run(query, collection, *values)]

    def _run(self, query, *values):
        return self._connection.execute(query, (self._space, *values)).fetchall()


@hookimpl
def scorewire_storage(url):
    return ShelfStorage(url.removeprefix("shelf://"))
