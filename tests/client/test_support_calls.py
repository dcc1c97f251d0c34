"""The Python client's calls for failing endpoints, support, customers and settings, against the real API."""

import json
from datetime import UTC, datetime

import pytest

from pombo import AsyncClient, Client, PomboError, verify_webhook
from tests.support.receiver import Reply
from tests.support.relay import Relay, address
from tests.support.stack import eventually

SLOW_RETRIES = {"initial_seconds": 600, "max_seconds": 600}


@pytest.fixture
def new_client(tenant, exits):
    def new_client(url=None, key=None):
        client = AsyncClient(url or tenant.env["POMBO_URL"], tenant.workspace, key or tenant.key)
        exits.push_async_callback(client.aclose)
        return client

    return new_client


@pytest.fixture
def client(new_client):
    return new_client()


async def listed(items):
    return [each async for each in items]


async def test_a_failing_webhook_shows_why_and_can_be_tried_now(client, tenant, new_receiver):
    receiver = await new_receiver(answer=Reply(503, body=b"back soon"))
    made = await client.create_subscription(
        "*", url=receiver.url, delivery={"breaker": {}, "retry": SLOW_RETRIES}
    )
    id = made.subscription_id
    assert (made.health.state, made.paused_reason, made.customer) == ("healthy", None, None)
    ids = await tenant.publish_all([{"type": "a", "data": number} for number in range(3)])

    async def is_failing():
        health = (await client.get_subscription(id)).health
        return health.state == "failing" and health

    health = await eventually(is_failing)
    assert (health.last_error, health.last_success_at) == ("webhook_status_503", None)
    assert health.since <= datetime.now(UTC) < health.next_attempt_at
    failed = await listed(client.attempts(id, outcome="failed", since=made.created_at))
    assert sorted((each.event_id, each.status, each.response) for each in failed) == [
        (event_id, 503, "back soon") for event_id in ids
    ]
    history = await client.get_event(ids[0])
    [delivery] = history.deliveries
    assert (history.event.data, delivery.state, delivery.attempts[0] in failed) == (0, "pending", True)
    assert delivery.next_attempt_at > datetime.now(UTC)

    receiver.answer = 200
    assert await client.retry(id) >= 1
    await tenant.stats_reach(completed=3)
    assert len(await listed(client.attempts(id, outcome="succeeded"))) == 3
    assert (await client.pause(id)).paused_reason == "user"


async def test_a_test_request_is_signed_and_keeps_its_data(client, new_receiver):
    receiver = await new_receiver(Reply(418, body=b"tea"))
    made = await client.create_subscription("*", url=receiver.url)
    refused = await client.send_test(made.subscription_id)
    assert (refused.status, refused.error, refused.response) == (418, "webhook_status_418", "tea")
    assert (await client.send_test(made.subscription_id, "order.paid", b"1.10")).error is None
    event = verify_webhook(receiver.requests[1].body, receiver.requests[1].headers, made.signing_secret)
    assert (event.type, event.data_json) == ("order.paid", b"1.10")


async def test_events_are_found_and_any_number_of_them_resent(client, tenant):
    events = [
        {"type": "a", "data": n, "idempotency_key": f"k {n}&", "ordering_key": f"o{n % 2}"}
        for n in range(150)
    ]
    ids = await tenant.publish_all(events)
    await tenant.stats_reach(published=150)
    with Client(*tenant.env.values()) as blocking:
        assert [each.event_id for each in blocking.events("a")] == ids[::-1]
        assert [each.data for each in blocking.events(idempotency_key="k 7&")] == [7]
        assert [each.data for each in blocking.events(ordering_key="o1", filter="event.data < 4")] == [3, 1]
    id = (await client.create_subscription("a", filter="event.data != 0")).subscription_id
    assert await client.resend(id, ids) == 149
    await tenant.stats_reach(depth=149)


async def test_a_search_goes_on_past_empty_pages(client, new_client, new_receiver, tenant):
    def page(events, cursor):
        return Reply(body=json.dumps({"events": events, "next_cursor": cursor}).encode())

    event = {"event_id": "evt_1", "type": "a", "source": "s", "time": "2026-01-01T00:00:00Z", "data": 1}
    front = await new_receiver(page([], "one"), page([event], "two"), page([], "three"), page([], None))
    assert [each.data for each in await listed(new_client(address(front)).events(filter="true"))] == [1]
    assert [each.target.partition("cursor=")[2] for each in front.requests] == ["", "one", "two", "three"]


async def test_dead_letters_are_replayed_to_one_subscription_or_discarded(client, tenant):
    delivery = {"retry": {"max_attempts": 1}}
    first, second = [(await client.create_subscription("*", delivery=delivery)).subscription_id for _ in "12"]
    ids = await tenant.publish_all([{"type": "a", "data": number} for number in range(3)])
    await tenant.stats_reach(depth=6)
    for id in (first, second):
        assert await client.nack(id, await client.pull(id), reason="no stock") == 3
    assert {each.last_error for each in await listed(client.dead_letters())} == {"nacked"}

    assert await client.replay(ids[0], first) == [first]
    assert await client.discard(first, event_ids=ids[1]) == 1
    assert await client.discard(second) == 3
    with pytest.raises(PomboError, match="invalid_body"):
        await client.discard(event_ids=[])
    assert [(each.subscription_id, each.event_id) for each in await listed(client.dead_letters())] == [
        (first, ids[2])
    ]


@pytest.mark.parametrize(
    ("text", "kept"),
    [("no stock", "no stock"), ("é" * 2000, "é" * 505), ("a\0\ud800", "a\\x00\\ud800")],
    ids=["plain", "long", "unsendable"],
)
async def test_a_handlers_error_is_its_attempts_response(client, tenant, text, kept, caplog):
    def handle(message):
        raise LookupError(text)

    caplog.set_level("CRITICAL", "pombo.client")
    id = (await client.create_subscription("*")).subscription_id
    await tenant.publish()
    await client.consume(id, handle, limit=1)
    assert [each.response for each in await listed(client.attempts(id))] == [f"LookupError: {kept}"]


async def test_with_a_key_a_lost_answer_makes_no_second_subscription(
    client, new_client, new_receiver, tenant
):
    relay = Relay(tenant)
    front = await new_receiver(relay.lose_answer, relay.pass_on, relay.lose_answer)
    flaky = new_client(address(front))
    made = await flaky.create_subscription("*", url=front.url, idempotency_key="signup-7")
    assert made.signing_secret
    assert [each.subscription_id for each in await client.list_subscriptions()] == [made.subscription_id]

    with pytest.raises(PomboError, match="connection_failed"):
        await flaky.create_subscription("*")
    with pytest.raises(PomboError, match="invalid_idempotency_key"):
        await flaky.create_subscription("*", idempotency_key="a\nb")
    assert len(front.requests) == 3


async def test_a_customer_is_carried_by_events_and_narrows_every_list(client, tenant):
    delivery = {"retry": {"max_attempts": 1}}
    anas, bias = [
        await client.create_subscription("*", customer=name, delivery=delivery) for name in ("ana", "..")
    ]
    async with client.stream(customer="ana") as stream:
        await client.publish("a", 1, customer="..")
        await client.publish("a", 2, customer="ana")
        assert (await anext(stream)).data == 2
    for made in (anas, bias):
        messages = await client.pull(made.subscription_id, wait_seconds=20)
        assert [each.customer for each in messages] == [made.customer]
        await client.nack(made.subscription_id, messages)

    assert await client.list_subscriptions() == []
    assert [each.customer for each in await client.list_subscriptions(customer="ana")] == ["ana"]
    assert [each.data for each in await listed(client.events(customer="ana"))] == [2]
    assert [each.event.data for each in await listed(client.dead_letters(customer="ana"))] == [2]
    assert [(await client.stats(customer=name)).dlq_inflow for name in ("ana", None)] == [1, 2]
    assert await listed(client.customers(health="failing")) == []
    await client.delete_customer("..")
    assert [(each.customer, each.subscriptions) for each in await listed(client.customers())] == [("ana", 1)]


async def test_a_customers_token_stands_in_for_a_key(client, new_client):
    token = await client.create_customer_token("ana", ttl_seconds=600)
    assert token.portal_url.endswith(f"#token={token.token}") and token.expires_at > datetime.now(UTC)
    ana, got = new_client(key=token.token), []
    made = await ana.create_subscription("*")
    await client.publish_many({"type": "a", "data": name, "customer": name} for name in ("bia", "ana"))
    await ana.consume(made.subscription_id, got.append, limit=1)
    assert [each.data for each in got + await listed(ana.events())] == ["ana", "ana"]
    assert (made.customer, (await ana.stats()).completed) == ("ana", 1)

    reader = new_client(key=(await client.create_customer_token("ana", read_only=True)).token)
    with pytest.raises(PomboError, match="forbidden"):
        await reader.pause(made.subscription_id)
    await client.revoke_customer_tokens("ana")
    with pytest.raises(PomboError, match="invalid_credentials"):
        await ana.stats()


async def test_settings_are_read_and_patched(client):
    assert (await client.get_settings()).notices is False
    changed = await client.update_settings({"notices": True, "portal": {"name": "Padaria"}})
    assert (changed.notices, changed.portal["name"]) == (True, "Padaria")
    assert await client.get_settings() == changed
