"""The statistics that NumPy and SciPy lack. Each is NaN where it is undefined."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.intp]
"""Numbers from 0 that stand for items, or for values in their order."""


def coded(values: NDArray[np.generic]) -> Codes:
    return np.unique(values, return_inverse=True)[1]


def chance_disagreement(first: Codes, second: Codes) -> float:
    size = max(first.max(), second.max()) + 1
    same = np.bincount(first, minlength=size) @ np.bincount(second, minlength=size)
    return float(1 - same / len(first) ** 2)


def kappa(first: Codes, second: Codes) -> float:
    """Cohen's."""
    return _beyond_chance(float(np.mean(first != second)), chance_disagreement(first, second))


def weighted_kappa(first: Values, second: Values) -> float:
    """Quadratic, by the distance between the values, so that one that nobody used still counts."""
    by_chance = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    return _beyond_chance(float(np.mean((first - second) ** 2)), float(by_chance))


# Krippendorff's alpha, by sums within items: the usual matrix of values against values would be
# as large as the square of the ratings when they are fractions. Each item needs two ratings.


def nominal_alpha(items: Codes, values: Codes) -> float:
    alike, pairs = pairs_within(items, values)
    sizes = np.bincount(items)
    observed = np.sum(2 * (pairs - alike) / np.maximum(sizes - 1, 1))
    by_chance = (len(values) ** 2 - np.sum(np.bincount(values) ** 2)) / (len(values) - 1)
    return _beyond_chance(float(observed), float(by_chance))


def ordinal_alpha(items: Codes, values: Codes) -> float:
    counts = np.bincount(values)
    return interval_alpha(items, (np.cumsum(counts) - counts / 2)[values])


def interval_alpha(items: Codes, values: Values) -> float:
    if values.min() == values.max():  # their variance may be a rounding error above zero
        return np.nan
    sizes = np.bincount(items)[items]
    deviations = values - np.bincount(items, values)[items] / sizes
    observed = np.mean(deviations**2 * sizes / (sizes - 1))
    return _beyond_chance(float(observed), float(values.var(ddof=1)))


def pairs_within(items: Codes, values: Codes) -> tuple[Values, Values]:
    """For each item, how many pairs of its ratings are alike, and how many pairs it has."""
    width = values.max() + 1
    cells, counts = np.unique(items * width + values, return_counts=True)
    sizes = np.bincount(items)
    alike = np.bincount(cells // width, counts * (counts - 1) / 2)
    return alike.astype(np.float64), sizes * (sizes - 1) / 2


def _beyond_chance(observed: float, by_chance: float) -> float:
    return 1 - observed / by_chance if by_chance > 0 else np.nan
