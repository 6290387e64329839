"""A workspace's scores as a table of numbers. Their text waits in a temporary file until shown."""

import marshal
import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import count, groupby, islice
from operator import itemgetter
from sys import intern
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from scorewire import ScoreDataType
from scorewire_report.data import Bounds, Data
from scorewire_report.ids import IDS, canonical

ABSENT = 0
"""The code of a target or subject that a score does not have."""

_CHUNK = 256
"""Rows are packed a few at a time, while they are still in the processor's cache."""
_series_of = itemgetter("name", "data_type", "evaluator", "version", "minimum", "maximum")
_ids_of = itemgetter(*IDS)


class Judge(NamedTuple):
    evaluator: str
    version: str | None


class Series(NamedTuple):
    """The scores of one name and scale, from one judge or, with None, from all people."""

    name: str
    data_type: ScoreDataType
    bounds: Bounds
    judge: Judge | None


class Ratings:
    """`frame` has a row for each score, in order of last change.

    An item is a target and a subject, and the target is a trace and span, or else a session. They
    are coded in the order of their ids, so that the order of the scores changes no figure.
    """

    def __init__(self, rows: Iterable[Data], spool: IO[bytes], keys: Collection[str] = ()) -> None:
        """Each of `keys`, such as `source.model`, becomes a column of text."""
        self._spool = spool
        self._chunks = [0]
        """Where each chunk's texts start in the spool, and where the last one's end."""
        series, places, actors, categories = _coder(), _coder(), _coder(), _coder()
        codes = {"series": array("i"), "place": array("i"), "rater": array("i")}
        numbers = {"value": array("d"), "time": array("d")}
        groups: dict[str, list[str | None]] = {key: [] for key in keys}
        rows = iter(rows)
        while chunk := list(islice(rows, _CHUNK)):
            codes["series"].fromlist([*map(series.__getitem__, map(_series_of, chunk))])
            codes["place"].fromlist([*map(places.__getitem__, map(_ids_of, chunk))])
            codes["rater"].fromlist([actors[row["actor"]] for row in chunk])
            numbers["value"].fromlist(_values(chunk, categories))
            numbers["time"].fromlist([row["timestamp"].timestamp() for row in chunk])
            for key, values in groups.items():
                values += [(text := row.get(key)) and intern(text) for row in chunk]
            self._chunks.append(self._chunks[-1] + spool.write(marshal.dumps(_texts(chunk))))
        self.actors: list[str | None] = list(actors)
        self._categories: list[str] = list(categories)
        ids = {name: [place[n] for place in places] for n, name in enumerate(IDS)}
        self._ids = pl.DataFrame(ids, dict.fromkeys(IDS, pl.String))
        self.canonical_ids = canonical(self._ids)
        """By place, which is a score's ids as they were stored."""
        self.series = [
            Series(name, kind, (low, high), None if by is None else Judge(by, version))
            for name, kind, by, version, low, high in series
        ]
        """By the code in the column `series`."""
        columns = {name: pl.Series(np.array(one)) for name, one in codes.items()}
        columns |= {name: pl.Series(np.array(one)) for name, one in numbers.items()}
        columns |= {key: pl.Series(values, dtype=pl.String) for key, values in groups.items()}
        frame = pl.DataFrame(columns).with_row_index("row")
        self._places = _coded_places(self.canonical_ids)
        frame = frame.hstack(self._places.select(pl.all().gather(frame["place"])))
        is_judged = pl.col("series").is_in([n for n, one in enumerate(self.series) if one.judge])
        is_nobodys = ~is_judged & pl.col("rater").is_in([n for a, n in actors.items() if not a])
        self.unattributed: int = frame.select(is_nobodys.sum()).item()
        # A score with no ids is an item of its own.
        alone = -1 - pl.col("row").cast(pl.Int64)
        self.frame = frame.filter(~is_nobodys).with_columns(
            item=pl.when(item=ABSENT).then(alone).otherwise("item"),
            rater=pl.when(is_judged).then(-1).otherwise("rater"),
        )

    def label(self, data_type: ScoreDataType, value: float) -> bool | float | str:
        """A row's value as its score had it."""
        if data_type == "CATEGORICAL":
            return self._categories[int(value)]
        return bool(value) if data_type == "BOOLEAN" else float(value)

    def ids(self, place: int) -> dict[str, str | None]:
        """As they were stored."""
        return self._ids.row(place, named=True)

    def texts(self, rows: Iterable[int]) -> dict[int, str | None]:
        """By row, a TEXT score's value or another score's explanation."""
        found: dict[int, str | None] = {}
        for chunk, wanted in groupby(sorted(rows), lambda row: row // _CHUNK):
            self._spool.seek(self._chunks[chunk])
            texts = marshal.loads(self._spool.read(self._chunks[chunk + 1] - self._chunks[chunk]))
            found |= {row: texts[row % _CHUNK] for row in wanted}
        return found

    def digests(self, places: Sequence[int]) -> list[str]:
        """Names for the items that hold no id, and are the same on every run."""
        return [
            blake2b(
                repr((trace, span, None if trace else session, subject)).encode(), digest_size=8
            ).hexdigest()
            for trace, span, session, subject in self.canonical_ids[list(places)].iter_rows()
        ]

    def items_of(self, digests: Iterable[str]) -> list[int]:
        return [self._items[digest] for digest in digests if digest in self._items]

    @cached_property
    def _items(self) -> dict[str, int]:
        return dict(zip(self.digests(range(len(self._places))), self._places["item"], strict=True))


def _coder() -> defaultdict[Any, int]:
    """Numbers its keys in the order in which they are first looked up."""
    return defaultdict(count().__next__)


def _values(chunk: list[Data], categories: Mapping[str, int]) -> list[float]:
    """A category is its code, and a text is NaN."""
    return [
        number
        if (number := row["number"]) is not None
        else categories[row["text"]]
        if row["data_type"] == "CATEGORICAL"
        else math.nan
        for row in chunk
    ]


def _texts(chunk: list[Data]) -> list[str | None]:
    return [row["text"] if row["data_type"] == "TEXT" else row["explanation"] for row in chunk]


def _coded_places(ids: pl.DataFrame) -> pl.DataFrame:
    """A session's code is its target's code too, where a score has no trace."""
    trace, span, session, subject = (pl.col(name) for name in IDS)
    codes = ids.select(pl.all().rank("dense").fill_null(ABSENT).cast(pl.Int64))
    spans = (trace * (span.max() + 1) + span).rank("dense").cast(pl.Int64)
    target = pl.when(trace == ABSENT).then(session).otherwise(session.max() + spans)
    return codes.select(
        item=target * (subject.max() + 1) + subject,
        target=target.cast(pl.Int32),
        subject=subject.cast(pl.Int32),
        trace=trace.cast(pl.Int32),
        session=session.cast(pl.Int32),
    )
