"""Cells that name a person, a target or a key. Errors read on from the cell's text."""

import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Any

from scorewire.errors import InvalidValue
from scorewire.tables.cells import GAPS, as_text
from scorewire.tables.columns import Row
from scorewire.tables.records import Note

_ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+\d+|\d{16,}\.0")
# Our own sheets put an apostrophe before what a spreadsheet would run as a formula.
_GUARDED = re.compile("'+[\\s\0]*[=+\\-@\uff1d\uff0b\uff0d\uff20]")
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}(\.0)?", re.ASCII)
_PLACEHOLDER = re.compile(r"#?n/?a|null|none|nan|undefined|[-\u2013\u2014]+|#[a-z/0]+[!?]", re.I)


def read_id(cell: Any) -> str:
    text = as_text(cell).strip()
    if isinstance(cell, float) or _ROUNDED.fullmatch(text):
        raise InvalidValue("looks like an id that was rounded as a number; save the column as text")
    return text[1:] if text[:1] == "'" and _GUARDED.match(text) else text


def read_actor(cell: Any) -> str:
    """Only the spellings that programs write are refused, since a person may be called Nan."""
    if (text := read_id(cell)) in GAPS:
        raise InvalidValue("stands for a missing value; write who it was")
    return text


def read_target(cell: Any) -> str:
    text = read_id(cell)
    if text in GAPS or _PLACEHOLDER.fullmatch(text):
        raise InvalidValue(
            f"stands for a missing value; write the id, leave the cell empty, or give --na {text}"
        )
    return text


def read_typed_target(cell: Any) -> str | int:
    """An integer is OpenTelemetry's form of a trace or span id, and becomes hex as for `give`."""
    return cell if type(cell) is int else read_target(cell)


def with_whole_ids(rows: Iterator[Row], names: Sequence[str], note: Note) -> Iterator[Row]:
    """pandas writes 101 as `101.0` in a column with gaps, but `1.0` beside `1.1` is a name.

    Only the whole column tells which, so from the first such id on, rows wait in a file.
    """
    numeric, floats = set(names), dict[str, str]()
    waiting = 0
    with ExitStack() as cleanup:
        for row in rows:
            for name in numeric & row.cells.keys():
                text = str(row.cells[name]).strip()
                if match := _WHOLE_NUMBER.fullmatch(text):
                    if match[1] and name not in floats:
                        floats[name] = f"{row.headers[name]}, such as {text} as {text[:-2]}"
                elif not (text in GAPS or _ROUNDED.fullmatch(text)):
                    numeric.remove(name)
            if not floats:
                yield row
                continue
            if not waiting:
                file = cleanup.enter_context(TemporaryFile())
            pickle.dump(tuple(row), file)
            waiting += 1
        mended = [name for name in floats if name in numeric]
        for name in mended:
            note(f"Read whole numbers for the ids in the column {floats[name]}.")
        if waiting:
            file.seek(0)
        for _ in range(waiting):
            row = Row(*pickle.load(file))
            for name in mended:
                if isinstance(cell := row.cells.get(name), float) and abs(cell) < 10**15:
                    row.cells[name] = int(cell)
                elif isinstance(cell, str) and _WHOLE_NUMBER.fullmatch(text := cell.strip()):
                    row.cells[name] = text.removesuffix(".0")
            yield row
