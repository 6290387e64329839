import shutil

import httpx
import pytest

from scorewire import open_workspace
from scorewire_server import create_app
from tests.plugins.server.models import Stars, Survey, Thumbs
from tests.plugins.server.serving import SECRET


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scorewire.db"


@pytest.fixture
def workspace(path):
    with open_workspace(path) as opened:
        yield opened


@pytest.fixture
def client_of():
    return lambda app: httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")


@pytest.fixture
def client(workspace, client_of):
    return client_of(create_app(workspace, secret=SECRET, types=[Stars, Thumbs, Survey]))


# Playwright keeps an event loop running, so it must end before another module's async tests.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "install Chromium, as scripts/install-services does"
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def new_page(browser):
    """Opens a URL. The test fails if a script throws, or breaks the content security policy."""
    pages, problems = [], []

    def on_console(message):
        if not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def open_page(url, width=1000, **options):
        page = browser.new_page(viewport={"width": width, "height": 700}, **options)
        pages.append(page)
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", on_console)
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []
