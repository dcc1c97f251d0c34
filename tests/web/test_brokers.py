"""Subscriptions to Kafka, RabbitMQ and SQS in the console. Only Pombo's own Kafka is reached."""

import pytest
from playwright.async_api import expect

from pombo.subscriptions import secrets
from pombo.subscriptions.cipher import Cipher
from tests.support.pages import button, field, heading, link, open_console, toast

FORMS = {
    "kafka": (
        {"Topic": "orders.v1", "Brokers": "localhost:9, localhost:10", "User": "ana", "Password": "s3nha é"},
        {
            "topic": "orders.v1",
            "brokers": ["localhost:9", "localhost:10"],
            "tls": True,
            "sasl": {"mechanism": "PLAIN"},
        },
        ("Topic", "orders.v2", "topic"),
    ),
    "rabbitmq": (
        {"URL": "amqp://ana:s3nha%20%C3%A9@localhost:9/shop", "Exchange": "events"},
        {"url": "amqp://localhost:9/shop"},
        ("Exchange", "orders", "exchange"),
    ),
    "sqs": (
        {
            "Queue URL": "http://localhost:9/1/orders",
            "Region": "sa-east-1",
            "Access key id": "AK",
            "Secret access key": "s3nha",
        },
        {"queue_url": "http://localhost:9/1/orders"},
        ("Region", "eu-west-1", "region"),
    ),
}


async def begin(page, tenant, mode):
    await open_console(page, tenant)
    await link(page, "New subscription").click()
    await field(page, "Delivery").select_option(mode)


async def only(tenant):
    [made] = (await tenant.http.get("/subscriptions")).json()["subscriptions"]
    return made


async def test_a_team_gets_its_own_topic(page, pombo, tenant):
    await begin(page, tenant, "kafka")
    await button(page, "Create").click()
    await expect(page.get_by_role("alert")).to_have_text("The topic is missing.")
    await expect(field(page, "Topic")).to_be_focused()
    await field(page, "Topic").fill("orders")
    await button(page, "Create").click()
    await expect(heading(page)).to_have_text(pombo.topic(f"out.{tenant.workspace}.orders"))
    assert (await only(tenant))["delivery"]["breaker"]

    await button(page, "Send a test").click()
    await button(page, "Send").click()
    await expect(page.get_by_role("dialog").get_by_role("status")).to_contain_text("Acknowledged")
    assert len(await pombo.read_topic(f"out.{tenant.workspace}.orders")) == 1


@pytest.mark.parametrize("mode", FORMS)
async def test_credentials_are_typed_once_and_outlive_an_edit(page, pombo, db, tenant, mode):
    typed, listed, (label, text, name) = FORMS[mode]
    await begin(page, tenant, mode)
    for each, value in typed.items():
        if each == "User":
            await field(page, "Sign-in (SASL)").select_option("PLAIN")
        await field(page, each).fill(value)
    await button(page, "Create").click()
    await link(page, "Edit").click()
    await field(page, label).fill(text)
    assert "s3nha" not in str(await page.locator("input").evaluate_all("all => all.map(each => each.value)"))
    await button(page, "Save").click()
    await expect(toast(page)).to_contain_text("Saved")

    made = await only(tenant)
    assert made["delivery"].items() >= (listed | {"mode": mode, name: text}).items()
    endpoint = await secrets.endpoint(db, Cipher(pombo.settings), made["subscription_id"])
    assert {"s3nha é", "s3nha"} & set(endpoint.credentials.values())
