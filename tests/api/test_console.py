"""The web console, in Chromium, against a real Pombo."""

import asyncio
import itertools
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.async_api import expect

from pombo.accounts import keys
from tests.support.browser import chromium, page  # noqa: F401
from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.streams import EventStream

expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;'
ONE_ATTEMPT = {"max_attempts": 1}


@pytest.fixture
async def console(page, pombo):  # noqa: F811
    """The sign-in page. The test fails if it breaks its policy or loads anything from elsewhere."""
    complaints, urls = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    await page.goto(f"{pombo.url}/console")
    yield page
    assert [text for text in complaints if not text.startswith("Failed to load resource")] == []
    assert [url for url in urls if not url.startswith(pombo.url) or "ask_" in url] == []


async def submit_key(console, workspace, key):
    await console.get_by_label("Workspace", exact=True).fill(workspace)
    await console.get_by_label("Key", exact=True).fill(key)
    await console.keyboard.press("Enter")


async def sign_in(console, tenant, key=None):
    await submit_key(console, tenant.workspace, key or tenant.key)
    await expect(console.locator("#workspace")).to_have_text(tenant.workspace)


def new_key(db, tenant, *permissions):
    return keys.create(
        db, {"workspace": tenant.workspace, "permissions": [f"events:{p}" for p in permissions]}
    )


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def test_files_are_served_under_a_strict_policy(pombo):
    async with httpx.AsyncClient(base_url=pombo.url, trust_env=False) as http:
        for path in ("/console", "/console/", "/console/main.js", "/console/layout.css"):
            response = await http.get(path)
            assert response.status_code == 200
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert "unsafe" not in response.headers["content-security-policy"]
            again = await http.get(path, headers={"if-none-match": response.headers["etag"]})
            assert (again.status_code, again.content) == (304, b"")
        for path in ("/console/missing.js", "/console/..%2Fserver.py", "/console/a/main.js", "/console/%00"):
            response = await http.get(path)
            assert (response.status_code, response.json()["error"]["code"]) == (404, "not_found")


async def test_signing_in_and_out(console, tenant, db):
    for workspace, key, message in [
        (tenant.workspace, "ask_unknown", "unknown, or has been revoked"),
        (tenant.workspace, "apb_público", "takes a secret key"),
        ("../admin", tenant.key, "has only a-z"),
        ("elsewhere", tenant.key, "belongs to another workspace"),
    ]:
        await submit_key(console, workspace, key)
        await expect(console.get_by_role("alert")).to_contain_text(message)

    await sign_in(console, tenant, f" {tenant.key} ")
    await console.reload()
    await expect(console.get_by_text("No subscriptions yet")).to_be_visible()
    assert await console.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    await button(console, "Sign out").click()
    await expect(button(console, "Sign in")).to_be_visible()
    assert tenant.key not in await console.evaluate("JSON.stringify(sessionStorage)")

    doomed = await new_key(db, tenant, "stats.read")
    await sign_in(console, tenant, doomed.key)
    await keys.revoke(db, doomed.key_id)
    await expect(console.get_by_role("alert")).to_have_text([re.compile("The key has stopped working")])


async def test_a_missing_permission_affects_only_its_panel(console, tenant, db):
    await tenant.subscribe(name="Billing")
    await tenant.publish()
    await tenant.stats_reach(published=1)
    await sign_in(console, tenant, (await new_key(db, tenant, "subscription.read", "event.read")).key)

    for panel, permission in {"#stats": "stats.read", "#dead": "dead.read", "#feed": "ticket.create"}.items():
        await expect(console.locator(panel).get_by_role("alert")).to_contain_text(f"events:{permission}")
    await expect(console.locator("#feed li")).to_contain_text("order.paid")
    alert = console.locator("#subscriptions").get_by_role("alert")
    await expect(alert).to_have_count(0)
    await button(console, "Pause Billing").click()
    await expect(alert).to_contain_text("events:subscription.write")


async def test_steering_subscriptions_moves_the_plots(console, tenant, receiver):
    earlier = await tenant.publish()
    await sign_in(console, tenant)
    dialog, row = console.get_by_role("dialog"), console.locator("#subscriptions tbody tr")

    await button(console, "New subscription").click()
    await dialog.get_by_label("Name").fill("Billing")
    await dialog.get_by_label("Event types").fill("Not A Type")
    await dialog.get_by_label("URL").fill(receiver.url)
    await button(dialog, "Create").click()
    await expect(dialog.get_by_role("alert")).to_contain_text("a prefix ending in .*")
    await dialog.get_by_label("Event types").fill("order.*, refund.made")
    await button(dialog, "Create").click()
    await expect(console.get_by_label("Signing secret")).to_have_value(re.compile("^whsec_"))
    await button(console, "Done").click()
    await expect(console.get_by_label("Signing secret")).to_have_value("")

    await button(row, "Pause Billing").click()
    await expect(row).to_contain_text("Paused")
    held = await tenant.publish_all([{"type": "refund.made", "data": n} for n in range(3)])
    await expect(console.get_by_role("region", name="Depth")).to_contain_text("3 pending")
    await expect(console.locator("path.line.warning")).to_have_attribute("d", re.compile(r" 100L.* 25h0$"))
    await expect(console.locator("path.line.accent")).to_have_attribute("d", re.compile(r" (?!100)\d"))
    assert receiver.requests == []
    await console.keyboard.press("Enter")  # the button has kept the focus while its row changed
    await receiver.wait_for(3)
    await tenant.stats_reach(depth=0)

    await button(row, "Rewind Billing").click()
    await button(dialog, "Rewind").click()
    await receiver.wait_for(7)
    assert sorted(receiver.event_ids) == sorted([earlier, *held, *held])

    await button(row, "Delete Billing").click()
    await button(dialog, "Delete").click()
    await expect(row).to_have_count(0)

    await button(console, "New subscription").click()
    await dialog.get_by_role("combobox").select_option("pull")
    await dialog.get_by_label("Attempts").fill("3")
    await dialog.get_by_role("checkbox").check()
    await button(dialog, "Create").click()
    await expect(row).to_contain_text("pull, ordered")
    [made] = (await tenant.http.get("/subscriptions")).json()["subscriptions"]
    assert made["delivery"]["retry"] == {"max_attempts": 3}


async def test_a_webhook_is_created_with_batches(console, tenant, receiver):
    await sign_in(console, tenant)
    dialog = console.get_by_role("dialog")
    await button(console, "New subscription").click()
    await dialog.get_by_label("URL").fill(receiver.url)
    await dialog.get_by_label("Events in one request").fill("250")
    await button(dialog, "Create").click()
    await button(console, "Done").click()

    await expect(console.locator("#subscriptions tbody tr")).to_contain_text("webhook, batches of up to 250")


async def test_a_subscriptions_warnings_are_shown(console, tenant, pool):
    broken = await tenant.subscribe(name="Billing")
    await pool.execute(
        """WITH changed AS (UPDATE pombo.subscriptions SET spec = (spec::jsonb || '{"filter": "event.data ==="}')::json
                            WHERE id = $1 RETURNING workspace)
           UPDATE pombo.heads h SET routing_version = routing_version + 1 FROM changed WHERE h.workspace = changed.workspace""",
        broken["subscription_id"],
    )
    await tenant.publish()
    await sign_in(console, tenant)
    panel, dialog = console.locator("#subscriptions"), console.get_by_role("dialog")
    await expect(panel.locator("tbody .warning")).to_contain_text("does not compile")
    await expect(panel.locator(".badge")).to_have_text("Held")

    await button(console, "New subscription").click()
    await dialog.get_by_label("Name").fill(MARKUP)
    await dialog.get_by_role("combobox").select_option("pull")
    await dialog.get_by_label("Filter").fill("event.dta.amount > 1")
    await button(dialog, "Create").click()
    await expect(panel.get_by_role("alert")).to_contain_text(re.compile(f"Created {MARKUP}.*dta"))
    await button(panel, "Dismiss").click()
    await expect(panel.get_by_role("alert")).to_have_count(0)


async def test_an_event_shows_its_exact_data_and_attempts_as_text(console, tenant, new_receiver):
    receiver = await new_receiver(Reply(500, body=MARKUP.encode()), Reply(201, body=b"thanks"))
    await tenant.subscribe(name=MARKUP, url=receiver.url, retry={"initial_seconds": 0.1})
    await console.set_viewport_size({"width": 320, "height": 640})
    await sign_in(console, tenant)
    await expect(console.locator("#feed-state")).to_have_text("Live")
    head = r'{"b":1.10,"2":1e400,"1":-0,"data":{"payload":[]},"b":"\u00e9\\\"}:,","html":"<b>x</b>","n":'
    data = head + "1234567890" * 500 + "}"
    await tenant.http.post("/events", content=f'{{"event":{{"type":"order.paid","data":{data}}}}}')

    await expect(console.locator("#feed li code")).to_have_text(data[:200] + "…")
    await console.get_by_role("list", name="Events, newest first").press("ArrowDown")
    await console.keyboard.press("Enter")
    drawer = console.get_by_role("dialog")
    await expect(drawer.locator("li strong")).to_have_text(["HTTP 500", "HTTP 201"])
    await expect(drawer.locator("li pre")).to_have_text([MARKUP, "thanks"])
    await expect(drawer.locator("h4")).to_have_text(MARKUP + "delivered")
    shown = await drawer.locator(".json").text_content()
    assert shown.startswith(
        '{\n  "b": 1.10,\n  "2": 1e400,\n  "1": -0,\n  "data": {\n    "payload": []\n  },'
    )
    assert "".join(shown.split()) == data
    assert await console.locator("b, img[src=x]").count() == 0
    for box in (drawer, console.locator("html")):
        assert await box.evaluate("box => box.scrollWidth - box.clientWidth") == 0

    await console.reload()
    await expect(drawer.locator("h2")).to_have_text("order.paid")
    await console.keyboard.press("Escape")
    await expect(console).to_have_url(re.compile("/console$"))
    await expect(console.locator("#feed li code")).to_have_text(data[:200] + "…")


async def test_dead_letters_are_paged_and_replayed(console, tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    await tenant.subscribe("order.*", name="Orders", url=receiver.url, retry=ONE_ATTEMPT)
    await tenant.subscribe("refund.*", name="Refunds", url=receiver.url, retry=ONE_ATTEMPT)
    await tenant.publish_all(
        [{"type": type, "data": 1} for type in ["order.paid"] * 51 + ["refund.made"] * 2]
    )
    await tenant.stats_reach(dlq_inflow=53)
    receiver.answer = 200
    await sign_in(console, tenant)
    panel, dialog, toast = console.locator("#dead"), console.get_by_role("dialog"), console.locator("#toast")
    rows = panel.locator("li")

    await expect(rows).to_have_count(50)
    await button(panel, "Older").click()
    await expect(rows).to_have_count(3)
    await panel.get_by_role("combobox").select_option(label="Refunds")
    await expect(rows).to_have_text([re.compile("Refunds · 1 attempt.*webhook_status_500")] * 2)
    await panel.get_by_role("list").press("ArrowDown")
    await console.keyboard.press("Tab")
    await console.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await tenant.stats_reach(completed=1)

    await panel.get_by_role("combobox").select_option(label="Orders")
    await button(panel, "Replay all…").click()
    await dialog.get_by_label("Until").fill(f"{datetime.now(UTC) - timedelta(days=2):%Y-%m-%dT%H:%M}")
    await button(dialog, "Replay").click()
    await expect(toast).to_have_text("Replaying 0 dead letters.")
    await button(panel, "Replay all…").click()
    await button(dialog, "Replay").click()
    await expect(toast).to_have_text("Replaying 51 dead letters.")

    await panel.get_by_role("combobox").select_option(label="All subscriptions")
    await rows.filter(has_text="refund.made").get_by_role("link").click()
    await button(dialog, "Replay").click()
    await expect(dialog.locator(".badge")).to_have_text("delivered")
    await tenant.stats_reach(completed=53)


async def test_the_feed_is_bounded_in_a_flood_and_can_be_filtered(console, tenant):
    await sign_in(console, tenant)
    state, rows = console.locator("#feed-state"), console.locator("#feed li")
    await expect(state).to_have_text("Live")
    await tenant.publish("rare.one")
    flood = [{"type": "tick", "data": n} for n in range(5000)]
    await asyncio.gather(tenant.publish_all(flood), expect(state).to_have_text("Sampling"))
    await expect(rows.locator("code")).to_have_text([str(n) for n in range(4999, 4899, -1)])

    search = console.get_by_role("searchbox")
    await search.fill("Rare!")
    await search.press("Enter")
    await expect(console.locator("#feed").get_by_role("alert")).to_contain_text("a prefix ending in .*")
    await search.fill("rare.*")
    await search.press("Enter")
    await expect(state).to_have_text("Live")
    await tenant.publish_all([{"type": type, "data": 1} for type in ("tick", "rare.two")])
    await expect(rows.locator("strong")).to_have_text(["rare.two", "rare.one"])


async def test_the_feed_misses_nothing_when_its_ticket_expires(console, tenant, db):
    tickets = []

    async def shorten(route):
        tickets.append(route.request)
        if len(tickets) == 2:  # while no stream is open
            await tenant.publish("in.between")
            await tenant.stats_reach(published=1)
        await route.continue_(post_data={**route.request.post_data_json, "ttl_seconds": 1})

    await console.route("**/tickets", shorten)
    # Without `event.read`, history cannot hide a gap in the stream.
    await sign_in(console, tenant, (await new_key(db, tenant, "ticket.create")).key)
    await eventually(lambda: len(tickets) >= 3)
    await tenant.publish("after")
    await expect(console.locator("#feed li strong")).to_have_text(["after", "in.between"])


async def test_the_feed_misses_nothing_when_it_is_refused_before_its_first_event(console, tenant, db):
    streams = []

    async def cut_and_refuse(route):
        streams.append(route.request)
        if len(streams) == 1:
            async with EventStream.open(tenant, route.request.url, accept="text/event-stream") as stream:
                opening = "".join(f"{name}: {value}\n" for name, value in stream.blocks[0].items())
            await tenant.publish("in.between")
            await tenant.stats_reach(published=1)
            await route.fulfill(content_type="text/event-stream", body=opening + "\n")
        else:
            await (route.fulfill(status=401) if len(streams) == 2 else route.continue_())

    await console.route("**/accounts/**", cut_and_refuse)
    await sign_in(console, tenant, (await new_key(db, tenant, "ticket.create")).key)
    await expect(console.locator("#feed li strong")).to_have_text(["in.between"])


async def test_polling_is_sparing_and_recovers(console, tenant):
    await console.route("**/dead?*", lambda route: route.abort(), times=1)
    await sign_in(console, tenant)
    alert = console.locator("#dead").get_by_role("alert")
    await expect(alert).to_have_text("Pombo is not answering.")
    await expect(console.get_by_text("No dead letters")).to_be_visible()
    await expect(alert).to_have_count(0)

    entries = await console.evaluate(
        "performance.getEntriesByType('resource').map(e => [e.name, e.startTime])"
    )
    calls = sorted((url, at_ms) for url, at_ms in entries if "/v1/" in url)
    gaps_ms = [second - first for (url, first), (same, second) in itertools.pairwise(calls) if url == same]
    assert min(gaps_ms) > 1900
