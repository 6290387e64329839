"""Which ratings count, which pair, and what the report says of them."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, create_model

from scorewire import Explains, InvalidValue, Verdict, scores
from scorewire_report import report
from tests.plugins.report.ratings import (
    by_judge,
    by_panel,
    by_person,
    compared,
    only_judge,
    only_score,
    report_on,
    score,
    store,
)

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
YES_NO = [True, False] * 50


class Review(BaseModel):
    rating: int
    reason: Annotated[str | None, Explains("rating")] = None


def flipped(values, count):
    return [not value for value in values[:count]] + values[count:]


def test_what_was_edited_counts_once_and_what_was_taken_back_not_at_all(workspace):
    for actor in ("edits", "withdraws", "erased"):
        workspace.give_sync(Review(rating=1), actor=actor, trace_id="t", session_id="s")
    workspace.give_sync(Review(rating=5, reason="Right"), actor="edits", trace_id="t")
    workspace.withdraw_sync(Review, actor="withdraws", trace_id="t")
    workspace.erase_sync(actor="erased")
    for rating in (4, 2):
        verdict = Verdict(value=Review(rating=rating, reason="Wrong"), evaluator="e", version="1")
        store(workspace, scores(verdict, trace_id="t", session_id="s"))
    [found] = report(workspace)["scores"]
    [judge] = found["judges"]
    assert (found["people"]["ratings"], judge["ratings"], judge["bias"]) == (1, 1, -3)
    [item] = judge["disagreements"]
    assert item["people"] == [{"actor": "edits", "value": 5, "explanation": "Right"}]
    assert item["judge"] == {"value": 2, "explanation": "Wrong"}


def test_of_one_raters_scores_for_an_item_the_last_counts():
    found = only_score(by_person([1]), by_person([2]), by_judge([3]), by_judge([7]))
    [judge] = found["judges"]
    assert (judge["pairs"], judge["bias"]) == (1, 5)
    assert (found["people"]["repeated"], judge["repeated"]) == (1, 1)


def test_one_name_with_two_data_types_is_shown_apart():
    result = report_on(by_person([1, 0]), by_judge([True, False]))
    shown = [(s["data_type"], s["people"]["ratings"], s["other_types"]) for s in result["scores"]]
    assert shown == [("BOOLEAN", 0, ["NUMERIC"]), ("NUMERIC", 2, ["BOOLEAN"])]


@pytest.mark.parametrize(
    ("peoples", "judges", "pairs"),
    [
        (["a", "b"], ["b", "c"], 1),
        ([None], ["a"], 1),
        (["a"], [None], 1),
        (["a"], ["b"], 0),
        ([None], ["a", "b"], 0),
        (["a", "b"], [None], 0),
        ([None], [None, "a"], 1),
        ([None, "a"], ["a"], 1),
    ],
)
def test_subjects(peoples, judges, pairs):
    judge = only_judge(
        *(by_person([1], subject=subject) for subject in peoples),
        *(by_judge([1], subject=subject) for subject in judges),
    )
    assert judge["pairs"] == pairs
    assert sum(left["ratings"] for left in judge["unpaired"]) == len(peoples + judges) - 2 * pairs
    assert all(("another subject" in left["reason"]) == (not pairs) for left in judge["unpaired"])


@pytest.mark.parametrize(
    ("peoples", "judges", "reason"),
    [
        ({"trace_id": "t"}, {"trace_id": "t", "session_id": "s"}, None),
        ({"subject": "a"}, {"subject": "a"}, None),
        ({"trace_id": "tr-abc"}, {"trace_id": "abc"}, None),
        ({"session_id": "'=1+1"}, {"session_id": "=1+1"}, None),
        ({"session_id": "'s"}, {"session_id": "s"}, "the judge did not score"),
        ({"trace_id": "t"}, {"trace_id": "t", "span_id": "a" * 16}, "not the same span"),
        ({"session_id": "s"}, {"trace_id": "t", "session_id": "s"}, "not the same span"),
        ({"trace_id": "t", "session_id": "s"}, {"session_id": "s"}, "not the same span"),
        ({"session_id": "s"}, {"session_id": "z"}, "the judge did not score"),
        ({}, {"subject": "a"}, "no trace, session or subject"),
        ({}, {}, "no trace, session or subject"),
    ],
)
def test_targets(peoples, judges, reason):
    judge = only_judge(
        [score(1, source={"actor": "ann"}, **peoples), score(1, evaluator="gpt", **judges)]
    )
    assert judge["pairs"] == (reason is None)
    assert reason is None or reason in judge["unpaired"][0]["reason"]


def test_other_names_pair_when_asked_even_across_a_type_filter():
    sides = by_person([1, 2]), by_judge([1, 2], name="auto.stars"), by_judge([1], name="auto.x")
    judge = only_judge(*sides, pair={"review.rating": "auto.stars"}, type_name="review")
    assert (judge["name"], judge["pairs"]) == ("auto.stars", 2)
    with pytest.raises(InvalidValue, match=r"'auto.star' \(found: auto.stars, auto.x\)"):
        report_on(*sides, pair={"review.rating": "auto.star"})


@pytest.mark.parametrize("type_name", ["review.rubric", create_model("Review", rating=int)])
def test_a_type_filter_means_the_same_with_pairs_as_without(type_name):
    name = "review.rubric.depth"
    sides = by_person([1, 2], name=name), by_judge([1, 2], name="auto"), by_person([1], name="x.y")
    assert only_score(*sides, type_name=type_name)["name"] == name
    assert only_judge(*sides, type_name=type_name, pair={name: "auto"})["pairs"] == 2


def test_filters_are_reported_as_text_in_whatever_form_they_came():
    assert report_on(trace_id=255, session_id=UUID(int=1))["filters"] == {
        "trace_id": f"{'0' * 30}ff",
        "session_id": "00000000-0000-0000-0000-000000000001",
    }


def test_a_filter_on_one_side_leaves_the_other():
    sides = by_panel([1], [2]), by_judge([3]), by_judge([5], "v2"), by_judge([1], evaluator="x")
    assert only_judge(*sides, actor="rater-1", evaluator="gpt", version="v2")["bias"] == 3
    old = by_person([9], "bob", timestamp=MONDAY)
    result = report_on(*sides, old, until=MONDAY + timedelta(1))
    assert result["scores"][0]["people"]["mean"] == 9


def test_either_side_alone_is_still_shown_and_a_score_from_nobody_is_counted():
    result = report_on(
        by_panel([1, 2], [1, 2]),
        by_judge([2, 4], name="a.q10"),
        by_judge([1], name="a.q9"),
        [score(1)],
    )
    assert [found["name"] for found in result["scores"]] == ["a.q9", "a.q10", "review.rating"]
    _, judged, rated = result["scores"]
    assert (judged["judges"][0]["mean"], judged["people"]["mean"]) == (3, None)
    assert judged["summary"].startswith("No person has rated this")
    assert (rated["people"]["alpha"]["nominal"], rated["judges"]) == (1, [])
    assert result["unattributed"] == 1


def test_distribution_and_trend():
    people = only_score(
        by_person([1, 3], timestamp=MONDAY + timedelta(2)),
        by_person([None, None, 3], "bob", timestamp=MONDAY + timedelta(73)),
        by_judge([2], timestamp=MONDAY),
    )["people"]
    counts = [(part["value"], part["ratings"]) for part in people["distribution"]]
    assert counts == [(1, 1), (2, 0), (3, 2)]
    trend = [(one["start"], one["ratings"], one["mean"]) for one in people["trend"]]
    assert trend == [("2026-03-02", 2, 2), ("2026-05-11", 1, 3)]


@pytest.mark.parametrize("values", [[n / 7 for n in range(40)], [f"c{n}" for n in range(40)]])
def test_many_values_are_merged_and_none_is_lost(values):
    judge = compared(values, values[::-1])
    assert len(judge["distribution"]) <= 12
    assert sum(part["ratings"] for part in judge["distribution"]) == 40
    assert judge["scatter"] or sum(map(sum, judge["confusion"]["counts"])) == 40


@pytest.mark.parametrize(
    ("people", "judge", "verdict", "words"),
    [
        (YES_NO[:29], YES_NO, "too few pairs", "they share 29 items"),
        (YES_NO, YES_NO, "very good", "kappa is 1.00 (0.9"),
        (YES_NO, flipped(YES_NO, 20), "moderate to good", "kappa is 0.60"),
        (YES_NO, flipped(YES_NO, 46), "could be chance", "not shown to agree"),
        (YES_NO, flipped(YES_NO, 90), "worse than chance", "less than chance"),
        ([True] * 40, [True] * 40, "undefined", "every rating is the same"),
        ([1, 2, 3, 4, 5] * 20, [4.5, 4.6, 4.7, 4.9, 5] * 20, "weak", "concordance is 0.1"),
        ([True] * 5 + [False] * 95, [False] * 95 + [True] * 5, "could be chance", "is -0.05"),
        ([1, None], [None, 1], "no pairs", "different items"),
    ],
)
def test_the_sentence_follows_the_interval(people, judge, verdict, words):
    found = only_score(by_person(people), by_judge(judge))
    assert found["judges"][0]["verdict"] == verdict
    assert words in found["summary"]


def test_the_corrected_mean_comes_with_its_condition():
    said = compared([True] * 20 + [False] * 20, ([True] * 24 + [False] * 16) * 3)
    assert "yes to 60% of 120 items; from the 40 that people rated" in said["correction"]
    assert "yes to 50%, between" in said["correction"]
    assert "only if the rated items are a random sample" in said["correction"]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(30, 10, "closer"), (10, 30, "further"), (11, 10, "no clear change")],
)
def test_versions_are_compared_in_order_of_time_on_the_items_that_both_judged(old, new, verdict):
    [comparison] = only_score(
        by_person([*YES_NO, True]),
        by_judge([*flipped(YES_NO, new), False], "april", timestamp=MONDAY + timedelta(30)),
        by_judge(flipped(YES_NO, old), "march", timestamp=MONDAY),
        by_judge(YES_NO, evaluator="another"),
    )["comparisons"]
    assert (comparison["old"], comparison["new"], comparison["items"]) == ("march", "april", 100)
    assert (comparison["before"], comparison["after"]) == pytest.approx(
        (1 - old / 50, 1 - new / 50)
    )
    assert comparison["verdict"] == verdict


def test_the_widest_gaps_come_first_with_text_scores_as_explanations_and_safe_links():
    text = {"name": "review.reason", "data_type": "TEXT"}
    result = report_on(
        by_person([1, 1, 1]),
        by_judge([2, 5, 1], explanation="x" * 5000),
        by_person([None, "Mine"], **text),
        by_person([None, "Not mine"], "bob", **text),
        by_person([1], session_id="a/b?c#d"),
        by_judge([4], session_id="a/b?c#d"),
        trace_url="https://example.com/s/{session_id}?view=1",
    )
    first, second, _ = result["scores"][0]["judges"][0]["disagreements"]
    assert (first["session_id"], first["people"][0]["explanation"]) == ("item-1", "Mine")
    assert first["judge"]["explanation"] == "x" * 599 + "…"
    assert second["url"] == "https://example.com/s/a%2Fb%3Fc%23d?view=1"


def test_an_item_without_the_id_has_no_link():
    sides = by_person([1]), by_judge([2]), by_judge([2], trace_id="t")
    judge = only_judge(*sides, trace_url="https://example.com/{trace_id}")
    assert judge["disagreements"][0]["url"] is None


@pytest.mark.parametrize(
    "template", ["javascript:{trace_id}", "https://example.com/", "https://example.com/{trace}", ""]
)
def test_a_bad_link_is_refused(template):
    with pytest.raises(InvalidValue, match="must start with https://"):
        report_on(trace_url=template)


@pytest.mark.parametrize("name", ["actor", "trace_id", "session_id", "source", "since"])
def test_a_filter_of_none_never_means_everyone(name):
    with pytest.raises(InvalidValue, match=f"the filter {name} is empty"):
        report_on(by_person([1]), **{name: None})


def test_mlflows_prefix_pairs_and_stays_in_the_id_that_is_shown():
    sides = by_person([1], trace_id="abc"), by_judge([2], trace_id="tr-abc")
    [item] = only_judge(*sides, trace_id="abc")["disagreements"]
    assert item["trace_id"] == "tr-abc"


def test_one_name_on_two_scales_is_never_averaged(workspace):
    for top in (5, 10):
        review = create_model("Review", rating=(int, Field(ge=1, le=top)))
        verdict = Verdict(value=review(rating=top), evaluator="gpt", version="1")
        workspace.judge_sync(verdict, session_id=f"chat-{top}")
    result = report(workspace)
    found = [(s["bounds"], s["other_bounds"], s["judges"][0]["mean"]) for s in result["scores"]]
    assert found == [([1, 5], [[1, 10]], 5), ([1, 10], [[1, 5]], 10)]
    assert "another scale (1 to 10)" in result.to_html()


@pytest.mark.parametrize(("recorded", "scales"), [(4, 1), (9, 2)])
def test_scores_with_no_bounds_join_the_one_scale_that_they_fit(workspace, recorded, scales):
    review = create_model("Review", rating=(int, Field(ge=1, le=5)))
    workspace.judge_sync(
        Verdict(value=review(rating=5), evaluator="gpt", version="v1"), subject="a"
    )
    store(workspace, by_judge([recorded]))
    assert len(report(workspace)["scores"]) == scales


def test_an_unpaired_fraction_changes_no_measure_and_all_versions_share_one():
    people, judge = [1, 2, 3, 4] * 10, [2, 2, 4, 4] * 10
    plain, other = compared(people, judge), compared(people, [*judge, 4.5])
    assert plain["headline"] == other["headline"] == "weighted_kappa"
    assert plain["weighted_kappa"] == other["weighted_kappa"]
    found = only_score(
        by_person(people), by_judge(judge), by_judge([p + 0.1 for p in people], "v2")
    )
    assert [one["headline"] for one in found["judges"]] == ["concordance"] * 2
    assert found["comparisons"][0]["before"] == pytest.approx(plain["weighted_kappa"])


def test_numbered_versions_go_by_their_numbers_and_any_two_compare():
    sides = [by_judge(flipped(YES_NO, 30 - 2 * n), f"v{n}") for n in (10, 1, 2)]
    found = only_score(by_person(YES_NO), *sides)
    assert [(one["version"], one["newest"]) for one in found["judges"]] == [
        ("v1", False),
        ("v2", False),
        ("v10", True),
    ]
    [named] = only_score(by_person(YES_NO), *sides, version=["v10", "v1"])["comparisons"]
    assert (named["old"], named["new"], named["verdict"]) == ("v1", "v10", "closer")


def test_a_version_that_never_flags_is_further_though_it_errs_less():
    people = [True] * 15 + [False] * 285
    first = [False] + [True] * 42 + [False] * 257
    found = only_score(by_person(people), by_judge(first), by_judge([False] * 300, "v2"))
    assert found["comparisons"][0]["verdict"] == "further"


def test_the_error_is_told_on_the_same_items():
    judge = compared([2, 3] * 20 + [0] * 40, [3, 4] * 20)
    assert (judge["peoples_mean"], judge["judges_mean"]) == (2.5, 3.5)
    assert judge["direction"].endswith("is 3.50 and people's 2.50: it scores 1.00 too high.")


def test_each_rater_is_set_against_the_others():
    usual = [1, 2, 3, 4] * 10
    panel = only_score(by_panel(usual, usual, usual, usual, [v + 1 for v in usual]))["people"][
        "panel"
    ]
    figures = [(r["actor"], r["ratings"], r["offset"], r["agreement"], r["outlier"]) for r in panel]
    assert figures[:2] == [("rater-4", 40, 1, 0, True), ("rater-0", 40, -0.25, 0.75, False)]


@pytest.mark.parametrize(
    ("texts", "shown"),
    [
        (["accuracy_reason", "tone_reason"], "About tone_reason"),
        (["accuracy_reason"], None),
        (["accuracy_reason", "notes", "why"], "notes: About notes\nwhy: About why"),
    ],
)
def test_a_disagreement_shows_the_reason_of_its_own_field(texts, shown):
    judge = only_judge(
        *(by_judge([f"About {one}"], name=f"review.{one}", data_type="TEXT") for one in texts),
        by_judge([1], name="review.accuracy"),
        by_judge([1], name="review.tone"),
        by_person([2], name="review.tone"),
        names=["review.tone"],
    )
    assert judge["disagreements"][0]["judge"]["explanation"] == shown


def test_every_disagreement_is_written_whole_with_its_item(tmp_path):
    table, lines = tmp_path / "items.csv", tmp_path / "wrong.jsonl"
    table.write_text("Session ID,question\n" + "".join(f"item-{n},Q{n}\n" for n in range(17)))
    sides = by_person([1] * 17), by_judge([5] + [2] * 15 + [1], explanation="x" * 700)
    judge = only_judge(*sides, items=table, disagreements=lines)
    assert (judge["differing_items"], judge["tied_items"]) == (16, 6)
    assert judge["disagreements"][0]["item"] == {"question": "Q0"}
    written = [json.loads(line) for line in lines.read_text().splitlines()]
    assert {one["item"]["question"] for one in written} == {f"Q{n}" for n in range(16)}
    assert (written[0]["version"], written[0]["judge"]["explanation"]) == ("v1", "x" * 700)


@pytest.mark.parametrize(
    ("table", "found"),
    [
        ("key,q\na,Why?", {"q": "Why?"}),
        ("trace_id,session_id,q\ntr-t,s,Why?\nu,s,Other", {"q": "Why?"}),
        ("key,trace_id,q,a\na,,Why?,\n,t,,So", {"q": "Why?", "a": "So"}),
        ("key,q,a\na,Why?,So\na,Why?,Or so", {"q": "Why?"}),
        ("key,trace_id,q\na,u,Other", "nothing to show for any scored item"),
        ("id,q\na,Why?", "a column trace_id, span_id, session_id or key"),
    ],
)
def test_an_items_row_is_found_by_the_ids_that_both_have(tmp_path, table, found):
    (path := tmp_path / "items.csv").write_text(table)
    ids = {"trace_id": "t", "session_id": None, "subject": "a"}
    sides = by_person([1], **ids), by_judge([2], **ids)
    if isinstance(found, str):
        with pytest.raises(InvalidValue, match=found):
            report_on(*sides, items=path)
    else:
        assert only_judge(*sides, items=path)["disagreements"][0]["item"] == found


def test_a_source_filter_keeps_the_labels_of_the_items_that_it_keeps():
    first, second = by_judge([1], source={"p": "a"}), by_judge([None, 2], source={"p": "b"})
    found = only_score(first, second, by_person([5, 5]), source={"p": "b"})
    assert (found["people"]["ratings"], found["judges"][0]["bias"]) == (1, -3)


@pytest.mark.parametrize(("later", "verdict"), [(False, "down"), (True, "no clear change")])
def test_a_late_run_of_a_judge_is_dated_by_its_items(later, verdict):
    days = [MONDAY + timedelta(n // 2) for n in range(80)]
    values = [True] * 40 + [later] * 40
    first = [
        one for n, day in enumerate(days) for one in by_judge([None] * n + [True], timestamp=day)
    ]
    late = only_score(first, by_judge(values, "v2", timestamp=days[-1]))["judges"][1]
    assert (len(late["trend"]), late["trend"][0]["items"]) == (40, 2)
    assert (late["drift"]["verdict"], late["drift"]["since"]) == (verdict, "2026-03-22")
