"""Subscriptions in the console, also when answers are slow or lost."""

import re

from playwright.async_api import expect

from tests.support.pages import (
    MARKUP,
    Gate,
    button,
    field,
    heading,
    link,
    open_console,
    rows,
    state,
    toast,
    visit,
)
from tests.support.receiver import Reply


async def listed(tenant):
    return (await tenant.http.get("/subscriptions")).json()["subscriptions"]


async def fill_webhook(page, name, url):
    await field(page, "Name").fill(name)
    await field(page, "URL").fill(url)


async def test_a_webhook_is_created_steered_and_deleted(page, tenant, receiver):
    earlier = await tenant.publish()
    await open_console(page, tenant)
    await page.context.grant_permissions(["clipboard-read"])
    dialog, secret = page.get_by_role("dialog"), field(page, "Signing secret")

    await link(page, "New subscription").click()
    await fill_webhook(page, "Billing", receiver.url)
    await field(page, "Event types").fill("Not A Type")
    await button(page, "Create").click()
    await expect(page.get_by_role("alert")).to_have_text("Use *, a type, or a prefix ending in .*.")
    await field(page, "Event types").fill("order.*, refund.made")
    await button(page, "Create").dblclick()
    await expect(secret).to_have_value(re.compile("^whsec_"))
    await button(page, "Copy signing secret").click()
    assert await page.evaluate("navigator.clipboard.readText()") == await secret.input_value()
    await button(page, "Done").click()
    await expect(secret).to_have_count(0)
    [made] = await listed(tenant)
    assert made["delivery"]["breaker"] == {"pause_after_seconds": 432_000}

    await button(page, "Pause Billing").click()
    await expect(state(page)).to_have_text("Paused")
    held = await tenant.publish_all([{"type": "refund.made", "data": n} for n in range(3)])
    await tenant.stats_reach(depth=3)
    await page.mouse.down(click_count=2)  # the late half of a double click, on what is now Resume
    await page.mouse.up(click_count=2)
    await expect(page.get_by_text("3 events are waiting")).to_be_visible()
    assert receiver.requests == []
    await page.keyboard.press("Enter")  # the button has kept the focus while the page changed
    await receiver.wait_for(3)
    await tenant.stats_reach(depth=0)

    await page.get_by_role("main").get_by_role("link", name="Settings").click()
    await button(page, "Rewind…").click()
    await page.keyboard.press("Escape")
    await expect(button(page, "Rewind…")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(dialog).to_contain_text("GMT-3")
    an_hour_ago = await field(dialog, "From").input_value()
    await field(dialog, "From").fill("2999-01-01T00:00")
    await button(dialog, "Rewind").click()
    await expect(dialog.get_by_role("alert")).to_have_text("This time is in the future.")
    await field(dialog, "From").fill(an_hour_ago.removesuffix(":00"))
    await button(dialog, "Rewind").click()
    await expect(button(page, "Rewind…")).to_be_focused()
    await receiver.wait_for(7)
    assert sorted(receiver.event_ids) == sorted([earlier, *held, *held])

    await button(page, "Delete…").click()
    await button(dialog, "Delete").click()
    await expect(page.get_by_text("No subscriptions yet")).to_be_visible()
    await expect(page.get_by_role("main")).to_be_focused()


async def test_a_pull_subscription_is_created_and_consumed(page, tenant):
    await open_console(page, tenant, "/subscriptions/new")
    await field(page, "Delivery").select_option("pull")
    await page.get_by_role("checkbox").check()
    await page.get_by_text("Retries and limits").click()
    await field(page, "Attempts").fill("0")
    await page.get_by_text("Retries and limits").click()
    await button(page, "Create").click()
    await expect(page.get_by_role("alert")).to_have_text("Enter a whole number of at least 1.")
    await field(page, "Attempts").fill("3")
    await button(page, "Create").click()
    await expect(page.locator(".heading")).to_contain_text("Pull, ordered")
    [made] = await listed(tenant)
    assert made["delivery"]["retry"] == {"max_attempts": 3}

    await tenant.publish_all([{"type": "order.paid", "data": n} for n in range(3)])
    await tenant.stats_reach(depth=3)
    await link(page, "Messages").click()
    await button(page, "Pull 10").click()
    await button(rows(page).first, "Extend").click()
    await expect(toast(page)).to_contain_text("starts again")
    for place, verb in enumerate(("Ack", "Nack", "Release")):
        await button(rows(page).nth(place), verb).click()
    await expect(rows(page).get_by_role("status")).to_have_text(["Acknowledged", "Failed", "Released"])
    counts = {each["data"]: each["delivery_count"] for each in await tenant.receive(made, 2)}
    assert counts == {1: 2, 2: 1}


async def test_a_webhook_is_created_with_batches_and_changed(page, tenant, receiver):
    await open_console(page, tenant, "/subscriptions/new")
    await fill_webhook(page, "Billing", receiver.url)
    await field(page, "Send events in batches").check()
    await field(page, "Events in one request").fill("250")
    await page.get_by_text("Retries and limits").click()
    await field(page, "Headers").fill("Authorization: Bearer a:b\nX-Team: sales")
    await button(page, "Create").click()
    await expect(page.locator(".heading")).to_contain_text("Webhook, batches of up to 250")
    [made] = await listed(tenant)

    await link(page, "Edit").click()
    await field(page, "Send events in batches").uncheck()
    await tenant.http.patch(tenant.path(made), json={"name": "Renamed elsewhere"})
    await page.get_by_label("breaker").uncheck()
    await page.get_by_text("Retries and limits").click()
    await field(page, "Headers").fill(
        (await field(page, "Headers").input_value()).replace("X-Team", "X-Unit")
    )
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("Type the whole value")
    await field(page, "Headers").fill("Authorization: ••••••\nX-Unit: eu")
    await button(page, "Save").click()
    await expect(heading(page)).to_have_text("Renamed elsewhere")

    await tenant.publish()
    [request] = await receiver.wait_for(1)
    sent = [request.headers.get(name) for name in ("authorization", "x-team", "x-unit", "x-event-count")]
    assert sent == ["Bearer a:b", None, "eu", None]
    assert not (await listed(tenant))[0]["delivery"].get("breaker")


async def test_a_subscriptions_warnings_are_shown(page, tenant, pool):
    broken = await tenant.subscribe(name="Billing")
    await pool.execute(
        """WITH changed AS (UPDATE pombo.subscriptions SET spec = (spec::jsonb || '{"filter": "event.data ==="}')::json
                            WHERE id = $1 RETURNING workspace)
           UPDATE pombo.heads h SET routing_version = routing_version + 1 FROM changed WHERE h.workspace = changed.workspace""",
        broken["subscription_id"],
    )
    await tenant.publish()
    await open_console(page, tenant)
    await expect(rows(page)).to_contain_text("does not compile")
    await expect(rows(page).locator(".badge")).to_have_text("Held")

    await link(page, "New subscription").click()
    await field(page, "Name").fill(MARKUP)
    await field(page, "Delivery").select_option("pull")
    await field(page, "Filter").fill("event.dta.amount > 1")
    await button(page, "Create").click()
    await expect(page.get_by_role("alert")).to_contain_text(re.compile(f"Created {MARKUP}.*dta"))
    await button(page, "Dismiss").click()
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_filter_shows_what_it_matches_while_it_is_typed(page, tenant):
    await tenant.publish_all([{"type": "order.paid", "data": {"total": n}} for n in (5, 50, 500)])
    await tenant.stats_reach(published=3)
    await open_console(page, tenant, "/subscriptions/new")
    matches = page.get_by_role("group", name="Recent events that match")

    await field(page, "Filter").fill("event.data.total >")
    await expect(matches).to_have_text(
        "The filter ends too early. Look for a missing value, quote or bracket."
    )
    await field(page, "Filter").fill("event.data.total > 10")
    await expect(matches.locator("code")).to_have_text(['{"total":500}', '{"total":50}'])
    await page.get_by_text("plain fields").click()
    await field(page, "Field of the data").press_sequentially("total")
    await field(page, "Comparison").select_option("is less than")
    await field(page, "Value").press_sequentially("100")
    await expect(field(page, "Filter")).to_have_value("event.data.total > 10 && event.data.total < 100")
    await expect(matches.locator("code")).to_have_text(['{"total":50}'])


async def test_a_slow_save_that_is_left_does_not_disturb_the_next(page, tenant, receiver):
    slow = await Gate.before(page, "POST", "**/subscriptions")
    await open_console(page, tenant, "/subscriptions/new")
    await fill_webhook(page, "Slow", receiver.url)
    await button(page, "Create").click()
    await slow.reached()
    await button(page, "Leave it running").click()
    await link(page, "New subscription").click()
    await fill_webhook(page, "Quick", receiver.url)
    await page.get_by_text("Retries and limits").click()
    await field(page, "Attempts").fill("4")
    await button(page, "Create").click()
    await expect(heading(page)).to_have_text("Quick")
    quick_secret = await field(page, "Signing secret").input_value()

    slow.open()
    secret_of = lambda name: field(page.get_by_role("group", name=f"of {name}"), "Signing secret")  # noqa: E731
    await expect(secret_of("Slow")).to_have_value(re.compile(f"^(?!{re.escape(quick_secret)})whsec_"))
    await expect(secret_of("Quick")).to_have_value(quick_secret)
    await expect(heading(page)).to_have_text("Quick")


async def test_a_lost_answer_makes_no_second_subscription(page, tenant, receiver):
    (await Gate.before(page, "POST", "**/subscriptions")).lose()
    await open_console(page, tenant, "/subscriptions/new")
    await fill_webhook(page, "Billing", receiver.url)
    await button(page, "Create").click()
    await expect(page.get_by_role("alert")).to_contain_text("Trying again is safe")
    await expect(field(page, "Name")).to_be_disabled()
    assert len(await listed(tenant)) == 1

    await button(page, "Try again").click()
    await expect(field(page, "Signing secret")).to_have_value(re.compile("^whsec_"))
    assert len(await listed(tenant)) == 1


async def test_a_dialog_that_is_left_reports_its_own_failure_elsewhere(page, tenant, receiver):
    made = await tenant.subscribe(name="Billing", url=receiver.url)
    slow = await Gate.before(page, "POST", "**/rotate-secret")
    await open_console(page, tenant, f"{tenant.path(made)}/settings")
    dialog = page.get_by_role("dialog")
    await button(page, "Rotate secret…").click()
    await button(dialog, "Rotate").click()
    await slow.reached()
    await page.keyboard.press("Escape")
    await button(page, "Rewind…").click()

    slow.lose()
    await expect(toast(page)).to_contain_text(re.compile("^Rotate: No answer came.*rotating again"))
    await expect(dialog.get_by_role("heading")).to_have_text("Rewind")
    await expect(dialog.get_by_role("alert")).to_have_count(0)


async def test_a_failing_subscription_shows_why_and_when_it_is_next_tried(page, tenant, new_receiver):
    receiver = await new_receiver(answer=Reply(503, body=b"down for maintenance"))
    await tenant.subscribe(name="Billing", url=receiver.url, breaker={}, retry={"initial_seconds": 300})
    await tenant.publish_all([{"type": "order.paid", "data": n} for n in range(3)])
    await receiver.wait_for(3)
    await open_console(page, tenant)
    await expect(rows(page)).to_contain_text(
        re.compile(r"Failing.*HTTP 503. Next try in \d+ min, at .* GMT-3")
    )

    await link(page, "Billing").click()
    await expect(rows(page)).to_have_text([re.compile("HTTP 503.*down for maintenance")] * 3)
    receiver.answer = 200
    await button(page, "Retry now").click()
    await expect(state(page)).to_have_text("Active")
    await field(page, "Outcome").select_option("Succeeded")
    await expect(rows(page).first).to_contain_text("HTTP 200")
    await expect(rows(page).filter(has_text="HTTP 503")).to_have_count(0)

    await visit(page, "/subscriptions")
    await expect(rows(page).locator(".badge")).to_have_text("Active")
    await page.route("**/v1/**", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    await expect(rows(page).locator(".badge")).to_have_text("Unknown")
