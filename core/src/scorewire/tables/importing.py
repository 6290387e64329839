"""Importing a file in two steps: check all of it, then store what stands."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TextIO

from scorewire.tables.columns import Columns
from scorewire.tables.records import read_table
from scorewire.tables.rows import GoodRow, ImportOptions, Problem, RowReader
from scorewire.tables.spool import Spool
from scorewire.workspace.giving import Effect, Given, import_drafts
from scorewire.workspace.pieces import Draft
from scorewire.workspace.workspace import Workspace

_ROWS_PER_REPORT = 1000


@dataclass(frozen=True)
class Checked:
    rows: int
    invalid: int
    superseded: int
    first_superseded: tuple[int, int] | None
    unused_columns: list[str]

    @property
    def pieces(self) -> int:
        return self.rows - self.invalid - self.superseded


@dataclass
class Stored:
    effects: Counter[Effect] = field(default_factory=Counter)
    scores: int = 0
    """Of the file's pieces that now stand, whether or not they are new."""
    removed_scores: int = 0
    kept_times: int = 0
    """Pieces that keep their first time although the file has another."""

    def add(self, draft: Draft, given: Given) -> None:
        self.effects[given.effect] += 1
        if given.effect != "left_withdrawn":
            self.scores += len(draft.fields)
            self.removed_scores += given.removed_scores
            self.kept_times += draft.timestamp not in (None, given.timestamp)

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
    return Checked(rows, invalid, superseded, spool.first_superseded(), list(reader.unused))


def store(spool: Spool, workspace: Workspace, on_progress: Callable[[int], None]) -> Stored:
    """One transaction per batch, so that the application's own writes get their turn."""
    stored = Stored()
    for drafts in spool.standing():
        for draft, given in zip(drafts, import_drafts(workspace.database, drafts), strict=True):
            if isinstance(given, Exception):
                raise given
            stored.add(draft, given)
        on_progress(stored.effects.total())
    return stored
