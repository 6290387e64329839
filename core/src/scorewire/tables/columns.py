"""Which header of a file feeds which field, part of the target or source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel

from scorewire.errors import InvalidFile, InvalidValue
from scorewire.mapping.fields import ModelField, model_fields
from scorewire.tables.cells import is_filled
from scorewire.tables.options import ImportOptions
from scorewire.tables.paths import follow
from scorewire.tables.records import Note, Record, Table, loosely

TARGET = ("trace_id", "span_id", "session_id")
# No field's name has a space.
_LONG_FIELD, _LONG_VALUE = "long field", "long value"
_MAX_NAMED = 100
_MAX_HEADER = 1000


class Row(NamedTuple):
    """A record's filled cells, by the name of what they feed."""

    line: int
    cells: dict[str, Any]
    headers: Mapping[str, str]
    fault: str | None = None
    field: str | None = None
    """The one that a row of a long file is about."""


class _Layout(NamedTuple):
    """Where the records with the same headers hold each column."""

    positions: dict[str, int]
    paths: list[tuple[str, int, str]]
    """A column, the position of the cell that it lies inside, and the steps that lead to it."""
    headers: dict[str, str]


class Columns:
    def __init__(self, options: ImportOptions, note: Note) -> None:
        self._note = note
        self.fields = dict(_fields_by_path(options.feedback_type))
        self.unused: dict[str, None] = {}
        """The headers that feed nothing, in order."""
        self._options = options
        own = [*([] if options.evaluator else ["actor"]), *TARGET, "key", "timestamp"]
        spellings = {name: [name] for name in own}
        for path, field in self.fields.items():
            parent = path.removesuffix(field.name)
            names = (field.name, *field.aliases, *field.alias_paths)
            spellings[path] = [parent + name for name in names]
        if unknown := [name for name in options.renamed if name not in spellings]:
            raise InvalidValue(
                f"there is no column {unknown[0]!r} to fill; in NAME=HEADER, "
                f"NAME is one of {', '.join(spellings)}"
            )
        keys = {f"key {n}": header for n, header in enumerate(options.renamed.get("key", [])[1:])}
        self.keys = ["key", *keys]
        self.sources = {f"source {name}": name for name in options.sources}
        self._asked = {
            **{name: given[0 if name == "key" else -1] for name, given in options.renamed.items()},
            **keys,
            **dict(zip(self.sources, options.sources.values(), strict=True)),
            **dict(zip((_LONG_FIELD, _LONG_VALUE), options.long or (), strict=False)),
        }
        self._spellings = spellings | {name: [header] for name, header in self._asked.items()}
        self._paths = [
            (name, path)
            for name, texts in self._spellings.items()
            for path in texts
            if "." in path and (path != name or name in self._asked)
        ]
        self._exact: dict[str, list[str]] = defaultdict(list)
        self._loose: dict[str, list[str]] = defaultdict(list)
        for name, texts in self._spellings.items():
            for text in set(texts):
                self._exact[text].append(name)
            for text in set(map(loosely, texts)):
                self._loose[text].append(name)
        self._found: set[str] = set()
        self._seen: dict[str, None] = {}
        self._names_of = lru_cache(maxsize=1024)(self._match)

    def count_known(self, cells: Sequence[str]) -> int:
        known = {*self._loose, *(loosely(path.partition(".")[0]) for _, path in self._paths)}
        return len({loosely(cell) for cell in set(cells) if len(cell) < _MAX_HEADER} & known)

    def rows(self, table: Table) -> Iterator[Row]:
        """Raises `InvalidFile` for a missing column, in one message and not one for each row."""
        locate = lru_cache(maxsize=64)(self._locate)
        if table.headers is not None:
            found = locate(table.headers).headers.keys()
            self._require_columns(found, fields=not self._options.long, every_row=True)
        for record in table.records:
            if record.fault:
                yield Row(record.line, {}, {}, record.fault)
                continue
            if table.headers is None and sum(map(len, record.headers)) > 10 * _MAX_HEADER:
                locate.cache_clear()  # it would keep them
            if row := self._row(record, locate(record.headers)):
                yield row
        if self._seen:
            self._require_columns(self._found, fields=True, every_row=False)

    def _row(self, record: Record, layout: _Layout) -> Row | None:
        fields, headers = self.fields, layout.headers
        cells = {name: record.cells[at] for name, at in layout.positions.items()}
        for name, at, steps in layout.paths:
            try:
                cell = follow(record.cells[at], headers[name], steps, self._note)
            except InvalidValue as error:
                cell = error
            if cell != "":
                cells[name] = cell
                self._found.add(name)
        field = None
        if self._options.long:
            label = "" if (named := cells.pop(_LONG_FIELD, None)) is None else str(named).strip()
            if not label:
                fault = f"its {self._options.long[0]} is empty; name a field there"
                return Row(record.line, {}, {}, fault)
            field = next((name for name in self._names_of(label) if name in self.fields), None)
            self._meet(label, used=field is not None)
            if field is None:
                return None
            self._found.add(field)
            headers = {**headers, field: self._options.long[1]}
            if (value := cells.pop(_LONG_VALUE, "")) != "":
                cells[field] = value
        cells = {
            name: cell
            for name, cell in cells.items()
            if cell or (is_filled(fields[name], cell) if name in fields else cell not in (None, ""))
        }
        if self._options.missing:
            cells = {name: cell for name, cell in cells.items() if not self._is_gap(name, cell)}
        return Row(record.line, cells, headers, None, field)

    def _is_gap(self, name: str, cell: Any) -> bool:
        text = str(cell).strip()
        if (field := self.fields.get(name)) and text in (*field.categories, *field.non_answers):
            return False
        return not self._options.missing.isdisjoint((text, text.removesuffix(".0")))

    def _locate(self, headers: tuple[str, ...]) -> _Layout:
        positions: dict[str, int] = {}
        inside: list[tuple[str, int, str]] = []
        found: dict[str, str] = {}
        for position, header in enumerate(headers):
            names = self._names_of(header.strip()) if len(header) < _MAX_HEADER else []
            if _LONG_FIELD in names or _LONG_VALUE in names:
                names = [name for name in names if name in self._asked and name not in self.fields]
            for name in names:
                if name in positions:
                    raise InvalidFile(
                        f"the columns {headers[positions[name]]!r} and {header!r} are both "
                        f"{name}; rename or remove one"
                    )
                positions[name] = position
            paths = {name: path for name, path in self._paths if path.startswith(f"{header}.")}
            inside += [(name, position, path[len(header) + 1 :]) for name, path in paths.items()]
            found |= paths
            self._meet(header, used=bool(names or paths))
        self._found.update(positions)
        found |= {name: headers[position] for name, position in positions.items()}
        return _Layout(positions, [path for path in inside if path[0] not in positions], found)

    def _match(self, header: str) -> list[str]:
        """An exact spelling wins over a loose one, but a source takes no column from another."""
        loose = self._loose.get(loosely(header), [])
        names = [name for name in self._exact.get(header, []) if name not in self.sources]
        if not names:
            names = [name for name in loose if name not in self.sources]
            if len({self._spellings[name][0] for name in names}) > 1:
                raise InvalidFile(
                    f"the column {header!r} may be {' or '.join(names)}; spell it exactly"
                )
        return names + [name for name in loose if name in self.sources]

    def _meet(self, header: str, *, used: bool) -> None:
        for listed in [self._seen] if used else [self._seen, self.unused]:
            if header and len(listed) < _MAX_NAMED:
                listed[header[:_MAX_HEADER]] = None

    def _require_columns(self, present: Set[str], *, fields: bool, every_row: bool) -> None:
        """Where rows have columns of their own, `every_row` is false and each tells its lacks."""
        found = {*present, *(name.partition(".")[0] for name in present)}
        needed = [name for name in self._asked if fields or name not in self.fields]
        if fields and every_row:
            needed += [f.name for f in model_fields(self._options.feedback_type) if f.required]
        if missing := [name for name in needed if name not in found]:
            lacks = ", ".join(dict.fromkeys(self._spellings[name][0] for name in missing))
            option, _, name = missing[0].partition(" ")
            cures = {
                "long": "--long FIELD_COLUMN=VALUE_COLUMN",
                "source": f"--source {name}=HEADER",
            }
            cure = cures[option] if name and option in cures else f"--column {option}=HEADER"
        elif fields and found.isdisjoint(self.fields):
            lacks, cure = "for any of the type's fields", "--column FIELD=HEADER"
        elif not every_row:
            return
        elif not ("actor" in found or self._options.actor or self._options.evaluator):
            lacks, cure = "actor", "--column actor=HEADER, or give --actor NAME"
        elif found.isdisjoint(("trace_id", "session_id")):
            lacks, cure = "trace_id or session_id", "--column session_id=HEADER"
        else:
            return
        has = ", ".join(self._seen)[:500]
        if not every_row and not self._options.jq:
            cure += ", or reshape the rows with --jq"
        raise InvalidFile(f"the file has no column {lacks} (it has: {has}); name one with {cure}")


def _fields_by_path(
    model: type[BaseModel], prefix: str = "", outer: tuple[type, ...] = ()
) -> Iterator[tuple[str, ModelField]]:
    """A scored model's own fields may have columns too, such as `rubric.clarity`."""
    for field in model_fields(model):
        yield prefix + field.name, field
        if field.nested and field.nested not in outer:
            yield from _fields_by_path(field.nested, f"{prefix}{field.name}.", (*outer, model))
