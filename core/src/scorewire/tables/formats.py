"""Telling a file's format from how it begins."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from scorewire.errors import InvalidFile
from scorewire.tables.delimited import read_delimited
from scorewire.tables.objects import read_json_items, read_json_lines
from scorewire.tables.options import FileOptions
from scorewire.tables.records import CountKnown, Note, Table
from scorewire.tables.workbook import read_workbook

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_JSON_ITEMS = re.compile(r"\[\s*(\{|\]|$)|\{[ \t]*[\r\n]")


@contextmanager
def open_table(
    file: BinaryIO, options: FileOptions, known: CountKnown, paths: Sequence[str], note: Note
) -> Iterator[Table]:
    """Raises `InvalidFile`, also while the records are read, if the file cannot be read on."""
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    start = buffered.peek()
    if start.startswith(_ZIP):
        with ExitStack() as cleanup:
            yield read_workbook(buffered, options.sheet, known, note, cleanup)
        return
    if start.startswith(_OLD_OFFICE):
        raise InvalidFile("this workbook is .xls or has a password; save it as a plain .xlsx")
    if options.sheet is not None:
        raise InvalidFile("only a workbook (.xlsx) has sheets; leave out --sheet")
    try:
        opening = start.decode(options.encoding, "ignore").lstrip("\ufeff \t\r\n")
        if "\0" in opening.partition("\n")[0]:  # UTF-16 decodes as UTF-8, into nonsense
            raise UnicodeError
        text = io.TextIOWrapper(buffered, options.encoding)
        if _JSON_ITEMS.match(opening):
            yield read_json_items(text, paths)
        elif opening.startswith("{"):
            yield read_json_lines(text, paths)
        else:
            yield read_delimited(text, options.quoting, known, note)
    except UnicodeError:
        raise InvalidFile(
            f"the file is not {options.encoding} text; name its encoding with --encoding "
            "(Excel writes cp1252 or utf-16), or save it as CSV UTF-8"
        ) from None
