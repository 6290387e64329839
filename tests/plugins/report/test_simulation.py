"""A quick slice of the simulation. Its own command holds every setting to the targets."""

import numpy as np
import pytest

from tests.plugins.report import simulation

RARE = "5% failures, judge finds 60%"


@pytest.fixture(autouse=True)
def _undefined_figures_are_no_warning():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("way", "raters"), [("random", 1), ("drawn", 3), ("flagged", 1)])
def test_intervals_hold_the_truth_when_failures_are_rare(way, raters):
    found = simulation.coverage(RARE, way, 50, raters, runs=60)
    assert min(found[figure] for figure in ("corrected_mean", "kappa", "recall")) >= 0.88


def test_the_pseudo_items_do_not_hide_a_very_good_judge():
    assert simulation.coverage("stars, good judge", "random", 30, 3, runs=60)["concordance"] >= 0.88


def test_a_good_judge_and_a_draw_narrow_the_interval():
    assert simulation.width("20% failures, 90% judge", "drawn", 100, runs=60) <= 0.72


def test_flagged_labels_are_refused_and_random_ones_are_not():
    assert simulation.refusals(RARE, "flagged", 50, runs=50) == 1
    assert simulation.refusals(RARE, "random", 50, runs=50) <= 0.02


@pytest.mark.parametrize("method", ["paired", "unpaired", "corrected"])
def test_an_equal_candidate_is_seldom_called_better(method):
    held, better = simulation.comparison(method, 1, 0.9, 0, 30, 1, runs=300)
    assert held >= 0.94
    assert better <= 0.03
