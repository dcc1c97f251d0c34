"""Real Chromium for the tests: `from tests.support.browser import chromium, page`, then take `page` as a fixture."""

import contextlib
import shutil

import pytest
from playwright.async_api import async_playwright

# Without these, Chromium calls its maker's servers at every start.
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextlib.asynccontextmanager
async def launched():
    """Playwright's `Browser`."""
    program = shutil.which("chromium")
    assert program, "these tests need `chromium` on PATH; `make test` installs it"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield browser
        await browser.close()


@pytest.fixture(scope="module")
async def chromium():
    """For the tests of one file."""
    async with launched() as browser:
        yield browser


@pytest.fixture
async def page(chromium):
    """A blank page with storage of its own. An uncaught error in its scripts fails the test."""
    async with await chromium.new_context() as context:
        page = await context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []
