"""The storage port on PostgreSQL."""

import os
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool, PoolTimeout

from scorewire_postgres.address import Address
from scorewire_postgres.schema import open_schema
from scorewire_postgres.transaction import PostgresTransaction, lock_id

_MAX_CONNECTIONS = 8
_WAIT_SECONDS = 5

# Nothing outlives a transaction, no setting, lock or prepared statement, so PgBouncer can pool it.
_CONNECTION = {"autocommit": True, "prepare_threshold": None}
# Every query has an index. The planner would ignore it while its statistics lag behind an import.
_SETTINGS = "SET LOCAL statement_timeout = '30s'; SET LOCAL enable_sort = off; SET LOCAL jit = off"
_CLOCK = "SELECT extract(epoch FROM clock_timestamp())::float8"
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}; {_CLOCK}"
_BEGIN_WRITING = (
    # READ COMMITTED, so that what follows the lock sees what its last holder committed.
    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS};"
    # A frozen or vanished client must not keep the lock.
    "SET LOCAL idle_in_transaction_session_timeout = '15s';"
    "SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') = 'off';"
    f"SELECT pg_advisory_xact_lock(%d); {_CLOCK}"
)


class PostgresStorage:
    """Workspaces in the schema `scorewire` of the database at a libpq URL."""

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        # By process. A parent's pool stays here untouched: closing it would end its sessions.
        self._pools: dict[int, ConnectionPool] = {}
        self._locks: dict[int, threading.Lock] = {}

    def open(self, *, create: bool) -> None:
        # Not through the pool, which would answer a wrong password with a timeout.
        with self._explained(), self._connect() as connection:
            open_schema(connection, create=create)

    @contextmanager
    def transaction(
        self, workspace_id: str, lock: str | None = None
    ) -> Iterator[PostgresTransaction]:
        begin = _BEGIN_READING if lock is None else _BEGIN_WRITING % lock_id(workspace_id, lock)
        with self._explained():
            pool = self._pool()
            connection, now = self._begin(pool, begin)
            try:
                with connection:  # commits or rolls back; a pool's connection stays open
                    yield PostgresTransaction(connection, workspace_id, now)
            finally:
                pool.putconn(connection)

    def prefetching_transaction(
        self, workspace_id: str, lock: str, keys: Mapping[str, Sequence[str]]
    ) -> AbstractContextManager[PostgresTransaction]:
        return self.transaction(workspace_id, lock)

    @property
    def location(self) -> Hashable:
        return self._address.location

    def heads(self, workspace_ids: Sequence[str]) -> list[int]:
        with self.transaction("") as transaction:
            return transaction.heads(workspace_ids)

    def scrub(self) -> None:
        """Old versions of rows are left to autovacuum."""

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close(timeout=1)

    def _begin(self, pool: ConnectionPool, begin: str) -> tuple[psycopg.Connection[Any], float]:
        """After a restart, each pooled connection fails once; nothing is lost by taking another."""
        attempts_left = _MAX_CONNECTIONS
        while True:
            connection = self._borrow(pool)
            try:
                cursor = connection.execute(begin)
                while cursor.nextset():
                    pass
                return connection, cursor.fetchall()[0][0]
            except BaseException:
                was_broken = connection.broken
                connection.close()
                pool.putconn(connection)
                if not was_broken or not attempts_left:
                    raise
                attempts_left -= 1

    def _borrow(self, pool: ConnectionPool) -> psycopg.Connection[Any]:
        try:
            return pool.getconn()
        except PoolTimeout:
            self._connect().close()  # raises the cause, which the pool keeps to itself
            return pool.getconn()

    def _connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(**self._address.settings, **_CONNECTION)  # type: ignore[arg-type]

    def _pool(self) -> ConnectionPool:
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._pools:
                self._pools[pid] = ConnectionPool(
                    kwargs={**self._address.settings, **_CONNECTION},
                    min_size=1,
                    max_size=_MAX_CONNECTIONS,
                    timeout=_WAIT_SECONDS,
                    # Its back-off has no ceiling; giving up lets the next caller try at once.
                    reconnect_timeout=1,
                    num_workers=1,
                    name="scorewire",
                    open=True,
                )
            return self._pools[pid]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._address.explain(error) from None
