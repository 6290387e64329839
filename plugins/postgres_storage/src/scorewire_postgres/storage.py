"""The core's storage on PostgreSQL. scorewire/storage/dialect.py explains each method."""

import os
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager

from scorewire_postgres import schema, sql
from scorewire_postgres.address import Address
from scorewire_postgres.pool import Pool, shared_pool
from scorewire_postgres.transaction import Transaction, transaction
from scorewire_postgres.values import SHOWN, SHOWN_JSON


class PostgresStorage:
    """Workspaces in the schema `scorewire` of the database at a libpq URL."""

    upgrades_on_opening = False

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self._pools: dict[int, Pool] = {}  # by process
        self.location: Hashable = self._address.location
        self.words: Mapping[str, str] = {
            "text": 'text COLLATE "C"',
            "bytes": "bytea",
            "shown": SHOWN,
            "time": "{0}::timestamptz",
            "json": SHOWN_JSON,
            "on_server": "",
            "name_start": "substr(name, 1, 200)",  # an index takes no long text
        }

    def __str__(self) -> str:
        return str(self._address)

    def format_version(self) -> int | None:
        return schema.format_version(self._pool())

    def changing_schema(
        self, version: int
    ) -> AbstractContextManager[tuple[Transaction, int | None]]:
        return schema.changing_schema(self._pool(), version)

    def transaction(self, lock: str | None = None) -> AbstractContextManager[Transaction]:
        if lock is None:
            return transaction(self._pool(), sql.BEGIN_READING, is_writer=False)
        begin = f"{sql.BEGIN_WRITING};{sql.take_lock(lock)};{sql.HOLD_TABLES}"
        return transaction(self._pool(), begin, is_writer=True)

    def last_write(self) -> None:
        return None

    def scrub(self) -> None:
        """Old versions of rows are left to autovacuum.

        Even VACUUM only marks their space as free. VACUUM FULL rewrites the files, but stops
        every workspace meanwhile, and the WAL, replicas and backups would keep them all the same.
        """

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.leave(self)

    def _pool(self) -> Pool:
        pid = os.getpid()
        if (pool := self._pools.get(pid)) is None:
            pool = self._pools[pid] = shared_pool(self._address)
            pool.join(self)
        return pool
