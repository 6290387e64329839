"""Scores as compact rows of numbers. Their text waits in a temporary file until it is shown."""

import marshal
import math
import struct
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from scorewire import Score, ScoreDataType

MAX_EXPLANATION = 600
ABSENT = 0
"""The key of a target or subject that a score does not have."""

# `row` is where the text is in the file, and so grows in the log's order.
_KEYS = ("row", "item", "target", "subject", "trace", "session", "rater")
_ROW = np.dtype([*((key, "<u8") for key in _KEYS), ("value", "<f8"), ("time", "<f8")])
_pack = struct.Struct(f"<{len(_KEYS)}Q2d").pack


class Judge(NamedTuple):
    evaluator: str
    version: str | None


class Series(NamedTuple):
    """The scores of one name and data type, from one judge or, with None, from all people."""

    name: str
    data_type: ScoreDataType
    judge: Judge | None


_SeriesKey = tuple[str, ScoreDataType, str | None, str | None]  # much quicker to make than a Series


class Text(NamedTuple):
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    subject: str | None
    actor: str | None
    explanation: str | None


class Ratings:
    def __init__(self, scores: Iterable[Score], spool: IO[bytes]) -> None:
        self._spool = spool
        self.unattributed = 0
        self._codes: dict[str, int] = {}
        self.tables: dict[Series, pl.DataFrame] = {}
        """Each rater's last score of each item, in the order of the items' keys."""
        self.repeated: dict[Series, int] = {}
        packed = self._packed(scores)
        self._categories = list(self._codes)
        for key in list(packed):
            name, data_type, evaluator, version = key
            series = Series(
                name, data_type, None if evaluator is None else Judge(evaluator, version)
            )
            count = len(packed[key]) // _ROW.itemsize
            self.tables[series] = _table(packed.pop(key))
            self.repeated[series] = count - len(self.tables[series])

    def _packed(self, scores: Iterable[Score]) -> dict[_SeriesKey, bytearray]:
        packed: defaultdict[_SeriesKey, bytearray] = defaultdict(bytearray)
        position = 0
        for score in scores:
            evaluator, data_type, time = score.evaluator, score.data_type, score.timestamp
            actor = score.source.get("actor") if evaluator is None else None
            if evaluator is None and not actor:
                self.unattributed += 1
                continue
            value, explanation = score.value, score.explanation
            if data_type == "TEXT":
                value, explanation = math.nan, str(value)
            elif isinstance(value, str):
                value = self._codes.setdefault(value, len(self._codes))
            ids = (score.trace_id, score.span_id, score.session_id, score.subject)
            keys = _item_keys(*ids) if any(ids) else (_key(score.id), *[ABSENT] * 4)
            packed[score.name, data_type, evaluator, None if actor else score.version] += _pack(
                position, *keys, _key(actor), value, time.timestamp() if time else math.nan
            )
            position += self._spool.write(marshal.dumps((*ids, actor, _shortened(explanation))))
        return packed

    def table(self, series: Series) -> pl.DataFrame:
        return self.tables[series] if series in self.tables else _table(bytearray())

    def label(self, data_type: ScoreDataType, value: float) -> bool | float | str:
        """A row's value as its score had it."""
        if data_type == "CATEGORICAL":
            return self._categories[int(value)]
        return bool(value) if data_type == "BOOLEAN" else float(value)

    def text(self, row: int) -> Text:
        self._spool.seek(row)
        return Text(*marshal.load(self._spool))

    def comments(self, series: Series, items: pl.Series) -> dict[tuple[int, int], str | None]:
        """By item and rater, the first TEXT score of the same type, such as `review.reason`."""
        found: dict[tuple[int, int], str | None] = {}
        for other, table in self.tables.items():
            same_type = other.name.partition(".")[0] == series.name.partition(".")[0]
            if other.data_type == "TEXT" and other.judge == series.judge and same_type:
                wanted = table.filter(pl.col("item").is_in(items.implode()))
                for item, rater, row in wanted.select("item", "rater", "row").iter_rows():
                    found.setdefault((item, rater), self.text(row).explanation)
        return found


def _table(packed: bytearray) -> pl.DataFrame:
    rows = np.frombuffer(packed, _ROW)
    order = np.lexsort((rows["rater"], rows["item"]))  # stable, so the last stays last
    item, rater = rows["item"][order], rows["rater"][order]
    is_last = np.ones(len(order), dtype=bool)
    is_last[:-1] = (item[1:] != item[:-1]) | (rater[1:] != rater[:-1])
    order = order[is_last]
    return pl.DataFrame({column: rows[column][order] for column in _ROW.names or ()})


@lru_cache(maxsize=1024)
def _item_keys(
    trace_id: str | None, span_id: str | None, session_id: str | None, subject: str | None
) -> tuple[int, int, int, int, int]:
    trace, session = _key(trace_id), _key(session_id)
    target = _key(repr((trace_id, span_id))) if trace_id else session
    item = _key(f"{target} {subject}") if subject else target
    return item, target, _key(subject), trace, session


@lru_cache(maxsize=1024)
def _key(text: str | None) -> int:
    """A digest that is the same on every run. Sorting by it shuffles items reproducibly."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) if text else ABSENT


def _shortened(text: str | None) -> str | None:
    return text[: MAX_EXPLANATION - 1] + "…" if text and len(text) > MAX_EXPLANATION else text
