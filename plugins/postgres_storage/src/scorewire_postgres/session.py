"""One transaction's hold on a connection, in as few round trips as may be."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import psycopg
from psycopg.pq.abc import PGresult

from scorewire import StorageError
from scorewire_postgres.connection import Connection
from scorewire_postgres.pool import Pool

# The server takes a lock from a client that is quiet for 15 s, since it may be frozen or gone.
# One that is only busy speaks up, but not for ever, in case it is stuck.
_QUIET_SECONDS = 3
_STUCK_SECONDS = 120


class Session:
    """Sends `begin` with the first request. What `commit` has not confirmed is rolled back."""

    def __init__(self, pool: Pool, begin: str, *, keep_alive: bool) -> None:
        self._pool = pool
        self._begin = begin
        self._connection: Connection | None = None
        self._speaking = threading.Lock()  # the heartbeat uses the connection too
        self._answered_at = 0.0
        self._is_over = False
        if keep_alive:
            pool.heartbeat.add(self._beat)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Ends a transaction that has nothing to keep, so nobody waits to hear how it went."""
        if self._pool.pid != os.getpid():
            return
        self._pool.heartbeat.remove(self._beat)
        with self._speaking, suppress(StorageError), self._ending_on_failure():
            self._is_over = True
            if self._connection:
                # Monitoring takes a rollback for an error, so a plain read commits.
                self._connection.tell("ROLLBACK" if failure else "COMMIT")
                self._give_back()

    def ask(self, *statements: str) -> list[PGresult]:
        """One round trip. The last results are these statements'."""
        if self._pool.pid != os.getpid():
            raise StorageError("this transaction belongs to the process that began it")
        request = ";".join(statements)
        with self._speaking, self._ending_on_failure():
            if self._is_over:
                raise StorageError("this transaction has failed or ended; try again")
            results = self._connection.ask(request) if self._connection else self._start(request)
            self._answered_at = time.monotonic()
        return results

    def commit(self, *statements: str) -> None:
        """Run the statements and commit, in one round trip. Returns once that is confirmed."""
        if not self._connection:  # a first request may be sent twice, so it must not commit
            self.ask()
        self.ask(*statements, "COMMIT")
        with self._speaking:
            self._is_over = True
            self._give_back()

    def _beat(self) -> None:
        if not self._speaking.acquire(blocking=False):
            return
        try:
            is_due = _QUIET_SECONDS < time.monotonic() - self._answered_at < _STUCK_SECONDS
            if is_due and self._connection and self._connection.is_free():
                with suppress(StorageError), self._ending_on_failure():
                    self._connection.tell("SELECT")
        finally:
            self._speaking.release()

    @contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._is_over = True
            self._discard(error)
            if not isinstance(error, psycopg.Error):
                raise
            raise self._pool.address.explain(error) from None

    def _start(self, request: str) -> list[PGresult]:
        """After a restart, a pooled connection fails once. No first request commits, so retry."""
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
