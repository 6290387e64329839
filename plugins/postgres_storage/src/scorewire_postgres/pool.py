"""The connections that one process has to one database."""

import os
import threading
import time
from collections import deque
from weakref import WeakSet, WeakValueDictionary

import psycopg

from scorewire_postgres.address import Address, Location
from scorewire_postgres.connection import Connection
from scorewire_postgres.heartbeat import Heartbeat
from scorewire_postgres.sql import TIMEOUT_SECONDS
from scorewire_postgres.wire import Refusal, Silence

_USUAL_SIZE = 8
# When all are stuck, as behind one workspace's lock, the others' transactions get a few more.
_MAX_SIZE = 32
_STUCK_SECONDS = 0.5
_MAX_IDLE_SECONDS = 60
_MAX_AGE_SECONDS = 3600  # so that a host name that has moved is followed in the end


class Pool:
    """Callers are served in the order they came. Connections stay open while it has users."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.pid = os.getpid()
        self.heartbeat = Heartbeat()
        self._lock = threading.Lock()
        self._users: WeakSet[object] = WeakSet()
        self._idle: list[Connection] = []  # the last was used last
        self._waiting: deque[threading.Event] = deque()
        self._lent = self._dialling = 0
        self._moved_at = self._refused_at = self._silent_at = float("-inf")

    def join(self, user: object) -> None:
        with self._lock:
            self._users.add(user)

    def leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            unwanted = [] if self._users else self._take_all_idle()
        _close(unwanted)

    def lend(self) -> Connection:
        with self._lock:
            if self._idle and not self._waiting:
                return self._lend_idle()
        since = time.monotonic()
        while True:
            if connection := self._wait_for_turn(since) or self._dial(since):
                return connection

    def take_back(self, connection: Connection) -> None:
        connection.is_new = False
        now = time.monotonic()
        with self._lock:
            is_wanted = self._users and now - connection.opened_at < _MAX_AGE_SECONDS
            unwanted = [] if is_wanted else [connection]
            while self._idle and now - self._idle[0].used_at > _MAX_IDLE_SECONDS:
                unwanted.append(self._idle.pop(0))
            if is_wanted:
                self._idle.append(connection)
            self._lent -= 1
            self._moved_at = now
            self._wake_next()
        _close(unwanted)

    def discard(self, connection: Connection, failure: BaseException) -> None:
        """The idle ones go too: a restart, a failover or a dead network has spoilt them alike."""
        with self._lock:
            unwanted = [connection, *self._take_all_idle()]
            self._lent -= 1
            if isinstance(failure, Silence):
                self._silent_at = time.monotonic()
            self._wake_next()
        _close(unwanted)

    def _wait_for_turn(self, since: float) -> Connection | None:
        """An idle connection, or None for leave to open one."""
        turn = threading.Event()
        with self._lock:
            self._waiting.append(turn)
        try:
            while time.monotonic() - since < TIMEOUT_SECONDS:
                with self._lock:
                    if self._silent_at > since:  # it has waited through that silence already
                        raise Silence("the server is not answering; check it and the network")
                    if self._waiting[0] is turn and self._idle:
                        return self._lend_idle()
                    if self._waiting[0] is turn and self._may_grow():
                        self._dialling += 1
                        return None
                    turn.clear()
                turn.wait(_STUCK_SECONDS)
            raise psycopg.OperationalError(f"no connection came free in {TIMEOUT_SECONDS} s")
        finally:
            with self._lock:
                self._waiting.remove(turn)
                self._wake_next()

    def _may_grow(self) -> bool:
        now, size = time.monotonic(), self._lent + self._dialling
        if self._lent and now - self._refused_at < 1:
            return False
        is_stuck = not self._dialling and now - self._moved_at > _STUCK_SECONDS
        return size < (_MAX_SIZE if is_stuck else _USUAL_SIZE)

    def _dial(self, since: float) -> Connection | None:
        """None if the server is full, and one of the connections that it gave us will do."""
        connection = None
        try:
            connection = Connection(self.address.settings)
        except Silence:
            self._silent_at = time.monotonic()
            raise
        except Refusal:
            self._refused_at = time.monotonic()
            # Of several that dial at once, the one that is let in may hear of it last.
            may_get_one = self._dialling > 1 and self._refused_at - since < 1
            if not (self._lent or self._idle or may_get_one):
                raise
        finally:
            with self._lock:
                self._dialling -= 1
                self._lent += connection is not None
                self._moved_at = time.monotonic()
                self._wake_next()
        return connection

    def _lend_idle(self) -> Connection:
        connection = next((c for c in reversed(self._idle) if c.is_free()), self._idle[0])
        self._idle.remove(connection)
        self._lent += 1
        self._moved_at = time.monotonic()
        return connection

    def _take_all_idle(self) -> list[Connection]:
        idle, self._idle = self._idle, []
        return idle

    def _wake_next(self) -> None:
        if self._waiting:
            self._waiting[0].set()


# By process, since a fork may run no hook. A child never touches its parent's pool, and psycopg
# does not end a session when another process than its own collects it.
_pools: WeakValueDictionary[tuple[int, Location], Pool] = WeakValueDictionary()
_pools_locks: dict[int, threading.Lock] = {}


def shared_pool(address: Address) -> Pool:
    pid = os.getpid()
    with _pools_locks.setdefault(pid, threading.Lock()):
        return _pools.setdefault((pid, address.location), Pool(address))


def _close(connections: list[Connection]) -> None:
    for connection in connections:
        connection.close()
