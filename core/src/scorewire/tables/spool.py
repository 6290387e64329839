"""Checked rows, waiting in a temporary file so that memory stays flat."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from scorewire.errors import StorageError
from scorewire.tables.rows import Entry, GoodRow
from scorewire.workspace.database import PAGE_BYTES
from scorewire.workspace.drafts import Draft, Identity

_BATCH_LENGTH = 1000


class Waiting(NamedTuple):
    line: int
    rows: int
    draft: Draft


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute(
            "CREATE TABLE rows (line INTEGER PRIMARY KEY, piece, rows, variant, draft)"
        )
        connection.execute("CREATE TABLE parts (line INTEGER PRIMARY KEY, piece, entry)")

    def add_part(self, piece: str, entry: Entry) -> None:
        """Keep a row of a long file until all the rows of its piece are known."""
        self._connection.execute(
            "INSERT INTO parts VALUES (?, ?, ?)", (entry.row.line, piece, pickle.dumps(entry))
        )

    def parts(self) -> Iterator[Iterator[Entry]]:
        """Each piece's rows, in the file's order."""
        self._connection.execute("CREATE INDEX by_piece ON parts (piece, line)")
        rows = self._connection.execute("SELECT piece, entry FROM parts ORDER BY piece, line")
        for _, group in groupby(rows, itemgetter(0)):
            yield (pickle.loads(pickled) for _, pickled in group)

    def add(self, line: int, row: GoodRow) -> None:
        piece, rest = row.draft.identity, row.draft[1:]
        pickled = pickle.dumps((tuple(piece), rest))  # plain tuples pickle much faster
        self._connection.execute(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?)",
            (line, piece.key, row.rows, row.variant, pickled),
        )

    def find_repeats(self) -> int:
        """Call this after the last `add`. Returns how many rows a later row supersedes."""
        self._connection.executescript(
            "CREATE TABLE repeats (piece PRIMARY KEY, first, last, count, collide);"
            "INSERT INTO repeats SELECT piece, min(line), max(line), count(*),"
            " min(variant) < max(variant) FROM rows GROUP BY piece HAVING count(*) > 1"
        )
        query = "SELECT total(count - 1) FROM repeats WHERE NOT collide"
        return int(self._connection.execute(query).fetchone()[0])

    def first_superseded(self) -> tuple[int, int] | None:
        """The line of the first row that a later one supersedes, and the line that stands."""
        query = "SELECT first, last FROM repeats WHERE NOT collide ORDER BY first LIMIT 1"
        return next(self._connection.execute(query), None)

    def collisions(self) -> Iterator[tuple[int, int, int]]:
        """Each line that cannot be told from another, that other line, and its number of rows."""
        return self._connection.execute(
            "SELECT line, CASE line WHEN first THEN last ELSE first END, rows"
            " FROM rows CROSS JOIN repeats USING (piece) WHERE collide ORDER BY line"
        )

    def count_standing(self) -> int:
        query = "SELECT (SELECT count(*) FROM rows) - total(count - 1 + collide) FROM repeats"
        return int(self._connection.execute(query).fetchone()[0])

    def standing(self) -> Iterator[list[Waiting]]:
        """The last row of each piece, in the file's order and in batches."""
        batch: list[Waiting] = []
        size = 0
        for line, rows, pickled in self._connection.execute(
            "SELECT line, rows.rows, draft FROM rows LEFT JOIN repeats USING (piece)"
            " WHERE last IS NULL OR (line = last AND NOT collide) ORDER BY line"
        ):
            piece, rest = pickle.loads(pickled)
            batch.append(Waiting(line, rows, Draft(Identity(*piece), *rest)))
            size += len(pickled)
            if len(batch) == _BATCH_LENGTH or size > PAGE_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


@contextmanager
def temporary_spool() -> Iterator[Spool]:
    connection = sqlite3.connect("")  # a private file, which is gone even after a kill
    try:
        yield Spool(connection)
    except sqlite3.Error as error:
        raise StorageError(
            f"cannot keep the checked rows in a temporary file: {error}; "
            "free some space, or point TMPDIR at a larger disk"
        ) from error
    finally:
        connection.close()
