"""The portal, as a customer uses it: alone, or in a frame of the company's page."""

import re

from playwright.async_api import expect
from standardwebhooks import Webhook

from tests.support import tenant as tenants
from tests.support.pages import MARKUP, ONE_ATTEMPT, button, field, heading, link, rows, state, toast, visit
from tests.support.receiver import Reply
from tests.support.stack import eventually

FRAMING = """<!doctype html><iframe src="%s" width="900" height="600"></iframe>
<script>const heard = []; onmessage = (event) => heard.push(event.data.type);</script>"""


async def new_link(tenant, customer="acme", **options):
    return tenants.expect(await tenant.http.post(f"/customers/{customer}/tokens", json=options), 201)


async def new_endpoint(tenant, name, url, customer="acme", **delivery):
    body = {
        "name": name,
        "customer": customer,
        "types": ["*"],
        "delivery": {"mode": "webhook", "url": url, **delivery},
    }
    return tenants.expect(await tenant.http.post("/subscriptions", json=body), 201)


async def set_portal(tenant, **portal):
    tenants.expect(await tenant.http.patch("/settings", json={"portal": portal}), 200)


async def assert_unbranded(page):
    assert "pombo" not in (await page.content()).lower()


async def test_a_customer_adds_tests_and_rotates_an_endpoint(page, tenant, new_receiver):
    receiver = await new_receiver(answer=Reply(202, body=MARKUP.encode()))
    await set_portal(tenant, name=MARKUP, color="#fd0")
    await tenant.publish("invoice.paid", customer="acme")
    await tenant.publish("private.matter", customer="globex")
    await tenant.stats_reach(published=2)
    made = await new_link(tenant)
    await page.goto(made["portal_url"])
    dialog, secret = page.get_by_role("dialog"), field(page, "Signing secret")

    await expect(page).to_have_title(f"Endpoints · {MARKUP}")
    await expect(link(page, "Add an endpoint")).to_have_css("background-color", "rgb(255, 221, 0)")
    await expect(link(page, "Add an endpoint")).to_have_css("color", "rgb(0, 0, 0)")
    history = await (await page.context.new_cdp_session(page)).send("Page.getNavigationHistory")
    assert [entry for entry in history["entries"] if made["token"] in entry["url"]] == []
    await page.reload()

    await link(page, "Add an endpoint").click()
    await expect(page.get_by_role("group", name="Types of recent").get_by_role("button")).to_have_text(
        ["All events", "invoice.paid"]
    )
    await button(page, "invoice.paid").click()
    await field(page, "URL").fill("example.com/hook")
    await button(page, "Add endpoint").click()
    await expect(page.get_by_role("alert")).to_contain_text("https://")
    await field(page, "URL").fill(receiver.url)
    await page.get_by_text("Headers and rate limit").click()
    await field(page, "Headers").fill("Host: elsewhere")
    await button(page, "Add endpoint").click()
    await expect(page.get_by_role("alert")).to_contain_text("Leave out the header host")
    await assert_unbranded(page)
    await field(page, "Headers").fill("")
    await button(page, "Add endpoint").click()
    first_secret = await secret.input_value()

    await button(page, "Send a test").click()
    await button(dialog, "Send").click()
    await expect(dialog.get_by_role("status")).to_contain_text("HTTP 202")
    await expect(dialog.locator("pre")).to_have_text(MARKUP)
    await assert_unbranded(page)
    await button(dialog, "Close").click()
    await expect(button(page, "Send a test")).to_be_focused()
    [test] = receiver.requests
    assert Webhook(first_secret).verify(test.body, dict(test.headers))["type"] == "invoice.paid"

    await link(page, "Settings").click()
    await button(page, "Rotate secret…").click()
    await button(dialog, "Rotate").click()
    await expect(secret).not_to_have_value(first_secret)
    await tenant.publish("invoice.paid", {"invoice": 7}, customer="acme")
    _, real = await receiver.wait_for(2)
    Webhook(await secret.input_value()).verify(real.body, dict(real.headers))

    await link(page, "Attempts").click()
    await link(page, real.event_id).click()
    await expect(page.locator(".json pre")).to_have_text('{ "invoice": 7 }')
    await expect(page.get_by_role("article").locator("pre")).to_have_text(MARKUP)
    await assert_unbranded(page)
    await link(page, "Events").first.click()
    await expect(rows(page).get_by_role("link")).to_have_text(["invoice.paid"] * 2)
    assert await page.locator("b, img").count() == 0


async def test_a_customer_recovers_from_an_outage(page, tenant, new_receiver):
    down, gone, picky = [await new_receiver(answer=status) for status in (503, 410, 422)]
    await new_endpoint(tenant, "Down", down.url, retry={"initial_seconds": 300})
    await new_endpoint(tenant, "Gone", gone.url)
    await new_endpoint(tenant, "Picky", picky.url, retry=ONE_ATTEMPT)
    await tenant.publish_all([{"type": "order.paid", "data": n, "customer": "acme"} for n in range(3)])
    for receiver, count in ((down, 3), (gone, 1), (picky, 3)):
        await receiver.wait_for(count)
    await tenant.stats_reach(dlq_inflow=3)
    await page.goto((await new_link(tenant))["portal_url"])
    await expect(rows(page).first).to_contain_text(
        re.compile(r"Down.*Failing.*HTTP 503. Next try in \d+ min")
    )
    down.answer = gone.answer = picky.answer = 200

    await link(page, "Gone").click()
    await expect(page.get_by_text("Stopped, because the server answered 410 Gone")).to_be_visible()
    await button(page, "Resume Gone").click()
    await page.go_back()
    await link(page, "Down").click()
    await expect(state(page)).to_have_text("Failing")
    await button(page, "Retry now").click()
    await link(page, "Failed").click()
    await button(page, "Resend all…").click()
    await button(page.get_by_role("dialog"), "Resend all").click()
    await expect(toast(page)).to_have_text("Sending 3 failed events again.")
    await tenant.stats_reach(completed=9, depth=0)


async def test_a_read_only_link_offers_nothing_that_would_fail(page, tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    endpoint = (await new_endpoint(tenant, "Billing", receiver.url, retry=ONE_ATTEMPT))["subscription_id"]
    [event, *_] = await tenant.publish_all([{"type": "order.paid", "data": 1, "customer": "acme"}] * 3)
    await tenant.stats_reach(dlq_inflow=3)
    await page.goto((await new_link(tenant, read_only=True))["portal_url"])
    await expect(page.get_by_text("Read only")).to_be_visible()
    harmless = {"Any time", "Copy", "Readable", "Exact"}

    for path, landmark in {
        "/": "Billing",
        f"/endpoints/{endpoint}": "HTTP 500",
        f"/endpoints/{endpoint}/settings": "Retries",
        f"/endpoints/{endpoint}/failed": "order.paid",
        f"/events/{event}": "Billing",
        "/failed": "order.paid",
        "/endpoints/new": "does not exist",
    }.items():
        await visit(page, path)
        await expect(page.get_by_role("main")).to_contain_text(landmark)
        assert {text.strip() for text in await page.get_by_role("button").all_text_contents()} <= harmless
        assert await page.locator("a[href$=new], a[href$=edit]").count() == 0


async def test_a_link_that_does_not_work_says_so(page, pombo, tenant):
    address = f"{pombo.url}/portal/{tenant.workspace}"
    await page.goto(address)
    await expect(heading(page)).to_have_text("This link has expired")

    unavailable = {"error": {"code": "internal_error", "message": "Pombo has a bug"}}
    await page.route("**/access", lambda route: route.fulfill(status=500, json=unavailable), times=1)
    await page.goto((await new_link(tenant))["portal_url"])
    await expect(page.get_by_role("alert")).to_contain_text("went wrong on our side")
    await button(page, "Try again").click()
    await expect(heading(page)).to_have_text("Endpoints")

    await page.goto(f"{address}#token=act_unknown")
    await expect(heading(page)).to_have_text("This link has expired")
    await assert_unbranded(page)


async def test_a_framing_page_is_told_of_expiry_and_hands_over_a_new_token(
    page, tenant, receiver, new_receiver
):
    await new_endpoint(tenant, "Of Globex", receiver.url, "globex")
    html = (FRAMING % (await new_link(tenant))["portal_url"]).encode()
    company, stranger = [
        await new_receiver(answer=Reply(200, {"content-type": "text/html"}, html)) for _ in range(2)
    ]
    await set_portal(tenant, frame_origins=[company.url.removesuffix("/hook")])
    portal = page.frame_locator("iframe")

    async def hand_over(customer):
        message = {"type": "portal.token", "token": (await new_link(tenant, customer))["token"]}
        await page.evaluate("message => frames[0].postMessage(message, '*')", message)

    await page.goto(f"{stranger.url}/framing")
    await eventually(lambda: any("frame-ancestors" in text for text in page.complaints))
    assert await page.evaluate("heard") == []
    page.complaints.clear()

    await page.goto(f"{company.url}/framing")
    await link(portal, "Add an endpoint").click()
    await field(portal, "URL").fill(receiver.url)
    await tenant.http.delete("/customers/acme/tokens")
    await button(portal, "Add endpoint").click()
    await expect(heading(portal)).to_have_text("This link has expired")
    await page.wait_for_function("heard.join() === 'portal.ready,portal.expired'")

    await hand_over("acme")
    await expect(field(portal, "URL")).to_be_visible()
    await button(portal, "Add endpoint").click()
    await expect(field(portal, "Signing secret")).to_be_visible()
    assert await page.frames[1].evaluate("sessionStorage.length") == 0

    await link(portal, "Endpoints").first.click()
    await hand_over("globex")
    await expect(rows(portal)).to_have_text([re.compile("Of Globex")])
    await expect(field(portal, "Signing secret")).to_have_count(0)
