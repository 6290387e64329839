"""One transaction's hold on a connection, in as few round trips as may be."""

import os
from typing import Self

import psycopg
from psycopg.pq.abc import PGresult

from scorewire import StorageError
from scorewire_postgres.connection import Connection
from scorewire_postgres.pool import Pool


class Session:
    """Sends `begin` with the first request. What `commit` has not confirmed is rolled back."""

    def __init__(self, pool: Pool, begin: str) -> None:
        self._pool = pool
        self._begin = begin
        self._connection: Connection | None = None
        self._is_over = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Ends a transaction that has nothing to keep, so nobody waits to hear how it went."""
        self._is_over = True
        if self._connection is None or self._pool.pid != os.getpid():
            return
        try:
            # Monitoring takes a rollback for an error, so a plain read commits.
            self._connection.tell("ROLLBACK" if failure else "COMMIT")
        except BaseException as error:
            self._discard(error)
            if not isinstance(error, psycopg.Error):
                raise
        else:
            self._give_back()

    def ask(self, *statements: str) -> list[PGresult]:
        """One round trip. Returns a result for each statement."""
        if self._is_over or self._pool.pid != os.getpid():
            raise StorageError("this transaction has failed or ended; begin another")
        request = ";".join(statements)
        try:
            results = self._connection.ask(request) if self._connection else self._start(request)
        except BaseException as error:
            self._is_over = True
            self._discard(error)
            if not isinstance(error, psycopg.Error):
                raise
            raise self._pool.address.explain(error) from None
        return results[-len(statements) :]

    def commit(self, *statements: str) -> list[PGresult]:
        """`ask`, and commit in the same round trip. Returns once the server has confirmed it."""
        results = self.ask(*statements, "COMMIT")
        self._is_over = True
        self._give_back()
        return results[:-1]

    def _start(self, request: str) -> list[PGresult]:
        """After a restart, a pooled connection fails once. No first request writes, so retry."""
        while True:
            connection = self._connection = self._pool.lend()
            try:
                return connection.ask(f"{self._begin};{request}")
            except psycopg.Error as error:
                if connection.is_new or not connection.is_broken:
                    raise
                self._discard(error)

    def _give_back(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            self._pool.take_back(connection)

    def _discard(self, failure: BaseException) -> None:
        connection, self._connection = self._connection, None
        if connection:
            self._pool.discard(connection, failure)
