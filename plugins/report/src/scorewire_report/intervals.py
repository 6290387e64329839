"""95% intervals that treat items as independent, however many ratings each has.

Nothing here is random. `items` numbers each row's item from 0, in order and without gaps.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from scorewire_report.measures import Codes, Values
from scorewire_report.result import Data


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def mapped(self, function: Callable[[float], float]) -> "Estimate":
        value, low, high = map(function, self)
        return Estimate(value, *sorted((low, high)))


class Effort(NamedTuple):
    groups: int
    items: int


THOROUGH = Effort(groups=100, items=20_000)
QUICK = Effort(groups=40, items=2_000)


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def as_data(estimates: Mapping[str, Estimate]) -> Data:
    """The values by name, and under `intervals` those that there are."""
    return {name: finite(estimate.value) for name, estimate in estimates.items()} | {
        "intervals": {
            name: [float(min(low, value)), float(max(high, value))]
            for name, (value, low, high) in estimates.items()
            if math.isfinite(value + low + high)
        }
    }


def share(hits: Values, totals: Values) -> Estimate:
    """From each item's hits and total."""
    if not totals.any():
        return Estimate()
    value, error = _ratio(hits, totals)
    return wilson(value, error, int(np.count_nonzero(totals)), totals.sum())


def wilson(value: float, error: float, items: int, rows: float) -> Estimate:
    """Wilson's interval, on as many independent trials as would give that standard error."""
    if items < 2:
        return Estimate(value)
    trials = min(value * (1 - value) / error**2, rows) if error > 1e-12 and 0 < value < 1 else items
    pull = _t(items) ** 2 / trials
    centre = (value + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Estimate(value, max(centre - reach, 0), min(centre + reach, 1))


def mean(items: Codes, values: Values, *, whole: bool) -> Estimate:
    value, error = _ratio(np.bincount(items, values), np.bincount(items))
    if whole:
        error = max(error, _least_error(items[-1] + 1))
    return _around(value, error, items[-1] + 1)


def positive_mean(items: Codes, values: Values) -> Estimate:
    """For sizes of errors, which are skewed: the interval is that of the mean's logarithm."""
    value, error = _ratio(np.bincount(items, values), np.bincount(items))
    if not value > 0:
        return Estimate(value)
    return _around(np.log(value), error / value, items[-1] + 1).mapped(np.exp)._replace(value=value)


def corrected_mean(people: Values, judge: Values, everything: Values, *, whole: bool) -> Estimate:
    """Prediction-powered inference. The rated items, one value each, are among `everything`."""
    rated, judged = len(people), len(everything)
    value = float(everything.mean() - np.mean(judge - people))
    if rated < 2:
        return Estimate(value)
    of_bias = max(np.var(judge - people, ddof=1) / rated, _least_error(rated) ** 2 if whole else 0)
    variance = people.var(ddof=1) / judged + of_bias * (1 - rated / judged)
    return _around(value, math.sqrt(variance), rated)


def coefficient(
    statistic: Callable[..., float], items: Codes, *columns: NDArray[Any], effort: Effort = THOROUGH
) -> Estimate:
    """For a statistic from -1 to 1: the interval is that of Fisher's transformation of it."""
    value = statistic(*columns)
    if not abs(value) < 1 - 1e-12:
        return Estimate(value)
    error = jackknife(statistic, items, *columns, effort=effort) / (1 - value**2)
    around = _around(math.atanh(value), error, min(items[-1] + 1, effort.groups))
    return around.mapped(math.tanh)._replace(value=value)


def jackknife(
    statistic: Callable[..., float], items: Codes, *columns: NDArray[Any], effort: Effort = THOROUGH
) -> float:
    """The standard error, from leaving out one group of items at a time.

    Items come shuffled, so the first `effort.items` are a fair sample whose error can be scaled.
    """
    count = items[-1] + 1
    used = min(count, effort.items)
    groups = min(used, effort.groups)
    if groups < 3:
        return math.nan
    group = items[items < used] % groups
    kept = (np.flatnonzero(group != left_out) for left_out in range(groups))
    values = [statistic(*(column[rows] for column in columns)) for rows in kept]
    return math.sqrt(np.var(values) * (groups - 1) * used / count)


def _ratio(sums: NDArray[Any], sizes: NDArray[Any]) -> tuple[float, float]:
    """The mean of all rows, and its cluster-robust standard error."""
    value, count = sums.sum() / sizes.sum(), np.count_nonzero(sizes)
    spread = np.sum((sums - value * sizes) ** 2) * count / max(count - 1, 1)
    return float(value), float(np.sqrt(spread) / sizes.sum())


def _least_error(items: int) -> float:
    """As if two items differed by one: seeing no difference in a sample does not prove none."""
    return math.sqrt(2) / items


def _around(value: float, error: float, samples: int) -> Estimate:
    if samples < 2 or not error > 1e-12 * max(abs(value), 1e-3):
        return Estimate(value)
    return Estimate(value, value - _t(samples) * error, value + _t(samples) * error)


def _t(samples: int) -> float:
    return float(special.stdtrit(samples - 1, 0.975))
