"""Checked rows, waiting in temporary files so that memory stays flat."""

import math
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from scorewire.errors import StorageError
from scorewire.workspace.drafts import Draft, Identity, Value

_BATCH_LENGTH = 3000
"""Longer batches rewrite the indexes less often, but keep other writers waiting for longer."""
_BATCH_SIZE = 4_000_000
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE items (place INTEGER PRIMARY KEY, identity, time, line, rows, variant, item);
CREATE TABLE parts (identity, time, part);
"""
_FIND_REPEATS = """
CREATE TABLE repeats (place INTEGER PRIMARY KEY, line, rows, first, last, wins, collides);
INSERT INTO repeats SELECT place, line, rows, first_value(line) OVER same,
    last_value(line) OVER same, place = last_value(place) OVER same,
    min(variant) OVER same < max(variant) OVER same
FROM items WHERE identity IN (SELECT identity FROM items GROUP BY identity HAVING count(*) > 1)
WINDOW same AS (PARTITION BY identity ORDER BY time, place
    ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING);
"""


class Spooled(NamedTuple):
    item: Any
    """A packed draft, or a score."""
    identity: str | bytes
    """Of the items that share it, the one with the latest time is stored, and then the last."""
    time: datetime | None
    line: int = 0
    rows: int = 1
    """How many of the file's rows it comes from."""
    variant: str = ""
    """Items with one identity and different variants collide, and none of them is stored."""


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.executescript(_TABLES)
        self._count = 0

    def add_part(self, identity: str, time: datetime | None, part: Any) -> None:
        """Keep a row of a long file until all the rows of its judgement are known."""
        row = identity, _order(time), pickle.dumps(part)
        self._connection.execute("INSERT INTO parts VALUES (?, ?, ?)", row)

    def parts(self) -> Iterator[Iterator[Any]]:
        """Each judgement's rows, oldest first."""
        self._connection.execute("CREATE INDEX by_identity ON parts (identity, time)")
        query = "SELECT identity, part FROM parts ORDER BY identity, time, rowid"
        rows = self._connection.execute(query)
        for _, group in groupby(rows, itemgetter(0)):
            yield (pickle.loads(pickled) for _, pickled in group)

    def add(self, spooled: Spooled) -> None:
        item, identity, time, line, rows, variant = spooled
        row = identity, _order(time), line, rows, variant, pickle.dumps(item)
        self._connection.execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        self._count += 1

    def find_repeats(self) -> int:
        """Call this after the last `add`. Returns how many items a later one supersedes."""
        self._connection.executescript(_FIND_REPEATS)
        return self._count_repeats("NOT wins AND NOT collides")

    def first_superseded(self) -> tuple[int, int] | None:
        """The line of the first item that is superseded, and the line that supersedes it."""
        query = "SELECT line, last FROM repeats WHERE NOT wins AND NOT collides LIMIT 1"
        return next(self._connection.execute(query), None)

    def collisions(self) -> Iterator[tuple[int, int, int]]:
        """Each line that cannot be told from another, that other line, and its number of rows."""
        return self._connection.execute(
            "SELECT line, CASE line WHEN first THEN last ELSE first END, rows"
            " FROM repeats WHERE collides"
        )

    def count_current(self) -> int:
        return self._count - self._count_repeats("collides OR NOT wins")

    def current(self) -> Iterator[list[tuple[Any, int, int]]]:
        """In batches, each item to be stored, with its line and its number of rows."""
        batch, size = [], 0
        for pickled, line, rows in self._connection.execute(
            "SELECT item, line, rows FROM items WHERE place NOT IN"
            " (SELECT place FROM repeats WHERE collides OR NOT wins) ORDER BY place"
        ):
            batch.append((pickle.loads(pickled), line, rows))
            size += len(pickled)
            if len(batch) == _BATCH_LENGTH or size > _BATCH_SIZE:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _count_repeats(self, condition: str) -> int:
        query = f"SELECT count(*) FROM repeats WHERE {condition}"
        return int(self._connection.execute(query).fetchone()[0])


def packed(draft: Draft) -> tuple[Any, ...]:
    """As plain tuples, which pickle several times as fast as named ones."""
    values = {field: value[:] for field, value in draft.values.items()}
    return draft.identity[:], draft.model, values, *draft[3:]


def unpacked(item: tuple[Any, ...]) -> Draft:
    new = tuple.__new__
    values = {field: new(Value, value) for field, value in item[2].items()}
    return new(Draft, (new(Identity, item[0]), item[1], values, *item[3:]))


def _order(time: datetime | None) -> float:
    """What has no time is given now, which is later than any time in a file."""
    return time.timestamp() if time else math.inf


@contextmanager
def temporary_spool() -> Iterator[Spool]:
    try:
        with closing(sqlite3.connect("")) as connection:  # a file that is gone even after a kill
            yield Spool(connection)
    except sqlite3.Error as error:
        raise StorageError(
            f"cannot keep the checked rows in a temporary file: {error}; "
            "free some space, or point TMPDIR at a larger disk"
        ) from error
