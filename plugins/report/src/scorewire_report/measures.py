"""Point figures that NumPy and SciPy lack. Each is NaN where it is undefined."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Codes = NDArray[np.intp]
"""Numbers from 0 that stand for items, or for values in their order."""

_MAX_RANKS = 200


def coded(values: NDArray[Any]) -> Codes:
    return np.unique(values, return_inverse=True)[1]


def crossed(*columns: NDArray[Any]) -> Codes:
    """One code for each combination of the columns' values."""
    codes = coded(columns[0])
    for column in map(coded, columns[1:]):
        codes = coded(codes * (column.max() + 1) + column)
    return codes


def means_by(groups: Codes, values: NDArray[Any]) -> Values:
    return np.asarray(np.bincount(groups, values) / np.bincount(groups), np.float64)


def midranks(values: Values, weights: Values | None = None) -> Values:
    codes = coded(values)
    counts = np.bincount(codes, weights)
    return np.asarray(np.cumsum(counts) - counts / 2, np.float64)[codes]


def spearman(first: Values, second: Values, weights: Values) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return np.nan
    table = np.cov(midranks(first, weights), midranks(second, weights), aweights=weights, ddof=0)
    return float(table[0, 1] / np.sqrt(table[0, 0] * table[1, 1]))


def kendall(first: Values, second: Values, weights: Values) -> float:
    """Tau-b, from a table of ranks. SciPy's suits many ranks better, but takes no weights."""
    if not (np.ptp(first) and np.ptp(second)):
        return np.nan
    ranks = coded(first), coded(second)
    if max(side.max() for side in ranks) >= _MAX_RANKS and not np.ptp(weights):
        from scipy import stats  # it takes most of a second to import

        return float(stats.kendalltau(first, second).statistic)
    counts = [int(side.max()) + 1 for side in ranks]
    rows, columns = (side * min(n, _MAX_RANKS) // n for side, n in zip(ranks, counts, strict=True))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), weights / weights.sum())
    above = table.cumsum(0) - table
    left, right = above.cumsum(1) - above, above.sum(1, keepdims=True) - above.cumsum(1)
    untied = (1 - np.sum(table.sum(0) ** 2)) * (1 - np.sum(table.sum(1) ** 2))
    return float(2 * np.sum(table * (left - right)) / np.sqrt(untied))
