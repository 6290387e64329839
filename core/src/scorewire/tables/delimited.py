"""Reading CSV and TSV."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TextIO

from scorewire.errors import InvalidFile
from scorewire.tables.records import (
    HEADER_WITHIN,
    MAX_CELL,
    MAX_ROW,
    MAX_VALUES,
    NO_HEADER,
    CountKnown,
    Note,
    NumberedRow,
    Table,
    lines_of,
    too_long,
    under_header,
)

_DELIMITERS = ",;\t|"
_OR_NO_QUOTING = "or give --quoting none if quotes in this file are only text"


def read_delimited(file: TextIO, quoting: str | None, known: CountKnown, note: Note) -> Table:
    lines = lines_of(file)
    opening = _opening(lines)
    if not any(map(str.strip, opening)):
        raise InvalidFile("the file is empty")
    start, delimiter = _find_header(opening, quoting, known)
    rows = _rows(chain(opening[start:], lines), delimiter, quoting, start)
    return under_header(rows, note, delimiter)


def _opening(lines: Iterator[str]) -> list[str]:
    opening: list[str] = []
    for line in lines:
        opening.append(line)
        if len(opening) == HEADER_WITHIN or sum(map(len, opening)) > MAX_CELL:
            break
    return opening


def _find_header(opening: list[str], quoting: str | None, known: CountKnown) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most known columns. A title gives few."""

    def known_columns(candidate: tuple[int, str]) -> int:
        start, delimiter = candidate
        try:
            return known(next(_rows(opening[start:], delimiter, quoting, start))[1])
        except InvalidFile:
            return 0

    candidates = [(start, delimiter) for start in range(len(opening)) for delimiter in _DELIMITERS]
    best = max(candidates, key=known_columns)
    if not known_columns(best):
        if any(line.startswith(("{", "[{", "[\n")) for line in opening):
            raise InvalidFile("the file has other text before its JSON; remove all but the JSON")
        raise InvalidFile(NO_HEADER)
    return best


def _rows(
    lines: Iterable[str], delimiter: str, quoting: str | None, skipped: int
) -> Iterator[NumberedRow]:
    """Each row's first line and its stripped cells, from the header on."""
    line, size, delimiters, width = skipped + 1, 0, 0, 0

    def measured_lines() -> Iterator[str]:
        nonlocal size, delimiters
        for text in lines:
            size, delimiters = size + len(text), delimiters + text.count(delimiter)
            if size > MAX_ROW:
                raise too_long(f"the row on line {line}")
            if delimiters > MAX_VALUES:
                raise InvalidFile(f"line {line}: a row may have {MAX_VALUES:,} cells; remove some")
            yield text

    reader = csv.reader(
        measured_lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,  # or a stray quote would silently swallow the rows after it
    )
    while (cells := _next_row(reader, line)) is not None:
        last = skipped + reader.line_num
        width = width or len(cells)
        if last > line and quoting is None and _holds_rows(cells, delimiter, width):
            raise InvalidFile(
                f"lines {line} to {last} may be several rows, or one whose quoted cell holds what "
                f"look like rows; give --quoting csv if they are one, {_OR_NO_QUOTING}"
            )
        yield line, [cell.strip() for cell in cells]
        line, size, delimiters = last + 1, 0, 0


def _next_row(reader: Iterator[list[str]], line: int) -> list[str] | None:
    usual_limit = csv.field_size_limit(MAX_CELL)  # the whole process shares this setting
    try:
        return next(reader, None)
    except csv.Error as error:
        if "field limit" in str(error):
            cure = "a cell is over 1 MB; shorten it, close its opening quote"
        else:
            cure = 'a quote is out of place; put the whole cell in quotes, with "" for each "'
        raise InvalidFile(f"line {line}: {cure}, {_OR_NO_QUOTING}") from None
    finally:
        csv.field_size_limit(usual_limit)


def _holds_rows(cells: list[str], delimiter: str, width: int) -> bool:
    """Whether two of a row's lines would each pass for a row, were its quotes only text."""

    def passes(line: str) -> bool:
        parts = line.split(delimiter)
        if len(parts) - parts.count("") < 2:  # indented code
            return False
        if delimiter == "\t":  # rare in text, so a row that lacks its last cells counts too
            return 2 * len(parts) > width + 1
        return len(parts) == width and f"{delimiter} " not in line  # prose has spaces

    return sum(passes(line) for line in delimiter.join(cells).split("\n") if delimiter in line) > 1
