"""Telling a file's format from how it begins."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO

from scorewire.errors import InvalidFile
from scorewire.tables.delimited import read_delimited
from scorewire.tables.jq import reshape_documents, reshape_table, words_of
from scorewire.tables.objects import read_json_items, read_json_lines
from scorewire.tables.options import FileOptions
from scorewire.tables.parquet import read_parquet
from scorewire.tables.records import CountKnown, Note, Table, header_likeness
from scorewire.tables.workbook import read_workbook

_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1\x15"
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "this workbook is .xls or has a password; save it as a plain .xlsx",
    rb"PK.{28}mimetype": "the file is OpenDocument (.ods); save it as .xlsx or CSV UTF-8",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "the file is compressed; unpack it first",
    rb"ARROW1|\xff{4}": "the file is Arrow or Feather; save it as Parquet",
    rb"SQLite format 3": "the file is a SQLite database; export a table of it as CSV",
    rb"%PDF-": "the file is a PDF; export its data as CSV UTF-8",
}
_JSON_ITEMS = re.compile(r"\[\s*(\{|\]|$)|\{[ \t]*[\r\n]")
_ANY_JSON = re.compile(r'\{|\[\s*[][{"\d]|\[\s*$')


@contextmanager
def open_table(
    file: BinaryIO, options: FileOptions, known: CountKnown, note: Note
) -> Iterator[Table]:
    """Raises `InvalidFile`, also while the records are read, if the file cannot be read on."""
    try:
        with ExitStack() as cleanup:
            buffered = cleanup.enter_context(io.BufferedReader(file))  # type: ignore[type-var]
            yield _table(buffered, options, known, note, cleanup)
    except UnicodeError:
        raise InvalidFile(
            f"the file is not {options.encoding} text; name its encoding with --encoding "
            "(Excel writes cp1252 or utf-16), or save it as CSV UTF-8"
        ) from None


def _table(
    file: "io.BufferedReader[Any]",
    options: FileOptions,
    known: CountKnown,
    note: Note,
    cleanup: ExitStack,
) -> Table:
    start = file.peek()
    for signature, cause in _UNREAD.items():
        if re.match(signature, start, re.DOTALL):
            raise InvalidFile(cause)
    if options.sheet is not None and not start.startswith(_ZIP):
        raise InvalidFile("only a workbook (.xlsx) has sheets; leave out --sheet")
    if options.jq:
        known = header_likeness(words_of(options.jq))
    if start.startswith(_ZIP):
        table = read_workbook(_seekable(file, cleanup), options.sheet, known, note, cleanup)
    elif start.startswith(_PARQUET):
        table = read_parquet(_seekable(file, cleanup))
    else:
        opening = start.decode(options.encoding, "ignore").lstrip("\ufeff \t\r\n")
        if "\0" in opening.partition("\n")[0]:  # UTF-16 decodes as UTF-8, into nonsense
            raise UnicodeError
        text = cleanup.enter_context(io.TextIOWrapper(file, options.encoding))
        if options.jq and _ANY_JSON.match(opening):
            return reshape_documents(options.jq, text)
        if _JSON_ITEMS.match(opening):
            return read_json_items(text)
        if opening.startswith("{"):
            return read_json_lines(text)
        table = read_delimited(text, options.quoting, known, note)
    return reshape_table(options.jq, table) if options.jq else table


def _seekable(file: IO[bytes], cleanup: ExitStack) -> IO[bytes]:
    if not file.seekable():
        shutil.copyfileobj(file, file := cleanup.enter_context(TemporaryFile()))  # noqa: SIM115
    return file
