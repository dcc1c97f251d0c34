"""The catalogue of types, in the console and in the portal."""

import json
import re

from playwright.async_api import expect

from tests.support.pages import MARKUP, button, field, heading, link, open_console, rows, state, toast, visit
from tests.support.stack import eventually

# Beyond what JavaScript's numbers hold, and with a field named as an event's data is.
BIG = 12345678901234567890
SCHEMA = {
    "type": "object",
    "required": ["order"],
    "properties": {
        "order": {"type": "integer", "maximum": BIG},
        "data": {"type": "array", "items": {"$ref": "#/$defs/line"}},
    },
    "$defs": {
        "line": {"properties": {MARKUP: {"type": "string", "description": MARKUP}, "of": {"$ref": "#"}}}
    },
}
EXAMPLES = [{"order": BIG}, {"order": 2, "data": [{MARKUP: MARKUP}]}]


async def declare(tenant, type="order.paid", **fields):
    body = {"description": MARKUP, "schema": SCHEMA, "examples": EXAMPLES, **fields}
    assert (await tenant.http.put(f"/types/{type}", json=body)).status_code == 200


async def test_a_type_is_declared_changed_by_force_exported_and_deleted(page, tenant):
    await tenant.publish("only.published")
    await open_console(page, tenant, "/types/~new")
    alert = page.get_by_role("alert")
    await field(page, "Type").fill("order.paid")
    await field(page, "Schema").fill(json.dumps(SCHEMA))
    await button(page, "Add an example").click()
    await field(page, "Example 2").fill('{"order": "seven"}')
    await button(page, "Declare").click()
    await expect(alert).to_contain_text("This does not fit the schema: data/order")
    await expect(field(page, "Example 2")).to_be_focused()
    await field(page, "Example 2").fill(json.dumps(EXAMPLES[0]))
    await button(page, "Declare").click()
    await expect(page.locator(".json pre")).to_contain_text([f'"maximum": {BIG}', f'"order": {BIG}'])

    await link(page, "Edit").click()
    schema = await field(page, "Schema").input_value()
    await declare(tenant)  # someone else's change, which must last
    for other_keyword in ('"x"', '"y"'):  # an edit withdraws the consent to the last one
        await field(page, "Schema").fill(schema.replace('"required"', other_keyword))
        await expect(field(page, "Force the change")).to_have_count(0)
        await button(page, "Save").click()
        await expect(page.get_by_role("listitem").first).to_have_text("data/order is no longer required")
        await expect(field(page, "Force the change")).not_to_be_checked()
        await field(page, "Force the change").check()
    await button(page, "Save").click()
    await expect(toast(page)).to_have_text("Saved version 2 of order.paid.")
    saved = (await tenant.http.get("/types/order.paid")).json()
    assert (saved["description"], saved["examples"]) == (MARKUP, EXAMPLES)
    assert saved["schema"]["properties"] == SCHEMA["properties"]
    await field(page, "Version shown").select_option("Version 1")
    await expect(page.locator(".json pre").first).to_contain_text('"required"')
    assert await page.locator("b, img[src=x]").count() == 0

    await visit(page, "/types/~new")
    await expect(heading(page)).to_have_text("Declare a type")
    await field(page, "Type").fill("order.paid")
    await button(page, "Declare").click()
    await expect(alert).to_contain_text("declared already")
    await tenant.stats_reach(published=1)
    await visit(page, "/types")
    await expect(rows(page)).to_contain_text(["only.publishedOnly published", f"order.paid{MARKUP}Declared"])
    for name in ("OpenAPI", "AsyncAPI"):
        async with page.expect_download() as download:
            await button(page, f"Download {name}").click()
        exported = await tenant.http.get("/catalog", params={"format": name.lower()})
        assert (await (await download.value).path()).read_text() == exported.text

    await link(page, "order.paid").click()
    await button(page, "Delete…").click()
    await button(page.get_by_role("dialog"), "Delete").click()
    await expect(rows(page).get_by_role("link")).to_have_text(["only.published"])


async def test_publishing_offers_examples_and_shows_rejections_and_warnings(page, tenant):
    await declare(tenant, validation="enforce")
    await declare(tenant, "order.lost", deprecated=True)
    await tenant.http.patch("/settings", json={"unknown_types": "reject"})
    await open_console(page, tenant, "/types/order.lost")
    dialog = page.get_by_role("dialog")
    await expect(state(page)).to_have_text("Deprecated")
    await button(page, "Publish…").click()
    await expect(field(dialog, "Data")).to_have_value(re.compile(str(BIG)))
    await field(dialog, "Example").select_option("order.paid, example 2")
    assert json.loads(await field(dialog, "Data").input_value()) == EXAMPLES[1]

    await field(dialog, "Data").fill('{"order": "seven"}')
    for type, label, complaint in (
        ("order.paid", "Data", "data/order"),
        ("ordr.payd", "Type", "only declared"),
    ):
        await field(dialog, "Type").fill(type)
        await button(dialog, "Publish").click()
        await expect(field(dialog, label)).to_have_accessible_description(
            re.compile(f"Rejected.*{complaint}")
        )
    await field(dialog, "Type").fill("order.lost")
    await button(dialog, "Publish").click()
    await expect(dialog).to_contain_text(re.compile("Published, with a warning.*data/order"))
    await button(dialog, "Close").click()
    await expect(button(page, "Publish…")).to_be_focused()

    async def is_counted():
        return (await tenant.http.get("/types/order.lost")).json()["violations"]

    await eventually(is_counted)
    await page.reload()
    await expect(page.get_by_role("main")).to_contain_text("1 stored event did not fit version 1")
    await link(page, "Open the last").click()
    await expect(page.locator(".json pre")).to_have_text('{ "order": "seven" }')

    await visit(page, "/subscriptions/new")
    await field(page, "Event types").fill("order.*, pombo.*, ordr.*")
    await expect(page.get_by_text("No known event type matches ordr.*. Check")).to_be_visible()
    await expect(page.get_by_role("checkbox", name="order.paid")).to_be_checked()


async def test_a_customer_reads_the_catalogue_subscribes_from_it_and_tests(page, tenant, receiver):
    await declare(tenant)
    await tenant.publish("private.matter", customer="globex")
    await tenant.stats_reach(published=1)
    await page.goto((await tenant.http.post("/customers/acme/tokens")).json()["portal_url"])
    dialog = page.get_by_role("dialog")
    await link(page, "Event types").click()
    await expect(rows(page)).to_have_text([f"order.paid {MARKUP}"])
    await link(page, "order.paid").click()
    await expect(rows(page)).to_have_text(
        [
            "orderWhole number",
            "dataList, optional",
            f"data[].{MARKUP}Text, optional{MARKUP}",
            "data[].ofObject, optional",
        ]
    )
    assert "pombo" not in (await page.content()).lower()
    assert await page.locator("b, img").count() == 0

    await visit(page, "/endpoints/new")
    await field(page, "URL").fill(receiver.url)
    await field(page, "Event types").fill("private.*")
    await expect(page.get_by_text("No known event type matches private.*")).to_be_visible()
    await page.get_by_role("checkbox", name=f"order.paid {MARKUP}").check()
    await button(page, "Add endpoint").click()
    await expect(toast(page)).to_contain_text("No known event type matches private.*")

    await button(page, "Send a test").click()
    await expect(field(dialog, "Event type")).to_have_value("order.paid")
    for number in (1, 2):
        await field(dialog, "Example").select_option(f"order.paid, example {number}")
        await button(dialog, "Send").click()
        await receiver.wait_for(number)
        await expect(dialog.get_by_role("status")).to_contain_text("HTTP 200")
    assert [request.json()["data"] for request in receiver.requests] == EXAMPLES
