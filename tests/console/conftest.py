from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, BrowserContext, ConsoleMessage, expect, sync_playwright

from tests.console.driving import PATIENCE_S, WIDE, Backend, Tab
from tests.support.browser import chromium_path

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Not for the session: Playwright keeps an event loop running, which async tests could not share.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def unstarted(tmp_path: Path) -> Iterator[Backend]:
    """For a test that has a store or a token to set up first."""
    backend = Backend(tmp_path, "--agent", "tests.console.agent:scripted", "--grace", "0.2")
    yield backend
    backend.kill()


@pytest.fixture
def server(unstarted: Backend) -> Backend:
    return unstarted.start()


@pytest.fixture
def context(browser: Browser) -> Iterator[BrowserContext]:
    """A browser profile. An uncaught error or a breach of the security policy fails the test."""
    faults: list[str] = []

    def logged(message: ConsoleMessage) -> None:
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    # With no GPU, a pulsing dot costs more than all the rest of a test.
    profile = browser.new_context(viewport=WIDE, locale="en-US", reduced_motion="reduce")
    profile.on("weberror", lambda error: faults.append(str(error.error.stack)))
    profile.on("console", logged)
    yield profile
    profile.close()
    assert not faults


@pytest.fixture
def new_tab(context: BrowserContext, unstarted: Backend) -> Callable[[], Tab]:
    return lambda: Tab(context.new_page(), unstarted.url)


@pytest.fixture
def tab(server: Backend, new_tab: Callable[[], Tab]) -> Tab:
    """A tab that is open on the conversation `c`, which does not exist yet."""
    return new_tab().open()
