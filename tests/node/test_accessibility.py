"""Every view, by axe-core's rules, in light and dark, and at the widths of a phone and a small laptop."""

import pytest
from playwright.async_api import expect

from tests.support import npm
from tests.support.browser import chromium, watched_page  # noqa: F401
from tests.support.pages import ONE_ATTEMPT, button, open_console, visit
from tests.support.receiver import Reply
from tests.support.sources import Source

LONG_NAME = "Invoices-of-the-accounting-department-in-the-southern-region"
VIOLATIONS = """async rules => {
    const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...rules });
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}"""
# A card hides what overflows it, so the page's own width would not tell.
OVERFLOWING = """[...document.querySelectorAll("html, .card, dialog")]
    .filter(each => each.scrollWidth > each.clientWidth).map(each => each.outerHTML.slice(0, 200))"""


@pytest.fixture
async def page(chromium):  # noqa: F811
    async with watched_page(chromium) as page:
        yield page


@pytest.fixture(scope="module")
async def axe(tmp_path_factory):
    folder = await npm.project(tmp_path_factory.mktemp("axe"), npm.ACCESSIBILITY)
    return (folder / "node_modules/axe-core/axe.min.js").read_text()


@pytest.fixture
async def troubled(tenant, new_receiver):
    """A subscription's id and an event's: one of the customer acme that is failing, and has dead letters."""
    receiver = await new_receiver(answer=Reply(500, body=b"internal error " * 20))
    delivery = {"mode": "webhook", "url": f"{receiver.url}/{LONG_NAME}", "retry": ONE_ATTEMPT}
    await tenant.subscribe("refund.*", name=LONG_NAME, filter="event.data.amount > 100")
    body = {"name": LONG_NAME, "customer": "acme", "types": ["order.*"], "delivery": delivery}
    made = (await tenant.http.post("/subscriptions", json=body)).json()
    event = {
        "type": "order.payment.captured",
        "customer": "acme",
        "data": {"note": "word" * 50, "paid": True},
    }
    schema = {"required": ["total"], "properties": {LONG_NAME: {"type": "string", "description": LONG_NAME}}}
    declaration = {"description": LONG_NAME, "schema": schema, "examples": [{"total": 1}, {"total": 2}]}
    await tenant.http.put(f"/types/{event['type']}", json={**declaration, "deprecated": True})
    events = await tenant.publish_all([event] * 3)
    await tenant.stats_reach(dlq_inflow=3)
    return made["subscription_id"], events[0]


async def check(page):
    await expect(page.locator(".loading")).to_have_count(0)
    for width, scheme, rules in ((1024, "light", {}), (360, "dark", {"runOnly": ["color-contrast"]})):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        assert await page.evaluate(OVERFLOWING) == [], (page.url, width)
        assert await page.evaluate(VIOLATIONS, rules) == [], (page.url, scheme)


async def check_views(page, axe, landmarks):
    await page.evaluate(axe)
    for path, landmark in landmarks.items():
        await visit(page, path)
        await expect(page.get_by_role("main")).to_contain_text(landmark)
        await check(page)


async def test_the_console(page, pombo, tenant, axe, troubled):
    subscription, event = troubled
    source = await Source.create(pombo, tenant, "hmac", name=LONG_NAME.lower(), verifier={"header": "X-Sig"})
    await source.post(b"{}", {"X-Sig": "00"})
    await open_console(page, tenant)
    landmarks = {
        "/": "published/s",
        "/events?customer=acme": "order.payment.captured",
        f"/events/{event}": LONG_NAME,
        "/dead": LONG_NAME,
        "/customers": "acme",
        "/customers/acme": LONG_NAME,
        "/subscriptions/new": "Deprecated",
        "/types": LONG_NAME,
        "/types/order.payment.captured": "did not fit",
        "/types/order.payment.captured/edit": "Example 2",
        "/sources": "Wrong secret",
        source.path: "Change the secret",
        f"{source.path}/edit": "Signed text",
        "/channels": "No channels",
        "/activity/usage": "UTC day",
        "/settings": "Colour",
        f"/subscriptions/{subscription}/settings": "Retries",
    }
    await check_views(page, axe, landmarks)
    await button(page, "Rewind…").click()
    await check(page)


async def test_the_portal(page, tenant, axe, troubled):
    subscription, _ = troubled
    await tenant.http.patch("/settings", json={"portal": {"name": LONG_NAME, "color": "#fd0"}})
    await page.goto((await tenant.http.post("/customers/acme/tokens")).json()["portal_url"])
    landmarks = {
        "/": LONG_NAME,
        f"/endpoints/{subscription}": "internal error",
        f"/endpoints/{subscription}/edit": "All events",
        "/events": "order.payment.captured",
        "/failed": LONG_NAME,
        "/types": LONG_NAME,
        "/types/order.payment.captured": "Fields of its data",
        "/guide": "After an outage",
        "token=act_unknown": "expired",
    }
    await check_views(page, axe, landmarks)


async def test_the_sign_in_and_the_reference(page, pombo, axe):
    await page.goto(f"{pombo.url}/console")
    await check_views(page, axe, {"/": "Sign in"})
    await page.goto(f"{pombo.url}/docs")
    await check_views(page, axe, {"/pull": "Ack", "/subscriptions/create_subscription": "Try it"})
