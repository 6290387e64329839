"""The migration from format 1, a log with collections of JSON beside it, to tables.

For each workspace it replays the log into rows, fills the gaps that pruning, erasing and damage
left in the log from those collections, and carries the cursors over. It works a page at a time.
"""

from scorewire.migrations.format_2.cursors import carry_over_cursors
from scorewire.migrations.format_2.gaps import GAP_COLLECTIONS, fill_gaps
from scorewire.migrations.format_2.old_tables import OldWorkspace, Progress
from scorewire.migrations.format_2.rebuilding import NewWorkspace
from scorewire.migrations.format_2.replaying import replay
from scorewire.storage.dialect import Storage, Transaction
from scorewire.storage.schema import create_tables
from scorewire.workspace.database import SAVE_LOG, Database


def migrate_to_2(storage: Storage, transaction: Transaction) -> None:
    # Releases that are still running fail from here on, since no table is as they expect.
    for table in ("events", "records"):
        transaction.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_tables(storage, transaction)
    progress = Progress(transaction, GAP_COLLECTIONS)
    for (name,) in transaction.query(
        "SELECT DISTINCT workspace FROM old_events"
        " UNION SELECT DISTINCT workspace FROM old_records WHERE workspace <> ''"
    ):
        old = OldWorkspace(transaction, name, progress)
        new = NewWorkspace(Database(storage, name), transaction)
        replay(old, new)
        fill_gaps(old, new)
        carry_over_cursors(old, new)
        new.drop_unused_judgements()
        transaction.insert(SAVE_LOG, [old.log])
    for table in ("events", "records"):
        transaction.execute(f"DROP TABLE old_{table}")
