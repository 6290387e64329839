"""Whether the intervals hold the truth: `python -m tests.plugins.report.simulation [RUNS]`.

Each run judges 2,000 items of a made-up world, and has people rate some. The true figures are
worked out here, from the textbook formulas, on 400,000 items. It exits 1 if a target is missed.
"""

import sys
from collections import defaultdict
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy  # `scipy.stats` is slow to import, and loads on first use

from scorewire_report import agreement, comparing, panel
from scorewire_report.strata import draw, strata_of, untypicality

JUDGED, POPULATION = 2_000, 400_000
LABELS = (30, 50, 100, 200)


class World(NamedTuple):
    scale: str
    people: np.ndarray
    """Three people's ratings of each item."""
    judge: np.ndarray
    twin: np.ndarray
    """Another version, exactly as good."""

    @property
    def ends(self):
        return self.people.min(), self.people.max()


def failures(random, rate, found, alarms):
    """1 is a failure. People disagree on some, and each sees them at the same rate."""
    truth = random.random(POPULATION) < rate
    unsure = random.random((POPULATION, 3)) < [0, 0.15, 0.15]
    people = np.where(unsure, random.random((POPULATION, 3)) < rate, truth[:, None])
    judges = random.random((2, POPULATION)) < np.where(truth, found, alarms)
    return World("yes or no", 1.0 * people, *1.0 * judges)


def graded(random, scale, centre, noise):
    quality = random.normal(centre, 1, POPULATION)
    people = np.clip(np.round(quality[:, None] + random.normal(0, 0.3, (POPULATION, 3))), 1, 5)
    judges = np.clip(quality + random.normal(0.2, noise, (2, POPULATION)), 1, 5)
    return World(scale, people, *(judges if scale == "numbers" else judges.round()))


WORLDS = {
    "50% failures, 90% judge": (failures, 0.5, 0.9, 0.1),
    "20% failures, 90% judge": (failures, 0.2, 0.9, 0.1),
    "5% failures, 90% judge": (failures, 0.05, 0.9, 0.1),
    "5% failures, judge finds 60%": (failures, 0.05, 0.6, 0.1),
    "20% failures, blind judge": (failures, 0.2, 0.3, 0.3),
    "stars, good judge": (graded, "whole numbers", 3.2, 0.3),
    "mostly five stars": (graded, "whole numbers", 4.6, 0.7),
    "stars, weak judge": (graded, "whole numbers", 3.2, 2.5),
    "stars, judge in fractions": (graded, "numbers", 3.2, 0.7),
    "five categories": (graded, "categories", 3.2, 0.5),
}


@cache
def world_of(name):
    make, *settings = WORLDS[name]
    return make(np.random.default_rng(0), *settings)


@cache
def truth_of(name, raters):
    world = world_of(name)
    people, judge = world.people[:, :raters].ravel(), world.judge.repeat(raters)
    chance = sum(np.mean(people == value) * np.mean(judge == value) for value in range(6))
    apart = people.var() + judge.var() + (people.mean() - judge.mean()) ** 2
    pairs = [world.people[:, [a, b]].T for a, b in ((0, 1), (0, 2), (1, 2))]
    alike = sum(np.mean(world.people == value) ** 2 for value in range(6))
    return {
        "corrected_mean": people.mean(),
        "kappa": (np.mean(people == judge) - chance) / (1 - chance),
        "concordance": 1 - np.mean((people - judge) ** 2) / apart,
        "recall": judge[people == 1].mean(),
        "true_negative_rate": np.mean(judge[people == people.min()] == 0),
        "pearson": np.corrcoef(people, judge)[0, 1],
        "rmse": np.sqrt(np.mean((people - judge) ** 2)),
        "bias": np.mean(judge - people),
        "nominal": (np.mean([a == b for a, b in pairs]) - alike) / (1 - alike),
        "interval": 1 - np.mean([(a - b) ** 2 for a, b in pairs]) / 2 / world.people.var(),
        "change": 0,
    }


def choose(random, way, world, items, labels):
    """Which of the judged items people rate."""
    judge, person = world.judge[items], world.people[items, 0]
    if way == "drawn":
        strata = strata_of(judge, ordered=world.scale != "categories")
        return draw(strata, np.array([], int), labels, random)
    # Teams rate what the judge flagged, and users speak up when an answer is bad.
    side = {"random": judge * 0, "flagged": judge, "thumbs": person}[way]
    is_bad = side == 1 if world.scale == "yes or no" else side <= np.quantile(side, 0.2)
    if way == "flagged":
        odds = np.where(is_bad, 0.8 / is_bad.sum(), 0.2 / (~is_bad).sum())
    else:
        odds = np.where(is_bad, 10.0, 1.0)
    return random.choice(len(items), labels, replace=False, p=odds / odds.sum())


def one_run(random, name, way, labels, raters, *, everything):
    """Each figure's estimate. Flagged labels are declared as chosen by the judge."""
    world = world_of(name)
    items = random.integers(POPULATION, size=JUDGED)
    rated = np.sort(choose(random, way, world, items, labels))
    judge, people = world.judge[items], world.people[items[rated], :raters]
    strata = strata_of(judge, ordered=world.scale != "categories")
    study = agreement.Study([judge], strata, rated.repeat(raters), people.ravel(), way != "random")
    found = {}
    if world.scale != "categories":
        found["corrected_mean"] = agreement.corrected_mean(study, world.ends, bounded=True)
    if everything:
        found |= agreement.against_people(study, world.scale)
    return found, people.mean(axis=1)


def coverage(name, way, labels, raters, runs, *, everything=True):
    """By figure, of the runs that give an interval."""
    random, truth, hits = np.random.default_rng(1), truth_of(name, raters), defaultdict(list)
    for _ in range(runs):
        found, _ = one_run(random, name, way, labels, raters, everything=everything)
        for figure in found.keys() & truth.keys():
            if ends := found[figure].interval:
                hits[figure].append(ends[0] <= truth[figure] <= ends[1])
    return {figure: np.mean(some) for figure, some in hits.items()}


def width(name, way, labels, runs):
    """The corrected mean's, against Student's interval from as many random labels alone."""
    random, world = np.random.default_rng(2), world_of(name)
    found = (one_run(random, name, way, labels, 1, everything=False)[0] for _ in range(runs))
    ours = np.mean([np.ptp(ends) for one in found if (ends := one["corrected_mean"].interval)])
    if world.scale == "yes or no":  # where Student's is too narrow to hold the truth
        hits = random.binomial(labels, world.people[:, 0].mean(), 20 * runs)
        counts = zip(*np.unique(hits, return_counts=True), strict=True)
        wilson = (
            n * np.ptp(scipy.stats.binomtest(k, labels).proportion_ci(0.95, "wilson"))
            for k, n in counts
        )
        return ours / (sum(wilson) / len(hits))
    return ours / (
        2 * scipy.stats.t.ppf(0.975, labels - 1) * world.people[:, 0].std() / labels**0.5
    )


def refusals(name, way, labels, runs):
    """How often the labels are found to be no fair sample."""
    random, world, found = np.random.default_rng(3), world_of(name), []
    for _ in range(runs):
        items = random.integers(POPULATION, size=JUDGED)
        rated = choose(random, way, world, items, labels)
        ordered = world.scale != "categories"
        found.append(untypicality(world.judge[items], rated, ordered=ordered) > 1)
    return np.mean(found)


def false_alarms(name, way, labels, raters, runs):
    """How often one of two equally good versions is called closer or further."""
    random, world, found = np.random.default_rng(4), world_of(name), []
    ordered = world.scale != "categories"
    for _ in range(runs):
        items = random.integers(POPULATION, size=JUDGED)
        rated = np.sort(choose(random, way, world, items, labels))
        judged = [world.judge[items], world.twin[items]]
        old, new = (strata_of(one, ordered=ordered) for one in judged)
        strata = old if way == "drawn" else np.unique(old * 20 + new, return_inverse=True)[1]
        people = world.people[items[rated], :raters].ravel()
        study = agreement.Study(judged, strata, rated.repeat(raters), people, way == "drawn")
        low, high = agreement.between_versions(study, world.scale)["change"].interval or (0, 0)
        found.append(low * high > 0)
    return np.mean(found)


def alpha_coverage(name, labels, runs):
    random, world, hits = np.random.default_rng(5), world_of(name), []
    level = "interval" if world.scale == "whole numbers" else "nominal"
    for _ in range(runs):
        values = world.people[random.integers(POPULATION, size=labels)].ravel()
        found = panel.alphas(np.arange(labels).repeat(3), values, world.scale)
        if ends := found[level].interval:
            hits.append(ends[0] <= truth_of(name, 3)[level] <= ends[1])
    return np.mean(hits)


def comparison(method, top, rate, gain, examples, repeats, runs):
    """Coverage, and how often the candidate is called better. Scores are 0 to `top`.

    Three examples in ten get new luck under the candidate, and the judge favours the candidate.
    """
    random, held, better = np.random.default_rng(6), [], []
    judged = 10 * examples if method == "corrected" else examples
    for _ in range(runs):
        luck = random.random((2, judged, top))
        if method != "unpaired":
            luck[1] = np.where(random.random((judged, 1)) < 0.3, luck[1], luck[0])
        fresh = random.random((repeats, 2, judged, top))
        luck = np.where(random.random((repeats, 2, judged, 1)) < 0.1, fresh, luck)
        sides = (luck < np.array([rate, rate + gain])[:, None, None]).sum(axis=3).mean(axis=0)
        if method == "corrected":
            slips = random.random((2, judged)) < np.array([[0.05], [0.2]])
            judge = np.where(slips, top, sides)
            rated = np.arange(examples)
            change = comparing.corrected_change(
                judge[1] - judge[0], rated, *sides[:, rated], (0, top)
            )
        else:
            change = getattr(comparing, f"{method}_change")(*sides, (0, top))
        if ends := change.difference.interval:
            held.append(ends[0] <= gain * top <= ends[1])
            better.append(ends[0] > 0)
    return np.mean(held), np.mean(better)


def measure(runs):
    """Yields what was measured, its values by setting, and the least and the most allowed."""
    settings = list(product(WORLDS, ("random", "drawn", "flagged"), LABELS, (1, 3)))
    fair = [one for one in settings if one[1] != "flagged" and one[0] != "five categories"]
    means = {one: coverage(*one, 4 * runs, everything=False)["corrected_mean"] for one in fair}
    yield "Corrected mean's coverage", means, 0.91, 1
    yield "Its median", {"all": np.median(list(means.values()))}, 0.95, 1

    numeric = [name for name in WORLDS if name != "five categories"]
    widths = {one: width(*one, runs) for one in product(numeric, ("random", "drawn"), LABELS)}
    yield "Width against people alone", widths, 0, 1.10
    for name, most in zip(WORLDS, (0.70, 0.72, 0.78), strict=False):
        yield f"The same, 100 drawn, {name}", {name: widths[name, "drawn", 100]}, 0, most

    methods = [
        *product(["paired", "unpaired"], (1, 4), (0.5, 0.9), (0, 0.05), (20, 50, 300), (1, 5)),
        *product(["corrected"], (1, 4), (0.5, 0.9), (0, 0.05), (30, 100), (1,)),
    ]
    changes = {one: comparison(*one, 20 * runs) for one in methods}
    yield "compare's coverage", {one: both[0] for one, both in changes.items()}, 0.94, 1
    alarms = {one: both[1] for one, both in changes.items() if not one[3]}
    yield "compare's false 'better'", alarms, 0, 0.03

    for way, least, most in (("random", 0, 0.02), ("flagged", 0, 1), ("thumbs", 0, 1)):
        found = {one: refusals(one[0], way, one[1], runs) for one in product(WORLDS, (50, 200))}
        yield f"Refused as no fair sample: {way}", found, least, most

    figures = {one: coverage(*one, runs) for one in settings}
    for figure in (
        "kappa",
        "concordance",
        "recall",
        "true_negative_rate",
        "pearson",
        "rmse",
        "bias",
    ):
        found = {one: some[figure] for one, some in figures.items() if figure in some}
        yield f"Coverage of {figure}", found, 0.88 if figure in ("kappa", "concordance") else 0, 1
    whole = [name for name in WORLDS if "fractions" not in name]
    alphas = {one: alpha_coverage(*one, runs) for one in product(whole, (30, 100))}
    yield "Coverage of alpha", alphas, 0.88, 1
    versions = product(WORLDS, ("random", "drawn"), (100,), (1, 3))
    yield "Versions' false alarms", {one: false_alarms(*one, runs) for one in versions}, 0, 0.1


if __name__ == "__main__":
    missed = False
    with np.errstate(all="ignore"):
        for what, found, least, most in measure(int(sys.argv[1]) if sys.argv[1:] else 500):
            values = np.array(list(found.values()))
            spread = f"{values.min():.3f} to {values.max():.3f}, median {np.median(values):.3f}"
            print(f"{what}: {spread}, in {len(values)} settings", flush=True)
            for setting, value in found.items():
                if not least <= value <= most:
                    missed = True
                    print(f"    MISSED {setting}: {value:.3f}", flush=True)
    sys.exit(missed)
