"""Waking mirrors: at once for this process's writes, and by one shared watch for others'."""

import asyncio
import contextvars
import os
import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

from scorewire.storage.sqlite import SQLiteStorage
from scorewire.workspace.database import Database, chunks, marks

_QUICKEST = 1 / 20
"""Of a mirror's `poll`."""
_QUIET_PER_PAUSE = 100
_PAUSE_PER_LOOK = 50
_COMMIT_SECONDS = 0.25
"""From a write to the file until readers see it. The heartbeat finds a commit that is slower."""


class Watch:
    """`news` is set when there may be work. While `head` is set, other processes' writes count."""

    def __init__(self, database: Database, poll: float) -> None:
        self.news = asyncio.Event()
        self.head: int | None = None
        self.database = database
        self.poll = poll
        self._loop = asyncio.get_running_loop()
        self._signs: object = None
        self._signs_since = self._looked_at = 0.0

    def needs_look(self, signs: object, now: float) -> bool:
        """Not if the last look came well after these signs of a write, and there are no newer."""
        if signs != self._signs:
            self._signs, self._signs_since = signs, now
        elif self._looked_at > self._signs_since + _COMMIT_SECONDS:
            return False
        self._looked_at = now
        return True

    def wake(self) -> None:
        self.head = None
        with suppress(RuntimeError):  # its loop has closed
            self._loop.call_soon_threadsafe(self.news.set)


class _Lookout:
    """A thread that asks for the heads of idle mirrors, with one query for each database.

    It looks often while feedback is coming in, if that is cheap, and at least once a `poll`.
    """

    def __init__(self) -> None:
        self.watches: set[Watch] = set()
        self.changed = threading.Event()
        self._last_news = -float("inf")

    def run(self) -> None:
        while watches := list(self.watches):
            started = time.monotonic()
            by_database = defaultdict(list)
            for watch in watches:
                if (head := watch.head) is not None:
                    by_database[watch.database.storage.location].append((watch, head))
            for alike in filter(_may_have_news, by_database.values()):
                self._look(alike)
            now, poll = time.monotonic(), min(watch.poll for watch in watches)
            pause = max(
                poll * _QUICKEST,
                (now - self._last_news) / _QUIET_PER_PAUSE,
                (now - started) * _PAUSE_PER_LOOK,
            )
            if self.changed.wait(min(pause, poll)):
                self.changed.clear()

    def _look(self, alike: list[tuple[Watch, int]]) -> None:
        heads: list[int | None] = [None] * len(alike)
        databases = [watch.database for watch, _ in alike]
        with suppress(Exception):  # then each mirror finds the cause for itself, and reports it
            found = _heads(databases)
            heads = [found.get(database.workspace_id, 0) for database in databases]
        for (watch, known), head in zip(alike, heads, strict=True):
            if head != known or watch.database.is_closed:
                self._last_news = time.monotonic()
                watch.wake()


def _heads(databases: list[Database]) -> dict[str, int]:
    """By workspace. All of these are in one database."""
    sql = "SELECT workspace, head FROM workspaces WHERE workspace IN ({})"
    workspaces = [database.workspace_id for database in databases]
    with next(each for each in databases if not each.is_closed).reading() as transaction:
        found = transaction.queries(
            *[(sql.format(marks(some)), some) for some in chunks(workspaces)]
        )
    return {workspace: head for rows in found for workspace, head in rows}


def _may_have_news(alike: list[tuple[Watch, int]]) -> bool:
    """A file's size and time cost a tenth of a query."""
    storage, now = alike[0][0].database.storage, time.monotonic()
    if (written := storage.last_write()) is None:
        return True
    return sum(watch.needs_look((written, head), now) for watch, head in alike) > 0


class _Watchers:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.by_workspace: dict[Hashable, frozenset[Watch]] = {}
        self.lookouts: dict[Hashable, _Lookout] = {}


_by_process: dict[int, _Watchers] = defaultdict(_Watchers)


@contextmanager
def watching(database: Database, poll: float) -> Iterator[Watch]:
    watch, watchers = Watch(database, poll), _by_process[os.getpid()]
    key = database.storage.location, database.workspace_id
    # Files share a thread. A server has its own, since it may hang.
    is_local = isinstance(database.storage, SQLiteStorage)
    thread = None if is_local else database.storage.location
    with watchers.lock:
        watchers.by_workspace[key] = watchers.by_workspace.get(key, frozenset()) | {watch}
        lookout = watchers.lookouts.setdefault(thread, _Lookout())
        lookout.watches.add(watch)
        lookout.changed.set()
        if len(lookout.watches) == 1:
            run = contextvars.copy_context().run
            threading.Thread(target=run, args=[lookout.run], name="scorewire", daemon=True).start()
    try:
        yield watch
    finally:
        with watchers.lock:
            watchers.by_workspace[key] -= {watch}
            if not watchers.by_workspace[key]:
                del watchers.by_workspace[key]
            lookout.watches.remove(watch)
            if not lookout.watches:
                del watchers.lookouts[thread]
                lookout.changed.set()


def announce_write(database: Database) -> None:
    """By location, not by object: an application may well open one database twice."""
    watchers = _by_process[os.getpid()].by_workspace
    for watch in watchers.get((database.storage.location, database.workspace_id), ()):
        watch.wake()
