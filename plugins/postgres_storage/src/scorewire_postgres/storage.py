"""The storage port on PostgreSQL."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager

from scorewire_postgres import sql
from scorewire_postgres.address import Address
from scorewire_postgres.pool import Pool, shared_pool
from scorewire_postgres.schema import open_schema
from scorewire_postgres.session import Session
from scorewire_postgres.transaction import PostgresTransaction
from scorewire_postgres.wire import rows_of


class PostgresStorage:
    """Workspaces in the schema `scorewire` of the database at a libpq URL."""

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self._pools: dict[int, Pool] = {}  # by process

    @property
    def location(self) -> Hashable:
        return self._address.location

    def open(self, *, create: bool) -> None:
        open_schema(self._pool(), create=create)

    def transaction(
        self, workspace_id: str, lock: str | None = None
    ) -> AbstractContextManager[PostgresTransaction]:
        if lock is None:
            return self._snapshot(workspace_id)
        return self.prefetching_transaction(workspace_id, lock, {})

    @contextmanager
    def prefetching_transaction(
        self, workspace_id: str, lock: str, keys: Mapping[str, Sequence[str]]
    ) -> Iterator[PostgresTransaction]:
        begin = f"{sql.begin_locked(workspace_id, lock)};{sql.HOLD_TABLES}"
        with Session(self._pool(), begin) as session:
            transaction = PostgresTransaction(session, workspace_id, is_locked=True)
            transaction.begin(keys)
            session.keep_alive()
            yield transaction
            transaction.commit()

    def heads(self, workspace_ids: Sequence[str]) -> list[int]:
        if not workspace_ids:
            return []
        with Session(self._pool(), sql.BEGIN_READING) as session:
            [result] = session.commit(sql.heads(workspace_ids))
        return [head for (head,) in rows_of(result)]

    def scrub(self, *, rewrite: bool = False) -> None:
        """Old versions of rows are left to autovacuum.

        Even VACUUM only marks their space as free. VACUUM FULL rewrites the files, but stops
        every workspace meanwhile, and the WAL, replicas and backups would keep them all the same.
        """

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.leave(self)

    @contextmanager
    def _snapshot(self, workspace_id: str) -> Iterator[PostgresTransaction]:
        with Session(self._pool(), sql.BEGIN_READING) as session:
            yield PostgresTransaction(session, workspace_id, is_locked=False)

    def _pool(self) -> Pool:
        pid = os.getpid()
        if (pool := self._pools.get(pid)) is None:
            pool = self._pools[pid] = shared_pool(self._address)
            pool.join(self)
        return pool
