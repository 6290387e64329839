"""What the charts show, summarised so that its size does not grow with the number of ratings."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from scorewire_report.data import MAX_VALUES, NUMBERS, Data, Scale, finite
from scorewire_report.measures import Codes, Values

Label = Callable[[float], bool | float | str]

_BINS = 10
_GRID = 24


class Shapes:
    """One score's values, the same for people and each judge so that they compare."""

    def __init__(self, tables: Sequence[pl.DataFrame], scale: Scale, label: Label) -> None:
        self._scale, self._label = scale, label
        everything = np.concatenate([table["value"].to_numpy() for table in tables])
        values, counts = np.unique(everything, return_counts=True)
        self._values: list[float] = values.tolist()
        self._edges: Values | None = None
        self.commonest: float | None = None
        """The code of the commonest category."""
        self._has_others = scale == "categories" and len(values) > MAX_VALUES
        if scale == "categories":
            ranked = sorted(zip(-counts, map(label, values), self._values, strict=True))
            self._values = [value for *_, value in ranked[:MAX_VALUES]]
            self.commonest = self._values[0]
        elif scale in NUMBERS and len(values) > MAX_VALUES:
            self._edges = _edges(values[0], values[-1])

    def of(self, table: pl.DataFrame) -> Data:
        values = table["value"].to_numpy()
        has_mean = len(values) and self._scale not in ("categories", "text")
        return {
            "ratings": len(table),
            "items": table["item"].n_unique(),
            "mean": finite(values.mean()) if has_mean else None,
            "distribution": self._distribution(values),
        }

    def confusion(self, pairs: pl.DataFrame, scale: Scale) -> Data | None:
        """People by rows and the judge by columns. A value of None stands for all the others."""
        sides = [pairs[side].to_numpy() for side in ("person", "judge")]
        values = np.union1d(*sides).tolist() if scale in NUMBERS else self._values
        if pairs.is_empty() or scale in ("numbers", "text") or len(values) > MAX_VALUES:
            return None
        places = [_places(side, values) for side in sides]
        labels = self._labels(values)
        counts = np.zeros((len(labels), len(labels)), dtype=int)
        np.add.at(counts, tuple(places), 1)
        return {"values": labels, "counts": counts.tolist()}

    def scatter(self, pairs: pl.DataFrame) -> list[Data]:
        """The pairs merged on a grid, each point at the median of those that it stands for."""

        def cell(side: pl.Expr) -> pl.Expr:
            return ((side - side.min()) / (side.max() - side.min()) * _GRID).round()

        points = pairs.select("person", "judge", x=cell(pl.col("person")), y=cell(pl.col("judge")))
        merged = points.group_by("x", "y").agg(pl.col("person", "judge").median(), pairs=pl.len())
        return merged.sort("x", "y").drop("x", "y").rename({"person": "people"}).to_dicts()

    def _distribution(self, values: Values) -> list[Data]:
        if self._scale == "text":
            return []
        if (edges := self._edges) is not None:
            bins = zip(edges[:-1], edges[1:], np.histogram(values, edges)[0], strict=True)
            return [{"from": float(a), "to": float(b), "ratings": int(n)} for a, b, n in bins]
        labels = self._labels(self._values)
        counts = np.bincount(_places(values, self._values), minlength=len(labels))
        return [{"value": v, "ratings": int(n)} for v, n in zip(labels, counts, strict=True)]

    def _labels(self, values: Sequence[float]) -> list[bool | float | str | None]:
        return [*map(self._label, values), *[None] * self._has_others]


def _edges(least: float, most: float) -> Values:
    """On a rating scale, one bin around each point, so that fractions line up with people's."""
    if 3 <= most - least < MAX_VALUES:
        return np.array([least, *np.arange(np.floor(least + 0.5) + 0.5, most), most])
    steps = np.linspace(0, 1, _BINS + 1)
    return np.sort(least * (1 - steps) + most * steps)


def _places(values: Values, listed: Sequence[float]) -> Codes:
    """Where each value is in the list, or just past its end."""
    places = np.full(len(values), len(listed))
    for place, value in enumerate(listed):
        places[values == value] = place
    return places
