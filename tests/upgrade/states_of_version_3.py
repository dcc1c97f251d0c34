"""The kinds of state that came with schema version 3. `kinds.py` says how they are used."""

import json

from tests.support.stack import eventually
from tests.support.streams import EventStream
from tests.support.tenant import expect
from tests.upgrade.releases import written_by
from tests.upgrade.site import accept, event_json, id_of, pull, raw_items, store

_LATE_RETRIES = {"initial_seconds": 3600, "max_seconds": 3600}


async def _shown(tenant, subscription):
    return expect(await tenant.http.get(tenant.path(subscription)), 200)


async def _failing_webhook(site, tenant, breaker, retry):
    made = await tenant.subscribe("order.*", url=site.hook_url(tenant), breaker=breaker, retry=retry)
    envelopes = await store(tenant, *[event_json()] * 3)

    async def is_failing():
        return (await _shown(tenant, made))["health"]["state"] == "failing"

    await eventually(is_failing, timeout=60, interval=0.2)
    return {"subscription": made["subscription_id"], "envelopes": envelopes}


async def _all_arrive(site, tenant, envelopes):
    await eventually(lambda: len(site.requests_to(tenant)) >= len(envelopes))
    assert sorted(each.body.decode() for each in site.requests_to(tenant)) == envelopes


@written_by(since=3)
async def write_open_breaker_and_notice(site, tenant):
    expect(await tenant.http.patch("/settings", json={"notices": True}), 200)
    notices = (await tenant.subscribe("pombo.*"))["subscription_id"]
    notes = await _failing_webhook(site, tenant, {}, _LATE_RETRIES)
    return {**notes, "notices": notices, "health": (await _shown(tenant, notes["subscription"]))["health"]}


async def find_open_breaker_and_notice(site, tenant, subscription, envelopes, notices, health):
    assert ((await _shown(tenant, subscription))["health"], site.requests_to(tenant)) == (health, [])
    expect(await tenant.http.post(f"{tenant.path(subscription)}/retry"), 202)
    await _all_arrive(site, tenant, envelopes)
    told = [json.loads(each)["type"] for each in await pull(tenant, notices, 2)]
    assert told == ["pombo.subscription.failing", "pombo.subscription.recovered"]


@written_by(since=3)
async def write_breaker_that_pauses(site, tenant):
    """Its time runs out while upkeep, which would pause it, is not running."""
    return await _failing_webhook(site, tenant, {"pause_after_seconds": 1}, _LATE_RETRIES)


async def find_breaker_that_pauses(site, tenant, subscription, envelopes):
    async def is_paused():
        return (await _shown(tenant, subscription))["paused_reason"] == "failing"

    await eventually(is_paused)
    expect(await tenant.http.post(f"{tenant.path(subscription)}/resume"), 200)
    expect(
        await tenant.http.post(f"{tenant.path(subscription)}/retry"), 202
    )  # for the two that used an attempt
    await _all_arrive(site, tenant, envelopes)


@written_by(since=3)
async def write_customers(site, tenant):
    subscription = (await tenant.subscribe(customer="ana"))["subscription_id"]
    events = [event_json(customer="ana", ordering_key="cart"), event_json(customer="bia"), event_json()]
    stored, *_ = await store(tenant, *events)
    made = expect(await tenant.http.post("/customers/ana/tokens", json={}), 201)
    await site.without_processor(tenant)
    accepted, *_ = await accept(tenant, *events)
    return {
        "subscription": subscription,
        "stored": stored,
        "accepted": accepted["event_id"],
        "token": made["token"],
    }


async def find_customers(site, tenant, subscription, stored, accepted, token):
    ana = site.tenant(tenant.workspace, token)
    await tenant.stats_reach(published=6)
    first, second = await pull(ana, subscription, 2)
    assert (first, id_of(second), json.loads(second)["customer"]) == (stored, accepted, "ana")
    for query in ({}, {"ordering_key": "cart"}):
        assert raw_items(await ana.http.get("/events", params=query), "events") == [second, first]
    await ana.stats_reach(published=2, depth=2)


@written_by(since=3)
async def write_customers_ticket(site, tenant):
    made = expect(await tenant.http.post("/tickets", json={"customer": "ana"}), 201)
    return {"target": made["url"].removeprefix(site.api.url)}


async def find_customers_ticket(site, tenant, target):
    async with EventStream.open(tenant, site.api.url + target) as stream:
        await tenant.publish(customer="bia")
        anas = await tenant.publish(customer="ana")
        assert await stream.wait_for(1) == [anas]


@written_by(since=3)
async def write_settings(site, tenant):
    portal = {"name": "Padaria São João", "color": "#0a7d55", "frame_origins": ["https://shop.example"]}
    return {"settings": expect(await tenant.http.patch("/settings", json={"portal": portal}), 200)}


async def find_settings(site, tenant, settings):
    assert expect(await tenant.http.get("/settings"), 200) == settings


async def _create_once(tenant, body):
    return expect(
        await tenant.http.post("/subscriptions", json=body, headers={"idempotency-key": "once"}), 201
    )


@written_by(since=3)
async def write_remembered_answer(site, tenant):
    body = {"types": ["*"], "delivery": {"mode": "webhook", "url": site.hook_url(tenant)}}
    return {"body": body, "answer": await _create_once(tenant, body)}


async def find_remembered_answer(site, tenant, body, answer):
    assert await _create_once(tenant, body) == answer


@written_by(since=3)
async def write_nack_with_reason(site, tenant):
    path = tenant.path(await tenant.subscribe(retry={"max_attempts": 1}))
    [envelope] = await store(tenant)
    await pull(tenant, path.rpartition("/")[2], 1)
    expect(await tenant.http.post(f"{path}/nack", json={"ids": [id_of(envelope)], "reason": "no stock"}), 200)
    return {"path": path}


async def find_nack_with_reason(site, tenant, path):
    attempts = expect(await tenant.http.get(f"{path}/attempts"), 200)["attempts"]
    assert [each["response"] for each in attempts] == ["no stock"]
    assert [each["last_error"] for each in await tenant.dead()] == ["nacked"]
