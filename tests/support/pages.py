"""Using the console and the portal as their readers do, and making their calls slow or lost."""

import asyncio
import json

from playwright.async_api import expect

from pombo.accounts import keys

expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;'
ONE_ATTEMPT = {"max_attempts": 1}


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def heading(scope):
    return scope.get_by_role("heading", level=1)


def rows(scope):
    return scope.locator("tbody tr")


def toast(scope):
    return scope.locator(".toast p").last


def state(scope):
    """The badge beside a subscription's name."""
    return scope.locator(".title .badge")


def new_key(db, tenant, *permissions):
    return keys.create(
        db, {"workspace": tenant.workspace, "permissions": [f"events:{p}" for p in permissions]}
    )


async def open_console(page, tenant, path="/", key=None):
    """Already signed in."""
    session = json.dumps({"workspace": tenant.workspace, "key": key or tenant.key})
    await page.add_init_script(f"sessionStorage.setItem('pombo.session', {json.dumps(session)})")
    await page.goto(f"{tenant.env['POMBO_URL']}/console#{path}")


async def visit(page, path):
    """Another view of the same page, with the pointer out of its way."""
    await page.mouse.move(0, 0)
    await page.evaluate("path => { location.hash = path }", path)


class Gate:
    """Lets the server act on the next call of one method to a URL, and holds its answer until `open` or `lose`."""

    def __init__(self, method):
        self._method = method
        self._reached, self._verdict = asyncio.Event(), asyncio.get_running_loop().create_future()

    @classmethod
    async def before(cls, page, method, url):
        gate = cls(method)
        await page.route(url, gate._handle)
        return gate

    async def _handle(self, route):
        if route.request.method != self._method or self._reached.is_set():
            return await route.fallback()
        self._reached.set()
        response = await route.fetch()
        return await (route.fulfill(response=response) if await self._verdict else route.abort())

    async def reached(self):
        await asyncio.wait_for(self._reached.wait(), 30)

    def open(self):
        self._verdict.set_result(True)

    def lose(self):
        self._verdict.set_result(False)
