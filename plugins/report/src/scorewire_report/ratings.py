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
from numpy.typing import NDArray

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
        self._rows: defaultdict[Series, bytearray] = defaultdict(bytearray)
        self.unattributed = 0
        codes: dict[str, int] = {}
        position = 0
        for score in scores:
            actor = score.source.get("actor")
            if score.evaluator is None and not actor:
                self.unattributed += 1
                continue
            value, explanation = score.value, score.explanation
            if score.data_type == "TEXT":
                value, explanation = math.nan, str(value)
            elif isinstance(value, str):
                value = codes.setdefault(value, len(codes))
            ids = (score.trace_id, score.span_id, score.session_id, score.subject)
            judge = None if score.evaluator is None else Judge(score.evaluator, score.version)
            self._rows[Series(score.name, score.data_type, judge)] += _pack(
                position,
                *(_item_keys(*ids) if any(ids) else (_key(score.id), *[ABSENT] * 4)),
                ABSENT if judge else _key(actor),
                value,
                score.timestamp.timestamp() if score.timestamp else math.nan,
            )
            position += spool.write(marshal.dumps((*ids, actor, _shortened(explanation))))
        self._categories = list(codes)

    @property
    def series(self) -> list[Series]:
        return list(self._rows)

    def count(self, series: Series) -> int:
        return len(self._array(series))

    def table(self, series: Series) -> pl.DataFrame:
        """Each rater's last score of each item, in the order of the items' keys."""
        rows = self._array(series)
        order = np.lexsort((rows["rater"], rows["item"]))  # stable, so the last stays last
        item, rater = rows["item"][order], rows["rater"][order]
        is_last = np.ones(len(order), dtype=bool)
        is_last[:-1] = (item[1:] != item[:-1]) | (rater[1:] != rater[:-1])
        order = order[is_last]
        return pl.DataFrame({column: rows[column][order] for column in _ROW.names or ()})

    def label(self, data_type: ScoreDataType, value: float) -> bool | float | str:
        """A row's value as its score had it."""
        if data_type == "CATEGORICAL":
            return self._categories[int(value)]
        return bool(value) if data_type == "BOOLEAN" else float(value)

    def text(self, row: int) -> Text:
        self._spool.seek(row)
        return Text(*marshal.load(self._spool))

    def comments(self, series: Series, items: Iterable[int]) -> dict[tuple[int, int], str | None]:
        """By item and rater, the first TEXT score of the same type, such as `review.reason`."""
        wanted = np.fromiter(items, np.uint64)
        found: dict[tuple[int, int], str | None] = {}
        for other in self._rows:
            same_type = other.name.partition(".")[0] == series.name.partition(".")[0]
            if other.data_type == "TEXT" and other.judge == series.judge and same_type:
                rows = self._array(other)
                for row in rows[np.isin(rows["item"], wanted)]:
                    text = self.text(int(row["row"])).explanation
                    found.setdefault((int(row["item"]), int(row["rater"])), text)
        return found

    def _array(self, series: Series) -> NDArray[np.void]:
        return np.frombuffer(self._rows.get(series, b""), _ROW)


@lru_cache(maxsize=1024)
def _item_keys(
    trace_id: str | None, span_id: str | None, session_id: str | None, subject: str | None
) -> tuple[int, int, int, int, int]:
    trace, session = _key(trace_id), _key(session_id)
    target = _key(repr((trace_id, span_id))) if trace_id else session
    item = _key(f"{target} {subject}") if subject else target
    return item, target, _key(subject), trace, session


def _key(text: str | None) -> int:
    """A digest that is the same on every run. Sorting by it shuffles items reproducibly."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) if text else ABSENT


def _shortened(text: str | None) -> str | None:
    return text[: MAX_EXPLANATION - 1] + "…" if text and len(text) > MAX_EXPLANATION else text
