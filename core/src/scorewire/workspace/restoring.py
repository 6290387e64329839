"""After a restore, backends hold revisions that the log has lost. Ours must outrank those."""

from scorewire.workspace.cursors import all_cursors
from scorewire.workspace.database import Database, Log
from scorewire.workspace.reading import time_of_next_event
from scorewire.workspace.writer import writing

_LEAD = 1000


def mark_restored(database: Database, unless_after: float | None = None) -> None:
    """With `unless_after`, a mark that is later than that time will do."""
    with writing(database) as writer:
        log, transaction = writer.log, writer.transaction
        if unless_after is not None and log.restored_at > unless_after:
            return
        # Newer events may have followed the restore, but what the cursors had passed did not.
        cursors = all_cursors(transaction, log.workspace)
        passed = min([log.head, *(rows.cursor.seq for rows in cursors)])
        backed_up = time_of_next_event(transaction, log.workspace, passed - 1) or writer.clock
        writer.log = log._replace(
            restores=log.restores + 1,
            restored_at=writer.clock,
            restored_head=log.head,
            lost_milliseconds=log.lost_milliseconds
            + round(1000 * max(0, writer.clock - backed_up)),
        )


def revision_lead(log: Log, first_given: float, *, is_edited: bool) -> int:
    """What to add to a revision on its way to a sink.

    Nothing is edited more than once a millisecond, so the time lost bounds the edits lost. A new
    score gets only a small lead, because a sink may add the revision to the score's time.
    """
    may_have_lost_edits = is_edited and first_given < log.restored_at
    return _LEAD * log.restores + (log.lost_milliseconds if may_have_lost_edits else 0)
