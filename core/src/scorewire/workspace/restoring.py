"""Noting that the log was put back to an earlier state."""

from contextlib import suppress

from scorewire.errors import StorageError
from scorewire.workspace.books import positions
from scorewire.workspace.database import LOG_LOCK, Database
from scorewire.workspace.events import decode
from scorewire.workspace.history import History
from scorewire.workspace.watching import announce_write


def mark_restored(database: Database, unless_after: float | None = None) -> None:
    """With `unless_after`, a mark that is later than that time will do."""
    with database.transaction(LOG_LOCK) as transaction:
        history, head, now = History.read(transaction), transaction.head(), transaction.now()
        if unless_after is not None and history.restored_at > unless_after:
            return
        # Newer events may have followed the restore, but what the cursors had passed did not.
        passed = min([head, *positions(transaction).values()])
        lost_seconds = 0.0
        for event in transaction.events(max(0, passed - 1), 1, 0):
            with suppress(StorageError):
                lost_seconds = max(0, now - decode(*event).ts.timestamp())
        history._replace(
            restores=history.restores + 1,
            restored_at=now,
            restored_head=head,
            lost_milliseconds=history.lost_milliseconds + round(1000 * lost_seconds),
        ).save(transaction)
    announce_write(database)
