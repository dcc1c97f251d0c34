"""The console as a whole: signing in, permissions, polling, plots and the workspace's own settings."""

import itertools
import re

from playwright.async_api import expect

from pombo.accounts import keys
from tests.support.pages import Gate, button, field, heading, link, new_key, open_console, rows, toast, visit


async def submit_key(page, workspace, key):
    await field(page, "Workspace").fill(workspace)
    await field(page, "Key").fill(key)
    await page.keyboard.press("Enter")


async def test_signing_in_and_out(page, pombo, tenant, db):
    await page.goto(f"{pombo.url}/#/subscriptions")
    for workspace, key, message in [
        (tenant.workspace, "ask_unknown", "unknown, or has been revoked"),
        (tenant.workspace, "apb_público", "takes a secret key"),
        ("../admin", tenant.key, "has only a-z"),
        ("elsewhere", tenant.key, "belongs to another workspace"),
    ]:
        await submit_key(page, workspace, key)
        await expect(page.get_by_role("alert")).to_contain_text(message)

    await submit_key(page, tenant.workspace, f" {tenant.key} ")
    await expect(page.locator("#workspace")).to_have_text(tenant.workspace)
    await page.reload()
    await expect(heading(page)).to_have_text("Subscriptions")
    await expect(page.get_by_text("No subscriptions yet")).to_be_visible()
    assert await page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    await button(page, "Sign out").click()
    await expect(button(page, "Sign in")).to_be_visible()
    assert tenant.key not in await page.evaluate("JSON.stringify(sessionStorage)")

    doomed = await new_key(db, tenant, "stats.read")
    await submit_key(page, tenant.workspace, doomed.key)
    await expect(page.locator("#workspace")).to_have_text(tenant.workspace)
    await keys.revoke(db, doomed.key_id)
    await expect(page.get_by_role("alert")).to_have_text([re.compile("The key has stopped working")])


async def test_a_missing_permission_affects_only_its_part(page, tenant, db):
    await tenant.subscribe(name="Billing")
    await tenant.publish()
    await tenant.stats_reach(published=1)
    await open_console(page, tenant, key=(await new_key(db, tenant, "subscription.read", "event.read")).key)
    alerts = page.get_by_role("alert")

    await expect(rows(page)).to_contain_text("Billing")
    await expect(alerts).to_have_text([re.compile("events:stats.read")])
    await link(page, "Dead letters").click()
    await expect(alerts).to_have_text([re.compile("events:dead.read")])
    await link(page, "Events").click()
    await expect(alerts).to_have_text([re.compile("events:ticket.create")])
    await expect(rows(page)).to_contain_text("order.paid")
    await link(page, "Subscriptions").click()
    await link(page, "Billing").click()
    await button(page, "Pause Billing").click()
    await expect(alerts).to_have_text([re.compile("events:subscription.write")])


async def test_polling_is_sparing_and_recovers(page, tenant):
    await page.route("**/dead?*", lambda route: route.abort(), times=1)
    await open_console(page, tenant, "/dead")
    alert = page.get_by_role("alert")
    await expect(alert).to_contain_text("The server is not answering.")
    await expect(page.get_by_text("No dead letters")).to_be_visible()
    await expect(alert).to_have_count(0)

    entries = await page.evaluate("performance.getEntriesByType('resource').map(e => [e.name, e.startTime])")
    calls = sorted((url, at_ms) for url, at_ms in entries if "/v1/" in url)
    gaps_ms = [second - first for (url, first), (same, second) in itertools.pairwise(calls) if url == same]
    assert min(gaps_ms) > 1900


async def test_the_plots_follow_the_workspace_and_are_read_by_keyboard(page, tenant):
    await tenant.subscribe()
    await open_console(page, tenant)
    depth, slider = page.get_by_role("region", name="Depth"), page.get_by_role("slider", name="Depth")
    await expect(depth).to_contain_text("0 pending")
    await tenant.publish_all([{"type": "refund.made", "data": n} for n in range(3)])

    await expect(depth).to_contain_text("3 pending")
    await expect(page.locator("path.line.warning")).to_have_attribute("d", re.compile(r" 100L.* 25h0$"))
    await expect(page.locator("path.line.accent")).to_have_attribute("d", re.compile(r" (?!100)\d"))
    await slider.press("Home")
    await expect(slider).to_have_attribute(
        "aria-valuetext", re.compile(r"^0 pending at \d\d:\d\d:\d\d GMT-3$")
    )
    await expect(depth).to_contain_text("0 pending")
    await slider.press("End")
    await expect(depth).to_contain_text("3 pending")


async def test_a_large_backlog_is_seen_to_grow(page, tenant):
    stats, depths = await tenant.stats(), itertools.count(1_000_000, 400)
    await page.route("**/stats", lambda route: route.fulfill(json={**stats, "depth": next(depths)}))
    await open_console(page, tenant)
    depth = page.get_by_role("region", name="Depth")

    await expect(depth).to_contain_text(re.compile(r"up [\d,]+/min"))
    line = await depth.locator("path.line").get_attribute("d")
    heights = [float(y) for y in re.findall(r" ([\d.]+)", line)]
    assert heights[0] - heights[-1] >= 40
    assert len(set(await depth.locator(".ticks span").all_text_contents())) == 3


async def test_settings_are_changed_without_undoing_anothers_change(page, tenant):
    await open_console(page, tenant, "/settings")
    await field(page, "Colour").fill("teal")
    await tenant.http.patch("/settings", json={"portal": {"name": "Set elsewhere"}})
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_have_text("Use a colour in hex, such as #1a73e8.")
    await expect(field(page, "Colour")).to_be_focused()

    await field(page, "Colour").fill("#0f766e")
    await field(page, "Origins that may frame it").fill("https://a.example\nhttps://b.example")
    await page.get_by_role("checkbox").check()
    await field(page, "Events of undeclared types").select_option("reject")
    await button(page, "Save").click()
    await expect(toast(page)).to_contain_text("Saved")
    settings = (await tenant.http.get("/settings")).json()
    assert (settings["notices"], settings["unknown_types"]) == (True, "reject")
    assert settings["portal"] == {
        "name": "Set elsewhere",
        "color": "#0f766e",
        "frame_origins": ["https://a.example", "https://b.example"],
    }


async def test_a_customer_gets_a_subscription_and_a_link_and_is_deleted(page, tenant):
    await open_console(page, tenant, "/customers")
    dialog = page.get_by_role("dialog")
    await button(page, "Open a customer").click()
    await field(dialog, "Customer").fill("acme:eu")
    await page.keyboard.press("Enter")
    await link(page, "New subscription").click()
    await field(page, "Delivery").select_option("pull")
    await button(page, "Create").click()
    await expect(toast(page)).to_contain_text("Created")
    await link(page, "Customers").first.click()
    await expect(rows(page)).to_have_text([re.compile("acme:eu.*Healthy.*1 subscription")])

    await link(page, "acme:eu").click()
    await button(page, "Portal link…").click()
    await button(dialog, "Make link").click()
    token = (await field(page, "Portal link").input_value()).partition("#token=")[2]
    as_customer = {"authorization": f"Bearer {token}"}
    [own] = (await tenant.http.get("/subscriptions", headers=as_customer)).json()["subscriptions"]
    assert own["customer"] == "acme:eu"
    await button(page, "Revoke all…").click()
    await button(dialog, "Revoke").click()
    await expect(toast(page)).to_contain_text("Revoked")
    assert (await tenant.http.get("/subscriptions", headers=as_customer)).status_code == 401

    await button(page, "Delete…").click()
    await button(dialog, "Delete").click()
    await expect(page.get_by_text("No customer has a subscription yet")).to_be_visible()


async def test_channels_are_kept_and_their_calls_show_in_activity(page, tenant):
    await open_console(page, tenant, "/channels")
    dialog, identity = page.get_by_role("dialog"), f"line #{tenant.workspace}"
    await button(page, "Add a channel").click()
    await field(dialog, "Provider").select_option("meta")
    await field(dialog, "Identity").fill(identity)
    await field(dialog, "Seat").fill("agent-1")
    await button(dialog, "Save").click()
    await expect(rows(page)).to_have_text([re.compile(f"{identity}.*agent-1")])
    await button(page, "Release").click()
    (await Gate.before(page, "DELETE", "**/channels/**")).lose()
    await button(dialog, "Release").click()
    await expect(dialog.get_by_role("alert")).to_contain_text("No answer came")
    await button(dialog, "Release").click()
    await expect(toast(page)).to_contain_text("Released")
    assert (await tenant.http.get("/channels")).json()["channels"] == []

    await link(page, "Activity").click()
    await expect(rows(page).filter(has_text="DELETE /channels").last).to_contain_text("204")
    await visit(page, "/nowhere")
    await expect(heading(page)).to_have_text("Page not found")
