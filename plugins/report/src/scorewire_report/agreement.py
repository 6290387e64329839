"""The figures of a judge against people, and of one version against another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorewire_report import intervals, measures
from scorewire_report.bootstrap import Bootstrap, beyond_chance, estimate
from scorewire_report.data import MAX_VALUES, NUMBERS, Data, Scale
from scorewire_report.intervals import Estimate, as_data
from scorewire_report.measures import Codes, Values, coded, crossed, means_by
from scorewire_report.strata import strata_of

FIGURES = (
    *("agreement", "kappa", "weighted_kappa", "concordance"),
    *("precision", "recall", "true_negative_rate", "f1"),
    *("pearson", "spearman", "kendall", "mae", "rmse"),
    *("peoples_mean", "judges_mean", "bias", "corrected_mean"),
)
NEED_A_FAIR_SAMPLE = (
    *("kappa", "weighted_kappa", "concordance"),
    *("recall", "true_negative_rate", "f1", "corrected_mean"),
)

NO_VARIETY = "every rating is the same, so chance alone would agree as often"
_WHY_UNDEFINED = {
    **dict.fromkeys(("kappa", "weighted_kappa", "concordance"), NO_VARIETY),
    **dict.fromkeys(("pearson", "spearman", "kendall"), "one side always gave the same value"),
    "precision": "the judge never said yes",
    "recall": "people never said yes",
    "true_negative_rate": "people never said no",
    "f1": "nobody said yes",
    "corrected_mean": "too many items got values from the judge that no rated item got",
}
_MAX_PSEUDO_ITEMS = 1_500


class Study(NamedTuple):
    """Judged items, of which people rated some."""

    judged: Sequence[Values]
    """For each judge, its value for every item."""
    strata: Codes
    """Each item's stratum. Within one, the rated items are taken to be a random sample."""
    rated: Codes
    """For each of people's ratings, its item's place in `judged`."""
    people: Values
    reweight: bool
    """Whether the strata were rated at different rates on purpose."""


def against_people(study: Study, scale: Scale) -> dict[str, Estimate]:
    sample, people, [judge] = _resampled(study, scale)
    found: dict[str, Values] = {}
    if scale != "numbers":
        found |= {"agreement": sample.mean(people == judge), "kappa": _kappa(sample, people, judge)}
    if scale != "categories":
        found["bias"] = sample.mean(judge - people)
    if scale == "yes or no":
        yes, said, both = sample.mean(people), sample.mean(judge), sample.mean(people * judge)
        found |= {
            "precision": both / said,
            "recall": both / yes,
            "true_negative_rate": sample.mean(people + judge == 0) / sample.mean(people == 0),
            "f1": 2 * both / (yes + said),
        }
    if scale in NUMBERS:
        found |= {
            "concordance": _concordance(sample, people, judge),
            "pearson": _pearson(sample, people, judge),
            "mae": sample.mean(np.abs(judge - people)),
            "rmse": np.sqrt(sample.mean((judge - people) ** 2)),
        }
    if scale == "whole numbers":
        found["weighted_kappa"] = found["concordance"]
    estimates = {name: estimate(figures) for name, figures in found.items()}
    if scale != "categories":
        estimates["peoples_mean"] = Estimate(sample.mean(people)[0])
        estimates["judges_mean"] = Estimate(sample.mean(judge)[0])
    return estimates


def rank_correlations(study: Study) -> dict[str, Estimate]:
    weights = np.ones(len(study.rated))
    if study.reweight:
        sizes = np.bincount(study.strata)
        rated = np.bincount(study.strata[np.unique(study.rated)], minlength=len(sizes))
        weights = (sizes / np.maximum(rated, 1))[study.strata[study.rated]]
    columns = coded(study.rated), study.people, study.judged[0][study.rated], weights
    return {
        "spearman": intervals.correlation(measures.spearman, *columns),
        "kendall": intervals.correlation(measures.kendall, *columns),
    }


def peoples_mean(study: Study, ends: tuple[float, float]) -> intervals.Mean:
    """What people would say on average, had they rated every item."""
    rated, items = np.unique(study.rated, return_inverse=True)
    values, sizes = means_by(items, study.people), np.bincount(study.strata)
    return intervals.stratified_mean(values, study.strata[rated], sizes, ends)


def corrected_mean(study: Study, ends: tuple[float, float], *, bounded: bool) -> Estimate:
    if bounded or study.reweight or np.array_equal(study.people, study.people.round()):
        return peoples_mean(study, ends).estimate()
    # Unbounded fractions have no ends for the pseudo-labels, and need none.
    rated, items = np.unique(study.rated, return_inverse=True)
    [judged] = study.judged
    return intervals.prediction_powered_mean(means_by(items, study.people), judged[rated], judged)


def between_versions(study: Study, scale: Scale) -> dict[str, Estimate]:
    """The headline figure of the two judges, and its change."""
    sample, people, judges = _resampled(study, scale)
    measure = _concordance if scale in NUMBERS else _kappa
    before, after = (measure(sample, people, judge) for judge in judges)
    return {
        "before": estimate(before),
        "after": estimate(after),
        "change": estimate(after - before),
    }


def figures_as_data(found: dict[str, Estimate]) -> Data:
    undefined = {
        name: _WHY_UNDEFINED.get(name, "the values are too large")
        for name, one in found.items()
        if not np.isfinite(one.value)
    }
    return as_data(dict.fromkeys(FIGURES, Estimate()) | found) | {"undefined": undefined}


def possible_values(values: Values, scale: Scale) -> Values:
    """The values that a pseudo-item may have: those seen, or a few that stand for very many."""
    if scale == "yes or no":
        return np.array([0.0, 1.0])
    seen, counts = np.unique(values, return_counts=True)
    if len(seen) <= MAX_VALUES:
        return seen
    if scale in NUMBERS:
        return np.asarray(np.quantile(values, [0.02, 0.25, 0.5, 0.75, 0.98], method="lower"))
    return seen[np.argsort(-counts, kind="stable")[:MAX_VALUES]]


def _resampled(study: Study, scale: Scale) -> tuple[Bootstrap, Values, list[Values]]:
    """The bootstrap, and people's and each judge's column: the pairs, and then the pseudo-items."""
    ordered = scale != "categories"
    # For each combination of the judges' values, its middle item gets every value from people.
    cells = crossed(study.strata, *(strata_of(one, ordered=ordered) for one in study.judged))
    sizes = np.bincount(cells)
    middles = np.lexsort((*study.judged, cells))[np.cumsum(sizes) - sizes + sizes // 2]
    seen = [study.people, *(study.judged if scale != "numbers" else [])]
    values = possible_values(np.concatenate(seen), scale)
    if len(values) * len(middles) > _MAX_PSEUDO_ITEMS:
        values = values[[0, len(values) // 2, -1]]
    places = np.concatenate([study.rated, np.repeat(middles, len(values))])
    people = np.concatenate([study.people, np.tile(values, len(middles))])
    judges = [one[places] for one in study.judged]

    rated, items = np.unique(study.rated, return_inverse=True)
    pseudo = places[len(items) :]
    sample = Bootstrap(
        np.concatenate([items, len(rated) + np.arange(len(pseudo))]),
        crossed(people, *judges),
        study.strata[np.concatenate([rated, pseudo])],
        np.bincount(study.strata),
        real=len(rated),
        reweight=study.reweight,
    )
    return sample, people, judges


def _kappa(sample: Bootstrap, people: Values, judge: Values) -> Values:
    """Cohen's."""
    return beyond_chance(sample.mean(people != judge), 1 - sample.chance_of_same(people, judge))


def _concordance(sample: Bootstrap, people: Values, judge: Values) -> Values:
    """Lin's coefficient. On whole numbers it is kappa with quadratic weights."""
    observed = sample.mean((people - judge) ** 2)
    return beyond_chance(observed, observed + 2 * _covariance(sample, people, judge))


def _pearson(sample: Bootstrap, people: Values, judge: Values) -> Values:
    spreads = (np.sqrt(_covariance(sample, side, side)) for side in (people, judge))
    return np.clip(_covariance(sample, people, judge) / next(spreads) / next(spreads), -1, 1)


def _covariance(sample: Bootstrap, first: Values, second: Values) -> Values:
    # Measured from a value of its own, a constant column gives exactly 0.
    first, second = first - first[0], second - second[0]
    return sample.mean(first * second) - sample.mean(first) * sample.mean(second)
