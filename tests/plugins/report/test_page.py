"""The page, as text and in a real browser."""

import html
import shutil
import sys
from datetime import UTC, datetime

import pytest

from tests.plugins.report.ratings import by_judge, by_person, report_on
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
    assert f"{MARKUP}\n\\u202e{LONG}" in html.unescape(page)


def test_a_notebook_gets_the_page_in_a_frame():
    frame = report_on(by_person([1]))._repr_html_()
    assert (frame.startswith("<iframe"), frame.count("<")) == (True, 2)
    assert "review.rating" in frame


@pytest.mark.filterwarnings("error")
def test_a_trend_is_drawn_whatever_the_dates():
    dates = (datetime(year, 1, 2, tzinfo=UTC) for year in (2, 9998))
    sides = (by_person([1], str(date), timestamp=date) for date in dates)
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
            ("svg [style*=people]", "stroke"),
        ]:
            assert abs(brightness(page, *part) - card) > 110


def brightness(page, selector, style):
    colour = page.locator(selector).first.evaluate(f"part => getComputedStyle(part).{style}")
    return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3
