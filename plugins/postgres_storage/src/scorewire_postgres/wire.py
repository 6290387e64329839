"""Talking to the server through libpq, without ever blocking inside it.

psycopg's own connections wait for a reply for ever, and cannot be told to stop.
"""

import selectors
import time
from collections.abc import Callable, Mapping
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any

from psycopg import OperationalError, pq
from psycopg.conninfo import make_conninfo
from psycopg.pq.abc import PGconn, PGresult

Wait = Callable[[PGconn, int], None]
"""Returns when the socket is ready for one of the events, or raises."""

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Silence(OperationalError):
    """Nothing came back in time."""


class Refusal(OperationalError):
    """A server is there, and will not have this connection."""


def is_ready(pgconn: PGconn, events: int, seconds: float) -> bool:
    with _Selector() as selector:
        selector.register(pgconn.socket, events)
        return bool(selector.select(seconds))


def within(seconds: float) -> Wait:
    deadline = time.monotonic() + seconds

    def wait(pgconn: PGconn, events: int) -> None:
        if not is_ready(pgconn, events, deadline - time.monotonic()):
            host, port = pgconn.host.decode(), pgconn.port.decode()
            raise Silence(f"timeout: no answer from {host}, port {port}, in {seconds:.0f} s")

    return wait


def dial(settings: Mapping[str, Any], wait: Wait) -> PGconn:
    """Connect to one host, whose name is already resolved."""
    pgconn = pq.PGconn.connect_start(make_conninfo(**settings).encode())
    try:
        status: int = pq.PollingStatus.WRITING
        while pgconn.status != pq.ConnStatus.BAD and status != pq.PollingStatus.OK:
            wait(pgconn, EVENT_READ if status == pq.PollingStatus.READING else EVENT_WRITE)
            status = pgconn.connect_poll()
        if pgconn.status == pq.ConnStatus.BAD:
            message = f"connection failed: {pgconn.error_message.decode(errors='replace')}"
            # libpq gives no SQLSTATE for this, only the server's words.
            has_answered = "FATAL:" in message or "ERROR:" in message
            raise Refusal(message) if has_answered else OperationalError(message)
        pgconn.nonblocking = 1
    except BaseException:
        pgconn.finish()
        raise
    return pgconn


def send(pgconn: PGconn, request: bytes, wait: Wait) -> None:
    """Send any number of statements as one message, which the server runs once it has all."""
    pgconn.send_query(request)
    while pgconn.flush():
        wait(pgconn, EVENT_READ | EVENT_WRITE)
        pgconn.consume_input()


def receive(pgconn: PGconn, wait: Wait) -> list[PGresult]:
    """A result for each statement that was sent, if any was."""
    results: list[PGresult] = []
    while True:
        while pgconn.is_busy():
            wait(pgconn, EVENT_READ)
            pgconn.consume_input()
        if (result := pgconn.get_result()) is None:
            return results
        if result.status == pq.ExecStatus.FATAL_ERROR:
            # Not the details, which quote rows.
            message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
            severity = result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED)
            if (severity or result.error_field(pq.DiagnosticField.SEVERITY)) != b"ERROR":
                pgconn.finish()  # the server is hanging up
            raise OperationalError(message.decode(errors="replace"))
        results.append(result)
