"""Telling a server that is slow to answer from one that never will.

Both are silent, and a proxy acknowledges packets for both. So when a reply is late, a second
connection asks the server whether it is working on the request.
"""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq.abc import PGconn

from scorewire_postgres import wire
from scorewire_postgres.sql import TIMEOUT_SECONDS
from scorewire_postgres.values import literal

# A reply is late after 2 s, and from then each sign of life is good for 6 s: 8 s in all.
_LATE_SECONDS = 2
_TICK_SECONDS = 0.5
_TICKS = 12
_SLOWEST_BYTES_A_SECOND = 100_000


class Vigil:
    """Waits for the server during one request, which begins with the comment `tag`."""

    def __init__(self, settings: Mapping[str, Any], tag: str, size: int) -> None:
        self._settings = settings
        self._tag = tag
        self._began = time.monotonic()
        self._upload_seconds = size / _SLOWEST_BYTES_A_SECOND
        self._ticks_left = 0

    def wait(self, pgconn: PGconn, events: int) -> None:
        if wire.is_ready(pgconn, events, _LATE_SECONDS):
            return
        # Ticks, not the clock: time that this process spends paused is not the server's silence.
        self._ticks_left = _TICKS
        over = threading.Event()
        try:
            with suppress(RuntimeError):  # no thread can start while Python exits
                threading.Thread(
                    target=self._watch, args=[over], name="scorewire", daemon=True
                ).start()
            while not wire.is_ready(pgconn, events, _TICK_SECONDS):
                self._ticks_left -= 1
                if self._ticks_left <= 0:
                    raise wire.Silence("the server has stopped answering; check it and the network")
        finally:
            over.set()

    def _watch(self, over: threading.Event) -> None:
        while not over.is_set():
            with suppress(psycopg.Error):
                if self._is_worth_waiting():
                    self._ticks_left = _TICKS
            over.wait(_LATE_SECONDS)

    def _is_worth_waiting(self) -> bool:
        is_running = self._is_running()
        waited = time.monotonic() - self._began
        if is_running is None:
            return waited < TIMEOUT_SECONDS
        return is_running or waited < self._upload_seconds

    def _is_running(self) -> bool | None:
        """None if a server is there and cannot say, as when it or PgBouncer is full."""
        try:
            pgconn = wire.dial(self._settings, wire.within(_TICKS * _TICK_SECONDS))
        except wire.Refusal:
            return None
        # By the tag, because a pooler hides the process id. This question has the tag too, so
        # it finds at least itself unless activity is hidden.
        question = (
            f"{self._tag}SELECT FROM pg_stat_activity WHERE state = 'active'"
            f" AND starts_with(query, {literal(self._tag)})"
            " AND wait_event IS DISTINCT FROM 'ClientWrite'"
        )
        try:
            wait = wire.within(1.5)
            wire.send(pgconn, question.encode(), wait)
            found = wire.receive(pgconn, wait)[0].ntuples
        except psycopg.Error:
            return None
        finally:
            pgconn.finish()
        return found > 1 if found else None
