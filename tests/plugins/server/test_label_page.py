"""Labelling a sheet in Chromium."""

import csv
import json

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from scorewire import Verdict
from scorewire.cli import main
from tests.plugins.server.models import Stars, Survey
from tests.plugins.server.serving import start_label, values

pytestmark = pytest.mark.service
MARKUP = "<img src=x onerror=alert(1)> " + "long" * 60


@pytest.fixture
def sheet(tmp_path):
    with (tmp_path / "sheet.csv").open("w", newline="") as file:
        rows = [[f"t{n}", f"Answer {n} {MARKUP}", ""] for n in range(1, 5)]
        csv.writer(file).writerows([["trace_id", "answer", "rating"], *rows])
    return file.name


def shows(page, heading):
    expect(page.get_by_role("heading")).to_have_text(heading)


def press(page, key, then):
    page.keyboard.press(key)
    shows(page, then)


def test_rate_skip_go_back_and_resume(processes, path, workspace, sheet, new_page):
    _, links, _ = start_label(processes, path, sheet, "ada", "bo")
    page = new_page(links["ada"], width=360)
    shows(page, "Item 1 of 4")
    expect(page.locator("dd")).to_have_text(f"Answer 1 {MARKUP}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    press(page, "4", "Item 2 of 4")
    page.get_by_role("button", name="Skip").click()
    shows(page, "Item 3 of 4")
    page.get_by_role("textbox").press_sequentially("1 typo")
    page.keyboard.press("Escape")
    press(page, "2", "Item 4 of 4")
    press(page, "ArrowLeft", "Item 3 of 4")
    expect(page.get_by_role("button", pressed=True)).to_have_accessible_name("2 of 5")
    press(page, "2", "Item 4 of 4")

    page.reload()
    shows(page, "Item 4 of 4")
    expect(page.locator("#tally")).to_have_text("ada · 2 of 4 rated")
    press(page, "5", "End of the sheet")
    page.get_by_role("button", name="Rate the rest").click()
    shows(page, "Item 2 of 4")
    press(page, "1", "All done")
    assert [values(workspace, actor="ada", trace_id=f"t{n}") for n in range(1, 5)] == [
        {"rating": 4},
        {"rating": 1},
        {"rating": 2, "comment": "1 typo"},
        {"rating": 5},
    ]

    other = new_page(links["bo"])
    shows(other, "Item 1 of 4")
    expect(other.get_by_role("button", name="of 5", pressed=False)).to_have_count(5)
    stranger = new_page(links["bo"][:-4])
    expect(stranger.get_by_role("alert")).to_contain_text("no longer valid")


def test_an_unsaved_rating_holds_the_rater_and_a_double_press_rates_once(
    processes, path, workspace, sheet, new_page
):
    page = new_page(start_label(processes, path, sheet, "ada")[1]["ada"])
    expect(page.get_by_role("button", name="3 of 5")).to_be_visible()
    page.route("**/v1/feedback/*", lambda route: route.abort())
    page.keyboard.press("3")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("alert")).to_contain_text("not saved yet")
    page.unroute("**/v1/feedback/*")
    page.evaluate(
        "for (const key of '33')"
        " document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    )
    shows(page, "Item 2 of 4")
    press(page, "ArrowRight", "Item 3 of 4")
    assert [(score.trace_id, score.value) for score in workspace.find_sync()] == [("t1", 3)]


def test_number_keys_go_through_several_questions(processes, path, workspace, sheet, new_page):
    _, links, _ = start_label(processes, path, sheet, "ada", type_name=Survey.feedback_type)
    page = new_page(links["ada"])
    shows(page, "Item 1 of 4")
    page.keyboard.type("09112")  # The second question has no ninth choice.
    press(page, "Enter", "Item 2 of 4")
    stored = workspace.get_sync(Survey, actor="ada", trace_id="t1")
    assert (stored.recommend, stored.tone.value, stored.problems) == (
        0,
        "warm",
        {"too_slow", "wrong"},
    )


def test_a_digit_gives_the_number_that_it_shows(processes, path, workspace, sheet, new_page):
    _, links, _ = start_label(processes, path, sheet, "ada", type_name="served_grade")
    page = new_page(links["ada"])
    shows(page, "Item 1 of 4")
    press(page, "1", "Item 2 of 4")
    press(page, "3", "Item 3 of 4")
    assert [score.value for score in workspace.find_sync()] == ["1", "N/A"]


def test_labels_of_a_sample_pair_with_the_judges_scores(
    processes, path, workspace, tmp_path, new_page
):
    def scorewire(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--workspace", str(path)])
        assert result.exit_code == 0, result.output
        return result.stdout

    targets = [
        {"trace_id": "t1", "session_id": "chat"},
        {"trace_id": "t2", "span_id": "00f067aa0ba902b7", "key": "=answer"},
        {"session_id": "chat", "key": "1.0"},
        {"subject": "-an example"},
        {"trace_id": "-t5"},
    ]
    for rating, target in enumerate(targets, 1):
        verdict = Verdict(value=Stars(rating=rating), evaluator="judge", version="v1")
        workspace.judge_sync(verdict, **target)
    sheet = tmp_path / "sheet.csv"
    scorewire("sample", "served_stars.rating", "--count", 5, "--output", sheet)

    page = new_page(start_label(processes, path, sheet, "ada")[1]["ada"])
    marks = ["t1", "key =answer", "1.0", "key -an example", "trace_id -t5"]
    for number in range(1, 6):
        shows(page, f"Item {number} of 5")
        ids = page.locator("#ids").inner_text()
        page.keyboard.press(next(str(n) for n, mark in enumerate(marks, 1) if mark in ids))
    shows(page, "All done")
    [score] = json.loads(scorewire("report", "--json"))["scores"]
    [judge] = score["judges"]
    assert (judge["pairs"], judge["agreement"]) == (5, 1)
