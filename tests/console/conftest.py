import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.api import Api
from support.console import Console


@pytest.fixture(scope="module")
def browser():
    """Ends with its module: Playwright keeps an event loop running, which other tests mind."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def new_console(browser, broker):
    """Opens tabs, and in the end fails on any error, CSP violation or request to elsewhere."""
    consoles = []

    def new(base=f"http://{broker.host}:{broker.http_port}/", **options):
        consoles.append(Console(browser, base, **options))
        return consoles[-1]

    yield new
    for console in consoles:
        console.page.context.close()
    assert [fault for console in consoles for fault in console.faults] == []


@pytest.fixture
def console(new_console):
    return new_console().log_in()


@pytest.fixture
def api(broker):
    return Api(broker)
