"""The figures, against known values and the libraries that people would check them with."""

import warnings

import krippendorff
import numpy as np
import pytest
import scipy  # `scipy.stats` is slow to import, and loads on first use
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.plugins.report.ratings import (
    by_judge,
    by_panel,
    by_person,
    compared,
    only_judge,
    only_score,
    report_on,
)

few = settings(max_examples=12)
slow = pytest.mark.service
WHOLE = st.sampled_from([0, 1, 2, 5, 6])
FRACTIONS = st.integers(-40, 40).map(lambda eighths: eighths / 8 + 0.01)


def rows_of(*columns):
    return st.lists(st.tuples(*columns), min_size=2, max_size=12).map(
        lambda rows: [list(column) for column in zip(*rows, strict=True)]
    )


def like(reference, *arguments, **options):
    """What another library says, with None for its NaN."""
    with warnings.catch_warnings(action="ignore"):
        value = reference(*arguments, **options)
    value = getattr(value, "statistic", value)
    return None if np.isnan(value) else pytest.approx(value, abs=1e-9)


@pytest.fixture(scope="module")
def metrics():
    from sklearn import metrics  # too slow for every worker to import as it collects

    return metrics


def test_kappa_is_undefined_with_its_reason_when_every_rating_is_the_same():
    judge = compared([1, 1, 1, 1], [1, 1, 1, 1])
    assert (judge["agreement"], judge["kappa"], judge["pearson"]) == (1, None, None)
    assert "every rating is the same" in judge["undefined"]["kappa"]
    assert "kappa" not in judge["intervals"]


def test_one_constant_side_gives_a_kappa_of_zero():
    judge = compared([1, 1, 1, 1], [1, 1, 1, 0])
    assert (judge["agreement"], judge["kappa"]) == (0.75, 0)


def test_values_that_nobody_used_keep_their_place_on_the_scale():
    assert round(compared([1, 2, 5, 5, 2, 1], [2, 2, 5, 2, 1, 1])["weighted_kappa"], 4) == 0.6292


def test_alpha_with_gaps():
    panel = by_panel([1, 2, 3, None, 2], [1, 2, None, 3, 3], [None, 2, 3, 3, 2])
    people = only_score(panel)["people"]
    assert [round(alpha, 4) for alpha in people["alpha"].values()] == [0.7556, 0.8129, 0.8533]
    assert (people["ratings"], people["raters"], people["items"]) == (12, 3, 5)
    assert people["agreement"] == pytest.approx(7 / 9)


def test_a_gap_is_no_pair():
    judge = compared([1, 1, 0, 0, 1, 1], [1, 0, 0, 0, None, None])
    assert (judge["pairs"], judge["kappa"]) == (4, 0.5)


@few
@given(rows_of(WHOLE, WHOLE))
def test_whole_numbers(metrics, sides):
    judge = compared(*sides)
    assert judge["agreement"] == like(metrics.accuracy_score, *sides)
    assert judge["kappa"] == like(metrics.cohen_kappa_score, *sides)
    assert judge["weighted_kappa"] == like(
        metrics.cohen_kappa_score, *sides, labels=range(7), weights="quadratic"
    )
    assert judge["spearman"] == like(scipy.stats.spearmanr, *sides)
    assert judge["kendall"] == like(scipy.stats.kendalltau, *sides)
    with warnings.catch_warnings(action="ignore"):
        assert judge["confusion"]["counts"] == metrics.confusion_matrix(*sides).tolist()
    assert judge["precision"] is None


@few
@given(rows_of(st.booleans(), st.booleans()))
def test_yes_and_no(metrics, sides):
    judge = compared(*sides)
    assert judge["kappa"] == like(metrics.cohen_kappa_score, *sides)
    for name in ("precision", "recall", "f1"):
        assert judge[name] == like(getattr(metrics, f"{name}_score"), *sides, zero_division=np.nan)
        assert (judge[name] is None) == (name in judge["undefined"])
    assert judge["true_negative_rate"] == like(
        metrics.recall_score, *sides, pos_label=False, zero_division=np.nan
    )
    assert (judge["weighted_kappa"], judge["pearson"]) == (None, None)


@few
@given(rows_of(st.sampled_from("abc"), st.sampled_from("bcd")))
def test_categories(metrics, sides):
    judge = compared(*sides)
    assert judge["kappa"] == like(metrics.cohen_kappa_score, *sides)
    with warnings.catch_warnings(action="ignore"):
        confusion = metrics.confusion_matrix(*sides, labels=judge["confusion"]["values"])
    assert judge["confusion"]["counts"] == confusion.tolist()
    assert (judge["mean"], judge["bias"], judge["corrected_mean"]) == (None, None, None)


@few
@given(rows_of(WHOLE, FRACTIONS))
def test_fractions(metrics, sides):
    judge = compared(*sides)
    assert judge["pearson"] == like(scipy.stats.pearsonr, *sides)
    assert judge["mae"] == like(metrics.mean_absolute_error, *sides)
    assert judge["rmse"] == like(metrics.root_mean_squared_error, *sides)
    assert judge["bias"] == pytest.approx(np.mean(sides[1]) - np.mean(sides[0]))
    apart = np.var(sides, axis=1).sum() + judge["bias"] ** 2
    assert judge["concordance"] == pytest.approx(2 * np.cov(sides, ddof=0)[0, 1] / apart, abs=1e-9)
    assert sum(point["pairs"] for point in judge["scatter"]) == len(sides[0])
    assert (judge["agreement"], judge["kappa"], judge["confusion"]) == (None, None, None)


@few
@given(rows_of(WHOLE, WHOLE, st.none() | WHOLE, st.none() | WHOLE), st.integers(0, 1))
def test_alpha(raters, skipped):
    raters = [[*values, 9 if n == 1 else None] for n, values in enumerate(raters)][skipped:]
    raters[0][0] = raters[1][0] = 3
    table = np.array(raters, dtype=float)
    for level, alpha in only_score(by_panel(*raters))["people"]["alpha"].items():
        assert alpha == like(krippendorff.alpha, table, level_of_measurement=level)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([True, False], ["nominal"]),
        (["a", "b"], ["nominal"]),
        ([0.5, 1], ["ordinal", "interval"]),
        ([0.1, 0.1, 0.1], []),
    ],
)
def test_alpha_is_given_at_the_levels_that_suit_the_type(values, levels):
    alpha = only_score(by_panel(values, values))["people"]["alpha"]
    assert [level for level in alpha if alpha[level] is not None] == levels


@pytest.fixture(scope="module")
def ppi():
    import ppi_py  # too slow for every worker to import as it collects

    return ppi_py


@slow
@settings(max_examples=4)
@given(st.integers(0, 2**32))
def test_the_corrected_mean_of_unbounded_fractions_is_prediction_powered(ppi, seed):
    random = np.random.default_rng(seed)
    quality = random.normal(size=2000)
    judged = quality + random.normal(0.5, 0.8, 2000)
    people = quality[:100, None] + random.normal(0, 0.3, (100, 2))
    people[50:, 1] = people[50:, 0]  # stands for a gap: an item counts once, whoever rated it
    judge = only_judge(
        by_panel(people[:, 0].tolist(), people[:50, 1].tolist()), by_judge(judged.tolist())
    )
    sample = (people.mean(axis=1), judged[:100], judged)
    assert judge["corrected_mean"] == pytest.approx(ppi.ppi_mean_pointestimate(*sample, lam=1)[0])
    # Theirs takes the rated items for a sample apart, which makes it a little wider.
    theirs = np.ptp(ppi.ppi_mean_ci(*sample, alpha=0.05, lam=1))
    assert np.ptp(judge["intervals"]["corrected_mean"]) == pytest.approx(theirs, rel=0.08)


def test_agreement_has_about_wilsons_interval_and_more_raters_are_not_more_items():
    people, judge = [True] * 200, by_judge([True] * 180 + [False] * 20)
    wilson = scipy.stats.binomtest(180, 200).proportion_ci(method="wilson")
    for raters in (1, 5):
        found = only_judge(by_panel(*[people] * raters), judge)
        assert found["pairs"] == 200 * raters
        assert found["intervals"]["agreement"] == pytest.approx(list(wilson), abs=0.008)


def test_a_sample_without_a_mistake_does_not_prove_a_perfect_judge():
    intervals = compared([True, False] * 20, [True, False] * 2000)["intervals"]
    assert 0.75 < intervals["kappa"][0] < 0.9
    assert 0.88 < intervals["agreement"][0] < 0.93
    assert intervals["bias"][0] < -0.04
    assert intervals["corrected_mean"][0] < 0.45


def test_a_rare_failure_that_people_saw_is_never_corrected_to_none():
    people = [True] + [False] * 39
    judge = compared(people, ([True] * 6 + [False] * 34) + ([True] * 2 + [False] * 38) * 9)
    low, high = judge["intervals"]["corrected_mean"]
    assert judge["corrected_mean"] == pytest.approx(24 / 400 / 6)
    assert low < judge["corrected_mean"] < 0.05 < high


def test_two_people_who_share_one_failure_are_not_shown_to_agree():
    people = only_score(by_panel(*[[True] + [False] * 39] * 2))["people"]
    assert people["alpha"]["nominal"] == 1
    assert people["intervals"]["nominal"][0] < 0.2


def test_very_many_items_are_grouped_without_changing_the_error():
    people, judge = np.random.default_rng(0).normal(size=(2, 1500)).tolist()
    low, high = compared(people, judge)["intervals"]["bias"]
    assert high - low == pytest.approx(2 * 1.96 * (2 / 1500) ** 0.5, rel=0.12)


def test_the_order_of_the_log_changes_no_interval():
    people, judge = np.random.default_rng(0).integers(1, 6, (2, 300)).tolist()
    scores = by_person(people) + by_judge(judge)
    assert only_judge(scores)["intervals"] == only_judge(scores[::-1])["intervals"]


@slow
def test_an_interval_from_some_of_the_items_is_scaled_to_all():
    people, judge = np.random.default_rng(0).normal(size=(2, 8000)).tolist()
    low, high = compared(people, judge)["intervals"]["spearman"]
    assert high - low == pytest.approx(2 * 1.96 / 8000**0.5, rel=0.3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e-300, 1e308])
def test_values_at_the_ends_of_the_floats_give_null_and_a_page(size):
    values = [size / 20 * n for n in range(-20, 20)]
    result = report_on(by_panel(values, values[::-1]), by_judge(values))
    assert result["scores"][0]["judges"][0]["spearman"] == pytest.approx(0)
    assert "review.rating" in result.to_html()
