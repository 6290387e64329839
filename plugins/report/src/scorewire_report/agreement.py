"""The figures: people among themselves, a judge against people, and one version against another."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from scipy import stats

from scorewire_report import intervals, measures
from scorewire_report.intervals import QUICK, Estimate, as_data, coefficient, share
from scorewire_report.measures import Codes, Flags, Values, coded
from scorewire_report.result import Data

Scale = Literal["yes or no", "categories", "whole numbers", "numbers", "text"]

FIGURES = (
    *("agreement", "kappa", "weighted_kappa", "precision", "recall", "f1"),
    *("pearson", "spearman", "kendall", "mae", "rmse", "bias", "corrected_mean"),
)
LEVELS = ("nominal", "ordinal", "interval")
NUMBERS: tuple[Scale, ...] = ("whole numbers", "numbers")

_NO_VARIETY = "every rating is the same, so chance alone would agree as often"
_NO_SPREAD = "one side always gave the same value"
_WHY_UNDEFINED = {
    **dict.fromkeys(("kappa", "weighted_kappa", *LEVELS), _NO_VARIETY),
    **dict.fromkeys(("pearson", "spearman", "kendall"), _NO_SPREAD),
    "precision": "the judge never said yes",
    "recall": "people never said yes",
    "f1": "nobody said yes",
}


def among_people(people: pl.DataFrame, scale: Scale) -> Data:
    shared = people.select("item", "value").filter(pl.col("item").is_duplicated())
    found: dict[str, Estimate] = {}
    if not shared.is_empty() and scale != "text":
        items, values = coded(shared["item"].to_numpy()), shared["value"].to_numpy()
        codes = coded(values)
        if scale != "numbers":
            found["agreement"] = share(*measures.pairs_within(items, codes))
            found["nominal"] = coefficient(measures.nominal_alpha, items, items, codes)
        if scale in NUMBERS:
            found["ordinal"] = coefficient(measures.ordinal_alpha, items, items, codes)
            found["interval"] = coefficient(measures.interval_alpha, items, items, values)
    data = as_data(dict.fromkeys(("agreement", *LEVELS), Estimate()) | found)
    alpha = {level: data.pop(level) for level in LEVELS}
    return {"shared_items": shared["item"].n_unique(), "alpha": alpha, **data, **_undefined(found)}


def against_people(pairs: pl.DataFrame, judged: Values, scale: Scale) -> Data:
    found: dict[str, Estimate] = {}
    if not pairs.is_empty() and scale != "text":
        items = coded(pairs["item"].to_numpy())
        people, judge = pairs["person"].to_numpy(), pairs["judge"].to_numpy()
        if scale != "numbers":
            found["agreement"] = _share_of(items, people == judge, np.ones(len(items), bool))
            found["kappa"] = _kappa(items, people, judge)
        if scale == "yes or no":
            found |= _yes_or_no(items, people == 1, judge == 1)
        if scale == "whole numbers":
            # With no difference to weigh, it is plain kappa, which has an interval even then.
            found["weighted_kappa"] = (
                found["kappa"]
                if np.array_equal(people, judge)
                else coefficient(measures.weighted_kappa, items, people, judge)
            )
        if scale in NUMBERS:
            found |= _numbers(items, people, judge)
        if scale != "categories":
            found |= _means(items, people, judge, judged, scale)
    return as_data(dict.fromkeys(FIGURES, Estimate()) | found) | _undefined(found)


def between_versions(old: pl.DataFrame, new: pl.DataFrame, scale: Scale) -> Data:
    """How far each is from people, on the ratings that both are paired with."""
    both = new.join(old.select("row", old="judge"), on="row").sort("item", "rater")
    found = dict.fromkeys(("before", "after", "change"), Estimate())
    if not both.is_empty():
        items = coded(both["item"].to_numpy())
        before, after = (
            both.select(gap(c, scale)).to_series().to_numpy() for c in ("old", "judge")
        )
        found = {
            "before": Estimate(before.mean()),
            "after": Estimate(after.mean()),
            "change": intervals.mean(items, after - before, whole=scale != "numbers"),
        }
    measure = "mae" if scale in NUMBERS else "disagreement"
    counts = {"items": both["item"].n_unique(), "pairs": len(both)}
    return {**counts, "measure": measure, **as_data(found)}


def gap(judge: str, scale: Scale) -> pl.Expr:
    """How far the judge is from the person in each pair."""
    if scale in NUMBERS:
        return (pl.col(judge) - pl.col("person")).abs()
    return (pl.col(judge) != pl.col("person")).cast(pl.Float64)


def _kappa(items: Codes, people: Values, judge: Values) -> Estimate:
    first, second = coded(np.stack([people, judge]).ravel()).reshape(2, -1)
    value = measures.kappa(first, second)
    if np.isnan(value):
        return Estimate()
    # Kappa is a rescaled share of disagreements, and Wilson's interval holds even with few or none.
    chance = measures.chance_disagreement(first, second)
    error = intervals.jackknife(measures.kappa, items, first, second) * chance
    disagreement = intervals.wilson(float(np.mean(first != second)), error, items[-1] + 1, np.inf)
    return disagreement.mapped(lambda end: max(1 - end / chance, -1))._replace(value=value)


def _yes_or_no(items: Codes, people: Flags, judge: Flags) -> dict[str, Estimate]:
    both = people & judge
    return {
        "precision": _share_of(items, both, judge),
        "recall": _share_of(items, both, people),
        "f1": _share_of(items, both, people | judge).mapped(
            lambda overlap: 2 * overlap / (1 + overlap)
        ),
    }


def _numbers(items: Codes, people: Values, judge: Values) -> dict[str, Estimate]:
    pearson = _if_both_vary(lambda first, second: np.corrcoef(first, second)[0, 1])
    spearman = _if_both_vary(lambda *sides: np.corrcoef(stats.rankdata(sides, axis=1))[0, 1])
    kendall = _if_both_vary(lambda first, second: stats.kendalltau(first, second).statistic)
    return {
        "pearson": coefficient(pearson, items, people, judge),
        "spearman": coefficient(spearman, items, people, judge, effort=QUICK),
        "kendall": coefficient(kendall, items, people, judge, effort=QUICK),
        "mae": intervals.positive_mean(items, np.abs(judge - people)),
        "rmse": intervals.positive_mean(items, (judge - people) ** 2).mapped(np.sqrt),
    }


def _means(
    items: Codes, people: Values, judge: Values, judged: Values, scale: Scale
) -> dict[str, Estimate]:
    whole = scale != "numbers"
    by_item = (np.bincount(items, side) / np.bincount(items) for side in (people, judge))
    corrected = intervals.corrected_mean(next(by_item), next(by_item), judged, whole=whole)
    if scale == "yes or no":
        corrected = corrected.mapped(lambda rate: float(np.clip(rate, 0, 1)))
    return {"bias": intervals.mean(items, judge - people, whole=whole), "corrected_mean": corrected}


def _share_of(items: Codes, hits: Flags, among: Flags) -> Estimate:
    return share(*(np.bincount(items, rows).astype(np.float64) for rows in (hits, among)))


def _if_both_vary(correlation: Callable[[Values, Values], float]) -> Callable[..., float]:
    return lambda first, second: (
        correlation(first, second) if np.ptp(first) and np.ptp(second) else np.nan
    )


def _undefined(found: dict[str, Estimate]) -> Data:
    reasons = {
        name: _WHY_UNDEFINED.get(name, "the values are too large")
        for name, estimate in found.items()
        if not np.isfinite(estimate.value)
    }
    return {"undefined": reasons}
