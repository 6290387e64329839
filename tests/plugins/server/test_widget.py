"""<scorewire-feedback> in Chromium, on a page of another origin with a strict policy."""

import html
import signal
import sys
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from scorewire_server import token
from tests.plugins.server.models import Rubric, Stars, Survey, Thumbs, Tone
from tests.plugins.server.serving import SECRET, start_serve, values
from tests.support.processes import ROOT, environment
from tests.support.server import LoopbackServer, Reply

pytestmark = pytest.mark.service
ADA = {"actor": "ada", "trace_id": "t0"}


@pytest.fixture
def chat(processes, path, workspace, new_page):
    with LoopbackServer() as site:
        _, url = start_serve(processes, path, "--origin", site.url)

        def open_chat(feedback_type, count=1, script="", expires_in=600, **options):
            name = html.escape(feedback_type.feedback_type)
            tokens = (
                token(SECRET, feedback_type, actor="ada", trace_id=f"t{n}", expires_in=expires_in)
                for n in range(count)
            )
            body = (
                '<!doctype html><meta charset="utf-8">'
                '<meta name="color-scheme" content="light dark">'
                f'<script src="{url}/v1/widget.js" {script}></script>'
            ) + "".join(
                f'<scorewire-feedback type="{name}" token="{each}"></scorewire-feedback>'
                for each in tokens
            )
            policy = (
                f"default-src 'none'; script-src {url}; connect-src {url}; "
                "require-trusted-types-for 'script'"
            )
            headers = {"Content-Type": "text/html", "Content-Security-Policy": policy}
            site.fault = Reply(200, body.encode(), headers)
            return new_page(site.url, **options)

        yield open_chat


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def says(page, words):
    expect(page.get_by_role("status")).to_have_text(words)


def renew(page, **naming):
    set_token = "(widget, token) => widget.setAttribute('token', token)"
    page.locator("scorewire-feedback").evaluate(set_token, token(SECRET, Stars, **naming))


def test_vote_comment_edit_and_withdraw(chat, workspace):
    page = chat(Stars)
    button(page, "4 of 5").click()
    says(page, "Saved.")
    assert values(workspace) == {"rating": 4}
    page.get_by_role("textbox", name="Comment").fill("<i>Zu spät</i>")
    button(page, "Send").click()
    says(page, "Saved.")

    page.reload()
    expect(page.get_by_role("button", pressed=True)).to_have_accessible_name("4 of 5")
    button(page, "2 of 5").click()
    says(page, "Saved.")
    assert values(workspace) == {"rating": 2, "comment": "<i>Zu spät</i>"}
    button(page, "2 of 5").click()
    says(page, "Withdrawn. To save, answer: Rating.")
    assert values(workspace) == {}
    expect(page.get_by_role("textbox")).to_have_value("<i>Zu spät</i>")


def test_thumbs_by_keyboard_from_a_module_script(chat, workspace):
    page = chat(Thumbs, script='type="module"')
    expect(button(page.get_by_role("group", name="Helpful"), "No")).to_be_visible()
    for key in ("Tab", "Tab", "Space", "Tab", "x", "Tab", "Enter"):
        page.keyboard.press(key)
    says(page, "Saved.")
    assert values(workspace) == {"helpful": False, "comment": "x"}
    button(page, "No").press("Enter")
    says(page, "Withdrawn.")
    assert values(workspace) == {}


def test_a_lost_network_is_said_and_nothing_typed_is_lost(chat, workspace):
    page = chat(Stars)
    button(page, "1 of 5").click()
    says(page, "Saved.")
    page.context.set_offline(True)
    page.get_by_role("textbox").fill("Kept")
    for control in ("3 of 5", "3 of 5", "Try again"):
        button(page, control).click()
        says(page, "Not saved. The server cannot be reached.")
    assert values(workspace) == {"rating": 1}
    page.context.set_offline(False)
    says(page, "Saved.")
    assert values(workspace) == {"rating": 3, "comment": "Kept"}


def test_the_last_click_wins_though_an_earlier_request_is_slow(chat, workspace):
    page, held = chat(Stars), []
    expect(button(page, "1 of 5")).to_be_visible()
    page.route("**/v1/feedback/*", lambda route: held.append(route), times=1)
    for stars in (1, 2, 5):
        button(page, f"{stars} of 5").click()
    says(page, "Saving…")
    held[0].continue_()
    says(page, "Saved.")
    assert values(workspace) == {"rating": 5}


def test_a_renewed_token_keeps_the_form_and_another_target_starts_afresh(chat, workspace):
    page = chat(Stars, expires_in=-1)
    says(page, "Feedback is unavailable. This page is out of date. Reload it.")
    renew(page, **ADA)
    button(page, "4 of 5").click()
    says(page, "Saved.")
    renew(page, **ADA, expires_in=-1)
    button(page, "5 of 5").click()
    says(page, "Not saved. This page is out of date. Reload it.")
    renew(page, **ADA)
    says(page, "Saved.")
    renew(page, actor="ada", trace_id="another")
    expect(page.get_by_role("button", pressed=False)).to_have_count(5)
    assert values(workspace, trace_id="t0") == {"rating": 5}


def test_any_type_is_drawn_and_fits_a_phone(chat, workspace):
    page = chat(Survey, width=320)

    def choose(group, name):
        button(page.get_by_role("group", name=group, exact=True), name).click()

    choose("Recommend", "0")
    says(page, "To save, answer: Tone.")
    choose("Tone", "<b>curt</b>")
    for group, name in [("Problems", "wrong"), ("Problems", "too slow"), ("Accuracy", "N/A")]:
        choose(group, name)
    says(page, "Saved.")
    choose("Clear", "No")
    says(page, "To save, answer: Depth.")
    assert values(workspace)["recommend"] == 0
    choose("Depth", "3")
    typed = {"Share": "0.5", "Price": "9.95", "Links": "a\nb", "Extra": '{"n":1}', "Note": "n" * 21}
    for name, text in typed.items():
        page.get_by_role("textbox", name=name).fill(text)
    button(page, "Send").click()
    expect(page.get_by_role("status")).to_contain_text("Not saved. note: ")
    page.get_by_role("textbox", name="Note").fill("short")
    button(page, "Try again").click()
    says(page, "Saved.")

    page.reload()
    choose("Recommend", "10")
    says(page, "Saved.")
    assert workspace.get_sync(Survey, **ADA) == Survey(
        recommend=10,
        tone=Tone.CURT,
        problems={"wrong", "too_slow"},
        accuracy="N/A",
        rubric=Rubric(clear=False, depth=3),
        share=0.5,
        price=Decimal("9.95"),
        links=["a", "b"],
        extra={"n": 1},
        theNote="short",
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_fifty_widgets_share_one_schema_and_show_their_own_votes(chat, workspace):
    workspace.give_sync(Thumbs(helpful=True), actor="ada", trace_id="t37")
    page = chat(Thumbs, count=50)
    expect(button(page, "Yes")).to_have_count(50)
    expect(page.get_by_role("button", pressed=True)).to_have_count(1)
    expect(button(page, "Yes").nth(37)).to_have_attribute("aria-pressed", "true")
    others = [url.rpartition("/")[2] for url in page.asked[1:] if "/v1/feedback/" not in url]
    assert others == ["widget.js", "openapi.json"]


def test_it_follows_a_dark_page_and_css_variables(chat):
    page = chat(Thumbs, color_scheme="dark")
    page.evaluate("document.body.style.setProperty('--scorewire-accent', 'rgb(1, 2, 3)')")
    button(page, "Yes").click()
    expect(button(page, "Yes")).to_have_css("background-color", "rgb(1, 2, 3)")
    expect(button(page, "No")).to_have_css("color", "rgb(255, 255, 255)")


def test_a_vote_in_the_demo_chat_reaches_the_sink(processes, new_page):
    script = ROOT / "examples/demo_chat.py"
    demo = processes.start(sys.executable, script, env=environment(BROWSER="true"))
    page = new_page(demo.stdout.readline().split()[2])
    button(page, "4 of 5").click()
    expect(page.locator("#delivered")).to_have_text("review.rating = 4.0")
    assert demo.stdout.readline() == "Delivered to memory: review.rating = 4.0\n"
    page.close()
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
