"""Sources in the console."""

import hmac
import re
from urllib.parse import urlsplit

from playwright.async_api import expect

from tests.support.pages import MARKUP, button, field, heading, link, open_console, rows, state, toast, visit
from tests.support.sources import Source, github_headers
from tests.support.stack import eventually


async def answers(source, headers, status):
    async def check():
        return (await source.post(b"{}", headers)).status_code == status

    await eventually(check)


async def shown_source(page, pombo, tenant, name):
    await expect(heading(page)).to_have_text(name)
    await button(page, "Copy URL").click()
    url = await page.evaluate("navigator.clipboard.readText()")
    assert urlsplit(url).path.startswith("/sources/")
    return Source(tenant, {"name": name, "url": url}, pombo.gateway_url)


async def test_a_wrong_secret_is_obvious_and_is_mended(page, pombo, tenant):
    await page.context.grant_permissions(["clipboard-read"])
    await open_console(page, tenant, "/sources")
    main, dialog = page.get_by_role("main"), page.get_by_role("dialog")
    await link(page, "New source").click()
    await expect(main).to_contain_text("stores each request's whole body")
    await field(page, "Kind").select_option("mercadopago")
    await expect(main).to_contain_text("Mercado Pago does not sign the body")
    await field(page, "Kind").select_option("github")
    await field(page, "Name").fill("new")
    await button(page, "Create").click()
    source = await shown_source(page, pombo, tenant, "new")
    made_secret = await field(page, "Secret").input_value()
    await expect(main).to_contain_text("Payload URL")

    await answers(source, github_headers(b"{}", "the sender's"), 401)
    await source.refusal("wrong_secret")
    await visit(page, "/")
    await expect(main).to_contain_text("The source new has refused what it was sent: wrong secret.")
    await link(page, "Sources").click()
    await expect(rows(page)).to_have_text(
        [re.compile("newGitHubWrong secret.*GMT-3.*same secret.*1 refused")]
    )
    await link(page, "new").click()
    await button(page, "Change the secret…").click()
    await field(dialog, "New secret").fill("the sender's")
    await field(dialog, "Keep the old secret for").select_option("1 hour")
    await button(dialog, "Change").click()
    await answers(source, github_headers(b"{}", "the sender's"), 200)

    async def is_receiving():  # a refusal may be counted after the request that followed it
        await source.send(b"{}", secret=made_secret)
        return await state(page).text_content() == "Receiving"

    await eventually(is_receiving, interval=0.5)
    await page.reload()
    await expect(state(page)).to_have_text("Receiving")

    await button(page, "Stop now…").click()
    await button(dialog, "Stop it").click()
    await answers(source, github_headers(b"{}", made_secret), 401)
    await link(page, "Its events").click()
    await expect(rows(page).first).to_contain_text("github.push")
    await page.go_back()
    await button(page, "Delete…").click()
    await button(dialog, "Delete").click()
    await expect(page.get_by_text("No sources yet")).to_be_visible()


async def test_a_configured_source_and_a_kafka_source_are_created(page, pombo, tenant):
    await page.context.grant_permissions(["clipboard-read"])
    await open_console(page, tenant, "/sources/~new")
    await field(page, "Kind").select_option("hmac")
    for label, text in {"Name": "billing", "Secret": "s", "Header": "X-Sig", "Signed text": MARKUP}.items():
        await field(page, label).fill(text)
    await button(page, "Create").click()
    await expect(page.get_by_role("alert")).to_have_text("“Signed text” must hold {body} once.")
    await expect(field(page, "Signed text")).to_be_focused()
    await page.keyboard.press("End")
    await page.keyboard.type("{body}")
    await button(page, "Create").click()
    source = await shown_source(page, pombo, tenant, "billing")
    await expect(page.get_by_role("main")).to_contain_text(MARKUP)
    assert await page.locator("b, img[src=x]").count() == 0

    await link(page, "Edit").click()
    await field(page, "Prefix").fill("v1=")
    await tenant.http.patch(source.path, json={"customer": "set-elsewhere"})
    await button(page, "Save").click()
    await expect(link(page, "set-elsewhere")).to_be_visible()
    await answers(source, {"X-Sig": "v1=" + hmac.digest(b"s", MARKUP.encode() + b"{}", "sha256").hex()}, 200)

    await visit(page, "/sources/~new")
    await field(page, "Kind").select_option("kafka")
    await field(page, "Name").fill("billing")
    await button(page, "Create").click()
    await expect(field(page, "Name")).to_have_accessible_description(re.compile("exists already"))
    await field(page, "Name").fill("orders")
    await button(page, "Create").click()
    await expect(toast(page)).to_have_text("Created orders.")
    await expect(page.locator(".address code")).to_have_text(pombo.topic(f"in.{tenant.workspace}.orders"))
    await tenant.http.delete("/sources/orders")
