"""Did the change help?"""

import json
import random

import pytest

from scorewire import InvalidValue, open_workspace
from scorewire_report import compare
from tests.plugins.report.ratings import score, store

MIXED = [True, False] * 30


def judged(prompt, values, run=0, **fields):
    usual = {"evaluator": "gpt", "version": "v1", "source": {"prompt": prompt}}
    return [
        score(value, **{"trace_id": f"{prompt}-{n}-{run}", "subject": f"q{n}"} | usual | fields)
        for n, value in enumerate(values)
        if value is not None
    ]


def labelled(prompt, values, **fields):
    """As from a sheet, with no source."""
    return judged(prompt, values, evaluator=None, version=None, source={"actor": "ann"}, **fields)


def comparisons(*sides, **options):
    with open_workspace(":memory:") as workspace:
        store(workspace, *sides)
        result = compare(workspace, "a", "b", **{"by": "prompt"} | options)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert "Did the change help?" in result.to_html()
    return result["comparisons"]


@pytest.fixture
def run(run_on):
    return lambda sides, *arguments: run_on(sides, "compare", *arguments)


def test_examples_pair_by_subject_and_the_worst_are_named():
    [found] = comparisons(
        judged("a", [3] * 60 + [1]),
        judged("b", [2, 1] + [4] * 58 + [None, 5, 5], explanation="Off topic"),
        judged("c", [1] * 60),
    )
    counts = [found[key] for key in ("paired", "only_baseline", "only_candidate")]
    assert (counts, found["basis"], found["verdict"]) == ([60, 1, 2], "judge", "better")
    assert (found["baseline"], found["difference"]) == (3, pytest.approx(55 / 60))
    assert [(one["subject"], one["difference"]) for one in found["worst"]] == [
        ("q1", -2),
        ("q0", -1),
    ]
    assert found["worst"][0]["outputs"][1]["explanation"] == "Off topic"
    assert found["summary"].startswith("By the judge gpt v1, b is better than a")


def test_a_score_can_be_turned_round():
    sides = judged("a", [3] * 60), judged("b", [4] + [2] * 59)
    [found] = comparisons(*sides, lower_is_better=["review.rating"])
    assert (found["verdict"], [one["subject"] for one in found["worst"]]) == ("better", ["q0"])


def test_repeated_runs_are_not_more_examples():
    better = [True] * 6 + MIXED[6:]
    once, five_times = (
        comparisons(
            *(judged(p, v, n) for n in range(runs) for p, v in (("a", MIXED), ("b", better)))
        )
        for runs in (1, 5)
    )
    assert once[0]["interval"] == five_times[0]["interval"]


def test_no_difference_in_a_few_examples_does_not_prove_none():
    [found] = comparisons(judged("a", [True] * 20), judged("b", [True] * 20))
    assert found["interval"] == pytest.approx([-0.1345, 0.1345], abs=1e-4)


def test_runs_compare_by_session():
    sides = judged("a", MIXED, session_id="a"), judged("b", [True] * 60, session_id="b")
    assert comparisons(*sides, by="session_id")[0]["difference"] == 0.5


@pytest.mark.parametrize("subject", [None, "answer"])
def test_production_feedback_compares_unpaired(subject):
    person = {"evaluator": None, "version": None, "subject": subject}
    [found] = comparisons(
        judged("a", [True] * 80, source={"actor": "ann", "prompt": "a"}, **person),
        judged("b", MIXED, source={"actor": "bob", "prompt": "b"}, **person),
    )
    assert (found["basis"], found["paired"], found["verdict"]) == ("people", 0, "worse")
    assert found["interval"] == pytest.approx([-0.61, -0.36], abs=0.01)


@pytest.mark.parametrize("both_outputs", [True, False])
def test_people_correct_a_judge_that_is_kinder_to_the_candidate(both_outputs):
    chance = random.Random(0)
    old, new = ([chance.random() < rate for _ in range(400)] for rate in (0.7, 0.4))
    kind = [value or chance.random() < 0.8 for value in new]
    sides = judged("a", old), judged("b", kind)
    assert comparisons(*sides)[0]["verdict"] == "better"
    assert (
        comparisons(*sides, labelled("a", old[:29]), labelled("b", new[:29]))[0]["basis"] == "judge"
    )
    rated = new[:120] if both_outputs else [None] * 280 + new[280:]
    judge, people = comparisons(
        *sides, labelled("a", old[:120]), labelled("b", rated, subject=None)
    )
    assert (judge["basis"], judge["verdict"], judge["by_judge"] > 0) == ("corrected", "worse", True)
    assert judge["interval"][0] < (sum(new) - sum(old)) / 400 < judge["interval"][1]
    assert (people["basis"], people["paired"]) == ("people", 120 * both_outputs)


def test_labels_of_what_the_judge_flagged_correct_nothing():
    values = [False] * 40 + [True] * 200
    sides = judged("a", values), judged("b", values)
    judge, people = comparisons(*sides, labelled("a", [False] * 40), labelled("b", [True] * 40))
    assert (judge["basis"], judge["sampling"]) == ("judge", "untypical")
    assert (people["verdict"], people["interval"]) == ("no clear change", None)


@pytest.mark.parametrize(
    ("candidate", "arguments", "complaint"),
    [
        (judged("b", MIXED), ["0.1"], ""),
        (judged("b", MIXED), ["0.01"], "not shown yet to be within the margin of 0.01"),
        (judged("b", [False] * 60), ["0.1"], "shown to be worse by more than the margin"),
        (judged("b", [False] * 60), ["0.1", "--lower-is-better", "review.rating"], ""),
        (judged("b", [True] * 60), ["0.1", "--lower-is-better", "review.rating"], "worse"),
        (judged("b", [True] * 59), ["0.1"], "the candidate lacks 1 example"),
        (judged("b", [True] * 61), ["0.1"], ""),
        (judged("b", [None] * 60 + [True] * 60), ["0.1"], "nothing matches"),
        (judged("b", MIXED, name="review.other"), ["0.1"], "the candidate has no score"),
        (judged("b", MIXED, version="v2"), ["0.1"], "gpt v2: the baseline has no score"),
        (judged("b", MIXED) + labelled("a", [True]), ["0.1"], ""),
        (
            judged("b", [False] * 60) + [s for p in "ab" for s in judged(p, MIXED, version="v2")],
            ["0.1"],
            "",
        ),
    ],
)
def test_the_gate(run, candidate, arguments, complaint):
    sides = judged("a", MIXED), candidate
    done = run(sides, "a", "b", "--by", "prompt", "--json", "--margin", *arguments)
    assert (done.exit_code, complaint in done.stderr) == (bool(complaint), True)
    assert bool(json.loads(done.stdout)["failures"]) == bool(complaint)


def test_categories_are_named_and_never_pass_a_gate(run):
    done = run([judged(p, ["x", "y"]) for p in "ab"], "a", "b", "--by", "prompt", "--margin", "1")
    assert "categories have no order: review.rating" in done.stdout
    assert (done.exit_code, "Nothing matches" in done.stderr) == (1, True)


def test_the_table_and_the_page(run, tmp_path):
    sides = judged("a", MIXED), judged("b", [True] * 60)
    done = run(sides, "a", "b", "--by", "prompt", "--output", "out.html")
    row = " ".join(done.stdout.splitlines()[2].split())
    assert row == "review.rating gpt v1 judge 60 50% 100% +50.0 points (+34.9 to +61.9) better"
    assert "b is better than a" in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("a", "B"), {}, r"prompt named 'B' \(found: a, b\)"),
        (("a", "a"), {}, "are the same"),
        (("a", "b"), {"by": "promt"}, r"no source key named 'promt' \(found: prompt\)"),
        (("a", "b"), {"lower_is_better": ["cost"]}, "no score named 'cost'"),
        (("a", "b"), {"margin": float("nan")}, "give 0 or more"),
    ],
)
def test_each_mistake_is_named(workspace, arguments, options, message):
    store(workspace, judged("a", [1]), judged("b", [1]))
    with pytest.raises(InvalidValue, match=message):
        compare(workspace, *arguments, **{"by": "prompt"} | options)


@pytest.mark.parametrize(("rated", "unrated"), ["ab", "ba"])
def test_a_side_that_nobody_rated_is_said_to_have_no_ratings(run, tmp_path, rated, unrated):
    sides = judged("a", MIXED), judged("b", MIXED), labelled(rated, MIXED)
    done = run(sides, "a", "b", "--by", "prompt", "--output", "out.html")
    said = f"By people, {unrated} has no ratings"
    assert done.stdout.splitlines()[3].strip().endswith("no data")
    assert said in done.stdout
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert (said in page, page.count(">no data<")) == (True, 2)
    assert [one["verdict"] for one in comparisons(*sides)] == ["no clear change", "no data"]


def test_scores_with_no_data_on_one_side_fail_the_gate_however_many_they_are(run):
    sides = [labelled("a", [True], name=f"review.q{n}") for n in range(40)]
    sides += judged("a", MIXED), judged("b", MIXED)
    done = run(sides, "a", "b", "--by", "prompt", "--margin", "1", "--output", "out.html")
    assert (done.exit_code, done.stderr.count("the candidate has no score")) == (1, 40)
    assert done.stdout.count("no data") == 40
