"""The embedded storage: one SQLite file, shared by the processes of one machine."""

import os
import sqlite3
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from scorewire.errors import StorageError
from scorewire.storage.port import ERASED_FORMAT_VERSION, FORMAT_VERSION
from scorewire.storage.sqlite_file import SQLiteFile
from scorewire.storage.sqlite_transaction import HEAD, SQLiteTransaction

DEFAULT_TIMEOUT = 10.0
_APPLICATION_ID = int.from_bytes(b"ScWr")
_QUICK_TO_REWRITE_BYTES = 32_000_000
# No workspace has the empty id. The row says that whatever was deleted from the file was zeroed.
_IS_TIDY = "SELECT count(*) FROM records WHERE workspace = ''"
_MARK_TIDY = "INSERT OR IGNORE INTO records VALUES ('', 'file', 'tidy', '', NULL)"
_SCHEMA = (
    """CREATE TABLE events (
        workspace TEXT NOT NULL, seq INTEGER NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (workspace, seq))""",
    """CREATE TABLE records (
        workspace TEXT NOT NULL, collection TEXT NOT NULL, key TEXT NOT NULL,
        text TEXT NOT NULL, due REAL,
        PRIMARY KEY (workspace, collection, key)) WITHOUT ROWID""",
    "CREATE INDEX records_due ON records (workspace, collection, due) WHERE due IS NOT NULL",
    _MARK_TIDY,
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class SQLiteStorage:
    def __init__(self, path: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._file = SQLiteFile(path, timeout)
        self.location: Hashable = os.path.realpath(self._file.name) if self._file.path else object()

    def open(self, *, create: bool) -> None:
        if not create and self._file.path and not self._file.path.exists():
            raise self._no_workspace()
        with self._file.connected(writing=True) as connection:
            if self._is_empty(connection):
                if not create:
                    raise self._no_workspace()
                self._switch_to_wal(connection)
                self._create(connection)

    @contextmanager
    def transaction(
        self, workspace_id: str, lock: str | None = None
    ) -> Iterator[SQLiteTransaction]:
        with self._file.connected(writing=lock is not None) as connection, connection:
            if lock is None:
                connection.execute("BEGIN")
            else:  # SQLite has one write lock for the whole file, which serves every lock name
                self._file.keep_wal_short(connection)
                connection.execute("BEGIN IMMEDIATE")
            yield SQLiteTransaction(connection, workspace_id)

    def heads(self, workspace_ids: Sequence[str]) -> list[int]:
        with self._file.connected(writing=False) as connection, connection:
            if len(workspace_ids) > 1:  # to take the file's lock once
                connection.execute("BEGIN")
            return [connection.execute(HEAD, [each]).fetchall()[0][0] for each in workspace_ids]

    def last_write(self) -> Hashable:
        """Changes shortly before each commit shows. None if there is no WAL file to tell by."""
        return self._file.wal_state()

    def scrub(self, *, rewrite: bool = False) -> None:
        with self._file.connected(writing=True) as connection:
            size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            # Moving rows between pages can leave a copy behind. Events never move, but rows do.
            is_small = connection.execute(size).fetchall()[0][0] < _QUICK_TO_REWRITE_BYTES
            if rewrite or is_small or not connection.execute(_IS_TIDY).fetchall()[0][0]:
                connection.execute("VACUUM")
                connection.execute(_MARK_TIDY)
        deadline = time.monotonic() + self._file.timeout
        while not self._empty_the_wal():
            if time.monotonic() > deadline:
                raise StorageError(
                    f"it is erased, but a reader keeps {self._file.name}-wal from being cleared, "
                    "so its bytes are still there; erase again once that reader is done"
                )
            time.sleep(0.05)

    def close(self) -> None:
        self._file.close()

    def _empty_the_wal(self) -> bool:
        with self._file.connected(writing=True) as connection:
            # It holds up writers while it waits for readers, so it must not wait long.
            connection.execute("PRAGMA busy_timeout = 100").fetchall()
            try:
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
            finally:
                connection.execute(f"PRAGMA busy_timeout = {self._file.timeout * 1000:.0f}")

    def _is_empty(self, connection: sqlite3.Connection) -> bool:
        """Raises unless the database is empty, or ours in a format that we know."""
        application_id, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty one.
        one_byte = self._file.path is not None and self._file.path.stat().st_size == 1
        if not (application_id or version or tables or one_byte):
            return True
        if application_id != _APPLICATION_ID:
            raise StorageError(f"{self._file.name} is not a Scorewire workspace; name another file")
        if version > FORMAT_VERSION and version != ERASED_FORMAT_VERSION:
            raise StorageError(
                f"{self._file.name} has format version {version}, newer than this release's "
                f"{FORMAT_VERSION}; upgrade Scorewire"
            )
        return False

    def _create(self, connection: sqlite3.Connection) -> None:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._is_empty(connection):  # or another process was quicker
                for statement in _SCHEMA:
                    connection.execute(statement)

    def _switch_to_wal(self, connection: sqlite3.Connection) -> None:
        # This one statement fails at once, whatever the timeout, if another process is at it too.
        deadline = time.monotonic() + self._file.timeout
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _no_workspace(self) -> StorageError:
        return StorageError(f"there is no workspace at {self._file.name}; check the path")
