"""Listing dead letters, and replaying them one by one or in bulk."""

import asyncio

import pytest

from tests.support.consumers import MODES, Consumer
from tests.support.tenant import expect

ONCE = {"retry": {"max_attempts": 1}}
UNKNOWN = "01JFZ0V8Q3T5N7W9XK2M4B6C8D"


async def kill(tenant, subscription, count):
    """Makes dead letters of the next messages, and returns their ids."""
    ids = [message["event_id"] for message in await tenant.receive(subscription, count)]
    expect(await tenant.http.post(f"{tenant.path(subscription)}/nack", json={"ids": ids}), 200)
    return ids


async def replay(tenant, **selection):
    return expect(await tenant.http.post("/dead/replay", json=selection), 202)["replayed"]


@pytest.mark.parametrize("mode", MODES)
async def test_a_replay_has_the_same_id_and_a_fresh_count(tenant, mode, exits):
    consumer = await Consumer.start(tenant, mode, exits, max_attempts=2)
    event_id = await tenant.publish(data=7)

    for deaths in (1, 2):
        for _ in range(2):
            await consumer.gets(7)
            await consumer.reject(7)
        await tenant.stats_reach(dlq_inflow=deaths, depth=0, retries=deaths)
        [letter] = await tenant.dead()
        assert (letter["event_id"], letter["subscription_id"]) == (event_id, consumer.id)
        assert (letter["attempts"], letter["event"]["data"]) == (2, 7)
        assert letter["last_error"] == ("webhook_status_500" if mode == "webhook" else "lease_expired")
        assert await replay(tenant) == 1
        assert await tenant.dead() == []

    await consumer.gets(7)
    assert set(consumer.ids) == {event_id}


async def test_pages_go_newest_first_and_skip_nothing_that_died_in_one_instant(tenant):
    first, second = await tenant.subscribe(**ONCE), await tenant.subscribe(**ONCE)
    await tenant.publish_all([{"type": "a", "data": number} for number in range(30)])
    deaths = [
        (each["subscription_id"], id) for each in (second, first) for id in await kill(tenant, each, 30)
    ]

    listed, query = [], {"limit": 7}
    while query.get("cursor", "") is not None:
        page = expect(await tenant.http.get("/dead", params=query), 200)
        listed += [(letter["subscription_id"], letter["event_id"]) for letter in page["dead"]]
        query["cursor"] = page["next_cursor"]

    assert listed == deaths[::-1]
    assert len(await tenant.dead()) == 50


async def test_the_list_and_the_bulk_replay_select_alike(tenant):
    first, second = await tenant.subscribe(**ONCE), await tenant.subscribe(**ONCE)
    ids = await tenant.publish_all([{"type": "a", "data": number} for number in range(3)])
    for _ in ids:
        await kill(tenant, first, 1)
        await kill(tenant, second, 1)
    only = {"subscription_id": first["subscription_id"]}
    last, middle, _ = await tenant.dead(**only)
    selection = {**only, "since": middle["dead_at"], "until": last["dead_at"]}

    assert await tenant.dead(**selection) == [middle]
    assert [await replay(tenant, **selection), await replay(tenant, **selection)] == [1, 0]

    assert [message["event_id"] for message in await tenant.pull(first)] == [ids[1]]
    assert await tenant.pull(second) == []
    assert await replay(tenant, since=last["dead_at"]) == 2
    assert expect(await tenant.http.post("/dead/replay"), 202) == {"replayed": 3}


async def test_parallel_bulk_replays_queue_each_letter_once(tenant):
    subscription = await tenant.subscribe(**ONCE)
    await tenant.publish_all([{"type": "a", "data": number} for number in range(1200)])
    ids = await kill(tenant, subscription, 600) + await kill(tenant, subscription, 600)

    assert sum(await asyncio.gather(replay(tenant), replay(tenant))) == 1200

    await tenant.stats_reach(depth=1200, dlq_inflow=1200)
    assert [message["event_id"] for message in await tenant.receive(subscription, 1200)] == ids


async def test_one_replay_names_its_subscriptions_and_merges_with_a_pending_delivery(tenant, exits):
    rewound = await Consumer.start(tenant, "pull", exits, max_attempts=1)
    other = await tenant.subscribe(**ONCE)
    event_id = await tenant.publish(data=1)
    await kill(tenant, other, 1)
    await rewound.gets(1)
    await rewound.reject(1)
    await rewound.rewind()

    answer = expect(await tenant.http.post(f"/dead/{event_id}/replay"), 202)

    assert answer["event_id"] == event_id
    assert sorted(answer["subscriptions"]) == sorted([rewound.id, other["subscription_id"]])
    assert await tenant.dead() == []
    await tenant.stats_reach(depth=2)


async def test_another_tenant_can_neither_see_nor_replay(tenant, new_tenant):
    stranger, subscription = await new_tenant(), await tenant.subscribe(**ONCE)
    event_id, only = await tenant.publish(), {"subscription_id": subscription["subscription_id"]}
    await kill(tenant, subscription, 1)

    assert await stranger.dead() == await stranger.dead(**only) == []
    assert await replay(stranger) == 0
    expect(await stranger.http.post("/dead/replay", json=only), 404)
    expect(await stranger.http.post(f"/dead/{event_id}/replay"), 404)
    assert len(await tenant.dead()) == 1


async def test_bad_requests_name_their_fault(tenant):
    for method, path, body, code in (
        *(("GET", f"/dead?limit={limit}", None, "invalid_limit") for limit in (0, 101, "x")),
        *(("GET", f"/dead?{query}", None, "invalid_query") for query in ("cursor=x", "since=1", "type=a")),
        ("POST", "/dead/replay", {"until": "soon"}, "invalid_body"),
        ("POST", "/dead/replay", {"subscription": f"sub_{UNKNOWN}"}, "invalid_body"),
        ("POST", "/dead/replay", {"subscription_id": f"sub_{UNKNOWN}"}, "subscription_not_found"),
        ("POST", f"/dead/evt_{UNKNOWN}/replay", None, "dead_event_not_found"),
        ("POST", "/dead/%00/replay", None, "dead_event_not_found"),
    ):
        response = await tenant.http.request(method, path, json=body)
        assert response.json()["error"]["code"] == code, (path, body)
