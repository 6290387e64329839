"""Drawing items to rate, and what the way that they were chosen does to the figures."""

import csv
import json
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy  # `scipy.stats` is slow to import, and loads on first use
from pydantic import BaseModel

from scorewire import InvalidValue, Verdict, open_workspace
from scorewire_report import compare, report, sample
from tests.plugins.report.ratings import by_judge, by_person, only_judge, only_score, store
from tests.support.commands import scorewire, scorewire_process

NAME = "review.rating"
TYPES = "from scorewire import Feedback\nclass Review(Feedback):\n    rating: bool\n"
# The judge flags 100 of 1,000. Half of those are failures, and so is one in 18 of the others.
FLAGGED = [True] * 100 + [False] * 900
TRUTH = [n % 2 == 0 for n in range(100)] + [n % 18 == 0 for n in range(900)]


class Review(BaseModel):
    rating: bool


def numbers(rows):
    return {int(row["session_id"].removeprefix("item-")) for row in rows}


def rated(chosen, actor="ann"):
    return by_person([value if n in chosen else None for n, value in enumerate(TRUTH)], actor)


@pytest.fixture
def judged():
    with open_workspace(":memory:") as workspace:
        store(workspace, by_judge(FLAGGED))
        yield workspace


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "feedback.py").write_text(TYPES)
    return tmp_path


def test_strata_get_labels_by_the_square_root_of_their_size_in_random_order(judged):
    rows = sample(judged, NAME, count=100, seed=1)
    flags = [FLAGGED[min(numbers([row]))] for row in rows]
    assert Counter(flags) == {True: 25, False: 75}
    assert flags not in (sorted(flags), sorted(flags, reverse=True))
    assert (
        rows == sample(judged, NAME, count=100, seed=1) != sample(judged, NAME, count=100, seed=2)
    )


def test_drawn_labels_are_weighed_for_the_judge_and_for_a_later_version(judged):
    chosen = numbers(sample(judged, NAME, count=200, seed=1))
    store(judged, rated(chosen), by_judge([n % 4 == 0 for n in range(1000)], "v2"))
    [found] = report(judged)["scores"]
    first, second = found["judges"]
    truth = [np.mean([TRUTH[n] for n in chosen if FLAGGED[n] == flag]) for flag in (True, False)]
    mean = 0.1 * truth[0] + 0.9 * truth[1]
    assert (first["sampling"], second["sampling"]) == ("drawn", "drawn")
    assert (first["corrected_mean"], second["corrected_mean"]) == pytest.approx((mean, mean))
    assert first["recall"] == pytest.approx(0.1 * truth[0] / mean)
    assert report(judged, version="v2")["scores"][0]["judges"][0]["kappa"] == second["kappa"]


def test_a_second_draw_adds_to_the_first(judged):
    first = numbers(sample(judged, NAME, count=40, seed=1))
    store(judged, rated(first))
    second = numbers(sample(judged, NAME, count=60, seed=1))
    assert (len(first | second), sum(FLAGGED[n] for n in first | second)) == (100, 25)


def test_flagged_labels_give_no_verdict_for_any_version_until_they_are_declared():
    sides = by_judge(FLAGGED), by_judge([n % 2 == 0 for n in range(1000)], "v2")
    labels = rated({*range(100), *range(100, 136)})
    found = only_score(*sides, labels)
    for judge in found["judges"]:
        assert judge["verdict"] == "no fair sample"
        assert "scorewire sample" in judge["summary"]
        assert [judge[name] for name in ("kappa", "recall", "corrected_mean")] == [None] * 3
    assert found["comparisons"][0]["verdict"] == "no fair sample"
    assert only_judge(*sides, labels, version="v2")["verdict"] == "no fair sample"
    declared = only_judge(sides[0], labels, chosen_by_judge=True)
    assert (declared["corrected_mean"], declared["recall"]) == pytest.approx((0.1, 0.5))
    assert only_judge(sides[0], rated(range(100)), chosen_by_judge=True)["kappa"] is None


def test_rating_only_both_ends_of_a_scale_is_no_fair_sample():
    values = [1, 5] * 30 + [2, 3, 4] * 100
    assert only_judge(by_judge(values), by_person(values[:60]))["sampling"] == "untypical"


def test_weighted_rank_correlations_are_those_of_the_items_that_the_labels_stand_for():
    judge, people = (
        [1] * 6 + [2] * 6 + [3] * 6,
        [1, 1, 2, 3, 1, 2, 2, 2, 1, 3, 3, 2, 3, 3, 1, 2, 3, 3],
    )
    found = only_judge(by_judge(judge + [3] * 24), by_person(people), chosen_by_judge=True)
    sides = people + people[12:] * 4, judge + [3] * 24
    assert found["spearman"] == pytest.approx(scipy.stats.spearmanr(*sides).statistic)
    assert found["kendall"] == pytest.approx(scipy.stats.kendalltau(*sides).statistic)


def test_users_thumbs_are_kept_out_of_a_draws_figures(judged):
    thumbs = {n for n, failed in enumerate(TRUTH) if failed}
    store(judged, rated(thumbs, "user"))
    chosen = numbers(sample(judged, NAME, count=100, seed=1))
    assert report(judged)["scores"][0]["judges"][0]["sampling"] == "untypical"
    store(judged, rated(chosen))
    [judge] = report(judged)["scores"][0]["judges"]
    assert (judge["sampling"], judge["paired_items"]) == ("drawn", 100)
    assert judge["unpaired"][-1]["ratings"] == len(thumbs - chosen)
    assert judge["intervals"]["corrected_mean"][0] < 0.1 < judge["intervals"]["corrected_mean"][1]


@pytest.mark.parametrize("keeps_apostrophes", [True, False])
def test_a_sheet_imports_as_it_is_and_pairs(folder, keeps_apostrophes):
    targets = [
        {"subject": "only a subject"},
        {"subject": "=1+1"},
        {"subject": "none"},
        {"subject": "1E+5"},
        {"session_id": "-abc", "key": "@é"},
        {"session_id": "'+1"},
        {"trace_id": "a" * 32, "span_id": "b" * 16, "session_id": "s", "key": "k"},
        {"trace_id": "tr-" + "c" * 32},
    ]
    with open_workspace("scorewire.db") as workspace:
        for target in targets:
            verdict = Verdict(value=Review(rating=True), evaluator="gpt", version="1")
            workspace.judge_sync(verdict, **target)
    Path("items.csv").write_text("key,answer,actor,Rating\n=1+1,=SUM(A1),bot,5\n")
    done = scorewire("sample", NAME, "--count", "9", "--output", "s.csv", "--items", "items.csv")
    assert "Wrote 8 items" in done.stdout
    with Path("s.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == "trace_id span_id session_id key rating answer item_actor item_Rating".split()  # noqa: SIM905
    assert ["", "", "scorewire-sample", "'=1+1", "", "'=SUM(A1)", "bot", "5"] in rows
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]

    for row in rows:
        if not keeps_apostrophes and "'1E+5" not in row:
            row[:] = [cell.removeprefix("'") for cell in row]
        row[4] = "yes"
    with Path("s.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    done = scorewire_process(
        "import", "s.csv", "--types", "feedback.py", "--type", "review", "--actor", "a"
    )
    assert done.returncode == 0, done.stderr
    [judge] = json.loads(scorewire("report", "--json").stdout)["scores"][0]["judges"]
    assert (judge["pairs"], judge["unpaired"]) == (8, [])


def test_a_paired_draw_has_every_output_of_its_examples_and_corrects_a_comparison(workspace):
    for prompt in "ab":
        for n in range(60):
            about = {"session_id": prompt, "subject": f"q{n}", "source": {"prompt": prompt}}
            store(workspace, by_judge([n % 3 > 0], **about))
    rows = sample(workspace, NAME, count=61, paired=True, seed=1)
    assert Counter(Counter(row["key"] for row in rows).values()) == {2: 30}
    for row in rows:
        about = {"session_id": row["session_id"], "key": row["key"], "actor": "ann"}
        workspace.give_sync(Review(rating=row["session_id"] == "a"), **about)
    found = compare(workspace, "a", "b", by="prompt")["comparisons"][0]
    assert (found["basis"], found["difference"], found["verdict"]) == ("corrected", -1, "worse")


async def test_the_draw_holds_no_id_and_works_inside_an_event_loop(judged):
    sample(judged, NAME, count=5)
    [envelope] = await judged.read(name="scorewire_report.sample")
    assert len(envelope.event.data["items"]) == 5
    assert "item-" not in str(envelope.event.data)


def test_a_sheet_is_never_overwritten(judged, folder):
    Path("s.csv").write_text("ratings")
    with pytest.raises(InvalidValue, match="exists, and may hold ratings"):
        sample(judged, NAME, count=5, output="s.csv")
    assert Path("s.csv").read_text() == "ratings"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rating", {}, r"named 'rating' \(found: review.other, review.rating\)"),
        ("review.other", {}, "no judge has given review.other"),
        (NAME, {}, "rated every judged item"),
        (NAME, {"count": 0}, "from 1 to 20,000"),
        (NAME, {"count": 20_001}, "from 1 to 20,000"),
    ],
)
def test_each_mistake_is_named(workspace, name, options, message):
    store(workspace, by_judge([1]), by_person([1]), by_person([1], name="review.other"))
    with pytest.raises(InvalidValue, match=message):
        sample(workspace, name, **{"count": 5} | options)


def test_the_printed_command_reads_the_sheet_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("TYPES.py").write_text(TYPES)
    with open_workspace("my scores.db", workspace_id="team") as workspace:
        store(workspace, by_judge(FLAGGED))
    place = "--workspace", "my scores.db", "--workspace-id", "team"
    said = scorewire("sample", NAME, "--count", "4", "--output", "my sheet.csv", *place).stdout
    assert "other required field" in said
    sheet = Path("my sheet.csv")
    sheet.write_text(sheet.read_text().replace(",\n", ",yes\n"))
    [command] = [line for line in said.splitlines() if line.startswith("  scorewire import")]
    assert "4 new" in scorewire_process(*shlex.split(command)[1:]).stdout
    with open_workspace("my scores.db", workspace_id="team") as workspace:
        assert len(list(workspace.find_sync(actor="NAME"))) == 4
