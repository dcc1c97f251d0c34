"""Events in the console: the live list, the search and one event."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.support.pages import (
    MARKUP,
    Gate,
    button,
    field,
    heading,
    link,
    new_key,
    open_console,
    rows,
    toast,
    visit,
)
from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.streams import EventStream
from tests.support.traces import new_traceparent, publish_traced


def feed_state(page):
    return page.get_by_role("region", name="Newest events").locator(".badge")


def types(page):
    return rows(page).get_by_role("link")


def previews(page):
    return rows(page).locator("code")


async def test_an_event_shows_its_trace(page, tenant):
    [event_id] = await publish_traced(tenant, traceparent := new_traceparent())
    await tenant.stats_reach(published=1)
    await open_console(page, tenant, f"/events/{event_id}")
    await expect(page.get_by_text(traceparent)).to_be_visible()
    await expect(page.get_by_text(traceparent.split("-")[1], exact=True)).to_be_visible()


async def test_an_event_shows_its_exact_data_and_attempts_as_text(page, tenant, new_receiver):
    receiver = await new_receiver(Reply(500, body=MARKUP.encode()), Reply(201, body=b"thanks"))
    await tenant.subscribe(name=MARKUP, url=receiver.url, retry={"initial_seconds": 0.1})
    await page.set_viewport_size({"width": 320, "height": 640})
    await page.context.grant_permissions(["clipboard-read"])
    await open_console(page, tenant, "/events")
    await expect(feed_state(page)).to_have_text("Live")
    head = r'{"b":1.10,"2":1e400,"1":-0,"data":{"payload":[]},"b":"\u00e9\\u00e9\u202e\"}:,","html":"<b>x</b>","n":'
    data = head + "1234567890" * 500 + "}"
    readable = data.replace(r'"\u00e9', '"é')
    published = await tenant.http.post(
        "/events", content=f'{{"event":{{"type":"order.paid","data":{data}}}}}'
    )

    await expect(previews(page)).to_have_text(readable[:200] + "…")
    await types(page).press("Enter")
    delivery, shown = page.get_by_role("article"), page.locator(".json pre")
    await expect(delivery.locator("li strong")).to_have_text(["HTTP 500", "HTTP 201"])
    await expect(delivery.locator("li pre")).to_have_text([MARKUP, "thanks"])
    await expect(delivery.get_by_role("heading")).to_have_text(MARKUP + "Delivered")
    text = await shown.text_content()
    assert text.startswith('{\n  "b": 1.10,\n  "2": 1e400,\n  "1": -0,\n  "data": {\n    "payload": []\n  },')
    assert "".join(text.split()) == readable
    await button(page, "Copy data").click()
    assert await page.evaluate("navigator.clipboard.readText()") == data
    await button(page, "Exact").click()
    await expect(shown).to_have_text(data)
    assert await page.locator("b, img[src=x]").count() == 0
    assert await page.locator("html").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert {time.split()[-1] for time in await page.locator("time").all_text_contents()} == {"GMT-3"}

    await button(delivery, "Resend").click()
    await receiver.wait_for(3)
    await page.go_back()
    await expect(previews(page)).to_have_text(readable[:200] + "…")
    await visit(page, published.json()["accepted"][0]["event_id"])
    await page.reload()
    await expect(heading(page)).to_have_text("order.paid")


async def test_old_events_are_found_by_page_key_customer_content_and_time(page, tenant):
    needle = {"order": {"id": 9007199254740993, "buyer-name": 'Ana "A" Lima'}}
    await tenant.publish(
        "order.paid", needle, customer="acme", idempotency_key="pay-1", ordering_key="order-1"
    )
    await tenant.publish_all([{"type": "tick", "data": n} for n in range(160)])
    await tenant.stats_reach(published=161)
    await open_console(page, tenant, "/events")

    await types(page).first.press("ArrowDown")
    await expect(types(page).nth(1)).to_be_focused()
    await link(page, "Older").click()
    await expect(previews(page)).to_have_text([str(n) for n in range(59, 9, -1)])
    await link(page, "Older").click()
    await page.reload()
    await expect(types(page)).to_have_text(["tick"] * 10 + ["order.paid"])

    await button(page, "More fields").click()
    for fields in [
        {"Idempotency key": "pay-1"},
        {"Ordering key": "order-1"},
        {"Customer": "acme"},
        {"Field of the data": "order.id", "Value": "9007199254740993"},
        {"Field of the data": "order.buyer-name", "Value": 'Ana "A" Lima'},
        {"Filter in CEL": "event.type != 'tick'"},
    ]:
        for label, text in fields.items():
            await field(page, label).fill(text)
        await button(page, "Search").click()
        await expect(types(page)).to_have_text(["order.paid"])
        await link(page, "Clear").click()
        await expect(rows(page)).to_have_count(100)

    # In the browser's zone, which is three hours behind, this is an hour ago, and then in an hour.
    for hours, count in ((4, 0), (2, 50)):
        await field(page, "Until").fill(f"{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%dT%H:%M}")
        await button(page, "Search").click()
        await expect(page.get_by_text("No event matches")).to_have_count(0 if count else 1)
        await expect(rows(page)).to_have_count(count)


async def test_a_slow_search_does_not_replace_a_later_one(page, tenant):
    await tenant.publish_all([{"type": key, "data": 1, "ordering_key": key} for key in ("slow", "quick")])
    await tenant.stats_reach(published=2)
    slow = await Gate.before(page, "GET", "**/events?ordering_key=slow*")
    await open_console(page, tenant, "/events?ordering_key=slow")
    await slow.reached()
    await field(page, "Ordering key").fill("quick")
    await page.keyboard.press("Enter")
    await expect(types(page)).to_have_text(["quick"])

    async with page.expect_request_finished(lambda request: "=slow" in request.url):
        slow.open()
    await page.evaluate("new Promise(requestAnimationFrame)")
    assert await types(page).all_text_contents() == ["quick"]


async def test_an_event_is_published_once_although_its_answer_is_lost(page, tenant):
    (await Gate.before(page, "POST", "**/events")).lose()
    await open_console(page, tenant, "/events")
    dialog = page.get_by_role("dialog")
    await button(page, "Publish").click()
    await field(dialog, "Type").fill("order.paid")
    await field(dialog, "Data").fill("{order: 1}")
    await button(dialog, "Publish").click()
    await expect(dialog.get_by_role("alert")).to_contain_text("not valid JSON")
    await field(dialog, "Data").fill('{"order":12345678901234567890,"note":"%s"}' % ("x" * 20_000))
    await dialog.get_by_text("Keys, schedule and size").click()
    await field(dialog, "Size of the data").select_option("advanced")
    await button(dialog, "Publish").click()
    await expect(button(dialog, "Try again")).to_be_visible()
    await tenant.stats_reach(published=1)
    await button(dialog, "Try again").click()
    await expect(page.locator(".json pre")).to_contain_text("12345678901234567890")

    later = await tenant.subscribe(name="Made later")
    await button(page, "Send to…").click()
    await field(dialog, "Subscription").select_option("Made later")
    await button(dialog, "Send").click()
    await expect(toast(page)).to_contain_text("queued")
    await tenant.publish("marker")
    assert [each["type"] for each in await tenant.receive(later, 2)] == ["order.paid", "marker"]
    await tenant.stats_reach(published=2)

    await visit(page, "/events?type=order.*")
    await button(page, "Stream URL…").click()
    await button(dialog, "Make URL").click()
    await expect(field(page, "Stream URL")).to_have_value(re.compile(r"/events\?ticket=atk_"))


async def test_the_feed_is_bounded_in_a_flood_and_can_be_filtered(page, tenant):
    await open_console(page, tenant, "/events")
    await expect(feed_state(page)).to_have_text("Live")
    await tenant.publish("rare.one")
    flood = [{"type": "tick", "data": n} for n in range(5000)]
    await asyncio.gather(tenant.publish_all(flood), expect(feed_state(page)).to_have_text("Sampling"))
    await expect(previews(page)).to_have_text([str(n) for n in range(4999, 4899, -1)])

    search = page.get_by_role("searchbox")
    await search.fill("Rare!")
    await search.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("a prefix ending in .*")
    await search.fill("rare.*")
    await search.press("Enter")
    await expect(feed_state(page)).to_have_text("Live")
    await tenant.publish_all([{"type": type, "data": 1} for type in ("tick", "rare.two")])
    await expect(types(page)).to_have_text(["rare.two", "rare.one"])

    await rows(page).first.hover()
    await tenant.publish("rare.three")
    await expect(button(page, "Show 1 new")).to_be_visible()
    await expect(types(page)).to_have_text(["rare.two", "rare.one"])
    await page.mouse.move(0, 0)
    await expect(types(page)).to_have_text(["rare.three", "rare.two", "rare.one"])


async def test_the_feed_misses_nothing_when_its_ticket_expires(page, tenant, db):
    tickets = []

    async def shorten(route):
        tickets.append(route.request)
        if len(tickets) == 2:  # while no stream is open
            await tenant.publish("in.between")
            await tenant.stats_reach(published=1)
        await route.continue_(post_data={**route.request.post_data_json, "ttl_seconds": 1})

    await page.route("**/tickets", shorten)
    # Without `event.read`, history cannot hide a gap in the stream.
    await open_console(page, tenant, "/events", (await new_key(db, tenant, "ticket.create")).key)
    await eventually(lambda: len(tickets) >= 3)
    await tenant.publish("after")
    await expect(types(page)).to_have_text(["after", "in.between"])


async def test_the_feed_misses_nothing_when_it_is_refused_before_its_first_event(page, tenant, db):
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

    await page.route("**/accounts/**", cut_and_refuse)
    await open_console(page, tenant, "/events", (await new_key(db, tenant, "ticket.create")).key)
    await expect(types(page)).to_have_text(["in.between"])


async def test_history_is_tried_again_and_the_feed_is_not_live_without_a_server(page, tenant):
    await tenant.publish("earlier")
    await tenant.stats_reach(published=1)
    await page.route("**/events?limit=*", lambda route: route.fulfill(status=500), times=2)
    await open_console(page, tenant, "/events")
    await expect(page.get_by_role("alert")).to_contain_text("HTTP 500")
    await expect(types(page)).to_have_text(["earlier"])
    await expect(feed_state(page)).to_have_text("Live")

    # The open stream stays open, as one does when its server vanishes without a word.
    await page.route("**/v1/**", lambda route: route.abort())
    await expect(feed_state(page)).to_have_text("Not live")
    await expect(page.get_by_text("Not connected")).to_be_visible()
    await tenant.publish("meanwhile")
    await page.unroute("**/v1/**")
    await expect(feed_state(page)).to_have_text("Live")
    await expect(types(page)).to_have_text(["meanwhile", "earlier"])
