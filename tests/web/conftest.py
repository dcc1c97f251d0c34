"""One browser for all tests of the web pages."""

import pytest

from tests.support.browser import launched, watched_page


@pytest.fixture(scope="package")
async def chromium():
    async with launched() as browser:
        yield browser


@pytest.fixture
async def page(chromium):
    async with watched_page(chromium) as page:
        yield page
