"""The filters of `find`, `rows`, `remove` and `erase`, and the SQL that they become."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias, TypedDict, TypeVar
from unicodedata import normalize
from uuid import UUID

from pydantic import BaseModel

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import (
    checked_name,
    checked_text,
    checked_timestamp,
    target_as_given,
    trace_text,
)
from scorewire.mapping.fields import type_name_of
from scorewire.storage.dialect import Query
from scorewire.workspace.database import Database, marks
from scorewire.workspace.hashes import hash_of, source_hash
from scorewire.workspace.rows import stored_time

One = TypeVar("One")
Some: TypeAlias = One | Sequence[One] | Set[One]


class Filters(TypedDict, total=False):
    """All that are given must match, and any value of a list does. `until` is exclusive."""

    actor: Some[str]
    evaluator: Some[str]
    version: Some[str]
    type_name: Some[str | type[BaseModel]]
    name: Some[str]
    trace_id: Some[str | int | UUID]
    session_id: Some[str | UUID]
    source: Mapping[str, Some[str]]
    since: datetime
    until: datetime


# In the order in which their indexes are preferred.
_HASHED = {
    "trace_id": "trace",
    "session_id": "session",
    "actor": "actor",
    "evaluator": "evaluator",
    "version": "version",
}


class Where(NamedTuple):
    hashes: list[tuple[str, list[int | None]]]
    """A hashed part, and the hashes that it may have."""
    source: list[list[str]]
    """For each key, the hashes of which one must be there."""
    names: list[str]
    types: list[str]
    since: datetime | None
    until: datetime | None

    @classmethod
    def of(cls, filters: Mapping[str, Any]) -> "Where":
        if unknown := filters.keys() - Filters.__annotations__.keys():
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"there is no filter {min(unknown)!r}; use {known}")
        given = {name: _values(name, value) for name, value in filters.items()}
        hashes = [
            (part, _hashes(name, given[name])) for name, part in _HASHED.items() if name in given
        ]
        source = []
        for key, values in _source_pairs(filters["source"]) if "source" in filters else ():
            if key == "actor":  # where a person's scores show it
                hashes.append(("actor", _hashes("actor", values)))
            else:
                source.append([source_hash(key, checked_text(each, key)) for each in values])
        types = [type_name_of(t) if isinstance(t, type) else t for t in given.get("type_name", ())]
        return cls(
            hashes,
            source,
            _spellings("name", given.get("name", ())),
            _spellings("type_name", types),
            checked_timestamp(filters.get("since"), "since"),
            checked_timestamp(filters.get("until"), "until"),
        )

    @classmethod
    def to_take_back(cls, filters: Mapping[str, Any]) -> "Where":
        if not filters:
            raise InvalidValue("name what is to go with at least one filter, such as actor")
        return cls.of(filters)

    def conditions(self, changing: str = "j") -> Query:
        """On the judgement `j`. What an edit can change is read from the table `changing`."""
        parts: list[str] = []
        values: list[Any] = []
        for part, (first, *others) in self.hashes:
            # Binding one lets lookups share a prepared statement. A list may be too long to bind.
            listed = ",".join(["?", *map(str, others)])
            parts.append(f"{'j' if part == 'trace' else changing}.{part}_hash IN ({listed})")
            values.append(first)
        for hashes in self.source:
            parts.append(" OR ".join([f"{changing}.source_hashes LIKE ?"] * len(hashes)))
            values += [f"%{each}%" for each in hashes]
        if self.types:
            within = "j.type_name = ? OR (j.type_name > ? AND j.type_name < ?)"
            parts.append(" OR ".join([within] * len(self.types)))
            values += [bound for name in self.types for bound in (name, f"{name}.", f"{name}/")]
        if self.names:
            parts.append(
                "EXISTS (SELECT 1 FROM score_states AS named INDEXED BY scores_by_judgement"
                " WHERE named.judgement = j.number AND named.workspace = j.workspace"
                f" AND named.name IN ({marks(self.names)}))"
            )
            values += self.names
        for comparison, time in (("j.timestamp >= ?", self.since), ("j.timestamp < ?", self.until)):
            if time:
                parts.append(comparison)
                values.append(stored_time(time))
        return "".join(f" AND ({part})" for part in parts), values

    def judgements(self, database: Database, *, with_scores: bool) -> tuple[str, str, list[Any]]:
        """The tables, conditions and values for the matching judgements `j`, by the best index.

        `with_scores` says that a judgement which has no score may be left out.
        """
        workspace = database.workspace_id
        conditions, values = self.conditions()
        indexed = next((part for part, _ in self.hashes), None)
        if not indexed and with_scores and (prefixes := self.names or self.types):
            start = database.storage.words["name_start"]
            named = (
                "SELECT DISTINCT workspace, judgement FROM score_states INDEXED BY scores_by_name"
                f" WHERE workspace = ? AND {start} >= ? AND {start} < ?"
            )
            # Short enough to fit the index even if PostgreSQL has to escape every character.
            starts = [prefix.partition("\0")[0][:99] for prefix in prefixes]
            return (
                f"({' UNION '.join([named] * len(starts))}) AS found CROSS JOIN judgements AS j",
                f"j.workspace = found.workspace AND j.number = found.judgement{conditions}",
                [*(v for s in starts for v in (workspace, s, f"{s}\U0010ffff")), *values],
            )
        index = f"INDEXED BY judgements_by_{indexed}" if indexed else ""
        if not indexed and (self.since or self.until):
            index = "/* INDEXED BY judgements_by_time */"  # in a comment, since SQLite lacks it
        return f"judgements AS j {index}", f"j.workspace = ?{conditions}", [workspace, *values]


def _values(name: str, given: Any) -> list[Any]:
    """A missing user id must never mean everyone."""
    values = list(given) if isinstance(given, list | tuple | Set) else [given]
    if not values or any(
        value is None or value == {} or (isinstance(value, str) and not value.strip())
        for value in values
    ):
        raise InvalidValue(f"the filter {name} is empty; give it a value, or leave it out")
    return values


def _source_pairs(source: Any) -> list[tuple[str, list[Any]]]:
    if not isinstance(source, Mapping):
        raise InvalidValue('the filter source must be a mapping, such as {"model": "a"}')
    return [
        (checked_name(key, "a source key"), _values(f"source[{key!r}]", value))
        for key, value in source.items()
    ]


def _hashes(name: str, values: list[Any]) -> list[int | None]:
    if name == "trace_id":
        values = [spelling for value in values for spelling in _trace_spellings(value)]
    return [hash_of(checked_name(value, name)) for value in values]


def _trace_spellings(trace_id: Any) -> set[str | None]:
    spellings = {target_as_given(trace_text(trace_id), None, None)[0]}
    with suppress(InvalidValue):  # the oldest feedback has a traceparent stored whole
        spellings.add(target_as_given(trace_id, None, None)[0])
    return spellings


def _spellings(what: str, values: Sequence[Any]) -> list[str]:
    texts = [checked_name(value, what) for value in values]
    return sorted({each for t in texts for each in (t, normalize("NFC", t), normalize("NFD", t))})
