"""Reaching one of a URL's hosts, in a bounded time."""

import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_attempts, timeout_from_conninfo
from psycopg.pq.abc import PGconn

from scorewire_postgres import wire

_TOTAL_SECONDS = 8
_LOOKUP_SECONDS = 6  # a resolver tries its second name server after 5
_MOST_SECONDS_EACH = 5
_LEAST_SECONDS_EACH = 2


def dial_any_host(settings: Mapping[str, Any]) -> tuple[PGconn, Mapping[str, Any]]:
    """A connection to the first address that gives one, and the settings for that address."""
    deadline = time.monotonic() + _TOTAL_SECONDS
    is_chosen = "connect_timeout" in settings or os.environ.get("PGCONNECT_TIMEOUT")
    chosen_seconds = timeout_from_conninfo(dict(settings)) if is_chosen else 0
    addresses = _look_up(settings, max(_LOOKUP_SECONDS, chosen_seconds))
    failures = []
    for tried, address in enumerate(addresses):
        share = (deadline - time.monotonic()) / (len(addresses) - tried)
        seconds = chosen_seconds or min(_MOST_SECONDS_EACH, max(_LEAST_SECONDS_EACH, share))
        try:
            return wire.dial(address, wire.within(seconds)), address
        except psycopg.OperationalError as error:
            failures.append(error)
    refusals = [failure for failure in failures if isinstance(failure, wire.Refusal)]
    raise type((refusals or failures)[0])("; ".join(map(str, failures)))


def _look_up(settings: Mapping[str, Any], seconds: float) -> list[dict[str, Any]]:
    """On a thread, because the system's resolver takes no timeout."""
    addresses: Future[list[dict[str, Any]]] = Future()

    def resolve() -> None:
        try:
            addresses.set_result(conninfo_attempts(settings))
        except Exception as error:
            addresses.set_exception(psycopg.OperationalError(str(error)))

    try:
        threading.Thread(target=resolve, name="scorewire", daemon=True).start()
    except RuntimeError:  # no thread can start while Python exits
        resolve()
    try:
        return addresses.result(seconds)
    except TimeoutError:
        raise wire.Silence(f"timeout: the host's name was not resolved in {seconds} s") from None
