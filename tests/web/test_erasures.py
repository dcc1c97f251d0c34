"""Erasing events from the console."""

from playwright.async_api import expect

from tests.support.pages import button, field, heading, open_console, toast, visit


async def test_an_event_is_erased_after_a_confirmation(page, tenant):
    id = await tenant.publish(data={"name": "Ana"}, customer="ana")
    await tenant.stats_reach(published=1)
    misspelt = (await tenant.http.post("/erasures", json={"customer": "Ana"})).json()
    await open_console(page, tenant, f"/events/{id}")
    await button(page, "Erase…").click()
    await expect(field(page, "Event ids")).to_have_value(id)
    await button(page, "Erase").click()
    await expect(page.get_by_role("alert")).to_have_text("Tick this to go on.")
    await page.get_by_role("checkbox").check()
    await button(page, "Erase").click()

    await expect(heading(page)).to_have_text("Erasure")
    await expect(page.locator("dl")).to_contain_text("DoneEvents erased1", timeout=30_000)
    await expect(page.locator("nav [aria-current]")).to_have_text("Events")
    await expect(page.get_by_text("It found no event")).to_have_count(0)
    await visit(page, f"/erasures/{misspelt['erasure_id']}")
    await expect(page.get_by_text("It found no event")).to_be_visible(timeout=30_000)
    await visit(page, f"/events/{id}")
    await expect(page.get_by_text("only the deliveries that succeeded")).to_be_visible()
    await expect(page.get_by_text("This event is erased")).to_be_visible()
    await expect(button(page, "Send to…")).to_have_count(0)


async def test_a_shorter_retention_asks_first(page, tenant):
    await open_console(page, tenant, "/settings")
    await field(page, "Days for which events are kept").fill("30")
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_have_text("Tick this to go on.")
    await field(page, "Delete all older events now. This cannot be undone.").check()
    await button(page, "Save").click()
    await expect(toast(page)).to_contain_text("Saved")
    assert (await tenant.http.get("/settings")).json()["event_retention_days"] == 30
