"""A score over time. An item is dated by its first score, however late it was judged again."""

import numpy as np
import polars as pl

from scorewire_report.data import ENOUGH_ITEMS, Data, finite
from scorewire_report.intervals import plain_mean
from scorewire_report.measures import means_by

_MAX_POINTS = 45
_PERIODS = {"day": ("1d", 1), "week": ("1w", 7), "month": ("1mo", 31), "year": ("1y", 366)}
_DAY = 86_400


def first_times(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.group_by("item").agg(pl.col("time").min())


class Trends:
    """The periods are the same for people and each judge, so that they compare."""

    def __init__(self, times: pl.DataFrame, items: pl.Series, category: float | None) -> None:
        """With a `category`, the trend follows its share."""
        self._category = category
        times = times.filter(pl.col("item").is_in(items.implode()))
        span = times.select(pl.col("time").max() - pl.col("time").min()).item() or 0
        fitting = (name for name, (_, days) in _PERIODS.items() if span < days * _DAY * _MAX_POINTS)
        self.period = next(fitting, "year")
        day = (pl.col("time") // _DAY).cast(pl.Int32).cast(pl.Date)
        self._starts = times.select("item", start=day.dt.truncate(_PERIODS[self.period][0]))

    def of(self, table: pl.DataFrame, ends: tuple[float, float]) -> Data:
        """Takes a table in the order of its items."""
        dated = table.select("item", "value").join(self._starts, on="item", maintain_order="left")
        values = dated["value"].to_numpy()
        figure = "mean" if self._category is None else "share"
        _, first, items = np.unique(
            dated["item"].to_numpy(), return_index=True, return_inverse=True
        )
        values = means_by(items, values if self._category is None else values == self._category)
        starts, periods = np.unique(dated["start"].to_numpy()[first], return_inverse=True)
        ratings, counts = np.bincount(periods[items]), np.bincount(periods)
        means = np.split(values[np.argsort(periods, kind="stable")], np.cumsum(counts)[:-1])
        trend = []
        for start, rated, some in zip(starts, ratings, means, strict=False):
            mean = plain_mean(some, ends).estimate()
            trend.append(
                {"start": str(start), "ratings": int(rated), "items": len(some), "mean": None}
                | {figure: finite(mean.value), "interval": mean.interval}
            )
        if len(starts) < 2:
            return {"trend": trend, "drift": None}

        # The later half of the items against the earlier, split where a period starts.
        split = int(np.abs(np.cumsum(counts)[:-1] - len(values) / 2).argmin()) + 1
        halves = values[periods < split], values[periods >= split]
        before, after = (plain_mean(half, ends) for half in halves)
        change = after.less(before).estimate()
        low, high = change.interval or (0, 0)
        verdict = "up" if low > 0 else "down" if high < 0 else "no clear change"
        return {
            "trend": trend,
            "drift": {
                "since": str(starts[split]),
                "before": finite(before.value),
                "after": finite(after.value),
                "interval": change.interval,
                "verdict": verdict if len(values) >= ENOUGH_ITEMS else "no clear change",
            },
        }
