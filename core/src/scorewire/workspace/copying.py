"""Moving a workspace to another database, whole."""

from collections.abc import Callable
from typing import NamedTuple, cast

from scorewire.errors import StorageError
from scorewire.storage.port import ErasingTransaction
from scorewire.workspace.books import positions
from scorewire.workspace.database import LOG_LOCK, pages_of_events, pages_of_rows
from scorewire.workspace.history import History
from scorewire.workspace.workspace import Workspace


class Copied(NamedTuple):
    events: int
    cursors: list[str]


def copy_workspace(
    original: Workspace, copy: Workspace, on_progress: Callable[[int, int], None]
) -> Copied:
    """Copy one snapshot in one transaction, so a failure leaves the target empty."""
    source, target = original.database, copy.database
    with target.transaction(LOG_LOCK) as writing:
        if writing.head() or writing.collections():
            raise StorageError(
                f"the target's workspace {target.workspace_id!r} is not empty; "
                "copy into a database that does not have it yet"
            )
        with source.transaction() as reading:
            head, history = reading.head(), History.read(reading)
            if history.erasures or history.pruned:
                target.erasing_storage("hold a log that was erased from or pruned")
                cast(ErasingTransaction, writing).drop_events([0])  # for the stamp alone
            copied = Copied(head - history.pruned, list(positions(reading)))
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
            if (reading.head(), History.read(reading)) != (head, history):
                raise StorageError(
                    "the source changed during the copy, so nothing was copied; "
                    "stop its writers and copy again"
                )
    return copied
