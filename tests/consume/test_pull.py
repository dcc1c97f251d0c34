"""Pull, ack, nack, extend and release over HTTP."""

import asyncio
import time

import httpx
import pytest

from tests.support.consumers import held_lease
from tests.support.tenant import expect

UNKNOWN = "evt_01JFZ0V8Q3T5N7W9XK2M4B6C8D"


async def act(tenant, subscription, action, **body):
    [count] = expect(await tenant.http.post(f"{tenant.path(subscription)}/{action}", json=body), 200).values()
    return count


async def fill(tenant, count):
    ids = await tenant.publish_all([{"type": "a", "data": number} for number in range(count)])
    await tenant.stats_reach(published=count)
    return ids


def ids_of(messages):
    return [message["event_id"] for message in messages]


@pytest.mark.parametrize("mode", ["pull", "websocket"])
async def test_a_pull_takes_the_ten_oldest_and_hides_them(tenant, mode):
    subscription = await tenant.subscribe(mode=mode)
    ids = await fill(tenant, 25)

    first = expect(await tenant.http.post(f"{tenant.path(subscription)}/pull"), 200)["messages"]

    assert ids_of(first) == ids[:10]
    assert ids_of(await tenant.pull(subscription, max=100)) == ids[10:]
    assert await tenant.pull(subscription) == []
    assert (await tenant.stats())["depth"] == 25


async def test_parallel_pulls_share_nothing(tenant):
    subscription = await tenant.subscribe()
    ids = await fill(tenant, 300)

    pulls = await asyncio.gather(*(tenant.pull(subscription, max=37) for _ in range(10)))

    assert sorted(id for messages in pulls for id in ids_of(messages)) == sorted(ids)


async def test_an_ack_counts_what_was_handed_out_and_is_still_pending(tenant):
    subscription = await tenant.subscribe()
    pulled, waiting = await fill(tenant, 2)
    await tenant.pull(subscription, max=1)

    assert await tenant.ack(subscription, [pulled, pulled, waiting, UNKNOWN]) == 1
    assert await tenant.ack(subscription, [pulled]) == 0
    await tenant.stats_reach(completed=1, depth=1)


@pytest.mark.parametrize(("names", "field"), [("ids", "event_id"), ("receipts", "receipt")])
async def test_a_pull_acknowledges_before_it_leases(tenant, names, field):
    subscription = await tenant.subscribe(ordered=True)
    _, second = await tenant.publish_all([{"type": "a", "data": n, "ordering_key": "k"} for n in range(2)])
    [first] = await tenant.receive(subscription)
    await tenant.stats_reach(published=2)
    path, body = f"{tenant.path(subscription)}/pull", {"ack": {names: [first[field]]}}

    answer = expect(await tenant.http.post(path, json=body), 200)

    assert (answer["acked"], ids_of(answer["messages"])) == (1, [second])
    assert expect(await tenant.http.post(path, json=body), 200) == {"messages": [], "acked": 0}


async def test_the_ack_of_a_pull_does_not_wait_with_it(tenant):
    subscription = await tenant.subscribe()
    ids = await fill(tenant, 2)
    await tenant.pull(subscription)
    body = {"ack": {"ids": ids}, "wait_seconds": 20}
    waiting = asyncio.create_task(tenant.http.post(f"{tenant.path(subscription)}/pull", json=body))

    await tenant.stats_reach(completed=2, depth=0)
    later = await tenant.publish()

    answer = expect(await waiting, 200)
    assert (answer["acked"], ids_of(answer["messages"])) == (2, [later])


async def test_a_pull_with_a_bad_ack_does_nothing(tenant):
    subscription = await tenant.subscribe()
    held, other = await fill(tenant, 2)
    await tenant.pull(subscription, max=1)

    for body, code in (
        ({"ack": {"ids": [held, "evt_1"]}}, "invalid_id"),
        ({"ack": {"ids": [held]}, "max": 0}, "invalid_limit"),
        *(({"ack": ack}, "invalid_body") for ack in ({}, [held], {"ids": []}, {"ids": [held], "max": 1})),
    ):
        response = await tenant.http.post(f"{tenant.path(subscription)}/pull", json=body)
        assert expect(response, 400)["error"]["code"] == code, body

    assert (await tenant.stats())["completed"] == 0
    assert ids_of(await tenant.pull(subscription)) == [other]


async def test_a_receipt_names_one_lease(tenant):
    subscription = await tenant.subscribe()
    await fill(tenant, 1)
    [old] = await tenant.pull(subscription)
    assert await act(tenant, subscription, "nack", receipts=[old["receipt"]]) == 1
    [new] = await tenant.pull(subscription)

    for action in ("ack", "nack", "extend", "release"):
        assert await act(tenant, subscription, action, receipts=[old["receipt"]]) == 0

    assert new["delivery_count"] == 2
    assert await act(tenant, subscription, "ack", receipts=[old["receipt"], new["receipt"]]) == 1
    await tenant.stats_reach(completed=1, retries=1, retry_rate=0.5)


@pytest.mark.parametrize(("names", "field"), [("ids", "event_id"), ("receipts", "receipt")])
async def test_a_release_counts_no_attempt_and_keeps_the_order(tenant, names, field):
    subscription = await tenant.subscribe(retry={"max_attempts": 1})
    ids = await fill(tenant, 4)
    first, _, third = await tenant.pull(subscription, max=3)
    named = {names: [third[field], first[field]]}

    assert await act(tenant, subscription, "release", **named) == 2
    assert await act(tenant, subscription, "release", **named) == 0

    again = await tenant.pull(subscription)
    assert [(each["event_id"], each["delivery_count"]) for each in again] == [(ids[n], 1) for n in (0, 2, 3)]
    await tenant.stats_reach(depth=4, retries=0, dlq_inflow=0)


async def test_a_pull_tells_the_terms_of_its_leases(tenant):
    subscription = await tenant.subscribe(lease_seconds=300)
    await fill(tenant, 3)

    async def terms(**body):
        answer = expect(await tenant.http.post(f"{tenant.path(subscription)}/pull", json=body), 200)
        return answer | {"messages": len(answer["messages"])}

    assert await terms(max=1) == {"messages": 1, "lease_seconds": 300, "max_attempts": None}
    change = {"delivery": {"lease_seconds": 60, "retry": {"max_attempts": 2}}}
    expect(await tenant.http.patch(tenant.path(subscription), json=change), 200)
    assert await terms(max=1) == {"messages": 1, "lease_seconds": 60, "max_attempts": 2}
    assert await terms(lease_seconds=7) == {"messages": 1, "lease_seconds": 7, "max_attempts": 2}
    assert await terms() == {"messages": 0}


async def test_a_nack_hides_a_message_for_its_delay(tenant):
    subscription = await tenant.subscribe()
    soon, late = await fill(tenant, 2)
    await tenant.pull(subscription)
    start = time.monotonic()

    assert await act(tenant, subscription, "nack", ids=[soon], delay_seconds=0.5) == 1
    assert await act(tenant, subscription, "nack", ids=[late], delay_seconds=300) == 1

    assert ids_of(await tenant.pull(subscription, wait_seconds=20)) == [soon]
    assert time.monotonic() - start >= 0.5


async def test_the_end_of_a_lease(tenant):
    """One test, because the shortest lease is five seconds."""
    lasting = await tenant.subscribe(lease_seconds=5)
    limited = await tenant.subscribe(lease_seconds=300, retry={"max_attempts": 1})
    overridden, extended, acked_late, ignored = await fill(tenant, 4)
    start = time.monotonic()
    await tenant.pull(lasting, max=1, lease_seconds=300)
    await tenant.pull(lasting)
    await tenant.pull(limited, max=1, lease_seconds=5)
    assert await act(tenant, lasting, "extend", ids=[extended], lease_seconds=300) == 1

    await tenant.stats_reach(dlq_inflow=1)

    assert time.monotonic() - start >= 5
    assert [(each["event_id"], each["last_error"]) for each in await tenant.dead()] == [
        (overridden, "lease_expired")
    ]
    assert await tenant.ack(lasting, [acked_late]) == 1
    assert [(each["event_id"], each["delivery_count"]) for each in await tenant.pull(lasting)] == [
        (ignored, 2)
    ]
    await tenant.stats_reach(retries=1, completed=1, depth=6)


async def test_each_waiting_pull_returns_when_it_has_a_message(tenant):
    subscription = await tenant.subscribe()
    waiting = [asyncio.create_task(tenant.pull(subscription, max=1, wait_seconds=20)) for _ in range(3)]
    assert await tenant.pull(subscription, wait_seconds=0.2) == []

    ids = await fill(tenant, 3)

    assert sorted(message["event_id"] for [message] in await asyncio.gather(*waiting)) == sorted(ids)


async def test_an_abandoned_pull_leases_nothing(tenant):
    subscription = await tenant.subscribe()
    with pytest.raises(httpx.ReadTimeout):
        await tenant.http.post(f"{tenant.path(subscription)}/pull", json={"wait_seconds": 20}, timeout=0.3)

    await fill(tenant, 1)

    assert [message["delivery_count"] for message in await tenant.pull(subscription)] == [1]


@pytest.mark.parametrize("wait_seconds", [0, 20])
async def test_what_was_leased_for_a_client_that_has_gone_uses_no_attempt(tenant, pool, wait_seconds):
    subscription = await tenant.subscribe(lease_seconds=300, retry={"max_attempts": 1})
    ids = await fill(tenant, 3)

    async with held_lease(pool, subscription) as until_it_waits:
        pull = asyncio.create_task(tenant.pull(subscription, wait_seconds=wait_seconds))
        await until_it_waits()
        pull.cancel()
        await asyncio.wait([pull])
        await tenant.stats()  # by its answer, the API has seen the connection close

    again = await tenant.receive(subscription, 3, timeout=10)
    assert [(each["event_id"], each["delivery_count"]) for each in again] == [(id, 1) for id in ids]


async def test_bad_requests_name_their_fault(tenant):
    subscription = await tenant.subscribe()

    for action, body, code in (
        *(("pull", {"max": most}, "invalid_limit") for most in (0, 101, 1.5, "1", True, 10**30)),
        *(("pull", {"lease_seconds": seconds}, "invalid_limit") for seconds in (4, 301)),
        *(("pull", {"wait_seconds": seconds}, "invalid_limit") for seconds in (-1, 21)),
        ("pull", {"limit": 1}, "invalid_body"),
        ("pull", [], "invalid_body"),
        *(("ack", {"ids": [UNKNOWN, id]}, "invalid_id") for id in ("", "evt_1", UNKNOWN + "\n", "evt_\0")),
        *(("ack", {"ids": [UNKNOWN] * count}, "invalid_body") for count in (0, 1001)),
        ("ack", {}, "invalid_body"),
        ("ack", {"ids": [UNKNOWN], "receipts": ["rcp_1"]}, "invalid_body"),
        ("nack", {"receipts": [UNKNOWN]}, "invalid_id"),
        ("nack", {"ids": [UNKNOWN], "delay_seconds": -1}, "invalid_limit"),
        ("release", {}, "invalid_body"),
        ("release", {"receipts": [UNKNOWN]}, "invalid_id"),
        ("release", {"ids": [UNKNOWN], "delay_seconds": 1}, "invalid_body"),
        ("extend", {"ids": [UNKNOWN], "lease_seconds": 4}, "invalid_limit"),
    ):
        response = await tenant.http.post(f"{tenant.path(subscription)}/{action}", json=body)
        assert expect(response, 400)["error"]["code"] == code, (action, body)


async def test_a_webhook_cannot_be_pulled(tenant, receiver):
    subscription = await tenant.subscribe(url=receiver.url)

    for action in ("pull", "ack", "nack", "extend", "release"):
        body = {} if action == "pull" else {"ids": [UNKNOWN]}
        response = await tenant.http.post(f"{tenant.path(subscription)}/{action}", json=body)
        assert expect(response, 409)["error"]["code"] == "wrong_delivery_mode"


async def test_an_ack_in_a_pull_waits_for_the_disk_although_a_lease_does_not(tenant, db):
    id = (await tenant.subscribe())["subscription_id"]
    await tenant.publish_all([{"type": "t", "data": n} for n in range(3)])
    await tenant.stats_reach(depth=3)
    settings = []
    for call in "lease($1, 0, 1, 0, 30, 1)", "ack_then_lease($1, 0, 1, 0, 30, 2, '{}', NULL)":
        async with db.transaction() as connection:
            assert await connection.fetchval(f"SELECT event_ids FROM pombo.{call}", id)
            settings.append(await connection.fetchval("SHOW synchronous_commit"))
    assert settings == ["off", "on"]
