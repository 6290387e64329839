"""The right to send for a cursor, which one sender holds at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from scorewire.errors import LeaseLost
from scorewire.workspace.books import Books, Ledger


class Lease:
    """One tenure. Every read and write of the books through it checks that it still holds."""

    def __init__(self, ledger: Ledger, seconds: float) -> None:
        self._ledger = ledger
        self._seconds = seconds
        self._token = uuid4().hex
        self._sought = self._released = False

    def is_free(self) -> bool:
        with self._ledger.reading() as books:
            return self._is_free(books)

    def acquire(self) -> bool:
        if not self.is_free():  # so that standing by writes nothing
            return False
        self._sought = True
        with self._ledger.writing() as books:
            # A cancelled acquire may still be running in its thread when release comes.
            if self._released or not self._is_free(books):
                return False
            books.state.owner = self._token
            books.state.lease_until = books.now + self._seconds
            return True

    def renew(self) -> None:
        with self.writing():
            pass

    def release(self) -> bool:
        """Let another sender take over at once. False if this one did not hold the lease."""
        self._released = True
        if not self._sought:
            return False
        with self._ledger.writing() as books:
            held = books.state.owner == self._token
            if held:
                books.state.owner = None
            return held

    @contextmanager
    def reading(self) -> Iterator[Books]:
        with self._ledger.reading() as books:
            self._check(books)
            yield books

    @contextmanager
    def writing(self) -> Iterator[Books]:
        with self._ledger.writing() as books:
            self._check(books)
            books.state.lease_until = books.now + self._seconds
            yield books

    def _is_free(self, books: Books) -> bool:
        state = books.state
        # A lease from the far future means that the clock was set back.
        running = 0 < state.lease_until - books.now < max(60, 2 * self._seconds)
        return state.owner in (None, self._token) or not running

    def _check(self, books: Books) -> None:
        if books.state.owner != self._token:
            raise LeaseLost
