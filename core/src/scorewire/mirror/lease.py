"""The right to send for a cursor, which one sender holds at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from scorewire.errors import LeaseLost, LogWentBack
from scorewire.mirror.channel import NO_ANCHOR, Anchor, Channel, View
from scorewire.mirror.late_calls import note_late_calls
from scorewire.workspace.cursors import open_cursor
from scorewire.workspace.watching import announce_write


class Lease:
    """Every read and write through it checks that it still holds."""

    def __init__(self, channel: Channel, *, describes_sink: bool) -> None:
        self.is_lost = False
        """Another sender has it, or the log went back."""
        self.unsettled: dict[str, int] = {}
        """By lane, the position up to which it knew the log when it made calls not yet settled."""
        self._channel = channel
        self._describes_sink = describes_sink
        self._seconds = channel.timings.lease
        self._token = uuid4().hex
        self._was_sought = self._is_released = self._gave_grace = False

    def acquire(self) -> bool:
        channel = self._channel
        with channel.open() as view:
            if not self._is_free(view):  # so that standing by writes nothing
                return False
        self._was_sought, asked = True, time.monotonic()
        with channel.open(writing=True) as view:
            cursor = view.cursor
            # A cancelled acquire may still be running in its thread when `release` comes.
            if self._is_released or not self._is_free(view):
                return False
            if cursor.owner not in (None, self._token):
                # If the database kept us waiting, as an erase does, it kept the owner waiting too.
                was_blocked = time.monotonic() - asked > self._seconds / 10
                self._gave_grace = was_blocked and not self._gave_grace
                if self._gave_grace:
                    return False
                note_late_calls(channel, view.rows, cursor.sent)
            channel.create(view)  # it may have been dropped
            channel.bind(cursor)
            if self._describes_sink:
                channel.describe_sink(cursor)
            cursor.owner, cursor.lease_until = self._token, view.rows.wall_clock + self._seconds
            return True

    @contextmanager
    def open(self, *, writing: bool = False, planned: Anchor = NO_ANCHOR) -> Iterator[View]:
        """Writing renews the lease."""
        try:
            with self._channel.open(writing=writing, planned=planned) as view:
                if view.cursor.owner != self._token:
                    raise LeaseLost
                view.cursor.lease_until = view.rows.wall_clock + self._seconds
                yield view
        except (LeaseLost, LogWentBack):
            self.is_lost = True
            raise

    def release(self) -> None:
        """Let another sender take over at once."""
        self._is_released = True
        if self._was_sought:
            with open_cursor(self._channel.home, self._channel.name, writing=True) as rows:
                if unsettled := list(self.unsettled.values()):  # stopping left no time to settle
                    note_late_calls(self._channel, rows, min(unsettled))
                if is_ours := rows.cursor.owner == self._token:
                    rows.cursor.owner = None
                if is_ours or (unsettled and rows.exists):
                    rows.save()
            announce_write(self._channel.database)

    def _is_free(self, view: View) -> bool:
        is_leased = view.cursor.is_leased(view.rows.wall_clock, max(60, 2 * self._seconds))
        return view.cursor.owner == self._token or not is_leased
