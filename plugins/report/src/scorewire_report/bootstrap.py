"""A seeded Bayesian bootstrap over items, within strata, with two pseudo-items.

With one rating an item, each stratum is a Dirichlet draw of its row of the confusion table. With
several, an item's ratings rise and fall together, so that items stay the independent unit.

The pseudo-items are shared out over every combination of values. Without them, a sample with no
mistake in it would prove a judge perfect. With them, a very good judge looks worse than it is. So
half the draws leave them out, and an interval spans those of both halves.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewire_report.intervals import Estimate
from scorewire_report.measures import Codes, Values, coded, crossed

_DRAWS = 2_000
_MAX_UNITS = 500
_MAX_SHARES = 200


class Bootstrap:
    """Means over rows, each as an array: first the sample's own, then one for each draw."""

    def __init__(
        self, items: Codes, kinds: Codes, strata: Codes, sizes: Codes, *, real: int, reweight: bool
    ) -> None:
        """Take each row's item and kind, each item's stratum, and each stratum's full size.

        Rows of one kind have the same values. The first `real` items are real, and the rest are
        parts of the pseudo-items. `reweight` gives the sample's own mean the strata's full sizes.
        """
        random = np.random.default_rng(0)
        is_real, rows = items < real, np.bincount(items)
        self._own = is_real.astype(np.float64)
        rated = np.bincount(strata[:real], minlength=len(sizes))
        if reweight:
            self._own *= (sizes / np.maximum(rated, 1))[strata[items]]

        contents = np.zeros(len(strata), np.int64)
        np.add.at(contents, items, random.integers(2**40, size=kinds.max() + 1)[kinds])
        units, shapes = _units(strata[:real], contents[:real], random)
        pseudo = len(strata) - real
        units = np.concatenate([units, len(shapes) + np.arange(pseudo)])
        scales = np.concatenate([1 / shapes, rows[:real].mean() / rows[real:]])
        shapes = np.concatenate([shapes, np.full(pseudo, 2 / pseudo)])
        self._units = units[items]

        stratum = strata[np.unique(units, return_index=True)[1]]
        # A bootstrap of n items varies as if there were n + 1, where n - 1 is right.
        thinning = np.maximum(rated - 2, 0.25) / np.maximum(rated, 1)
        shapes[:-pseudo] *= thinning[stratum[:-pseudo]]
        scales[:-pseudo] /= thinning[stratum[:-pseudo]]
        # A tiny shape can underflow to 0, which would leave an unrated stratum with no weight.
        weights = random.standard_gamma(shapes, (_DRAWS, len(shapes))) * scales + 1e-200
        weights[_DRAWS // 2 :, -pseudo:] *= 1e-9  # they still fill a stratum that nobody rated
        rows_by_stratum = np.eye(len(sizes))[stratum] * np.bincount(self._units)[:, None]
        shares = random.dirichlet(sizes + 2 / len(sizes), _DRAWS)
        self._weights = weights * (shares / (weights @ rows_by_stratum))[:, stratum]

    def mean(self, values: NDArray[Any]) -> Values:
        own = np.sum((self._own * values)[self._own > 0]) / np.sum(self._own[self._own > 0])
        return np.append(own, self._weights @ np.bincount(self._units, values))

    def chance_of_same(self, first: Values, second: Values) -> Values:
        """How often two values would be equal, if each were drawn from its column at random."""
        codes = coded(np.concatenate([first, second])).reshape(2, -1)
        own = [np.bincount(side, self._own, codes.max() + 1) for side in codes]
        products = own[0] / own[0].sum() * own[1] / own[1].sum()
        # Of very many categories only the commonest are drawn; the rest keep their own share.
        ranks = np.argsort(np.argsort(-products, kind="stable")).clip(max=_MAX_SHARES)
        drawn = []
        for side in codes:
            table = np.zeros((self._weights.shape[1], ranks.max() + 1))
            np.add.at(table, (self._units, ranks[side]), 1)
            drawn.append(self._weights @ table[:, :_MAX_SHARES])
        rest = products[ranks == _MAX_SHARES].sum()
        return np.append(products.sum(), np.sum(drawn[0] * drawn[1], axis=1) + rest)


def estimate(figures: Values) -> Estimate:
    """From a figure as `Bootstrap` lays it out."""
    halves = (half[np.isfinite(half)] for half in np.split(figures[1:], 2))
    ends = [np.quantile(half, [0.025, 0.975]) for half in halves if len(half)]
    if not ends:
        return Estimate(float(figures[0]))
    return Estimate(float(figures[0]), float(np.min(ends)), float(np.max(ends)))


def beyond_chance(observed: Values, by_chance: Values) -> Values:
    """Kappa and alpha, from disagreements. Rounding keeps an exact 0 or 1 exact."""
    return np.round(1 - observed / np.where(by_chance > 0, by_chance, np.nan), 12) + 0.0


def _units(
    strata: Codes, contents: NDArray[Any], random: np.random.Generator
) -> tuple[Codes, Values]:
    """Each item's unit, and the shape of each unit's gamma draw.

    Items that are alike share a unit, which changes nothing. If that leaves too many units, random
    groups of items stand in for items, which have the same error.
    """
    units = crossed(strata, contents)
    if units.max() < _MAX_UNITS:
        return units, np.bincount(units).astype(np.float64)
    order = np.lexsort((random.permutation(len(strata)), strata))
    counts = np.bincount(strata)
    groups = np.maximum(counts * _MAX_UNITS // len(strata), np.minimum(counts, 50))
    units = crossed(strata, np.argsort(order) % groups[strata])
    return units, np.ones(units.max() + 1)
