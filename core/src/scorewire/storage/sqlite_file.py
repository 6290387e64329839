"""Connections to one SQLite file, kept safe from forks and from the file being swapped."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from scorewire.errors import StorageError

IN_MEMORY = ":memory:"
_WAL_BYTES = 16_000_000
# An erase rewrites the whole file under the write lock. Even a slow disk is quicker than this.
_BYTES_REWRITTEN_A_SECOND = 4_000_000
_SETTINGS = (
    "synchronous = FULL",
    "fullfsync = ON",  # macOS does not reach the disk without it
    "secure_delete = ON",
    "cache_size = -16000",  # kB
    "wal_autocheckpoint = 0",
    f"journal_size_limit = {_WAL_BYTES}",
)
_CURES = {
    "SQLITE_BUSY": "another program holds it; try again, or wait longer with ?timeout= in the URL",
    "SQLITE_FULL": "free some space and try again",
    "SQLITE_IOERR": "check the disk and its free space, and try again",
    "SQLITE_CANTOPEN": "check that its folder exists and can be written to",
    "SQLITE_READONLY": "check the permissions of the file and its folder",
    "SQLITE_NOTADB": "it is not a Scorewire workspace, so name another file",
}


class _Slot:
    """One connection, used by one thread at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.connection: sqlite3.Connection | None = None
        self.wal_inode: int | None = None

    def disconnect(self) -> None:
        if self.connection is not None:
            self.connection.close()
        self.connection = self.wal_inode = None


class SQLiteFile:
    """A connection for writing and one for reading, so that neither waits for the other."""

    def __init__(self, path: str, timeout: float) -> None:
        self.path = None if path == IN_MEMORY else Path(path).expanduser().absolute()
        self.name = str(self.path or IN_MEMORY)
        self.timeout = timeout
        self._wal_name = f"{os.path.realpath(self.name)}-wal"
        self._inode: int | None = None
        self._size = self._wal_size = 0  # after the last transaction
        self._slots = [_Slot(), _Slot()] if self.path else [_Slot()]
        _forks.register(self)

    @property
    def patience(self) -> float:
        """How long a writer waits for the file: the timeout, and as long as an erase may take."""
        return self.timeout + self._size / _BYTES_REWRITTEN_A_SECOND

    @contextmanager
    def connected(self, *, writing: bool) -> Iterator[sqlite3.Connection]:
        _forks.check(self.name)
        slot = self._slots[0 if writing else -1]
        # The lock's holder may itself be waiting for the file, and the waits must not add up.
        if not slot.lock.acquire(timeout=self.patience + 1):
            raise StorageError(f"cannot use {self.name}: it is locked; {_CURES['SQLITE_BUSY']}")
        try:
            if slot.connection is None:
                self._check_in_place(slot)  # or connecting would make a new, empty file
                slot.connection = self._connect()
            yield slot.connection
            self._check_in_place(slot)
        except sqlite3.Error as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            cure = f"; {_CURES[kind]}" if kind in _CURES else ""
            raise StorageError(f"cannot use {self.name}: {error}{cure}") from error
        finally:
            slot.lock.release()

    def when_free(
        self,
        connection: sqlite3.Connection,
        statement: str,
        bytes_a_second: int = _BYTES_REWRITTEN_A_SECOND,
    ) -> None:
        """Run a statement that needs the write lock, as soon as no other process holds that.

        Beyond the timeout, it waits as long as rewriting the file at this speed would take.
        """
        started = time.monotonic()
        while True:
            try:
                connection.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                # With the WAL, which grows all the while that a very large `record` is written.
                files = map(_stat, (self.name, self._wal_name))
                self._size = sum(file.st_size for file in files if file)
                is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                patience = self.timeout + self._size / bytes_a_second
                if not is_busy or time.monotonic() - started > patience:
                    raise
                time.sleep(0.01)  # a change of journal mode fails without waiting

    def begin_writing(self, writer: sqlite3.Connection) -> None:
        # Up to SQLite 3.51.2, a commit that resets the WAL during a checkpoint can corrupt the
        # file. So we checkpoint under the write lock, which automatic checkpoints do not hold.
        if self._wal_size > _WAL_BYTES:
            with writer:
                self.when_free(writer, "BEGIN IMMEDIATE")
                with suppress(sqlite3.Error), closing(self._connect()) as other:
                    other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        self.when_free(writer, "BEGIN IMMEDIATE")

    def wal_state(self) -> tuple[int, int] | None:
        wal = _stat(self._wal_name) if self.path else None
        return wal and (wal.st_mtime_ns, wal.st_size)

    def close(self) -> None:
        _forks.check()
        for slot in reversed(self._slots):
            with slot.lock:
                slot.disconnect()

    def __del__(self) -> None:
        if _forks.pid != os.getpid():
            self._drop_inherited()
        for slot in self._slots:
            slot.disconnect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.name,
            timeout=self.timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        for setting in _SETTINGS:
            connection.execute(f"PRAGMA {setting}").fetchall()
        return connection

    def _check_in_place(self, slot: _Slot) -> None:
        """SQLite goes on writing to a file that is gone, and reports success."""
        if self.path is None:
            return
        file, wal = _stat(self.name), slot.connection and _stat(self._wal_name)
        inode, wal_inode = (file.st_ino if file else None), (wal.st_ino if wal else None)
        if self._inode not in (None, inode) or slot.wal_inode not in (None, wal_inode):
            raise StorageError(
                f"{self.name} or its -wal file was deleted or replaced while open, so nothing "
                "more is stored; restart the program, and stop it before restoring a backup"
            )
        self._inode, slot.wal_inode = inode, wal_inode
        self._size = file.st_size if file else 0
        self._wal_size = wal.st_size if wal else self._wal_size

    def _drop_inherited(self) -> None:
        """Close connections that crossed a fork. They believe in locks that stayed behind."""
        inherited, self._slots = self._slots, [_Slot() for _ in self._slots]
        if any(slot.lock.locked() for slot in inherited):
            _forks.stranded[self.name] = inherited
        elif self.path is None:
            self._slots = inherited
        elif any(slot.connection for slot in inherited):
            # The last to close may delete a WAL that others wrote to, unless it is read-only.
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as last,
            ):
                last.execute("PRAGMA user_version").fetchall()
                for slot in inherited:
                    slot.disconnect()


def _stat(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)  # noqa: PTH116
    except OSError:
        return None


class _Forks:
    """A connection that crosses a fork loses writes, even if the child only closes it.

    So all are closed just before a fork. Servers written in C, such as uWSGI, fork without
    telling Python; there the child drops what it inherited before it touches any file.
    """

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.stranded: dict[str, list[_Slot]] = {}
        """Connections that were in use during a fork. Not even closing them is safe."""
        self._files: weakref.WeakSet[SQLiteFile] = weakref.WeakSet()
        self._locks: dict[int, threading.Lock] = {}
        self._paused: list[threading.Lock] = []

    def register(self, file: SQLiteFile) -> None:
        self.check()
        with self._lock():
            self._files.add(file)

    def check(self, name: str | None = None) -> None:
        if self.pid != os.getpid():
            with self._lock():
                if self.pid != os.getpid():
                    for file in list(self._files):
                        file._drop_inherited()
                    self.pid = os.getpid()
        if name in self.stranded:
            raise StorageError(
                f"this process was forked while a thread was using {name}, so it cannot use it "
                "safely; open the workspace after the fork, as with uwsgi --lazy-apps"
            )

    def before(self) -> None:
        self.check()
        self._pause(self._lock())
        for file in list(self._files):
            for slot in reversed(file._slots):
                self._pause(slot.lock)
                if file.path is not None:
                    slot.disconnect()

    def after(self) -> None:
        self.pid = os.getpid()
        paused, self._paused = self._paused, []  # another thread may be about to fork
        for lock in reversed(paused):
            lock.release()

    def _pause(self, lock: threading.Lock) -> None:
        lock.acquire()
        self._paused.append(lock)

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())


_forks = _Forks()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_forks.before, after_in_parent=_forks.after, after_in_child=_forks.after
    )
