"""One connection, on which no wait outlasts the server's silence."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq.abc import PGresult

from scorewire_postgres import wire
from scorewire_postgres.hosts import dial_any_host
from scorewire_postgres.vigil import Vigil


class Connection:
    """Nothing on it outlives a transaction, no setting, lock or prepared statement.

    So PgBouncer can pool it, and a restore or a failover leaves nothing stale.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._pgconn, self._settings = dial_any_host(settings)
        self._tag = f"/* scorewire {os.urandom(8).hex()} */ "
        self._owes_reply = False
        self.is_new = True
        self.opened_at = self.used_at = time.monotonic()

    @property
    def is_broken(self) -> bool:
        return self._pgconn.status == psycopg.pq.ConnStatus.BAD

    def is_free(self) -> bool:
        """Whether a request could go now, without waiting for the reply to a `tell`."""
        if self._owes_reply:
            with suppress(psycopg.Error):  # the next request finds out
                self._pgconn.consume_input()
                return not self._pgconn.is_busy()
        return True

    def ask(self, statements: str) -> list[PGresult]:
        """One round trip, for any number of statements."""
        return wire.receive(self._pgconn, self._send(statements))

    def tell(self, statement: str) -> None:
        """Send a statement whose outcome does not matter, and do not wait."""
        self._send(statement)
        self._owes_reply = True

    def close(self) -> None:
        with suppress(psycopg.Error):
            if self._owes_reply:  # closing with a reply unread puts a reset in the server's log
                wire.receive(self._pgconn, wire.within(0.1))
        self._pgconn.finish()

    def _send(self, statements: str) -> wire.Wait:
        try:
            request = (self._tag + statements).encode()
        except UnicodeEncodeError as error:
            raise psycopg.DataError(f"text must be valid Unicode: {error.reason}") from None
        wait = Vigil(self._settings, self._tag, len(request)).wait
        if self._owes_reply:
            self._owes_reply = False
            wire.receive(self._pgconn, wait)
        wire.send(self._pgconn, request, wait)
        self.used_at = time.monotonic()
        return wait
