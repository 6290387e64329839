"""The right to send for a cursor, which one sender holds at a time."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from uuid import uuid4
from weakref import WeakValueDictionary

from scorewire.errors import LeaseLost, LogWentBack
from scorewire.mirror.ledger import Ledger, Opened
from scorewire.mirror.lists import set_aside
from scorewire.toolkit.threads import Workers
from scorewire.workspace.books import Action, Books
from scorewire.workspace.history import History
from scorewire.workspace.log import Job

# One thread beats for all, since hundreds that wake together mostly wait for the interpreter.
_shared_heart = Workers(limit=1)
# If that is late, each database has its own, so that nothing slow elsewhere lets a lease run out.
_hearts: WeakValueDictionary[Hashable, Workers] = WeakValueDictionary()


class Lease:
    """One tenure. Every read and write of the books through it checks that it still holds."""

    def __init__(self, ledger: Ledger) -> None:
        database = ledger.cursor.database
        self._heart = _hearts.setdefault(database.location or database, Workers(limit=4))
        self.is_lost = False
        self._ledger = ledger
        self._seconds = ledger.timings.lease
        self._token = uuid4().hex
        self._sought = self._released = False
        self._recoveries = ledger.recoveries

    def acquire(self) -> bool:
        with self._ledger.opened() as (books, log):
            self._ledger.see_head(log)  # a standby must notice a restore too
            self._recoveries = self._ledger.recoveries
            if not self._is_free(books):  # so that standing by writes nothing
                return False
        self._sought = True
        with self._ledger.opened(writing=True) as (books, _):
            # A cancelled acquire may still be running in its thread when release comes.
            if self._released or not self._is_free(books):
                return False
            books.state.owner = self._token
            books.state.lease_until = books.wall_clock + self._seconds
            books.save_position(books.position)  # in case the cursor was dropped
            return True

    async def beat(self, *, renew: bool) -> bool:
        """Check that the lease holds, and return whether the cursor has any work."""
        try:
            async with asyncio.timeout(self._seconds / 10):
                return await _shared_heart.run(self._beat, renew)
        except TimeoutError:
            return await self._heart.run(self._beat, renew)

    def _beat(self, renew: bool) -> bool:
        with self.opened(writing=renew) as (books, log):
            is_behind = books.resume_after != log.head()
            return is_behind or books.has_entries("send") or books.has_entries("delete")

    def release(self) -> bool:
        """Let another sender take over at once. False if this one did not hold the lease."""
        self._released = True
        if not self._sought:
            return False
        with self._ledger.cursor.writing(saving=False) as books:
            held = books.state.owner == self._token
            if held:
                books.state.owner = None
                books.save()
            return held

    @contextmanager
    def opened(self, *, writing: bool = False) -> Iterator[Opened]:
        """Writing renews the lease."""
        try:
            with self._ledger.opened(writing=writing) as opened:
                if self._ledger.recoveries != self._recoveries:
                    raise LogWentBack
                if opened.books.state.owner != self._token:
                    raise LeaseLost
                opened.books.state.lease_until = opened.books.wall_clock + self._seconds
                yield opened
        except LeaseLost:
            self.is_lost = True
            raise

    def due_jobs(self, action: Action, limit: int) -> tuple[History, list[Job]]:
        """The pending work that is due. What the log cannot give is set aside, unless pruned."""
        with self.opened() as (books, log):
            due = [e for e in books.earliest(action, limit) if (e.due or 0) <= books.now]
            history = History.read(log)
            jobs, unreadable, pruned = self._ledger.log.jobs_for(log, due)
        if unreadable or pruned:
            with self.opened(writing=True) as (books, _):
                books.remove(action, [entry.key for entry in unreadable + pruned])
                set_aside(books, unreadable)
            self._ledger.reporter.set_aside(unreadable)
        return history, jobs

    def _is_free(self, books: Books) -> bool:
        return books.state.owner == self._token or not books.is_leased(max(60, 2 * self._seconds))
