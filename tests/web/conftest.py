"""One browser for all tests of the web pages."""

import pytest

from tests.support.browser import launched

ZONE = "America/Sao_Paulo"


@pytest.fixture(scope="package")
async def chromium():
    async with launched() as browser:
        yield browser


@pytest.fixture
async def page(chromium):
    """The test fails if a page throws, breaks its policy, loads from another machine or puts a secret in a URL."""
    async with await chromium.new_context(timezone_id=ZONE) as context:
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
