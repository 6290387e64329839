"""Moving a workspace to another database, whole."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from scorewire.errors import StorageError
from scorewire.storage.dialect import Transaction
from scorewire.workspace.cursors import cursor_names
from scorewire.workspace.database import PAGE_BYTES, PAGE_LENGTH, Database, marks


class _Table(NamedTuple):
    order: str
    """The columns to page by, in the order of an index."""
    size: str = "0"
    """What makes a row large."""
    indexed_by: str = ""
    """Needed unless it is a primary key that starts with `workspace`."""


_TABLES = {
    "workspaces": _Table("head"),
    "events": _Table("seq", "length(envelope)"),
    "judgements": _Table("number", "length(source)"),
    "versions": _Table("judgement, seq"),
    "score_states": _Table("position, key", "size", "INDEXED BY scores_by_position"),
    "cursors": _Table("name"),
    "retries": _Table("key, cursor", "length(reason)", "INDEXED BY sqlite_autoindex_retries_1"),
}


class Copied(NamedTuple):
    events: int
    cursors: list[str]


def copy_workspace(
    source: Database, target: Database, on_progress: Callable[[int, int], None]
) -> Copied:
    """Copy one snapshot in one transaction, so that a failure leaves the target empty."""
    workspace = source.workspace_id
    with target.writing() as writing:
        if target.log(writing).head or cursor_names(writing, workspace):
            raise StorageError(
                f"the target's workspace {workspace!r} is not empty; "
                "copy into a database that does not have it yet"
            )
        writing.execute("DELETE FROM workspaces WHERE workspace = ?", workspace)
        with source.reading() as reading:
            log, counts = source.log(reading), {t: _count(reading, t, workspace) for t in _TABLES}
            copied, done = Copied(counts["events"], cursor_names(reading, workspace)), 0
            for table in _TABLES:
                for rows in _pages(reading, table, workspace):
                    writing.insert(f"INSERT INTO {table} VALUES {{rows}}", rows)
                    on_progress(done := done + len(rows), sum(counts.values()))
        with source.reading() as reading:
            if source.log(reading) != log:
                raise StorageError(
                    "the source changed during the copy, so nothing was copied; "
                    "stop its writers and copy again"
                )
    return copied


def _count(transaction: Transaction, table: str, workspace: str) -> int:
    sql = f"SELECT count(*) FROM {table} {_TABLES[table].indexed_by} WHERE workspace = ?"
    return int(transaction.query(sql, workspace)[0][0])


def _pages(transaction: Transaction, table: str, workspace: str) -> Iterator[list[Any]]:
    order, size, indexed_by = _TABLES[table]
    keys = [f"{column} AS by_{column}" for column in order.split(", ")]
    select = (
        f"SELECT {', '.join(keys)}, {table}.*, {size} AS bytes FROM {table} {indexed_by}"
        " WHERE workspace = ?"
    )
    last: tuple[Any, ...] = ()
    while True:
        after = f"AND ({order}) > ({marks(last)})" if last else ""
        sql = f"{select} {after} ORDER BY {order} LIMIT {4 * PAGE_LENGTH}"
        if not (rows := transaction.page(sql, workspace, *last, max_bytes=PAGE_BYTES)):
            return
        last = rows[-1][: len(keys)]
        yield [row[len(keys) : -1] for row in rows]
