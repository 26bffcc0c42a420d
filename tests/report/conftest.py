import shutil

import pytest


@pytest.fixture(scope="module")  # While it is open, no async test can run in this thread.
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error or anything that the page's policy refused."""
    page = browser.new_page()
    complaints = []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    page.close()
    assert not complaints
