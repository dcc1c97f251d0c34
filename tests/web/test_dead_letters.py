"""Dead letters in the console: each action takes what was meant, and no more."""

import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.support.pages import ONE_ATTEMPT, button, field, link, open_console, rows, toast, visit


async def bury(tenant, receiver, names, count):
    """`count` events that have died on each of the named subscriptions, whose receiver is well again."""
    receiver.answer = 500
    made = [
        await tenant.subscribe(name=name, url=f"{receiver.url}/{name}", retry=ONE_ATTEMPT) for name in names
    ]
    await tenant.publish_all([{"type": "order.paid", "data": {"order": n}} for n in range(count)])
    await tenant.stats_reach(dlq_inflow=count * len(names))
    receiver.answer = 200
    receiver.requests.clear()
    return made


async def test_dead_letters_are_paged_and_replayed(page, tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    await tenant.subscribe("order.*", name="Orders", url=receiver.url, retry=ONE_ATTEMPT)
    await tenant.subscribe("refund.*", name="Refunds", url=receiver.url, retry=ONE_ATTEMPT)
    await tenant.publish_all(
        [{"type": type, "data": 1} for type in ["order.paid"] * 26 + ["refund.made"] * 2]
    )
    await tenant.stats_reach(dlq_inflow=28)
    receiver.answer = 200
    await open_console(page, tenant, "/dead")
    dialog, choice = page.get_by_role("dialog"), field(page, "Subscription")

    await expect(rows(page)).to_have_count(25)
    await link(page, "Older").click()
    await expect(rows(page)).to_have_count(3)
    await choice.select_option("Refunds")
    await expect(rows(page)).to_have_text([re.compile("Refunds.*HTTP 500.*1 attempt")] * 2)
    await link(rows(page).first, "refund.made").focus()
    for key in ("ArrowDown", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(button(rows(page).last, "Queued")).to_be_focused()
    await tenant.stats_reach(completed=1)

    await choice.select_option("Orders")
    await button(page, "Any time").click()
    await field(dialog, "Until").fill(f"{datetime.now(UTC) - timedelta(days=2):%Y-%m-%dT%H:%M}")
    await button(dialog, "Show").click()
    await expect(page.get_by_text("No dead letters in this period")).to_be_visible()
    await expect(button(page, "Replay all…")).to_be_disabled()
    await page.go_back()
    await button(page, "Replay all…").click()
    await expect(dialog).to_contain_text("All dead letters of Orders are sent again")
    await button(dialog, "Replay all").click()
    await expect(toast(page)).to_have_text("Sending 26 dead letters again.")

    await choice.select_option("All subscriptions")
    await link(page, "refund.made").click()
    await button(page, "Replay").click()
    await expect(page.get_by_role("article").locator(".badge")).to_have_text("Delivered")
    await tenant.stats_reach(completed=28)


async def test_a_replay_or_a_discard_takes_one_letter_of_one_subscription(page, tenant, receiver):
    await bury(tenant, receiver, ("Orders", "Audit"), 2)
    await open_console(page, tenant, "/dead")
    aimed = rows(page).filter(has_text='{"order":1}').filter(has_text="Audit")
    await expect(rows(page).filter(has_text=re.compile("Orders|Audit"))).to_have_count(4)
    place = await aimed.bounding_box()

    async with page.expect_response("**/dead?*"):
        await button(aimed, "Replay").dblclick()
    await tenant.stats_reach(completed=1)
    await expect(button(aimed, "Queued")).to_be_visible()
    await page.mouse.down()  # a third click, long after
    await page.mouse.up()
    assert await aimed.bounding_box() == place
    await page.mouse.move(0, 0)
    await expect(rows(page)).to_have_count(3)
    assert [(each.target, each.json()["data"]) for each in receiver.requests] == [
        ("/hook/Audit", {"order": 1})
    ]

    await button(rows(page).filter(has_text='{"order":0}').filter(has_text="Audit"), "Discard").click()
    await button(page.get_by_role("dialog"), "Discard").click()
    await page.mouse.move(0, 0)
    await expect(rows(page)).to_have_text([re.compile("Orders")] * 2)
    await button(page, "Discard all…").click()
    await expect(page.get_by_role("dialog")).to_contain_text("All dead letters of every subscription")
    await button(page.get_by_role("dialog"), "Discard").click()
    await expect(toast(page)).to_have_text("Discarded 2 dead letters.")


async def test_letters_that_a_rewind_has_delivered_say_so_and_are_cleared(page, tenant, receiver):
    orders, _ = await bury(tenant, receiver, ("Orders", "Audit"), 2)
    await tenant.http.post(f"{tenant.path(orders)}/rewind", json={"since": "2020-01-01T00:00:00Z"})
    await tenant.stats_reach(completed=2)
    await open_console(page, tenant, "/dead")

    await expect(rows(page).filter(has_text="Delivered since")).to_have_text([re.compile("Orders")] * 2)
    await button(page, "Clear 2 delivered").click()
    await expect(rows(page)).to_have_text([re.compile("Audit.*HTTP 500")] * 2)


async def test_the_letter_of_an_expired_event_shows_its_data(page, tenant, receiver):
    await bury(tenant, receiver, ("Orders",), 2)
    gone = {"error": {"code": "event_not_found", "message": "this workspace has no such event"}}
    await page.route("**/events/evt_*", lambda route: route.fulfill(status=404, json=gone))
    await open_console(page, tenant, "/dead")
    await link(rows(page).filter(has_text='{"order":0}'), "order.paid").click()
    await page.reload()

    await expect(page.locator(".json pre")).to_have_text('{ "order": 0 }')
    await button(page, "Replay").click()
    [request] = await receiver.wait_for(1)
    assert request.json()["data"] == {"order": 0}
    await visit(page, "/events/evt_01JFZ0V8Q3T5N7W9XK2M4B6C8D")
    await expect(page.get_by_role("alert")).to_have_text("This workspace has no such event.")
