"""Which scores a result is about, and which of people's go with which of the judges'."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from scorewire import InvalidValue, ScoreDataType, Workspace, score_configs
from scorewire_report.data import NO_BOUNDS, Bounds, Scale
from scorewire_report.ratings import ABSENT, Ratings, Series

_SCALES: dict[ScoreDataType, Scale] = {
    "BOOLEAN": "yes or no",
    "CATEGORICAL": "categories",
    "TEXT": "text",
}


class Scored(NamedTuple):
    """One thing that was scored, on one scale. The tables are parts of `Ratings.frame`."""

    name: str
    data_type: ScoreDataType
    bounds: Bounds
    people: pl.DataFrame
    judges: dict[Series, pl.DataFrame]
    """Oldest first."""

    def scale(self, *values: pl.Series) -> Scale:
        if self.data_type in _SCALES:
            return _SCALES[self.data_type]
        return "whole numbers" if all((one == one.floor()).all() for one in values) else "numbers"

    def ends(self, *tables: pl.DataFrame) -> tuple[float, float]:
        """The ends of the scale, or else the least and the greatest value in the tables."""
        if self.data_type != "NUMERIC":
            return 0, 1
        values = [table["value"].to_numpy() for table in tables]
        known = np.concatenate([*values, [end for end in self.bounds if end is not None]])
        return float(known.min()), float(known.max())


class Selection:
    """A workspace's scores, narrowed by filters.

    No score has both an actor and an evaluator, so each of those filters is kept to its own side.
    """

    def __init__(
        self,
        workspace: Workspace,
        spool: IO[bytes],
        where: Mapping[str, Any],
        pair: Mapping[str, str | Collection[str]],
        keys: Collection[str],
    ) -> None:
        where = dict(where)
        self.filters = {key: _as_text(value) for key, value in where.items()}
        self._partners = {name: _listed(judges) for name, judges in pair.items()}
        self._wanted: dict[str, list[str]] = {
            key: _listed(where.pop(key), key)
            for key in ("name", "actor", "evaluator", "version")
            if key in where
        }
        if "trace_id" in where:  # MLflow's spelling pairs with the plain one
            traces = [trace.removeprefix("tr-") for trace in _listed(where["trace_id"], "trace_id")]
            where["trace_id"] = [prefix + trace for trace in traces for prefix in ("", "tr-")]
        given = where.pop("source") if where.get("source") else {}  # `rows` refuses an empty one
        source = {f"source.{key}": _listed(values, key) for key, values in given.items()}
        self._types = [""]
        if pair and "type_name" in where:  # a judge's score may be of another type
            self._types = [f"{name}." for name in _listed(where.pop("type_name"), "type_name")]

        self.ratings = Ratings(workspace.rows_sync(**where), spool, {*keys, *source})
        frame = self.ratings.frame
        for key in {*keys, *source}:
            if key.startswith("source.") and frame[key].is_null().all():
                _check_source_key(key, workspace.rows_sync(**where))
            frame = _with_inherited(frame, key)
        for key, values in source.items():
            found = frame[key].drop_nulls().unique()
            check_spelling(f"no score has a {key.removeprefix('source.')}", values, found)
            frame = frame.filter(pl.col(key).is_in(values))
        self.frame = frame
        parts = frame.drop(key for key in source if key not in keys).partition_by("series")
        tables = defaultdict(list)
        for part in parts:
            tables[self.ratings.series[part["series"][0]]].append(part)
        self.tables = _with_known_bounds({one: _joined(some) for one, some in tables.items()})
        """Each series, including those that the filters on names, people and judges leave out."""
        self._check_filters()

    def scores(self) -> list[Scored]:
        """In the order of their names."""
        judges: dict[Series, list[Series]] = {
            series: []
            for series in self.tables
            if not series.judge and self._is_chosen(series.name)
        }
        for judge in self.tables:
            for people in self._counterparts(judge) if self._is_wanted_judge(judge) else ():
                judges.setdefault(people, []).append(judge)
        scores = [
            Scored(
                *people[:3],
                self._people(people),
                {judge: self.tables[judge] for judge in self._oldest_first(its)},
            )
            for people, its in judges.items()
        ]
        return sorted(
            (score for score in scores if score.judges or len(score.people)),
            key=lambda score: (
                naturally(score.name),
                score.data_type,
                naturally(str(score.bounds)),
            ),
        )

    def narrowed(self, condition: pl.Expr) -> "Selection":
        """With only some rows of each table."""
        narrowed = copy(self)
        tables = {series: table.filter(condition) for series, table in self.tables.items()}
        narrowed.tables = {series: table for series, table in tables.items() if len(table)}
        return narrowed

    def _people(self, series: Series) -> pl.DataFrame:
        table = self.tables.get(series, next(iter(self.tables.values())).clear())
        if wanted := self._wanted.get("actor"):
            codes = [code for code, actor in enumerate(self.ratings.actors) if actor in wanted]
            return table.filter(pl.col("rater").is_in(codes))
        return table

    def _counterparts(self, judge: Series) -> Iterator[Series]:
        """People's series that a judge's goes with, whether or not people have rated anything."""
        own = judge._replace(judge=None)
        names = [name for name, partners in self._partners.items() if judge.name in partners]
        for name in filter(self._is_chosen, names):
            # A pair that was asked for holds across scales, if people used only one.
            theirs = [s for s in self.tables if s[:2] == (name, judge.data_type) and not s.judge]
            yield theirs[0] if len(theirs) == 1 else own._replace(name=name)
        if (
            (not names or own in self.tables)
            and own.name not in names
            and self._is_chosen(own.name)
        ):
            yield own

    def _is_chosen(self, name: str) -> bool:
        return name in self._wanted.get("name", [name]) and f"{name}.".startswith((*self._types,))

    def _is_wanted_judge(self, series: Series) -> bool:
        return series.judge is not None and all(
            value in self._wanted.get(key, [value]) for key, value in series.judge._asdict().items()
        )

    def _oldest_first(self, judges: list[Series]) -> list[Series]:
        """Versions that differ only in numbers go by those, and others by their first score."""

        def began(series: Series) -> tuple[float, int]:
            first = pl.col("time", "row").min()
            time, row = self.tables[series].select(first).row(0)
            return time, row

        names = {series: series.judge for series in sorted(judges, key=began) if series.judge}
        ordered: list[Series] = []
        for evaluator in dict.fromkeys(judge.evaluator for judge in names.values()):
            versions = {s: j.version or "" for s, j in names.items() if j.evaluator == evaluator}
            patterns = {re.sub(r"\d+(\.\d+)*", "0", version) for version in versions.values()}
            by_number = sorted(versions, key=lambda series: naturally(versions[series]))
            ordered += by_number if len(patterns) == 1 else versions
        return ordered

    def _check_filters(self) -> None:
        """A misspelt name would otherwise look like a judge that nobody has checked."""
        by_people = {series.name for series in self.tables if not series.judge}
        by_judges = {series.name for series in self.tables if series.judge}
        wanted = defaultdict(list, self._wanted)
        check_spelling("nobody has given a score", wanted["name"], by_people | by_judges)
        for name, others in self._partners.items():
            check_spelling("no person has given a score", [name], by_people)
            check_spelling("no judge has given a score", others, by_judges)
        judges = {series.judge for series in self.tables if series.judge}
        check_spelling("there is no evaluator", wanted["evaluator"], {j.evaluator for j in judges})
        versions = {j.version for j in judges if j.evaluator in (wanted["evaluator"] or j[:1])}
        check_spelling("there is no version", wanted["version"], versions)
        check_spelling("there is no actor", wanted["actor"], self.ratings.actors)


@contextmanager
def selected(
    workspace: Workspace,
    where: Mapping[str, Any],
    pair: Mapping[str, str | Collection[str]] | None = None,
    keys: Collection[str] = (),
) -> Iterator[Selection]:
    # Whatever overflows or divides by zero is reported as undefined.
    with TemporaryFile() as spool, np.errstate(all="ignore"):
        yield Selection(workspace, spool, where, pair or {}, keys)


def latest(table: pl.DataFrame) -> pl.DataFrame:
    """Each rater's last score of each item, in the order of the items."""
    is_last = (pl.col("item", "rater") != pl.col("item", "rater").shift(-1)).fill_null(True)
    return table.sort("item", "rater", "row").filter(pl.any_horizontal(is_last))


def newest(judges: Iterable[Series]) -> list[Series]:
    """Each evaluator's last version, from a list that has the oldest first."""
    return [*{(one.judge and one.judge.evaluator, one.name): one for one in judges}.values()]


def naturally(name: str) -> str:
    """Puts q2 before q10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def check_spelling(
    problem: str,
    wanted: Iterable[str],
    found: Iterable[str | None],
    cure: str = "check the spelling and the filters",
) -> None:
    for name in wanted:
        if name not in (found := set(found)):
            others = ", ".join(sorted(filter(None, found))[:20]) or "none"
            raise InvalidValue(f"{problem} named {name!r} (found: {others}); {cure}")


def _check_source_key(key: str, rows: Iterable[Mapping[str, Any]]) -> None:
    columns = {column for row in rows for column in row if column.startswith("source.")}
    keys = (column.removeprefix("source.") for column in columns)
    check_spelling("there is no source key", [key.removeprefix("source.")], keys)


def _with_inherited(frame: pl.DataFrame, key: str) -> pl.DataFrame:
    """A score that lacks the key, as a sheet's label does, takes its item's or its target's."""
    for column in ("item", "target"):
        if frame[key].has_nulls():
            known = frame.select(column, inherited=key).drop_nulls().unique()
            known = known.filter(pl.col(column).is_unique(), pl.col(column) != ABSENT)
            frame = frame.join(known, on=column, how="left", maintain_order="left")
            frame = frame.with_columns(pl.coalesce(key, "inherited")).drop("inherited")
    return frame


def _with_known_bounds(tables: dict[Series, pl.DataFrame]) -> dict[Series, pl.DataFrame]:
    """Scores with no bounds, as recorded ones, are on their name's scale if it has only one.

    They stay apart if the same raters' other scores have bounds that they do not fit.
    """
    scales: dict[object, set[Bounds]] = defaultdict(set)
    for series in tables:
        scales[series[:2]] |= {series.bounds} - {NO_BOUNDS}
    merged = defaultdict(list)
    for series, table in tables.items():
        if series.bounds == NO_BOUNDS and len(scales[series[:2]]) == 1:
            [(low, high)] = scales[series[:2]]
            bounded = series._replace(bounds=(low, high))
            ends = -math.inf if low is None else low, math.inf if high is None else high
            if bounded not in tables or table["value"].is_between(*ends).all():
                series = bounded
        merged[series].append(table)
    return {series: _joined(some) for series, some in merged.items()}


def _joined(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return tables[0] if len(tables) == 1 else pl.concat(tables).sort("row")


def _as_text(value: Any) -> str:
    if isinstance(value, type):
        return next((config.type_name for config in score_configs(value)), value.__name__)
    if isinstance(value, int):  # a trace's id
        return f"{value:032x}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_as_text(one)}" for key, one in value.items())
    if isinstance(value, Collection) and not isinstance(value, str):
        return ", ".join(map(_as_text, value))
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _listed(given: Any, name: str = "pair") -> list[str]:
    is_many = isinstance(given, Collection) and not isinstance(given, str)
    values = list(given) if is_many else [given]
    if not values or None in values:  # a missing user id must never mean everyone
        raise InvalidValue(f"the filter {name} is empty; give it a value, or leave it out")
    return list(
        dict.fromkeys(_as_text(v) if name in ("type_name", "trace_id") else str(v) for v in values)
    )
