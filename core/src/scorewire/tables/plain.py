"""A table as rows of text, for commands that have no type to read it by."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scorewire.errors import InvalidFile, InvalidValue
from scorewire.tables.columns import TARGET
from scorewire.tables.formats import open_table
from scorewire.tables.options import FileOptions
from scorewire.tables.records import header_likeness, loosely

_OWN = {loosely(name): name for name in (*TARGET, "key")}


def read_table(path: str | Path) -> Iterator[dict[str, str]]:
    """Each row of any table that `import` reads, by header. An empty cell is `""`.

    `trace_id`, `span_id`, `session_id` and `key` come under those names, however the file spells
    them. Raises `ScorewireError` for a file or a row that cannot be read.
    """
    try:
        with (
            Path(path).open("rb") as file,
            open_table(file, FileOptions(), header_likeness(_OWN), lambda _: None) as table,
        ):
            for line, headers, cells, fault in table.records:
                names = [_OWN.get(loosely(header), header) for header in headers]
                row = {name: _text(cell) for name, cell in zip(names, cells, strict=False) if name}
                if len(row) < len(names) - names.count(""):
                    fault = "two of its columns have one name; rename either"
                if fault:
                    raise InvalidFile(f"{table.unit} {line}: {fault}")
                yield row
    except (InvalidFile, InvalidValue) as error:
        raise InvalidFile(f"{path}: {error}") from None


def _text(cell: Any) -> str:
    if isinstance(cell, InvalidValue):
        raise InvalidValue(f"a cell {cell}")
    if cell is None or isinstance(cell, str):
        return cell or ""
    return json.dumps(cell, ensure_ascii=False)
