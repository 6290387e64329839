"""The page, as text and in a real browser."""

import html
import re
import shutil
import sys
from datetime import UTC, datetime, timedelta

import pytest

from scorewire_report import compare
from tests.plugins.report.ratings import by_judge, by_panel, by_person, report_on, store
from tests.support.processes import ROOT

MARKUP = "</style></svg><img src=x onerror=\"document.title='run'\">$\\frac{$ {{ 7*7 }} 日本語"
LONG = "long" * 40


def awkward_report():
    """Markup and long words in every place where people's text is shown."""
    values = [MARKUP, LONG, "plain"] * 12
    own = {
        "name": f"{MARKUP}.{LONG[:60]}",
        "explanation": f"{MARKUP}\n\u202e{LONG}",
        "subject": MARKUP,
    }
    return report_on(
        by_person(values, MARKUP, **own, timestamp=datetime(2026, 1, 1, tzinfo=UTC)),
        by_judge(values[::-1], LONG, MARKUP, **own),
        by_judge(values, MARKUP, MARKUP, **own),
        by_person([1, 2], session_id=MARKUP),
        by_judge([2.5, 3], session_id=MARKUP),
        by_person([MARKUP], name=MARKUP, data_type="TEXT"),
        trace_url="https://example.com/{session_id}",
    )


def test_peoples_text_is_escaped():
    page = awkward_report().to_html()
    assert "<img" not in page
    assert "\u202e" not in page
    assert f"{MARKUP}\n{LONG}" in html.unescape(page)


def test_a_notebook_gets_the_page_in_a_frame():
    frame = report_on(by_person([1]))._repr_html_()
    assert (frame.startswith("<iframe"), frame.count("<")) == (True, 2)
    assert "review.rating" in frame


@pytest.mark.filterwarnings("error")
def test_a_trend_is_drawn_whatever_the_dates():
    dates = (datetime(year, 1, 2, tzinfo=UTC) for year in (2, 9998))
    sides = (by_person([1], session_id=str(date), timestamp=date) for date in dates)
    assert "<svg" in report_on(*sides).to_html()


def test_an_empty_workspace_has_a_page():
    assert "no score to compare" in report_on().to_html()


def test_the_page_stays_small_and_says_what_it_leaves_out():
    why = {"explanation": "<" * 600}
    people = [by_person([1] * 10, f"rater-{n}", **why) for n in range(4)]
    result = report_on(*people, by_judge([2] * 10, **why))
    result["scores"] *= 2000
    page = result.to_html()
    assert len(page.encode()) < 3_000_000
    assert "of 2,000 scores are shown in detail" in page


def test_a_trend_of_forty_days_has_dates_and_a_sentence():
    first = datetime(2026, 1, 1, tzinfo=UTC)
    sides = (
        by_person([n < 20], session_id=str(n), timestamp=first + timedelta(n)) for n in range(40)
    )
    page = report_on(*sides).to_html()
    assert re.findall(r">(\d+ [A-Z][a-z]{2}[ \d]*)</text>", page)[:2] == ["1 Jan 2026", "10 Jan"]
    assert "down, from 100% to 0% since 2026-01-21" in page


def test_with_no_judge_the_page_leads_with_people_and_names_them():
    page = report_on(by_person([1, 2], "18"), by_panel([1, 3])).to_html()
    assert "<h1>Do people agree?</h1>" in page
    assert page.index("rater 18") < page.index("Who said what")


def test_a_right_to_left_name_is_isolated_in_a_sentence():
    page = report_on(by_person([1]), by_judge([1], evaluator="\u202bשופט א\u202c")).to_html()
    assert "whether <bdi>שופט א</bdi> v1 agrees" in page
    assert "202b" not in page


def wide_report():
    """Six judges with very long names, on eight long categories."""
    values = [f"a category called number {n % 8}" for n in range(40)]
    judges = (by_judge(values[n:] + values[:n], f"v{n}", "judge " * 30) for n in range(1, 7))
    return report_on(by_panel(values, values), *judges)


@pytest.fixture
def open_page(tmp_path):
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "install Chromium, as scripts/install-services does"
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(text, width=1200, scheme="light"):
            (file := tmp_path / "report.html").write_text(text, encoding="utf-8")
            size = {"width": width, "height": 800}
            page = browser.new_page(viewport=size, color_scheme=scheme, offline=True)
            page.on("request", lambda asked: asked.url == file.as_uri() or problems.append(asked))
            page.on("console", lambda message: problems.append(message.text))
            page.goto(file.as_uri())
            return page

        yield open_page
    assert problems == []


@pytest.mark.service
@pytest.mark.parametrize("width", [360, 900, 1200])
def test_in_a_browser_text_stays_text_and_nothing_is_wider_than_the_screen(open_page, width):
    page = open_page(awkward_report().to_html(), width)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.locator("img, script").count() == 0
    assert MARKUP in page.locator(".worst dd").first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    link = page.locator(".worst a").last.get_attribute("href")
    assert link.startswith("https://example.com/%3C%2Fstyle%3E")


@pytest.mark.service
def test_nine_questions_fit_the_first_screen_and_lead_to_their_details(open_page):
    values, names = [1, 2, 3, 4] * 10, [f"rubric.q{n}" for n in range(9)]
    result = report_on(
        *(by_person(values, name=name) for name in names),
        *(by_judge(values[n:] + values[:n], name=name) for n, name in enumerate(names)),
    )
    page = open_page(result.to_html())
    dots = [dot.bounding_box() for dot in page.locator(".dot").all()]
    assert (len(dots), dots[-1]["y"] < 800) == (9, True)
    assert dots[0]["x"] > dots[1]["x"] > dots[2]["x"]
    page.get_by_role("link", name="rubric.q2").click()
    assert "rubric.q2" in page.locator(":target h2").inner_text()
    page.locator(":target .worst summary").click()
    assert page.locator(":target .worst li").first.is_visible()


CUT_OFF = """[...document.querySelectorAll('td, th, dd, p')]
    .filter(part => part.getBoundingClientRect().right > innerWidth)
    .concat([...document.querySelectorAll('.scroll')].filter(s => s.scrollWidth > s.clientWidth))
    .map(part => part.innerText)"""


@pytest.mark.service
def test_on_a_phone_intervals_have_digits_and_every_category_fits(open_page):
    page = open_page(wide_report().to_html(), 360)
    assert re.fullmatch(r"-?0\.\d\d to -?0\.\d\d", page.locator(".ends:visible").first.inner_text())
    assert page.locator("#overview").bounding_box()["height"] < 1400
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.service
def test_print_shows_everything_within_the_paper(open_page):
    page = open_page(wide_report().to_html(), 703)  # A4, less the margins
    assert not page.locator(".worst li").last.is_visible()
    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('li, td')].every(e => e.checkVisibility())")
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.service
def test_of_many_questions_the_worst_comes_first_with_a_way_back(open_page):
    values = [1, 2, 3, 4] * 10
    result = report_on(
        *(by_person(values, name=f"rubric.q{n}") for n in range(14)),
        *(by_judge(values[:: -1 if n == 9 else 1], name=f"rubric.q{n}") for n in range(14)),
    )
    page = open_page(result.to_html())
    page.locator("#overview a").first.click()
    assert "rubric.q9" in page.locator(":target h2").inner_text()
    page.locator(":target .back").click()
    assert page.locator(":target h2").inner_text() == "At a glance worst first"


@pytest.mark.service
@pytest.mark.parametrize("width", [360, 1200])
def test_a_comparison_shows_what_fell_as_text(open_page, workspace, tmp_path, width):
    (items := tmp_path / "items.csv").write_text(f"key,question\nq1,<img src=x>{LONG}\n")
    for prompt, value in ((MARKUP, 5), (LONG, 1)):
        for n in range(30):
            about = {"subject": f"q{n}", "source": {"p": prompt}, "explanation": MARKUP}
            store(workspace, by_judge([value], session_id=prompt, **about))
    page = open_page(compare(workspace, MARKUP, LONG, by="p", items=items).to_html(), width)
    assert page.locator("img, script").count() == 0
    assert page.locator("#overview .verdict").inner_text() == "worse"
    assert page.locator(".cells dd").inner_text() == f"<img src=x>{LONG}"
    assert (
        page.locator(".dot").bounding_box()["x"] < page.locator(".track").bounding_box()["x"] + 30
    )
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.service
def test_the_demos_text_and_charts_stand_out_in_light_and_dark(open_page, processes, tmp_path):
    demo = processes.start(sys.executable, ROOT / "examples/demo_report.py", cwd=tmp_path)
    assert "made-up" in demo.stdout.read()
    for scheme in ("light", "dark"):
        page = open_page((tmp_path / "demo-report.html").read_text(encoding="utf-8"), 390, scheme)
        card = brightness(page, ".card", "backgroundColor")
        assert (card > 128) == (scheme == "light")
        for part in [
            (".summary", "color"),
            ("svg text", "fill"),
            ("svg [style*='stroke: var(--people)']", "stroke"),
        ]:
            assert abs(brightness(page, *part) - card) > 110


def brightness(page, selector, style):
    colour = page.locator(selector).first.evaluate(f"part => getComputedStyle(part).{style}")
    return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3
