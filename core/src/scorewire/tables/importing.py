"""Importing a file in two steps: check all of it, then store what stands."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TextIO

from scorewire.tables.columns import Columns
from scorewire.tables.records import read_table
from scorewire.tables.rows import GoodRow, ImportOptions, Problem, RowReader
from scorewire.tables.spool import Spool
from scorewire.workspace.database import LOG_LOCK, Database
from scorewire.workspace.giving import Effect, FeedbackWriter

_ROWS_PER_REPORT = 1000


@dataclass(frozen=True)
class Checked:
    rows: int
    invalid: int
    superseded: int
    unused_columns: list[str]

    @property
    def pieces(self) -> int:
        return self.rows - self.invalid - self.superseded


@dataclass(frozen=True)
class Stored:
    effects: Counter[Effect]
    scores: int
    """Of the file's pieces that now stand, whether or not they are new."""

    @property
    def pieces(self) -> int:
        return self.effects.total() - self.effects["left_withdrawn"]


def check_file(
    file: TextIO,
    columns: Columns,
    options: ImportOptions,
    spool: Spool,
    on_problem: Callable[[Problem], None],
    on_progress: Callable[[], None],
) -> Checked:
    """Put each good row into the spool. Raises `InvalidFile` if the file cannot be read on."""
    table = read_table(file, columns)
    reader = RowReader(table, columns, options)
    rows = invalid = 0
    for rows, record in enumerate(table.records, start=1):
        row = reader.read(record)
        if isinstance(row, GoodRow):
            spool.add(record.line, row)
        else:
            invalid += 1
            for problem in row:
                on_problem(problem)
        if rows % _ROWS_PER_REPORT == 0:
            on_progress()
    superseded = spool.find_repeats()
    for line, other_line in spool.collisions():
        invalid += 1
        cause = (
            f"with --actor it would be the same piece of feedback as line {other_line}; "
            "add a key column that tells them apart, or name one with --column key=HEADER"
        )
        on_problem(Problem(line, None, cause))
    return Checked(rows, invalid, superseded, list(reader.unused))


def store(spool: Spool, database: Database, on_progress: Callable[[int], None]) -> Stored:
    """One transaction per batch, so that the application's own writes get their turn."""
    effects: Counter[Effect] = Counter()
    scores = 0
    for drafts in spool.standing():
        with database.transaction(LOG_LOCK) as transaction:
            writer = FeedbackWriter(transaction, [draft.piece for draft in drafts])
            for draft in drafts:
                effect, _, _ = writer.give(draft, revive=False)
                effects[effect] += 1
                if effect != "left_withdrawn":
                    scores += len(draft.fields)
            writer.write()
        on_progress(effects.total())
    return Stored(effects, scores)
