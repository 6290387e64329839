"""Moving a workspace to another database, whole."""

from collections.abc import Callable
from typing import NamedTuple

from scorewire.errors import StorageError
from scorewire.workspace.cursors import positions
from scorewire.workspace.database import LOG_LOCK, Database, pages_of_events, pages_of_rows


class Copied(NamedTuple):
    events: int
    cursors: list[str]


def copy_workspace(
    source: Database, target: Database, on_progress: Callable[[int, int], None]
) -> Copied:
    """Copy one snapshot in one transaction, so a failure leaves the target empty."""
    with target.transaction(LOG_LOCK) as writing:
        if writing.head() or writing.collections():
            raise StorageError(
                f"the target's workspace {target.workspace_id!r} is not empty; "
                "copy into a database that does not have it yet"
            )
        with source.transaction() as reading:
            copied = Copied(reading.head(), list(positions(reading)))
            collections = reading.collections()
            done, total = 0, copied.events + sum(map(reading.count, collections))
            for events in pages_of_events(reading):
                writing.append(events)
                on_progress(done := done + len(events), total)
            for collection in collections:
                for rows in pages_of_rows(reading, collection):
                    writing.put(collection, rows)
                    on_progress(done := done + len(rows), total)
        with source.transaction() as reading:
            if reading.head() != copied.events:
                raise StorageError(
                    "the source got new events during the copy, so nothing was copied; "
                    "stop its writers and copy again"
                )
    return copied
