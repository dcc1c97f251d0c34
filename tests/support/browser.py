"""Real Chromium for the tests: `from tests.support.browser import chromium, page`, then take `page` as a fixture."""

import contextlib
import shutil

import pytest
from playwright.async_api import async_playwright

_ZONE = "America/Sao_Paulo"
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


@contextlib.asynccontextmanager
async def watched_page(chromium):
    """The test fails if a page throws, breaks its policy, loads from another machine or puts a secret in a URL."""
    async with await chromium.new_context(timezone_id=_ZONE) as context:
        page = await context.new_page()
        complaints, urls = [], []
        page.on("pageerror", lambda error: complaints.append(str(error.stack)))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        page.complaints = complaints
        yield page
        await page.unroute_all(behavior="ignoreErrors")
    assert [text for text in complaints if not text.startswith("Failed to load resource")] == []
    origins = {url.split("/")[2] for url in urls if "/framing" not in url}
    assert len(origins) <= 1
    assert [url for url in urls if "ask_" in url or "act_" in url] == []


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
