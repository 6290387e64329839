"""People among themselves: Krippendorff's alpha, and how each rater differs from the others."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from scorewire_report.agreement import NO_VARIETY, possible_values
from scorewire_report.bootstrap import Bootstrap, beyond_chance, estimate
from scorewire_report.data import NUMBERS, Data, Scale, finite
from scorewire_report.intervals import Estimate, as_data, student
from scorewire_report.measures import Codes, Values, coded, crossed, means_by, midranks

LEVELS = ("nominal", "ordinal", "interval")
_MAX_RATERS = 200
_ENOUGH_SHARED = 10
# An outlier is beyond chance, and also this far off: in standard deviations, or in agreement.
_LARGE_OFFSET, _LARGE_SHORTFALL = 0.5, 0.15


def among_people(people: pl.DataFrame, scale: Scale, actors: Sequence[str | None]) -> Data:
    shared = people.select("item", "rater", "value").filter(pl.col("item").is_duplicated())
    found: dict[str, Estimate] = {}
    raters: list[Data] = []
    if not shared.is_empty() and scale != "text":
        found = alphas(coded(shared["item"].to_numpy()), shared["value"].to_numpy(), scale)
        raters = _raters(people, shared, scale, actors)
    data = as_data(dict.fromkeys(("agreement", *LEVELS), Estimate()) | found)
    return {
        "shared_items": shared["item"].n_unique(),
        "alpha": {level: data.pop(level) for level in LEVELS},
        **data,
        "undefined": {name: NO_VARIETY for name, one in found.items() if np.isnan(one.value)},
        "panel": raters,
    }


def alphas(items: Codes, values: Values, scale: Scale) -> dict[str, Estimate]:
    """Each item needs two ratings or more.

    The sums are taken within items. The usual matrix of values against values would be as large
    as the square of the ratings when they are fractions.
    """
    real, count = int(items.max()) + 1, len(values)
    possible = possible_values(values, scale)
    pseudo = np.stack(np.meshgrid(possible, possible), axis=-1).ravel()
    items = np.concatenate([items, real + np.arange(len(pseudo)) // 2])
    known, ranks = np.unique(values), np.unique(midranks(values))
    values = np.concatenate([values, pseudo])
    strata = np.zeros(items[-1] + 1, np.intp)
    sample = Bootstrap(items, coded(values), strata, np.array([real]), real=real, reweight=False)
    others = np.bincount(items)[items] - 1
    unbiased = count / (count - 1)

    def interval_alpha(values: Values) -> Values:
        values = values - values[0]  # so that a constant gives exactly 0
        within = (values - means_by(items, values)[items]) ** 2 * (others + 1) / others
        spread = sample.mean(values**2) - sample.mean(values) ** 2
        return beyond_chance(sample.mean(within), spread * unbiased)

    found: dict[str, Values] = {}
    if scale != "numbers":
        alike = _alike(items, values)
        found["agreement"] = sample.mean(alike) / sample.mean(others)
        by_chance = (1 - sample.chance_of_same(values, values)) * unbiased
        found["nominal"] = beyond_chance(sample.mean(1 - alike / others), by_chance)
    if scale in NUMBERS:
        found["ordinal"] = interval_alpha(ranks[np.searchsorted(known, values)])
        found["interval"] = interval_alpha(values)
    return {name: estimate(figures) for name, figures in found.items()}


def _alike(items: Codes, values: Values) -> Codes:
    """For each rating, how many of the item's other ratings are the same."""
    cells = crossed(items, values)
    return np.bincount(cells)[cells] - 1


def _raters(
    people: pl.DataFrame, shared: pl.DataFrame, scale: Scale, actors: Sequence[str | None]
) -> list[Data]:
    """The raters who share the most items, outliers first."""
    items, values = coded(shared["item"].to_numpy()), shared["value"].to_numpy()
    others = np.bincount(items)[items] - 1
    agreement = _alike(items, values) / others
    offset = values - (np.bincount(items, values)[items] - values) / others
    raters = (
        shared.with_columns(agreement=agreement, offset=offset)
        .group_by("rater")
        .agg(pl.col("agreement", "offset").mean(), spread=pl.col("offset").std(), shared=pl.len())
        .join(people.group_by("rater").len("ratings"), on="rater")
        .sort("shared", "rater", descending=[True, False])
        .head(_MAX_RATERS)
    )
    usual, found = agreement.mean(), []
    for rater in raters.iter_rows(named=True):
        count = rater["shared"]
        # With many raters, one of them is always off by chance, so the bar rises with their number.
        bar = student(count - 1, 0.025 / len(raters)) / np.sqrt(count)
        is_offset = scale != "categories" and abs(rater["offset"]) > max(
            bar * (rater["spread"] or 0), _LARGE_OFFSET * values.std(), 1e-9
        )
        is_apart = scale != "numbers" and usual - rater["agreement"] > max(
            bar * np.sqrt(usual * (1 - usual)), _LARGE_SHORTFALL
        )
        found.append(
            {
                "actor": actors[rater["rater"]],
                "ratings": rater["ratings"],
                "shared": count,
                "offset": None if scale == "categories" else _steady(rater["offset"]),
                "agreement": None if scale == "numbers" else _steady(rater["agreement"]),
                "outlier": bool(count >= _ENOUGH_SHARED and (is_offset or is_apart)),
            }
        )
    return sorted(found, key=lambda rater: (not rater["outlier"], -rater["shared"], rater["actor"]))


def _steady(value: float) -> float | None:
    """Polars sums in parallel, so its last digits can differ from run to run."""
    return finite(round(value, 10))
