"""Reading a CSV, TSV or JSON Lines file as a stream of records."""

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TextIO

from scorewire.errors import InvalidFile
from scorewire.tables.columns import Columns

_MAX_CELL = 1_000_000
_MAX_LINE = 8_000_000
_HEADER_WITHIN_LINES = 50
_DELIMITERS = ",;\t|"


class Record(NamedTuple):
    line: int
    headers: tuple[str, ...]
    cells: Sequence[Any]
    fault: str | None = None
    """Why the line is no usable record."""


@dataclass(frozen=True)
class Table:
    records: Iterator[Record]
    headers: tuple[str, ...] | None = None
    """None for JSON Lines, where each record has its own."""
    delimiter: str | None = None


def read_table(file: TextIO, columns: Columns) -> Table:
    lines = _lines(file)
    opening = _opening(lines)
    first = next((line.strip() for line in opening if line.strip()), None)
    if first is None:
        raise InvalidFile("the file is empty")
    if "\0" in first:  # UTF-16 without a BOM decodes as UTF-8, into nonsense
        raise _wrong_encoding(file)
    if first.startswith("{"):
        return Table(_json_records(chain(opening, lines)))
    if first == "[" or first.startswith(("[{", "[ {")):
        raise InvalidFile("this is a JSON array; write one object per line (JSON Lines)")
    start, delimiter = _find_header(opening, columns)
    rows = _rows(chain(opening[start:], lines), delimiter, start)
    headers = tuple(next(rows)[1])
    return Table(_delimited_records(rows, headers, delimiter), headers, delimiter)


def _lines(file: TextIO) -> Iterator[str]:
    number = 0
    try:
        while line := file.readline(_MAX_LINE):
            number += 1
            if len(line) == _MAX_LINE:
                raise InvalidFile(f"line {number} is too long: a cell may hold 1 MB; shorten it")
            yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise _wrong_encoding(file) from None


def _wrong_encoding(file: TextIO) -> InvalidFile:
    return InvalidFile(
        f"the file is not {file.encoding} text; name its encoding with --encoding "
        "(Excel writes cp1252 or utf-16), or save it as CSV UTF-8, as a workbook (.xlsx) must be"
    )


def _opening(lines: Iterator[str]) -> list[str]:
    opening: list[str] = []
    for line in lines:
        opening.append(line)
        if len(opening) == _HEADER_WITHIN_LINES or sum(map(len, opening)) > _MAX_CELL:
            break
    return opening


def _find_header(opening: list[str], columns: Columns) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most known columns. A title gives few."""

    def known_columns(candidate: tuple[int, str]) -> int:
        start, delimiter = candidate
        try:
            return columns.count_known(next(_rows(iter(opening[start:]), delimiter, start))[1])
        except InvalidFile:
            return 0

    candidates = [(start, delimiter) for start in range(len(opening)) for delimiter in _DELIMITERS]
    best = max(candidates, key=known_columns)
    if known_columns(best):
        return best
    raise InvalidFile(
        f"no header was found in the first {_HEADER_WITHIN_LINES} lines; name the columns after "
        "the type's fields, or map them with --column NAME=HEADER"
    )


def _rows(lines: Iterator[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its stripped cells."""
    # Strict, or a stray quote would silently swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = skipped + reader.line_num + 1
        usual_limit = csv.field_size_limit(_MAX_CELL)  # the whole process shares this setting
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                cure = "a cell is over 1 MB; shorten it, or close its opening quote"
            else:
                cure = 'a quote is out of place; put the whole cell in quotes, with "" for each "'
            raise InvalidFile(f"line {line}: {cure}") from None
        finally:
            csv.field_size_limit(usual_limit)
        if cells is None:
            return
        yield line, [cell.strip() for cell in cells]


def _delimited_records(
    rows: Iterator[tuple[int, list[str]]], headers: tuple[str, ...], delimiter: str
) -> Iterator[Record]:
    width = len(headers)
    for line, cells in rows:
        if not any(cells) or tuple(cells) == headers:  # files joined end to end repeat the header
            continue
        fault = None
        if any(cells[width:]):
            fault = (
                f"it has {len(cells)} cells, but the header has {width}; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        yield Record(line, headers, cells + [""] * (width - len(cells)), fault)


def _json_records(lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            parsed = json.loads(line, object_pairs_hook=_object_without_repeats)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            yield Record(number, (), (), f"it is not one JSON object ({cause}); write one per line")
            continue
        if not isinstance(parsed, dict):
            yield Record(number, (), (), "it is not a JSON object; write one per line")
        elif parsed:
            yield Record(number, tuple(parsed), list(parsed.values()))


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        raise ValueError("a key is repeated")
    return parsed
