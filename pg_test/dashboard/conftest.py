import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import Dashboard

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is missing: run scripts/setup test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def hurried():
    return False


@pytest.fixture
def ui(cluster, dbname, hurried):
    with Dashboard(cluster.env(dbname), hurried=hurried) as dashboard:
        yield dashboard


@pytest.fixture
def open_page(browser):
    """Opens a tab. A script's error, a dialog or a request to another host fails the test."""
    contexts, faults = [], []

    def open_it(url, **options):
        contexts.append(browser.new_context(base_url=url, **options))
        page, origin = contexts[-1].new_page(), "/".join(url.split("/")[:3])
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(origin) or faults.append(it.url))
        return page

    yield open_it
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(ui, open_page):
    return open_page(ui.url)
