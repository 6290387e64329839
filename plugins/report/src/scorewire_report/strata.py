"""Groups of items by a judge's value: for drawing items to rate, and for weighing the ratings."""

import numpy as np

from scorewire_report.data import MAX_VALUES
from scorewire_report.measures import Codes, Values, coded


def strata_of(values: Values, *, ordered: bool) -> Codes:
    """The values themselves. Of over 11, their terciles, or the commonest categories and the rest.

    NaN stands for an item that the judge did not score, and is a stratum too.
    """
    is_known = ~np.isnan(values)
    known = values[is_known]
    codes = coded(known)
    if len(known) and codes.max() >= MAX_VALUES and ordered:
        cuts = np.unique(np.quantile(known, [1 / 3, 2 / 3], method="lower"))
        # Where the top value holds two terciles, it is cut off from below.
        codes = np.searchsorted(cuts, known) + (known == known.max()) * (cuts[-1] == known.max())
    elif len(known) and codes.max() >= MAX_VALUES:
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        codes = ranks[codes].clip(max=MAX_VALUES - 1)
    strata = np.full(len(values), -1)
    strata[is_known] = codes
    return coded(strata)


def draw(strata: Codes, had: Codes, count: int, random: np.random.Generator) -> Codes:
    """Which items to rate, so that each stratum's labels go by the square root of its size.

    `had` lists the items that are rated already. They count towards their strata's shares.
    """
    order = random.permutation(len(strata))
    is_new = ~np.isin(order, had)
    sorting = np.lexsort((is_new, strata[order]))
    order, is_new = order[sorting], is_new[sorting]
    sizes = np.bincount(strata)
    place = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[strata[order]]
    # Labels go out one by one to the stratum furthest below its share, and each gets a first.
    turn = np.where(place, place + 0.5, 1e-9) / np.sqrt(sizes)[strata[order]]
    return random.permutation(order[is_new][np.argsort(turn[is_new], kind="stable")[:count]])


def untypicality(judged: Values, rated: Codes, *, ordered: bool) -> float:
    """How unlike all items the rated ones are, by the judge's values. Over 1 is no fair sample.

    That is a mean three standard errors off, or a stratum's count that chance gives once in 1,000.
    """
    total, count = len(judged), len(rated)
    if not 0 < count < total:
        return 0
    strata = strata_of(judged, ordered=ordered)
    sizes = np.bincount(strata)
    seen = np.bincount(strata[rated], minlength=len(sizes))
    shares, fraction = sizes / total, (1 - count / total) / count
    off = np.abs(seen / count - shares) / np.sqrt(
        np.maximum(shares * (1 - shares), 1e-12) * fraction
    )
    found = 0.0
    if (off > 3).any():  # rare strata need the exact test, which is slow to import
        from scipy import stats

        below = stats.hypergeom.cdf(seen, total, sizes, count)
        above = stats.hypergeom.sf(seen - 1, total, sizes, count)
        found = np.max(off * (np.minimum(below, above) < 0.0005 / len(sizes)))
    if ordered and np.ptp(judged):
        gap = abs(judged[rated].mean() - judged.mean())
        found = np.fmax(found, gap / (judged.std() * np.sqrt(fraction)))
    return float(found / 3)
