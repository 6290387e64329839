"""The embedded storage: one SQLite file, shared by the processes of one machine."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from scorewire.errors import StorageError
from scorewire.storage.port import FORMAT_VERSION, Row

IN_MEMORY = ":memory:"
DEFAULT_TIMEOUT = 10.0
_APPLICATION_ID = int.from_bytes(b"ScWr")
_KEYS_PER_QUERY = 500
_SCHEMA = (
    """CREATE TABLE events (
        workspace TEXT NOT NULL, seq INTEGER NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (workspace, seq))""",
    """CREATE TABLE records (
        workspace TEXT NOT NULL, collection TEXT NOT NULL, key TEXT NOT NULL,
        text TEXT NOT NULL, due REAL,
        PRIMARY KEY (workspace, collection, key)) WITHOUT ROWID""",
    "CREATE INDEX records_due ON records (workspace, collection, due) WHERE due IS NOT NULL",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_CURES = {
    "SQLITE_BUSY": "another program holds it; try again, or wait longer with ?timeout= in the URL",
    "SQLITE_FULL": "free some space and try again",
    "SQLITE_IOERR": "check the disk and its free space, and try again",
    "SQLITE_CANTOPEN": "check that its folder exists and can be written to",
    "SQLITE_READONLY": "check the permissions of the file and its folder",
    "SQLITE_NOTADB": "it is not a Scorewire workspace, so name another file",
}


class SQLiteStorage:
    """One connection, used by one thread at a time."""

    def __init__(self, path: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._path = None if path == IN_MEMORY else Path(path).expanduser().absolute()
        self._name = str(self._path or IN_MEMORY)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        with _fork_lock:
            _storages.add(self)

    def open(self, *, create: bool) -> None:
        if not create and self._path and not self._path.exists():
            raise self._no_workspace()
        with self._connected() as connection:
            if self._is_empty(connection):
                if not create:
                    raise self._no_workspace()
                self._create(connection)

    @contextmanager
    def transaction(self, workspace_id: str, lock: str | None = None) -> Iterator["_Transaction"]:
        with self._connected() as connection, connection:
            # SQLite has one write lock for the whole file, which serves every lock name.
            connection.execute("BEGIN" if lock is None else "BEGIN IMMEDIATE")
            yield _Transaction(connection, workspace_id)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def __del__(self) -> None:
        self._disconnect()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        # The lock's holder may itself be waiting for the file, and the waits must not add up.
        if not self._lock.acquire(timeout=self._timeout + 1):
            raise StorageError(f"cannot use {self._name}: it is locked; {_CURES['SQLITE_BUSY']}")
        try:
            self._connection = self._connection or self._connect()
            yield self._connection
        except sqlite3.Error as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            cure = f"; {_CURES[kind]}" if kind in _CURES else ""
            raise StorageError(f"cannot use {self._name}: {error}{cure}") from error
        finally:
            self._lock.release()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._name, timeout=self._timeout, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # macOS does not reach the disk without it
        return connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _is_empty(self, connection: sqlite3.Connection) -> bool:
        """Raises unless the database is empty, or ours in a format that we know."""
        application_id, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty one.
        one_byte = self._path is not None and self._path.stat().st_size == 1
        if not (application_id or version or tables or one_byte):
            return True
        if application_id != _APPLICATION_ID:
            raise StorageError(f"{self._name} is not a Scorewire workspace; name another file")
        if version > FORMAT_VERSION:
            raise StorageError(
                f"{self._name} has format version {version}, newer than this release's "
                f"{FORMAT_VERSION}; upgrade Scorewire"
            )
        return False

    def _create(self, connection: sqlite3.Connection) -> None:
        self._switch_to_wal(connection)
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._is_empty(connection):  # or another process was quicker
                for statement in _SCHEMA:
                    connection.execute(statement)

    def _switch_to_wal(self, connection: sqlite3.Connection) -> None:
        # This one statement fails at once, whatever the timeout, if another process is at it too.
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _no_workspace(self) -> StorageError:
        return StorageError(f"there is no workspace at {self._name}; check the path")


class _Transaction:
    def __init__(self, connection: sqlite3.Connection, workspace: str) -> None:
        self._connection = connection
        self._workspace = workspace

    def now(self) -> float:
        return time.time()

    def head(self) -> int:
        return self._run("SELECT max(seq) FROM events WHERE workspace = ?").fetchone()[0] or 0

    def append(self, events: Sequence[tuple[int, str]]) -> None:
        self._connection.executemany(
            "INSERT INTO events VALUES (?, ?, ?)", [(self._workspace, *event) for event in events]
        )

    def events(self, after: int, limit: int, max_size: int) -> list[tuple[int, str]]:
        query = "SELECT seq, text FROM events WHERE workspace = ? AND seq > ? ORDER BY seq LIMIT ?"
        events = []
        with closing(self._run(query, after, limit)) as found:
            for event in found:
                events.append(event)
                max_size -= len(event[1])
                if max_size < 0:
                    break
        return events

    def get(self, collection: str, keys: Sequence[str]) -> dict[str, Row]:
        rows = []
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            rows += self._rows(collection, f"key IN ({','.join('?' * len(some))})", *some)
        return {row.key: row for row in rows}

    def put(self, collection: str, rows: Sequence[Row]) -> None:
        self._connection.executemany(
            "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)",
            [(self._workspace, collection, *row) for row in rows],
        )

    def remove(self, collection: str, keys: Sequence[str]) -> None:
        self._connection.executemany(
            "DELETE FROM records WHERE workspace = ? AND collection = ? AND key = ?",
            [(self._workspace, collection, key) for key in keys],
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

    def _rows(self, collection: str, condition: str, *values: object) -> list[Row]:
        query = "SELECT key, text, due FROM records WHERE workspace = ? AND collection = ? AND "
        return [Row(*row) for row in self._run(query + condition, collection, *values)]

    def _run(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(query, (self._workspace, *values))


# A connection that crosses a fork can corrupt the file, even if the child only closes it. So all
# are closed just before a fork, and each process connects again when it next needs to.
_storages: weakref.WeakSet[SQLiteStorage] = weakref.WeakSet()
_paused: list[SQLiteStorage] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    _fork_lock.acquire()
    for storage in list(_storages):
        storage._lock.acquire()
        _paused.append(storage)
        if storage._path is not None:
            storage._disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
