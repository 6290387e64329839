"""Figures with their 95% intervals, and the intervals that need no random draws.

Items are the independent unit, however many ratings each has.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from scorewire_report.data import Data, finite
from scorewire_report.measures import Codes, Values

MAX_UNRATED_SHARE = 0.2
"""Strata with no label may hold this share of the items. Past it, an estimate would be a guess."""

_JACKKNIFE_GROUPS = 30
_JACKKNIFE_ITEMS = 2_000


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def interval(self) -> list[float] | None:
        """Widened to hold the value."""
        if not math.isfinite(self.value + self.low + self.high):
            return None
        return [float(min(self.low, self.value)), float(max(self.high, self.value))]


def as_data(estimates: Mapping[str, Estimate]) -> Data:
    """The values by name, and under `intervals` those that there are."""
    return {name: finite(estimate.value) for name, estimate in estimates.items()} | {
        "intervals": {name: ends for name, one in estimates.items() if (ends := one.interval)}
    }


class Mean(NamedTuple):
    """A mean, and what its interval is made from."""

    value: float
    centre: float
    variance: float
    freedom: int
    ends: tuple[float, float]

    def less(self, other: "Mean") -> "Mean":
        """The difference from the mean of another, independent sample."""
        return Mean(
            self.value - other.value,
            self.centre - other.centre,
            self.variance + other.variance,
            min(self.freedom, other.freedom),
            (self.ends[0] - other.ends[1], self.ends[1] - other.ends[0]),
        )

    def estimate(self) -> Estimate:
        reach = student(self.freedom) * math.sqrt(self.variance)
        low, high = np.clip([self.centre - reach, self.centre + reach], *self.ends)
        return Estimate(self.value, low, high)


def plain_mean(values: Values, ends: tuple[float, float]) -> Mean:
    return stratified_mean(values, np.zeros(len(values), np.intp), np.array([len(values)]), ends)


def stratified_mean(values: Values, strata: Codes, sizes: Codes, ends: tuple[float, float]) -> Mean:
    """The mean of all items, of which each stratum has `sizes`, from one value per rated item.

    Two pseudo-labels, one at each end of the scale, are shared out among the strata. They keep
    the interval open where a sample happens to show no failure.
    """
    count, shares = len(sizes), sizes / sizes.sum()
    rated, sums = np.bincount(strata, minlength=count), np.bincount(strata, values, count)
    if shares[rated == 0].sum() > MAX_UNRATED_SHARE:
        return Mean(math.nan, math.nan, math.nan, 0, ends)
    labels = rated + 2 / count
    centres = (sums + sum(ends) / count) / labels
    squares = np.bincount(strata, (values - centres[strata]) ** 2, count)
    spreads = (squares + ((ends[0] - centres) ** 2 + (ends[1] - centres) ** 2) / count) / labels
    centre = shares @ centres
    variance = shares**2 @ (spreads / labels) + shares @ (centres - centre) ** 2 / sizes.sum()
    value = sizes @ np.where(rated, sums / np.maximum(rated, 1), centres) / sizes.sum()
    return Mean(float(value), float(centre), float(variance), len(values) - count, ends)


def prediction_powered_mean(people: Values, judge: Values, judged: Values) -> Estimate:
    """The judge's mean on all items, less its bias on the rated ones, which are among them."""
    rated, value = len(people), float(judged.mean() - np.mean(judge - people))
    if rated < 2:
        return Estimate(value)
    of_bias = np.var(judge - people, ddof=1) / rated * (1 - rated / len(judged))
    reach = student(rated - 1) * math.sqrt(people.var(ddof=1) / len(judged) + of_bias)
    return Estimate(value, value - reach, value + reach)


def correlation(statistic: Callable[..., float], items: Codes, *columns: Values) -> Estimate:
    """A jackknife over groups of items, on Fisher's transformation.

    Of very many items it takes a random few, and scales their error to all.
    """
    value, count = statistic(*columns), int(items.max()) + 1
    used = min(count, _JACKKNIFE_ITEMS)
    groups = min(used, _JACKKNIFE_GROUPS)
    if groups < 3 or not abs(value) < 1 - 1e-12:
        return Estimate(value)
    shuffled = np.random.default_rng(0).permutation(count)[items]
    rows = np.flatnonzero(shuffled < used)
    kept = (rows[shuffled[rows] % groups != left_out] for left_out in range(groups))
    values = [statistic(*(column[some] for column in columns)) for some in kept]
    error = math.sqrt(np.var(values) * (groups - 1) * used / count) / (1 - value**2)
    reach = student(groups - 1) * error
    return Estimate(value, *np.tanh([math.atanh(value) - reach, math.atanh(value) + reach]))


def student(freedom: int, tail: float = 0.025) -> float:
    return float(special.stdtrit(freedom, 1 - tail)) if freedom > 0 else math.nan
