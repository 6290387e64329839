"""Importing a file in two steps: check all of it, then store it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from scorewire.tables.columns import TARGET, Columns, Row
from scorewire.tables.formats import open_table
from scorewire.tables.ids import with_whole_ids
from scorewire.tables.long import judgement_of, merge
from scorewire.tables.options import ImportOptions
from scorewire.tables.rows import SAME_UNDER_ACTOR, SAME_VERDICT, Entry, Problem, RowReader
from scorewire.tables.spool import Spool, unpacked
from scorewire.workspace import giving
from scorewire.workspace.drafts import Draft
from scorewire.workspace.editing import Effect, Outcome
from scorewire.workspace.workspace import Workspace

_ROWS_PER_REPORT = 1000
_STORED: tuple[Effect, ...] = ("new", "edited", "unchanged")


@dataclass
class Checked:
    unit: str = "line"
    """What the file's records are called: lines, rows or items."""
    rows: int = 0
    invalid: int = 0
    superseded: int = 0
    first_superseded: tuple[int, int] | None = None
    unrated: int = 0
    unused_columns: list[str] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    """How something was read that the user may have meant otherwise, each said once."""


@dataclass
class Stored:
    effects: Counter[Effect] = field(default_factory=Counter)
    scores: int = 0
    """Of the file's judgements that are now current, whether or not they are new."""
    removed_scores: int = 0
    kept_times: int = 0
    """Judgements that keep their first time although the file has another."""
    refused_rows: int = 0
    """Those of verdicts whose ids stand on another target, which only the workspace can tell."""

    def add(self, draft: Draft, given: Outcome) -> None:
        self.effects[given.effect] += 1
        if given.effect in _STORED:
            self.scores += len(draft.values)
            self.removed_scores += given.removed_scores
            self.kept_times += draft.timestamp not in (None, given.timestamp)

    @property
    def judgements(self) -> int:
        return sum(self.effects[effect] for effect in _STORED)


class Checker:
    """Puts each good row of one file into the spool."""

    def __init__(
        self,
        options: ImportOptions,
        spool: Spool,
        on_problem: Callable[[Problem, str], None],
    ) -> None:
        self._options = options
        self._spool = spool
        self._on_problem = on_problem
        self._checked = Checked()
        self._columns = Columns(options, self._checked.notes.setdefault)

    def check(self, file: BinaryIO, on_progress: Callable[[], None]) -> Checked:
        """Raises `InvalidFile` if the file cannot be read on."""
        options, columns, checked = self._options, self._columns, self._checked
        note = checked.notes.setdefault
        with open_table(file, options, columns.count_known, note) as table:
            checked.unit = table.unit
            reader = RowReader(columns, options, table, note)
            rows = self._counted(columns.rows(table), reader, on_progress)
            ids = ["actor", *TARGET, *columns.keys]
            entries = map(reader.read_cells, with_whole_ids(rows, ids, note))
            for entry in self._gathered(entries, reader) if options.long else entries:
                self._keep(entry, reader)
        self._settle_repeats()
        checked.unused_columns = list(columns.unused)
        return checked

    def _counted(
        self, rows: Iterator[Row], reader: RowReader, on_progress: Callable[[], None]
    ) -> Iterator[Row]:
        for row in rows:
            self._checked.rows += 1
            if self._checked.rows % _ROWS_PER_REPORT == 0:
                on_progress()
            if reader.is_unrated(row):
                self._checked.unrated += 1
            else:
                yield row

    def _gathered(self, entries: Iterator[Entry], reader: RowReader) -> Iterator[Entry]:
        for entry in entries:
            if identity := judgement_of(entry, self._columns.keys):
                self._spool.add_part(identity, entry.own.get("timestamp"), entry)
            else:
                self._refuse(entry.problems(), 1)
        for parts in self._spool.parts():
            yield merge(parts, self._checked.unit, reader.is_anonymous)

    def _keep(self, entry: Entry, reader: RowReader) -> None:
        if good := reader.finish(entry):
            self._spool.add(good)
            self._supersede(entry.superseded, entry.first_superseded)
        else:
            self._refuse(entry.problems(), entry.rows)

    def _settle_repeats(self) -> None:
        self._supersede(self._spool.find_repeats(), self._spool.first_superseded())
        cause = SAME_VERDICT if self._options.evaluator else SAME_UNDER_ACTOR
        for line, other, rows in self._spool.collisions():
            self._refuse([Problem(line, None, cause.format(f"{self._checked.unit} {other}"))], rows)

    def _supersede(self, rows: int, example: tuple[int, int] | None) -> None:
        self._checked.superseded += rows
        self._checked.first_superseded = self._checked.first_superseded or example

    def _refuse(self, problems: list[Problem], rows: int) -> None:
        self._checked.invalid += rows
        for problem in problems:
            self._on_problem(problem, self._checked.unit)


def store(
    spool: Spool,
    workspace: Workspace,
    on_refused: Callable[[Problem], None],
    on_progress: Callable[[int], None],
) -> Stored:
    """One transaction per batch, so that the application's own writes get their turn."""
    stored = Stored()
    for batch in spool.current():
        drafts = [unpacked(item) for item, _, _ in batch]
        results = giving.store(workspace.database, drafts, importing=True)
        for (_, line, rows), draft, given in zip(batch, drafts, results, strict=True):
            if isinstance(given, Outcome):
                stored.add(draft, given)
            else:
                stored.refused_rows += rows
                on_refused(Problem(line, None, SAME_VERDICT.format("a stored verdict")))
        on_progress(stored.effects.total())
    return stored
