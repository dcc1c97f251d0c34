"""Pause, PATCH, and a webhook's rate limit and headers."""

import time

import pytest

from tests.support.consumers import MODES, Consumer, keyed
from tests.support.manual import examples
from tests.support.stack import clean_env, run
from tests.support.tenant import expect

DEFAULT_PULL = {"mode": "pull", "ordered": False, "lease_seconds": 30, "retry": {"max_attempts": None}}


async def patch(tenant, subscription, status=200, **change):
    return expect(await tenant.http.patch(tenant.path(subscription), json=change), status)


@pytest.mark.parametrize("mode", MODES)
async def test_a_pause_starts_nothing_and_loses_nothing(tenant, mode, exits):
    paused = await Consumer.start(tenant, mode, exits, max_attempts=2)
    running = await Consumer.start(tenant, mode, exits)
    await tenant.publish_all(keyed("-1", "-2"))
    await paused.gets("-1", "-2")

    assert (await paused.post("pause"))["paused"] is True
    await paused.accept("-1")
    await paused.reject("-2")
    await tenant.publish_all(keyed("-3"))
    await running.gets("-1", "-2", "-3")
    await running.reject("-3")
    await running.gets("-3")

    await tenant.stats_reach(depth=5, completed=1, retries=1)
    described = await paused.describe()
    assert (described["paused"], described["depth"], len(paused.got)) == (True, 2, 2)
    assert described["oldest_pending_age_seconds"] > 0
    assert (await paused.post("resume"))["paused"] is False
    await paused.gets("-2", "-3")


async def test_a_pull_is_empty_while_paused_and_uses_no_attempt(tenant):
    subscription = await tenant.subscribe()
    for _ in range(2):
        expect(await tenant.http.post(f"{tenant.path(subscription)}/pause"), 200)
    await tenant.publish()
    await tenant.stats_reach(depth=1)

    assert await tenant.pull(subscription) == []
    expect(await tenant.http.post(f"{tenant.path(subscription)}/resume"), 200)
    assert [message["delivery_count"] for message in await tenant.pull(subscription)] == [1]


@pytest.mark.parametrize("mode", MODES)
async def test_new_types_and_filters_apply_to_later_events_and_pending_ones_stay(tenant, mode, exits):
    consumer = await Consumer.start(tenant, mode, exits, "a", filter="event.data > 0")
    await consumer.post("pause")
    await tenant.publish_all([{"type": type, "data": data} for type, data in (("a", 0), ("a", 1), ("b", 2))])
    await tenant.stats_reach(published=3)

    await patch(tenant, consumer.id, types=["b"], filter="event.data > 4")
    await tenant.publish_all([{"type": type, "data": data} for type, data in (("b", 3), ("a", 5), ("b", 6))])
    await tenant.stats_reach(published=6)
    await patch(tenant, consumer.id, filter=None)
    await tenant.publish("b", -7)
    await consumer.post("resume")

    await consumer.gets(1, 6, -7)


async def test_a_patch_merges_and_null_restores_a_default(tenant):
    subscription = await tenant.subscribe("a", name="Faturação", lease_seconds=60, retry={"max_attempts": 3})

    assert await patch(tenant, subscription) == subscription
    changed = await patch(tenant, subscription, delivery={"mode": "pull", "retry": {"max_attempts": 4}})
    assert changed == {**subscription, "delivery": {**subscription["delivery"], "retry": {"max_attempts": 4}}}
    changed = await patch(tenant, subscription, name=None, delivery={"lease_seconds": None, "retry": None})
    assert changed == {**subscription, "name": None, "delivery": DEFAULT_PULL}
    assert expect(await tenant.http.get(tenant.path(subscription)), 200) == changed


async def test_a_refused_patch_changes_nothing(tenant, receiver):
    subscription = await tenant.subscribe(url=receiver.url, ordered=True)
    secret = subscription.pop("signing_secret")

    for change, code in (
        ({"delivery": {"mode": "pull"}}, "invalid_delivery"),
        ({"delivery": {"ordered": False}}, "invalid_delivery"),
        ({"delivery": {"ordered": None}}, "invalid_delivery"),
        ({"delivery": {"secret": secret}}, "invalid_delivery"),
        ({"delivery": {"url": None}}, "invalid_delivery"),
        ({"delivery": {"lease_seconds": 10}}, "invalid_delivery"),
        ({"delivery": {"url": "nowhere"}}, "invalid_url"),
        ({"delivery": None}, "invalid_delivery"),
        ({"delivery": []}, "invalid_delivery"),
        ({"types": None}, "invalid_subscription"),
        ({"paused": True}, "invalid_subscription"),
    ):
        assert (await patch(tenant, subscription, 400, name="new", **change))["error"]["code"] == code, change

    assert expect(await tenant.http.get(tenant.path(subscription)), 200) == subscription


async def test_pending_deliveries_go_to_the_new_url(tenant, new_receiver):
    old, new = await new_receiver(answer=500), await new_receiver()
    retry = {"max_attempts": 100, "initial_seconds": 0.1, "max_seconds": 0.1}
    subscription = await tenant.subscribe(url=old.url, retry=retry)
    event_id = await tenant.publish()
    await old.wait_for()

    await patch(tenant, subscription, delivery={"url": new.url})

    await tenant.stats_reach(completed=1, depth=0)
    assert new.event_ids == [event_id]


async def test_a_patched_attempt_limit_holds_for_pending_deliveries(tenant, exits):
    consumer = await Consumer.start(tenant, "pull", exits)
    await tenant.publish(data=1)
    await consumer.gets(1)

    await patch(tenant, consumer.id, delivery={"retry": {"max_attempts": 1}})
    await consumer.reject(1)

    assert [letter["attempts"] for letter in await tenant.dead()] == [1]


async def test_the_rate_limit_spaces_attempts_retries_too_and_can_be_lifted(tenant, new_receiver):
    receiver = await new_receiver(500, 500, 500)
    subscription = await tenant.subscribe(
        url=receiver.url, rate_per_second=10, retry={"initial_seconds": 0.1}
    )
    start = time.monotonic()
    await tenant.publish_all([{"type": "a", "data": number} for number in range(500)])

    requests = await receiver.wait_for(12)

    assert all(request.at - start >= number / 10 for number, request in enumerate(requests))
    await patch(tenant, subscription, delivery={"rate_per_second": None})
    await tenant.stats_reach(completed=500, retries=3)


async def test_headers_are_sent_but_neither_shown_nor_stored_in_the_clear(tenant, receiver, pool):
    headers = {"Authorization": "Bearer hush-1", "X-Team": "hush-ação", "X-Old": "hush-3"}
    subscription = await tenant.subscribe(url=receiver.url, headers=headers)
    await tenant.publish()
    await receiver.wait_for(1)
    changed = await patch(
        tenant, subscription, delivery={"headers": {"authorization": "hush-4", "x-old": None}}
    )
    await tenant.publish()

    before, after = await receiver.wait_for(2)

    assert {name: before.headers[name] for name in headers} == headers
    assert [after.headers.get(name) for name in headers] == ["hush-4", "hush-ação", None]
    assert subscription["delivery"]["headers"] == list(headers)
    assert changed["delivery"]["headers"] == ["X-Team", "authorization"]
    assert "hush" not in (await tenant.http.get("/subscriptions")).text
    row = await pool.fetchrow(
        "SELECT * FROM pombo.subscriptions WHERE id = $1", subscription["subscription_id"]
    )
    assert "hush" not in repr(list(row))


async def test_bad_headers_and_rates_are_refused(tenant, receiver):
    reserved = (
        "Host",
        "content-length",
        "Content-Type",
        "Transfer-Encoding",
        "X-Event-Id",
        "webhook-signature",
    )
    for setting in (
        *({"headers": {name: "x"}} for name in (*reserved, "a b", "a:", "é", "")),
        *({"headers": {"a": value}} for value in ("x\r\ny: z", "\0", 5, "x" * 5000)),
        {"headers": {"a": "x", "A": "y"}},
        {"headers": {f"h{number}": "x" for number in range(21)}},
        *({"rate_per_second": rate} for rate in (0, -1, "10", True)),
    ):
        body = {"types": ["*"], "delivery": {"mode": "webhook", "url": receiver.url, **setting}}
        response = await tenant.http.post("/subscriptions", json=body)
        assert expect(response, 400)["error"]["code"] == "invalid_delivery", setting


async def test_the_examples_in_the_manual_run(tenant):
    script = "".join(examples("steering.md", language="sh"))

    result = await run("bash", "-eo", "pipefail", "-c", script, env=clean_env(**tenant.env))

    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    assert result.stdout.count("true\n") == script.count("jq -e") > 0
