"""A row's cells as a piece of feedback or a verdict, or as the reasons why they are none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from scorewire.errors import InvalidValue, describe
from scorewire.mapping.fields import model_fields
from scorewire.mapping.verdict import Verdict
from scorewire.tables.cells import GAPS, as_text, fill_required, is_gap, read_field
from scorewire.tables.columns import TARGET, Columns, Row
from scorewire.tables.ids import read_actor, read_id, read_target
from scorewire.tables.numbers import NumberFormat
from scorewire.tables.options import ImportOptions
from scorewire.tables.records import Note
from scorewire.tables.times import TimeFormat
from scorewire.workspace.drafts import Draft, draft, draft_verdict, identify

_NEEDS_KEY = "add a key column that tells them apart, or name one with --column key=HEADER"
SAME_UNDER_ACTOR = "with --actor it would be the same piece of feedback as {}; " + _NEEDS_KEY
SAME_VERDICT = "its scores would replace those of {}, on another span or target; " + _NEEDS_KEY


class Problem(NamedTuple):
    line: int
    column: str | None
    cause: str


@dataclass(slots=True)
class Entry:
    """The values that one row, or several of a long file, give for one piece."""

    row: Row
    own: dict[str, Any]
    """The actor, the target, the key's parts, the time and the sources."""
    values: dict[str, Any]
    causes: dict[str, str]
    """What is wrong, by the name of its column."""
    origins: dict[str, Row]
    """The columns that came from another row than `row`."""
    rows: int = 1
    superseded: int = 0
    first_superseded: tuple[int, int] | None = None

    def blame(self, error: ValueError) -> None:
        cause = describe(error)
        self.causes[next((name for name in ("span_id", "trace_id") if name in cause), "")] = cause

    def problems(self) -> list[Problem]:
        rows = {name: self.origins.get(name, self.row) for name in self.causes}
        return [
            Problem(row.line, row.headers.get(name, name) or None, self.causes[name])
            for name, row in rows.items()
        ]


class GoodRow(NamedTuple):
    draft: Draft
    rows: int
    """How many of the file's rows stand in it."""
    variant: str
    """A later row for the same piece supersedes this one only if they share it."""


class RowReader:
    def __init__(
        self, columns: Columns, options: ImportOptions, delimiter: str | None, note: Note
    ) -> None:
        self._columns = columns
        self._options = options
        self._note = note
        self._fields = model_fields(options.feedback_type)
        self._has_parts = len(columns.fields) > len(self._fields)
        hinted_mark = "," if delimiter == ";" else "."
        self._numbers = NumberFormat(
            options.decimal_mark or hinted_mark, bool(options.decimal_mark)
        )
        self._times = TimeFormat(options.date_format, options.zone)
        self._own_readers: dict[str, Callable[[Any], Any]] = {
            **({} if options.evaluator else {"actor": read_actor}),
            **dict.fromkeys(TARGET, read_target),
            **dict.fromkeys(columns.keys, read_id),
            **dict.fromkeys(columns.sources, as_text),
            "timestamp": self._read_time,
        }

    def read_cells(self, row: Row) -> Entry:
        entry = Entry(row, {}, {}, {}, {})
        if row.fault:
            entry.causes[""] = row.fault
            return entry
        for name, cell in row.cells.items():
            try:
                if (read := self._own_readers.get(name)) and (value := read(cell)):
                    entry.own[name] = value
                if (field := self._columns.fields.get(name)) and not is_gap(field, cell):
                    value = entry.values[name] = read_field(field, cell, self._numbers)
                    if field.data_type == "TEXT" and value in GAPS:
                        self._note(
                            f"Kept {value} as text in the column {row.headers[name]}; "
                            f"if it stands for an empty cell, give --na {value}"
                        )
            except InvalidValue as error:
                entry.causes[name] = f"{_shown(cell)} {error}"
        self._check_own(entry)
        return entry

    def finish(self, entry: Entry) -> GoodRow | None:
        """None if the entry has causes, perhaps new ones."""
        judgement = None if entry.row.fault else self._validate(entry)
        if judgement is None or entry.causes:
            return None
        try:
            return self._good_row(judgement, entry)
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

    def _validate(self, entry: Entry) -> BaseModel | None:
        values = _nested(entry.values) if self._has_parts else entry.values
        for name in fill_required(self._fields, values):
            entry.causes.setdefault(name, "it is empty, and the type requires it; fill it in")
        try:
            return self._options.feedback_type.model_validate(
                values, strict=False, by_alias=False, by_name=True
            )
        except ValidationError as error:
            for detail in error.errors(include_input=False):
                path = ".".join(map(str, detail["loc"]))
                name = path if path in entry.values or path in entry.causes else path.split(".")[0]
                cells = entry.origins.get(name, entry.row).cells
                given = f"{_shown(cells[name])} is refused: " if name in cells else ""
                entry.causes.setdefault(name, given + detail["msg"])
        except Exception as error:
            entry.causes.setdefault("", f"the type's own validator failed: {describe(error)}")
        return None

    def _good_row(self, judgement: BaseModel, entry: Entry) -> GoodRow:
        options, own = self._options, entry.own
        trace_id, span_id, session_id = map(own.get, TARGET)
        keys, sources = self._columns.keys, self._columns.sources
        key = _joined([own.get(part, "") for part in keys]) if len(keys) > 1 else own.get("key")
        source = {sources[s]: own[s] for s in sources if s in own} if sources else None
        rows = entry.rows - entry.superseded
        if options.evaluator:
            evaluator, version = options.evaluator
            drafted = draft_verdict(
                Verdict(value=judgement, evaluator=evaluator, version=version),
                key=key,
                trace_id=trace_id,
                span_id=span_id,
                session_id=session_id,
                timestamp=own.get("timestamp"),
                source=source,
            )
            return GoodRow(drafted, rows, repr(drafted.identity.target))
        actor = own.get("actor") or options.actor or ""
        piece = identify(
            options.workspace_id, options.feedback_type, actor, trace_id, span_id, session_id, key
        )
        drafted = draft(piece, judgement, own.get("timestamp"), source)
        variant = str(entry.row.line) if self.is_anonymous(entry) else ""
        return GoodRow(drafted, rows, variant)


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
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
