"""A row's cells as feedback or a verdict, or as the reasons why they are none."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from scorewire.errors import InvalidValue, describe
from scorewire.mapping.configs import scored_values
from scorewire.mapping.fields import model_fields
from scorewire.mapping.layout import is_within, slots_of
from scorewire.mapping.verdict import Verdict
from scorewire.tables.cells import GAPS, as_text, fill_required, read_field
from scorewire.tables.columns import TARGET, Columns, Row
from scorewire.tables.ids import read_actor, read_id, read_target, read_typed_target
from scorewire.tables.numbers import NumberFormat
from scorewire.tables.options import ImportOptions
from scorewire.tables.records import Note, Table
from scorewire.tables.spool import Spooled, packed
from scorewire.tables.times import TimeFormat
from scorewire.workspace.drafts import Draft, content_digest, draft, draft_verdict, identify
from scorewire.workspace.events import check_size

_NEEDS_KEY = "add a key column that tells them apart, or name one with --column key=HEADER"
SAME_UNDER_ACTOR = "with --actor it would be the same feedback as {}; " + _NEEDS_KEY
SAME_VERDICT = "its scores would replace those of {}, on another span or target; " + _NEEDS_KEY


class Problem(NamedTuple):
    line: int
    column: str | None
    cause: str


@dataclass(slots=True)
class Entry:
    """The values that one row, or several of a long file, give for one judgement."""

    row: Row
    own: dict[str, Any]
    """The actor, the target, the key's parts, the time and the sources."""
    values: dict[str, Any]
    causes: dict[str, str]
    """What is wrong, by the name of its column."""
    origins: dict[str, Row]
    """The columns that came from another row than `row`."""
    comments: dict[str, dict[str, Any]] | None = None
    """In a long file, by field: the values from its own row that explain it."""
    changed_at: datetime | None = None
    rows: int = 1
    superseded: int = 0
    first_superseded: tuple[int, int] | None = None

    def cell(self, name: str) -> Any:
        return self.origins.get(name, self.row).cells.get(name, "")

    def blame(self, error: ValueError) -> None:
        cause = describe(error)
        self.causes[next((name for name in ("span_id", "trace_id") if name in cause), "")] = cause

    def problems(self) -> list[Problem]:
        rows = {name: self.origins.get(name, self.row) for name in self.causes}
        return [
            Problem(row.line, row.headers.get(name, name) or None, self.causes[name])
            for name, row in rows.items()
        ]


class RowReader:
    def __init__(self, columns: Columns, options: ImportOptions, table: Table, note: Note) -> None:
        self._columns = columns
        self._options = options
        self._note = note
        self._fields = model_fields(options.feedback_type)
        self._has_parts = len(columns.fields) > len(self._fields)
        hinted_mark = "," if table.delimiter == ";" else "."
        self._numbers = NumberFormat(
            options.decimal_mark or hinted_mark, bool(options.decimal_mark)
        )
        self._anonymous_rows = count()
        self._times = TimeFormat(options.date_format, options.zone)
        self._own_readers: dict[str, Callable[[Any], Any]] = {
            **({} if options.evaluator else {"actor": read_actor}),
            **dict.fromkeys(TARGET[:2], read_typed_target if table.typed else read_target),
            "session_id": read_target,
            **dict.fromkeys(columns.keys, read_id),
            **dict.fromkeys(columns.sources, as_text),
            "timestamp": self._read_time,
        }

    def is_unrated(self, row: Row) -> bool:
        """A row of a sheet that waits for its rater: it has neither an actor nor an answer."""
        if "actor" in row.cells or self._options.evaluator or row.fault:
            return False
        return all(row.cells.get(name) is None for name in self._columns.fields)

    def read_cells(self, row: Row) -> Entry:
        entry = Entry(row, {}, {}, {}, {})
        if row.fault:
            entry.causes[""] = row.fault
            return entry
        for name, cell in row.cells.items():
            try:
                read = self._own_readers.get(name)
                if read and cell is not None and (value := read(cell)):
                    entry.own[name] = value
                if field := self._columns.fields.get(name):
                    value = read_field(field, cell, self._numbers, ask_type=True)
                    entry.values[name] = value
                    if field.data_type == "TEXT" and isinstance(value, str) and value in GAPS:
                        self._note(
                            f"Kept {value} as text in the column {row.headers[name]}; "
                            f"if it stands for an empty cell, give --na {value}"
                        )
                    elif field.data_type is None and isinstance(value, str | int | float):
                        self._note(f"The field {name} is stored, but its type gives no score.")
            except InvalidValue as error:
                entry.causes[name] = f"{_shown(cell)} {error}"
        if row.field and (names := self._explaining(row.field) & row.headers.keys()):
            comment = {name: entry.values.pop(name) for name in names if name in entry.values}
            entry.comments = {row.field: comment}
        self._check_own(entry)
        return entry

    def finish(self, entry: Entry) -> Spooled | None:
        """None if the entry has causes, perhaps new ones."""
        comments = entry.comments or {}
        first_comment = next(filter(None, comments.values()), {})
        judgement = None if entry.row.fault else self._validate(entry, first_comment)
        if judgement is None or entry.causes:
            return None
        try:
            explanations = self._explanations(entry, first_comment) if first_comment else {}
            return None if entry.causes else self._spooled(judgement, entry, explanations)
        except ValueError as error:  # Pydantic's too, for a value that JSON cannot hold
            entry.blame(error)
            return None

    def is_anonymous(self, entry: Entry) -> bool:
        """With neither an actor nor a key of its own, a namesake may be another person's."""
        own = entry.own
        return not (self._options.evaluator or "actor" in own or own.keys() & self._columns.keys)

    def _read_time(self, cell: Any) -> Any:
        text = as_text(cell).strip()
        return None if text in GAPS else self._times.read(text)

    def _check_own(self, entry: Entry) -> None:
        own, causes = entry.own, entry.causes
        if not ("actor" in own or self._options.actor or self._options.evaluator):
            causes.setdefault("actor", "it is empty; fill it in, or give --actor NAME")
        if "trace_id" not in own and "session_id" not in own and causes.keys().isdisjoint(TARGET):
            causes["trace_id or session_id"] = (
                "it is empty, and feedback needs a target; fill it in"
            )

    def _explaining(self, field: str) -> set[str]:
        slots = slots_of(self._options.feedback_type)
        return {name for slot in slots if is_within(slot.name, field) for name in slot.explained_by}

    def _explanations(self, entry: Entry, first_comment: dict[str, Any]) -> dict[str, str | None]:
        """Each score's, where it differs. Every comment passes the type's validators."""
        return {
            scored.config.field: scored.explanation
            for field, comment in (entry.comments or {}).items()
            if comment != first_comment and (judgement := self._validate(entry, comment))
            for scored in scored_values(judgement)
            if is_within(scored.config.field, field)
        }

    def _validate(self, entry: Entry, comment: dict[str, Any]) -> BaseModel | None:
        """The type's own validators read a cell first, and our rules read what they refuse."""
        read_again: set[str] = set()
        while True:
            values = entry.values | comment
            values = _nested(values) if self._has_parts else values
            for name in fill_required(self._fields, values):
                entry.causes.setdefault(name, "it is empty, and the type requires it; fill it in")
            try:
                return self._options.feedback_type.model_validate(
                    values, strict=False, by_alias=False, by_name=True
                )
            except ValidationError as error:
                details = reversed(error.errors(include_input=False))  # a column's first is kept
                causes = dict(_cause(entry, detail) for detail in details)
            except Exception as error:
                causes = {"": f"the type's own validator failed: {describe(error)}"}
            # Where no field is named, the likely cause is arithmetic on a number's text.
            suspects = {
                name
                for name, field in self._columns.fields.items()
                if name in causes or ("" in causes and field.data_type == "NUMERIC")
            }
            if not (suspects := (suspects & entry.values.keys()) - read_again):
                entry.causes = causes | entry.causes
                return None
            read_again |= suspects
            for name in suspects:
                field, cell = self._columns.fields[name], entry.cell(name)
                with suppress(InvalidValue):
                    entry.values[name] = read_field(field, cell, self._numbers, ask_type=False)

    def _spooled(
        self, judgement: BaseModel, entry: Entry, explanations: dict[str, str | None]
    ) -> Spooled:
        options, own = self._options, entry.own
        keys, sources = self._columns.keys, self._columns.sources
        trace_id, span_id, session_id = map(own.get, TARGET)
        key = _joined([own.get(part, "") for part in keys]) if len(keys) > 1 else own.get("key")
        source = {sources[s]: own[s] for s in sources if s in own} if sources else None
        time, variant = own.get("timestamp"), ""
        if options.evaluator:
            evaluator, version = options.evaluator
            drafted = draft_verdict(
                Verdict(value=judgement, evaluator=evaluator, version=version),
                key=key,
                trace_id=trace_id,
                span_id=span_id,
                session_id=session_id,
                timestamp=time,
                source=source,
            )
            variant = repr(drafted.identity.target)
        else:
            actor, kind = own.get("actor") or options.actor or "", options.feedback_type
            who = identify(options.workspace_id, kind, actor, trace_id, span_id, session_id, key)
            drafted = draft(who, judgement, time, source)
            if self.is_anonymous(entry):
                variant = str(next(self._anonymous_rows))
        if explanations:
            drafted = _explained(drafted, explanations)
        if entry.changed_at:
            drafted = drafted._replace(changed_at=entry.changed_at)
        rows = entry.rows - entry.superseded
        return Spooled(packed(drafted), drafted.identity.key, time, entry.row.line, rows, variant)


def _explained(drafted: Draft, explanations: dict[str, str | None]) -> Draft:
    values = {
        field: value._replace(explanation=explanations.get(field, value.explanation))
        for field, value in drafted.values.items()
    }
    check_size(len(to_json([drafted.model, explanations])), "this judgement")
    digest = content_digest(drafted.identity.key, drafted.model, values, drafted.confidence)
    return drafted._replace(values=values, digest=digest)


def _cause(entry: Entry, detail: Any) -> tuple[str, str]:
    """The column that Pydantic refused, and why."""
    path = ".".join(map(str, detail["loc"]))
    name = path if path in entry.values or path in entry.causes else path.split(".")[0]
    given = f"{_shown(cell)} is refused: " if (cell := entry.cell(name)) != "" else ""
    return name, given + detail["msg"]


def _joined(parts: list[str]) -> str | None:
    """A key from its columns. Different parts never give the same key."""
    if not any(parts):
        return None
    return "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    """`{"rubric.clarity": 4}` as `{"rubric": {"clarity": 4}}`."""
    outer = {name: value for name, value in values.items() if "." not in name}
    for parent in {name.partition(".")[0] for name in values.keys() - outer.keys()}:
        if isinstance(whole := outer.get(parent, {}), dict):
            prefix = f"{parent}."
            parts = {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)}
            outer[parent] = _nested(whole | parts)
    return outer


def _shown(cell: Any) -> str:
    if isinstance(cell, InvalidValue):
        return "it"
    text = "null" if cell is None else str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
