"""Creating, listing and deleting subscriptions, and which events they get."""

import asyncio
from collections import Counter

import pytest

from tests.support.consumers import Consumer
from tests.support.tenant import expect

PULL = {"types": ["*"], "delivery": {"mode": "pull"}}


async def test_a_webhook_shows_its_defaults_always_and_its_secret_once(tenant, receiver):
    webhook = await tenant.subscribe("order.*", name="Faturação <b>", url=receiver.url)
    inbox = await tenant.subscribe()

    assert webhook.pop("signing_secret").startswith("whsec_")
    assert expect(await tenant.http.get("/subscriptions"), 200) == {"subscriptions": [webhook, inbox]}
    assert expect(await tenant.http.get(tenant.path(webhook)), 200) == webhook
    assert (webhook["name"], webhook["types"]) == ("Faturação <b>", ["order.*"])
    assert [webhook[name] for name in ("paused", "rewinding", "depth")] == [False, False, 0]
    assert webhook["delivery"] == {
        "mode": "webhook",
        "url": receiver.url,
        "ordered": False,
        "timeout_seconds": 10,
        "max_in_flight": 32,
        "rate_per_second": None,
        "retry": {"max_attempts": 5, "initial_seconds": 10, "max_seconds": 600},
        "headers": [],
    }


async def test_patterns_select_by_whole_words_and_deliver_once(tenant):
    types = ["order", "order.paid", "order.item.added", "orders.paid", "user.created"]
    expected = {
        ("*", "order.*"): types,
        ("order.*", "order.paid"): ["order.paid", "order.item.added"],
        ("order", "user.created"): ["order", "user.created"],
        ("order.item.*", "order.paid.*"): ["order.item.added"],
    }
    subscriptions = {patterns: await tenant.subscribe(*patterns) for patterns in expected}

    await tenant.publish_all([{"type": type, "data": None} for type in types])
    await tenant.stats_reach(published=len(types))

    for patterns, subscription in subscriptions.items():
        assert [message["type"] for message in await tenant.pull(subscription)] == expected[patterns]


async def test_a_subscription_gets_what_follows_its_creation_and_nothing_earlier(tenant):
    subscriptions, ids = [], []
    for _ in range(10):
        subscriptions.append(await tenant.subscribe())
        ids.append(await tenant.publish())
    await tenant.stats_reach(published=10)

    for number, subscription in enumerate(subscriptions):
        assert [message["event_id"] for message in await tenant.pull(subscription)] == ids[number:]


async def test_bad_subscriptions_name_their_fault(tenant, receiver):
    webhook = {"mode": "webhook", "url": receiver.url}
    bad_patterns = ("", "order*", "*.paid", "a.*.b", "Order", "a..b", "a\n", "a" * 200, 1)
    selections = (
        *({"types": [pattern]} for pattern in bad_patterns),
        *({"types": types} for types in (None, [], ["a"] * 21, "a")),
        *({"name": name} for name in ("é" * 65, "a\0", 1)),
        {"type": "a"},
    )
    deliveries = (
        *(None, "pull", {}, {"mode": "email"}, {"mode": "webhook"}, {"mode": "pull", "url": receiver.url}),
        *({"mode": "pull", "lease_seconds": seconds} for seconds in (4, 301, "30")),
        *({**webhook, "timeout_seconds": seconds} for seconds in (0.5, 31)),
        *({**webhook, "max_in_flight": count} for count in (0, 257)),
        *({**webhook, "retry": {"max_attempts": count}} for count in (0, 101)),
        *({**webhook, "secret": secret} for secret in ("hunter2", "whsec_", "whsec_é")),
        {**webhook, "retry": {"initial_seconds": 0.05}},
        {"mode": "pull", "ordered": "yes"},
        {"mode": "pull", "rate_per_second": 1},
    )

    for change in (*selections, *({"delivery": delivery} for delivery in deliveries)):
        error = expect(await tenant.http.post("/subscriptions", json={**PULL, **change}), 400)["error"]
        assert error["code"] == ("invalid_delivery" if "delivery" in change else "invalid_subscription"), (
            change
        )
    assert expect(await tenant.http.get("/subscriptions"), 200) == {"subscriptions": []}


async def test_parallel_calls_cannot_pass_the_limit(tenant):
    for _ in range(40):
        last = await tenant.subscribe()

    responses = await asyncio.gather(*(tenant.http.post("/subscriptions", json=PULL) for _ in range(20)))

    codes = Counter(response.json().get("error", {}).get("code") for response in responses)
    assert codes == {None: 10, "too_many_subscriptions": 10}
    expect(await tenant.http.delete(tenant.path(last)), 204)
    await tenant.subscribe()


async def test_deleting_discards_what_is_pending_or_dead_and_keeps_the_counts(tenant, exits):
    consumer = await Consumer.start(tenant, "webhook", exits, max_attempts=2, max_in_flight=3)
    await tenant.publish_all([{"type": "a", "data": number} for number in range(2)])
    await consumer.gets(0, 1)
    await consumer.accept(0)
    await consumer.reject(1)
    await consumer.gets(1)
    await consumer.reject(1)
    await tenant.stats_reach(dlq_inflow=1)
    await tenant.publish_all([{"type": "a", "data": number} for number in range(2, 9)])
    await consumer.gets(2, 3, 4)

    expect(await tenant.http.delete(consumer.path), 204)
    await consumer.accept(2, 3, 4)
    witness = await Consumer.start(tenant, "webhook", exits)
    await tenant.publish(data=9)
    await witness.gets(9)

    assert (len(consumer.got), await tenant.dead()) == (6, [])
    await tenant.stats_reach(published=10, completed=1, retries=1, dlq_inflow=1, depth=1)


async def test_a_deleted_a_foreign_and_a_malformed_id_are_not_found(tenant, new_tenant):
    deleted, foreign = await tenant.subscribe(), await (await new_tenant()).subscribe()
    await tenant.pull(deleted)
    expect(await tenant.http.delete(tenant.path(deleted)), 204)
    ids = {"ids": ["evt_01JFZ0V8Q3T5N7W9XK2M4B6C8D"]}
    bodies = {"ack": ids, "nack": ids, "extend": ids, "rewind": {"since": "2020-01-01T00:00:00Z"}}

    for path in map(tenant.path, (deleted, foreign, "sub_%00")):
        responses = [await tenant.http.request(method, path) for method in ("GET", "PATCH", "DELETE")]
        for action in (*bodies, "pull", "pause", "resume", "rotate-secret"):
            responses.append(await tenant.http.post(f"{path}/{action}", json=bodies.get(action)))
        for response in responses:
            assert expect(response, 404)["error"]["code"] == "subscription_not_found", response.request


async def test_a_filter_that_is_probably_a_mistake_is_accepted_with_a_warning(tenant):
    def codes(answer):
        return [each["code"] for each in answer["warnings"]] if "warnings" in answer else None

    async def patch(change):
        return expect(await tenant.http.patch(tenant.path(made), json=change), 200)

    made = await tenant.subscribe(filter="event.dta.amount > 1")

    assert codes(made) == ["filter_unknown_field"]
    assert codes(await patch({"filter": "event.type"})) == ["filter_not_boolean"]
    assert codes(await patch({"name": "same filter"})) is None
    assert codes(await patch({"filter": "event.data.amount > 1"})) is None


@pytest.mark.parametrize(("padding", "is_warned"), [("", True), ("=", True), ("==", False)])
async def test_a_secret_without_its_padding_is_accepted_with_a_warning(tenant, receiver, padding, is_warned):
    secret = "whsec_" + "A" * 22 + padding

    made = await tenant.subscribe(url=receiver.url, secret=secret)

    assert made["signing_secret"] == secret
    assert [each["code"] for each in made.get("warnings", [])] == ["secret_not_padded"] * is_warned
    assert secret not in str(made.get("warnings"))
