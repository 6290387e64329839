"""What the reader of each format yields, and the rules for rows under a header."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from scorewire.errors import InvalidFile

MAX_CELL = 1_000_000
MAX_ROW = 8_000_000
MAX_VALUES = 100_000
"""In one row. Each takes far more memory than its text, so they are counted before parsing."""
HEADER_WITHIN = 50
NO_HEADER = (
    f"no header was found in the first {HEADER_WITHIN} lines; name the columns after the type's "
    "fields, or map them with --column NAME=HEADER"
)
_IMPORT_ID = re.compile(r"""["']?\{["']+ImportId""")

CountKnown = Callable[[Sequence[str]], int]
"""How many of these cells are the headers of columns that we look for."""
Note = Callable[[str], None]
"""Tells the user how something was read."""
NumberedRow = tuple[int, list[Any]]


class Record(NamedTuple):
    line: int
    headers: tuple[str, ...]
    cells: Sequence[Any]
    fault: str | None = None
    """Why the line is no usable record."""


class Table(NamedTuple):
    records: Iterator[Record]
    headers: tuple[str, ...] | None = None
    """None for JSON, where each record has its own."""
    delimiter: str | None = None
    unit: str = "line"
    """What a record's number counts."""
    typed: bool = False
    """Whether the writer chose a number over text, which a spreadsheet does by itself."""


def loosely(text: str) -> str:
    """The same for `Trace ID`, `traceId` and `trace_id`."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in folded if c.isprintable() and c not in " _-")


def header_likeness(words: Iterable[str]) -> CountKnown:
    """Where the columns are unknown, the header has most of these words, and is no title."""
    wanted = set(map(loosely, words)) - {""}

    def likeness(cells: Sequence[str]) -> int:
        found = wanted & {loosely(cell[:1000]) for cell in cells}
        return 3 * len(found) + min(sum(map(bool, cells)), 2)

    return likeness


def too_long(what: str) -> InvalidFile:
    return InvalidFile(
        f"{what} is too long: a row may hold 8 MB, and a cell 1 MB; "
        "shorten it, or pick its rows with --jq"
    )


def lines_of(file: TextIO) -> Iterator[str]:
    number = 0
    while line := file.readline(MAX_ROW):
        number += 1
        if len(line) == MAX_ROW:
            raise too_long(f"line {number}")
        yield line.removeprefix("\ufeff")


def under_header(
    rows: Iterator[NumberedRow], note: Note, delimiter: str | None = None, unit: str = "line"
) -> Table:
    """The first of `rows` is the header."""
    headers = tuple(map(str, next(rows)[1]))
    width = len(headers)

    def records() -> Iterator[Record]:
        body = (row for row in rows if row[1].count("") < len(row[1]))
        for line, cells in _without_labels(body, headers, note, unit):
            fault = None
            if any(cells[width:]) and delimiter:
                fault = (
                    f"it has {len(cells)} cells, but the header has {width}; "
                    f"put quotes around a cell that holds {delimiter!r}"
                )
            yield Record(line, headers, cells + [""] * (width - len(cells)), fault)

    return Table(records(), headers, delimiter, unit)


def _without_labels(
    rows: Iterator[NumberedRow], headers: tuple[str, ...], note: Note, unit: str
) -> Iterator[NumberedRow]:
    """Survey tools label the columns again under the header, and joined files repeat it all."""
    opening = list(islice(rows, 2))
    # The row above the one with ids holds the questions, which may look like anything.
    with_ids = [n for n, row in enumerate(opening, 1) if any(map(_is_import_id, row[1]))]
    labels = opening[: max(with_ids, default=0)]
    if labels:
        skipped = " and ".join(f"{unit} {line}" for line, _ in labels)
        note(f"Skipped {skipped}: a survey's labels for its columns, not anyone's answers.")
    unwanted = [list(headers), *(cells for _, cells in labels)]
    return (row for row in chain(opening, rows) if row[1] not in unwanted)


def _is_import_id(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_IMPORT_ID.match(cell))
