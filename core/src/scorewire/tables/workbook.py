"""Reading a sheet of an .xlsx workbook."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

from scorewire.errors import InvalidFile, InvalidValue, describe
from scorewire.tables.records import (
    HEADER_WITHIN,
    MAX_ROW,
    NO_HEADER,
    CountKnown,
    Note,
    NumberedRow,
    Table,
    too_long,
    under_header,
)

_MAX_UNPACKED = 250_000_000
_MAX_ROWS = 1_048_576  # Excel's own limit
_EXACT_BELOW = 10**15  # Excel keeps 15 digits
_CHUNK = 1_000_000
_NEVER_CALCULATED = InvalidValue(
    "is a formula with no result; open the workbook in a spreadsheet program and save it"
)


def read_workbook(
    file: IO[bytes], name: str | None, known: CountKnown, note: Note, cleanup: ExitStack
) -> Table:
    cleanup.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it cannot keep
    with _damage_explained():
        _check_size(file)
        sheets = {sheet.title: sheet for sheet in _load(file, results=False).worksheets}
    if name is not None and name not in sheets:
        raise InvalidFile(f"there is no sheet {name!r}; give --sheet one of {', '.join(sheets)}")
    shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    titles = shown if name is None else [name]
    headers = {title: _find_header(file, sheets[title], known) for title in titles}
    most = max((count for count, _, _ in headers.values()), default=0)
    if not most:
        raise InvalidFile(NO_HEADER)
    title, *rivals = [title for title in titles if headers[title][0] == most]
    if rivals:
        raise InvalidFile(
            f"the sheets {', '.join([title, *rivals])} have such columns; name one with --sheet"
        )
    if len(titles) > 1:
        note(f"Read only the sheet {title!r}; --sheet names another.")
    _, line, width = headers[title]
    return under_header(islice(_rows(file, sheets[title], width), line - 1, None), note, unit="row")


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except InvalidFile:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise InvalidFile(
            f"the file is damaged, or is not a workbook (.xlsx) ({describe(error)[:200]}); "
            "save it again, as .xlsx or CSV UTF-8"
        ) from None


def _check_size(file: IO[bytes]) -> None:
    """openpyxl streams rows and shared strings, but holds each, and any other part, whole."""
    with ZipFile(file) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InvalidFile(
                "the file is a zip archive, and no workbook (.xlsx); import a file from inside it"
            )
        if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED:
            raise InvalidFile("a workbook may unpack to 250 MB; split it, or save it as CSV UTF-8")
        for part in archive.infolist():
            if part.file_size > MAX_ROW and part.filename.endswith((".xml", ".rels")):
                with archive.open(part) as content:
                    unbroken = 0
                    while chunk := content.read(_CHUNK):
                        unbroken = 0 if b"row>" in chunk or b"si>" in chunk else unbroken + _CHUNK
                        if unbroken >= MAX_ROW:
                            raise too_long(f"something in the workbook's {part.filename}")


def _load(file: IO[bytes], *, results: bool) -> Any:
    try:
        from openpyxl import load_workbook  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise InvalidFile(
            "to read a workbook (.xlsx), run pip install 'scorewire[xlsx]', or save it as CSV UTF-8"
        ) from None
    return load_workbook(file, read_only=True, data_only=results, keep_links=False)


def _find_header(file: IO[bytes], sheet: Any, known: CountKnown) -> tuple[int, int, int]:
    """The first row with the most known columns: their count, its number and its width."""
    rows = islice(_rows(file, sheet, None), HEADER_WITHIN)
    counted = ((known(list(map(str, cells))), line, len(cells)) for line, cells in rows)
    return max(counted, key=lambda row: row[0], default=(0, 0, 0))


def _rows(file: IO[bytes], sheet: Any, width: int | None) -> Iterator[NumberedRow]:
    # openpyxl gives formulas or their results, and a result that is lacking looks like no cell.
    results = None
    with _damage_explained():
        for line, row in _numbered(sheet, width):
            cells = list(map(_value, row))
            if formulas := [at for at, cell in enumerate(row) if cell.data_type == "f"]:
                results = results or _numbered(_load(file, results=True)[sheet.title], width)
                calculated = next(row for number, row in results if number == line)
                for at in formulas:
                    is_lacking = calculated[at].value is None and calculated[at].data_type == "n"
                    cells[at] = _NEVER_CALCULATED if is_lacking else _value(calculated[at])
            yield line, cells


def _numbered(sheet: Any, width: int | None) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs declare too few rows
    for line, row in enumerate(sheet.iter_rows(max_col=width), start=1):
        if line > _MAX_ROWS:
            raise InvalidFile(f"a sheet may have {_MAX_ROWS:,} rows; save it as CSV UTF-8")
        yield line, row


def _value(cell: Any) -> Any:
    """As JSON would hold it."""
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").strip()
    if isinstance(value, int | float):
        return value if abs(value) < _EXACT_BELOW else float(value)
    if isinstance(value, datetime) and value.time() == datetime.min.time():
        value = value if "h" in cell.number_format.lower() else value.date()
    return value.isoformat() if isinstance(value, date) else str(value)
