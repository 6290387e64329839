"""How often the intervals hold the truth: `python -m tests.plugins.report.simulation [RUNS]`."""

import sys
from collections import Counter

import numpy as np
import polars as pl

from scorewire_report.agreement import against_people, among_people, between_versions

ITEMS = 200
SCALES = {
    "yes or no": ("yes or no", lambda latent: 1.0 * (latent > -0.4)),
    "rare yes": ("yes or no", lambda latent: 1.0 * (latent > 1.4)),
    "categories": ("categories", lambda latent: 1.0 * np.digitize(latent, [-0.7, 0.2, 1])),
    "whole numbers": ("whole numbers", lambda latent: np.clip(np.round(3.3 + latent), 1, 5)),
    "numbers": ("numbers", lambda latent: latent),
}


def study(random, world, most_raters, items, judged):
    """Every figure with its interval, for a sample of items whose raters share their quality."""
    scale, observed = SCALES[world]
    quality = random.normal(size=judged)
    old, new = (observed(quality + random.normal(0.3, noise, judged)) for noise in (0.9, 0.6))
    item = np.repeat(np.arange(items), random.integers(1, most_raters + 1, items))
    person = observed(quality[item] + random.normal(0, 0.5, len(item)))
    row = np.arange(len(item))
    rated = pl.DataFrame({"item": item, "row": row, "rater": row, "person": person})
    old_pairs, new_pairs = (rated.with_columns(judge=judge[item]) for judge in (old, new))
    people = among_people(rated.rename({"person": "value"}), scale)
    parts = {
        "": against_people(new_pairs, new, scale),
        "people's ": people | people["alpha"],
        "versions' ": between_versions(old_pairs, new_pairs, scale),
    }
    return {
        prefix + name: (part[name], *ends)
        for prefix, part in parts.items()
        for name, ends in part["intervals"].items()
    }


def coverage(world, most_raters, runs, *, items=ITEMS, population=400_000):
    """By figure. A run that gives no interval counts as a miss."""
    random = np.random.default_rng(0)
    truth = study(random, world, most_raters, population, population)
    covered = Counter()
    for _ in range(runs):
        for name, (_, low, high) in study(random, world, most_raters, items, 10 * items).items():
            covered[name] += low <= truth[name][0] <= high
    return {name: covered[name] / runs for name in truth}


if __name__ == "__main__":
    for world in SCALES:
        for most_raters in (1, 5):
            found = coverage(world, most_raters, int(sys.argv[1]) if sys.argv[1:] else 1000)
            figures = ", ".join(f"{name} {share:.1%}" for name, share in found.items())
            print(f"{world}, up to {most_raters} an item: {figures}", flush=True)
