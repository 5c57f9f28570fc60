import shutil
from importlib.util import find_spec

import pytest
from projects import need

QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


# Not for the session: while Playwright runs, it holds this thread's event loop.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    need("`chromium` on PATH", chromium)
    need("playwright, from the dev extra", find_spec("playwright"))
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """Opens a folder's report.html offline. Any error, alert or request fails the test."""
    pages, troubles = [], []

    def open_page(folder, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        pages.append(page)
        address = (folder / "report.html").as_uri()
        page.on(
            "request", lambda asked: asked.url.startswith(address) or troubles.append(asked.url)
        )
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []
