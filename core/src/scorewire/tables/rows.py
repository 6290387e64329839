"""One record of a file as a piece of feedback, or as the reasons why it is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from scorewire.errors import InvalidFile, InvalidValue, describe
from scorewire.mapping.fields import model_fields
from scorewire.tables.cells import as_text, read_field, read_id, read_target
from scorewire.tables.columns import OWN_COLUMNS, Columns
from scorewire.tables.numbers import NumberFormat
from scorewire.tables.records import Record, Table
from scorewire.tables.times import TimeFormat
from scorewire.workspace.pieces import Draft, draft, identify

_MAX_UNUSED_NAMED = 100


@dataclass(frozen=True)
class ImportOptions:
    feedback_type: type[BaseModel]
    workspace_id: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    actor: str | None = None
    decimal_mark: str | None = None
    date_format: str | None = None
    zone: tzinfo | None = None


class Problem(NamedTuple):
    line: int
    column: str | None
    cause: str

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"line {self.line}{column}: {self.cause}"


class GoodRow(NamedTuple):
    draft: Draft
    anonymous: bool
    """It has neither an actor nor a key of its own, so a namesake may be another person's."""


class RowReader:
    def __init__(self, table: Table, columns: Columns, options: ImportOptions) -> None:
        self.unused: dict[str, None] = {}
        """The headers that feed nothing, in order."""
        self._options = options
        self._columns = columns
        self._fields = model_fields(options.feedback_type)
        self._times = TimeFormat(options.date_format, options.zone)
        hinted_mark = "," if table.delimiter == ";" else "."
        self._numbers = NumberFormat(
            options.decimal_mark or hinted_mark, bool(options.decimal_mark)
        )
        self._positions = lru_cache(maxsize=64)(self._locate)
        if table.headers is not None:
            self._check_header(table.headers)

    def read(self, record: Record) -> GoodRow | list[Problem]:
        if record.fault:
            return [Problem(record.line, None, record.fault)]
        positions = self._positions(record.headers)
        cells = {
            name: cell
            for name, position in positions.items()
            if (cell := record.cells[position]) is not None and cell != ""
        }
        causes: dict[str, str] = {}
        own = self._own_values(cells, causes)
        feedback = self._feedback(cells, causes)
        if feedback is not None and not causes:
            try:
                return self._good_row(feedback, own)
            except InvalidValue as error:
                causes["span_id" if "span_id" in str(error) else ""] = str(error)
        return [
            Problem(
                record.line, record.headers[positions[name]] if name in positions else name, why
            )
            for name, why in causes.items()
        ]

    def _own_values(self, cells: dict[str, Any], causes: dict[str, str]) -> dict[str, Any]:
        own: dict[str, Any] = dict.fromkeys(OWN_COLUMNS)
        for name in OWN_COLUMNS:
            if (cell := cells.get(name)) is None:
                continue
            try:
                if name == "timestamp":
                    own[name] = self._times.read(as_text(cell).strip())
                elif name in ("actor", "key"):
                    own[name] = read_id(cell) or None
                else:
                    own[name] = read_target(cell) or None
            except InvalidValue as error:
                causes[name] = f"{_shown(cell)} {error}"
        if not (own["actor"] or self._options.actor):
            causes.setdefault("actor", "it is empty; fill it in, or give --actor NAME")
        if not cells.keys() & {"trace_id", "session_id"}:
            causes["trace_id or session_id"] = (
                "it is empty, and feedback needs a target; fill it in"
            )
        return own

    def _feedback(self, cells: dict[str, Any], causes: dict[str, str]) -> BaseModel | None:
        values: dict[str, Any] = {}
        for wanted in self._fields:
            name = wanted.name
            if name in cells:
                try:
                    values[name] = read_field(wanted, cells[name], self._numbers)
                except InvalidValue as error:
                    causes[name] = f"{_shown(cells[name])} {error}"
            elif wanted.required and (wanted.optional or wanted.data_type == "TEXT"):
                values[name] = None if wanted.optional else ""
            elif wanted.required:
                causes[name] = "it is empty, and the type requires it; fill it in"
        try:
            return self._options.feedback_type.model_validate(
                values, strict=False, by_alias=False, by_name=True
            )
        except ValidationError as error:
            for detail in error.errors():
                name = str(detail["loc"][0]) if detail["loc"] else ""
                given = f"{_shown(cells[name])} is refused: " if name in cells else ""
                causes.setdefault(name, given + detail["msg"])
        except Exception as error:
            causes.setdefault("", f"the type's own validator failed: {describe(error)}")
        return None

    def _good_row(self, feedback: BaseModel, own: dict[str, Any]) -> GoodRow:
        options = self._options
        piece = identify(
            options.workspace_id,
            options.feedback_type,
            own["actor"] or options.actor or "",
            own["trace_id"],
            own["span_id"],
            own["session_id"],
            own["key"],
        )
        anonymous = not (own["actor"] or own["key"])
        return GoodRow(draft(piece, feedback, own["timestamp"], None), anonymous)

    def _locate(self, headers: tuple[str, ...]) -> dict[str, int]:
        positions = self._columns.locate(headers)
        used = set(positions.values())
        for position, header in enumerate(headers):
            if header and position not in used and len(self.unused) < _MAX_UNUSED_NAMED:
                self.unused[header] = None
        return positions

    def _check_header(self, headers: tuple[str, ...]) -> None:
        """One message for a missing column, not one for each row."""
        found = self._positions(headers)
        needed = [*self._options.renamed, *(f.name for f in self._fields if f.required)]
        if missing := [name for name in needed if name not in found]:
            lacks = ", ".join(map(self._columns.header_for, dict.fromkeys(missing)))
            cure = f"--column {missing[0]}=HEADER"
        elif not any(wanted.name in found for wanted in self._fields):
            lacks, cure = "for any of the type's fields", "--column FIELD=HEADER"
        elif "actor" not in found and not self._options.actor:
            lacks, cure = "actor", "--column actor=HEADER, or give --actor NAME"
        elif not found.keys() & {"trace_id", "session_id"}:
            lacks, cure = "trace_id or session_id", "--column session_id=HEADER"
        else:
            return
        has = ", ".join(filter(None, headers))[:500]
        raise InvalidFile(f"the file has no column {lacks} (it has: {has}); name one with {cure}")


def _shown(cell: Any) -> str:
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
