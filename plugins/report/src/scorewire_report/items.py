"""What is shown beside an item: a link to its trace, and its row in the user's own table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from urllib.parse import quote

import polars as pl

from scorewire import InvalidValue
from scorewire.cli import read_table
from scorewire_report.data import Data
from scorewire_report.ids import IDS, canonical
from scorewire_report.ratings import Ratings

Path = str | os.PathLike[str]
_Ids = Mapping[str, str | None]

_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_HEADERS = dict(zip(("trace_id", "span_id", "session_id", "key"), IDS, strict=True))


class TraceLinks:
    def __init__(self, template: str | None) -> None:
        self._template = (template or "").strip()
        self._needs = set(_PLACEHOLDER.findall(self._template))
        is_web = self._template.lower().startswith(("http://", "https://"))
        if template is not None and not (is_web and self._needs and self._needs <= {*IDS[:3]}):
            raise InvalidValue(
                "the trace URL must start with https:// or http:// and hold {trace_id}, {span_id} "
                "or {session_id}, as in https://example.com/traces/{trace_id}"
            )

    def check(self, ids: pl.DataFrame) -> None:
        if self._needs and len(ids) and ids.drop_nulls(list(self._needs)).is_empty():
            known = [f"{{{name}}}" for name in IDS[:3] if ids[name].is_not_null().any()]
            needed = " and a ".join(sorted(self._needs))
            raise InvalidValue(
                f"the trace URL would link nothing: no score has a {needed}; "
                + (f"use {' or '.join(known)}" if known else "leave it out")
            )

    def to(self, ids: _Ids) -> str | None:
        """None without a template, or if the item lacks an id that the template needs."""
        if not self._template or not all(ids[name] for name in self._needs):
            return None
        return _PLACEHOLDER.sub(lambda name: quote(ids[name[1]] or "", safe=""), self._template)


class ItemTable:
    """A row is an item's if they agree on every id that both have, and have one in common."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._rows = [] if path is None else list(read_table(os.fspath(path)))
        headers = list(dict.fromkeys(header for row in self._rows for header in row))
        sources = _HEADERS if "key" in headers else _HEADERS | {"subject": "subject"}
        sources = {header: name for header, name in sources.items() if header in headers}
        if path is not None and not sources:
            raise InvalidValue(
                f"{os.fspath(path)} does not say which item a row is about; "
                "give it rows, and a column trace_id, span_id, session_id or key"
            )
        self.columns = [header for header in headers if header not in sources]
        given = [{name: row.get(header) for header, name in sources.items()} for row in self._rows]
        self._ids = canonical(pl.DataFrame(given, dict.fromkeys(IDS, pl.String))).to_dicts()
        self._by_pattern: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for number, ids in enumerate(self._ids):
            self._by_pattern[tuple(name for name in IDS if ids[name])].append(number)
        self._indexes: dict[object, dict[object, dict[str, str]]] = {}

    def check(self, ids: pl.DataFrame) -> None:
        if self._path and len(ids) and not any(map(self.of, ids.iter_rows(named=True))):
            raise InvalidValue(
                f"{os.fspath(self._path)} has nothing to show for any scored item; it needs the "
                "scores' trace_id, span_id, session_id or key, and other columns beside them"
            )

    def of(self, ids: _Ids) -> dict[str, str]:
        """Takes canonical ids. A row that shares more ids overrides one that shares fewer."""
        shared = {one: tuple(name for name in one if ids[name]) for one in self._by_pattern}
        found: dict[str, str] = {}
        for pattern, names in sorted(shared.items(), key=lambda both: len(both[1])):
            if names:
                found |= self._index(pattern, names).get(tuple(ids[name] for name in names), {})
        return {header: found[header] for header in self.columns if header in found}

    def _index(
        self, pattern: tuple[str, ...], names: tuple[str, ...]
    ) -> dict[object, dict[str, str]]:
        """Where several rows have the same ids, only the cells that they agree on are kept."""
        if (pattern, names) not in self._indexes:
            index = self._indexes[pattern, names] = {}
            for number in self._by_pattern[pattern]:
                key, row = tuple(self._ids[number][name] for name in names), self._rows[number]
                cells = index.get(key, row).items()
                index[key] = {head: cell for head, cell in cells if cell and cell == row.get(head)}
        return self._indexes[pattern, names]


class Items:
    def __init__(self, ratings: Ratings, links: TraceLinks, table: ItemTable) -> None:
        self._ratings, self._links, self._table = ratings, links, table
        links.check(ratings.canonical_ids)
        table.check(ratings.canonical_ids)

    def describe(self, places: Iterable[int]) -> Data:
        """One item, from the places of scores on it. Each id is the first that one of them has."""
        places = list(places)
        canonical_ids = [self._ratings.canonical_ids.row(place, named=True) for place in places]
        stored = [
            {name: text if known[name] else None for name, text in self._ratings.ids(place).items()}
            for place, known in zip(places, canonical_ids, strict=True)
        ]
        ids = _merged(stored)
        return ids | {"url": self._links.to(ids), "item": self._table.of(_merged(canonical_ids))}


def _merged(several: list[dict[str, str | None]]) -> dict[str, str | None]:
    return {name: next(filter(None, (ids[name] for ids in several)), None) for name in IDS}
