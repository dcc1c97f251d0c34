"""The kinds of state that came with schema version 3. `kinds.py` says how they are used."""

import hmac
import json
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from pombo.subscriptions import secrets
from pombo.subscriptions.cipher import Cipher
from tests.support.erasure import erase, until_done
from tests.support.outbox import AppDatabase
from tests.support.producers import KafkaSource
from tests.support.schemas import AN_ORDER, ORDER, declare
from tests.support.sources import SECRET, Source, github_headers, padded
from tests.support.stack import eventually
from tests.support.streams import EventStream
from tests.support.tenant import expect
from tests.support.traces import new_traceparent, publish_traced
from tests.upgrade.releases import written_by
from tests.upgrade.schema import connected, query
from tests.upgrade.site import DATA, accept, event_json, history, id_of, pull, raw_items, store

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
async def write_traced_event(site, tenant):
    inbox, traceparent = await tenant.subscribe(), new_traceparent()
    await publish_traced(tenant, traceparent)
    await tenant.stats_reach(depth=1)
    return {"subscription": inbox["subscription_id"], "traceparent": traceparent}


async def find_traced_event(site, tenant, subscription, traceparent):
    assert [each["traceparent"] for each in await tenant.receive(subscription)] == [traceparent]


@written_by(since=3)
async def write_broker_subscriptions(site, tenant):
    own = await tenant.subscribe("order.*", mode="kafka", topic="orders")
    sasl = {"username": "ana", "password": "s3nha é"}
    outside = await tenant.subscribe("none", mode="kafka", topic="a", brokers="localhost:9", sasl=sasl)
    expect(await tenant.http.post(f"{tenant.path(own)}/pause"), 200)
    ids = {"own": own["subscription_id"], "outside": outside["subscription_id"]}
    return {**ids, "sasl": sasl, "envelopes": await store(tenant, event_json())}


async def find_broker_subscriptions(site, tenant, own, outside, sasl, envelopes):
    expect(await tenant.http.post(f"{tenant.path(own)}/resume"), 200)
    records = await site.deployment.read_topic(f"out.{tenant.workspace}.orders", count=1)
    assert [each.value.decode() for each in records] == envelopes
    cipher = Cipher(site.deployment.settings)
    assert (await secrets.endpoint(await site.deployment.db(), cipher, outside)).credentials == sasl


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
    for params in ({}, {"ordering_key": "cart"}):
        assert raw_items(await ana.http.get("/events", params=params), "events") == [second, first]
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


# Sources


async def _events(tenant, count):
    """Waits until the workspace has exactly this many, and returns their envelopes."""
    await tenant.stats_reach(published=count, timeout=60)
    return await history(tenant)


def _source(site, tenant, shown):
    return Source(tenant, shown, site.gateway.url)


def _but_origin(shown):
    return shown | {"url": urlsplit(shown["url"]).path}


@written_by(since=3)
async def write_source(site, tenant):
    """With two secrets, a receipt, all three counts and a refusal."""
    source = await Source.create(site.deployment, tenant, type_prefix="code", customer="ana")
    expect(await tenant.http.patch(source.path, json={"secret": "the next"}), 200)
    for _ in range(2):
        await source.send(DATA.encode(), id="first")
    return {"shown": await source.counts_reach(accepted=1, duplicate=1, refused=1)}


async def find_source(site, tenant, shown):
    source = _source(site, tenant, shown)
    assert _but_origin(await source.read()) == _but_origin(shown)
    for id, secret in (("first", SECRET), ("second", SECRET), ("third", "the next")):
        await source.send(DATA.encode(), id=id, secret=secret)
    assert (await source.post(b"{}", github_headers(b"{}", "neither"))).status_code == 401
    await source.counts_reach(accepted=3, duplicate=2, refused=2)
    events = map(json.loads, await _events(tenant, 3))
    assert {(each["type"], each["customer"]) for each in events} == {("code.push", "ana")}


@written_by(since=3)
async def write_source_that_no_gateway_knows(site, tenant):
    """It has a verifier of its own. The API stops before its turn comes to tell the gateways."""
    await site.without_processor(tenant)
    holder = await site.until_stopped.enter_async_context(connected(site.deployment))
    await holder.execute("SELECT pg_advisory_lock(hashtext('pombo.source_changes'))")
    verifier = {"header": "X-Sign", "algorithm": "sha512", "prefix": "v1=", "type": "body.step"}
    body = {"name": "parcels", "kind": "hmac", "secret": SECRET, "verifier": verifier}
    shown = expect(await tenant.http.post("/sources", json=body), 201)
    assert await holder.fetchval("SELECT count(*) FROM pombo.source_changes")
    return {"shown": shown}


async def find_source_that_no_gateway_knows(site, tenant, shown):
    body = b'{"step":"sorted"}'
    headers = {"X-Sign": "v1=" + hmac.digest(SECRET.encode(), body, "sha512").hex()}

    async def is_taken():
        return (await _source(site, tenant, shown).post(body, headers)).status_code == 200

    await eventually(is_taken)
    assert [json.loads(each)["type"] for each in await _events(tenant, 1)] == ["hmac.sorted"]


@written_by(since=3)
async def write_large_requests(site, tenant):
    """One is stored. Its resend, and another with its own, wait on `source.requests`."""
    subscription = (await tenant.subscribe())["subscription_id"]
    source, bodies = await Source.create(site.deployment, tenant), [padded(40_000), padded(40_001)]
    await source.send(bodies[0], id="0")
    await _events(tenant, 1)
    await site.without_processor(tenant)
    for number in (0, 1, 1):
        await source.send(bodies[number], id=str(number))
    return {
        "subscription": subscription,
        "shown": await source.read(),
        "bodies": list(map(bytes.decode, bodies)),
    }


async def find_large_requests(site, tenant, subscription, shown, bodies):
    await _source(site, tenant, shown).counts_reach(accepted=2, duplicate=2)
    for envelope, body in zip(await pull(tenant, subscription, 2), bodies, strict=True):
        assert envelope.endswith(f'"data":{body}}}')
    sizes = "SELECT bytes FROM pombo.large_events WHERE workspace = $1 ORDER BY bytes"
    assert await query(site.deployment, sizes, tenant.workspace) == list(map(len, bodies))


async def _produce(source, *values):
    await source.kcat([each.encode() for each in values], "-p", "1")


async def _read_three_records(site, tenant):
    source = await KafkaSource.create(site.deployment, tenant)
    await _produce(source, event_json("0"), "no event", event_json("1"))
    shown = await source.counts_reach(2, refused=1, timeout=60)
    await _events(tenant, 2)
    await site.without_processor(tenant)
    await _produce(source, event_json("2"))
    return {"shown": shown}


@written_by(since=3)
async def write_kafka_cursor(site, tenant):
    """A fourth record waits on the source's topic."""
    return await _read_three_records(site, tenant)


async def find_kafka_cursor(site, tenant, shown):
    source = KafkaSource(site.deployment, tenant, shown["name"], shown["topic"])
    await _produce(source, event_json("3"))
    found = await source.counts_reach(4, refused=1)
    assert found["last_accepted_at"] > shown["last_accepted_at"]
    assert found == shown | {"accepted": 4, "last_accepted_at": found["last_accepted_at"]}
    assert [json.loads(each)["data"] for each in await _events(tenant, 4)] == [0, 1, 2, 3]


@written_by(since=3)
async def write_kafka_claim(site, tenant):
    """As a reader leaves it that dies after it has sent its events, so that the next sends them again."""
    notes = await _read_three_records(site, tenant)
    for statement in (
        """UPDATE pombo.kafka_cursors SET next_offset = 0, refused_offsets = '{1}'
           WHERE workspace = $1 AND claimed_offset = 3 RETURNING 1""",
        """UPDATE pombo.source_counts SET accepted = 0
           WHERE source = (SELECT id FROM pombo.sources WHERE workspace = $1) RETURNING 1""",
    ):
        assert await query(site.deployment, statement, tenant.workspace) == [1]
    return notes


find_kafka_claim = find_kafka_cursor


# Types


async def _type(tenant, name):
    return expect(await tenant.http.get(f"/types/{name}"), 200)


@written_by(since=3)
async def write_declared_types(site, tenant):
    await declare(tenant, schema={"type": "object"})
    await declare(tenant, schema=ORDER, validation="enforce", description="Pagó", examples=[AN_ORDER])
    await declare(tenant, "order.lost", schema=ORDER, deprecated=True)
    expect(await tenant.http.patch("/settings", json={"unknown_types": "reject"}), 200)

    async def is_counted():
        """The processor hears of the rules a moment after the API."""
        await store(tenant, event_json("1", type="order.lost"))
        return (await _type(tenant, "order.lost"))["violations"]

    await eventually(is_counted, interval=0.5)
    await site.without_processor(tenant)
    return {"types": {name: await _type(tenant, name) for name in ("order.paid", "order.lost")}}


async def find_declared_types(site, tenant, types):
    assert {name: await _type(tenant, name) for name in types} == types
    events = [{"type": name, "data": 1} for name in ("order.paid", "ordr.payd", "order.lost")]
    answer = expect(await tenant.http.post("/events", json={"events": events}), 202)
    assert [each["code"] for each in answer["rejected"]] == ["schema_violation", "unknown_type"]
    assert [bool(each["warnings"]) for each in answer["accepted"]] == [True]
    expect(await tenant.http.put("/types/order.paid", json={"schema": {"type": "object"}}), 409)
    assert (await declare(tenant, schema=ORDER))["version"] == 2
    assert (await declare(tenant, schema=ORDER | {"title": "Order"}))["version"] == 3


# Outboxes


@written_by(since=3)
async def write_both_outboxes(site, tenant):
    """The first event is in `outbox`, the second needs `outbox_v2`, and the third waits behind it."""
    fields = "ordering_key => 'cart', customer => 'ana', deliver_at => '2020-01-01Z'"
    ids = [
        (await query(site.deployment, f"SELECT pombo.{call}", tenant.workspace, DATA))[0]
        for call in (
            "record_event($1, 'order.paid', $2, 'checkout')",
            f"record_event_v2($1, 'order.paid', $2, 'checkout', {fields})",
            "record_event($1, 'order.paid', $2, 'checkout')",
        )
    ]
    waiting = "SELECT 'evt_' || id FROM pombo.outbox_v2 WHERE workspace = $1 ORDER BY number"
    assert await query(site.deployment, waiting, tenant.workspace) == ids[1:]
    return {"ids": ids}


async def find_both_outboxes(site, tenant, ids):
    envelopes = await _events(tenant, 3)
    assert list(map(id_of, envelopes)) == ids
    assert all(each.endswith(f'"data":{DATA}}}') for each in envelopes)
    fields = {"ordering_key": "cart", "customer": "ana", "deliver_at": "2020-01-01T00:00:00.000Z"}
    assert json.loads(envelopes[1]).items() >= fields.items()


@written_by(since=3)
async def write_relays_table(site, tenant):
    """Pombo has accepted its first row, which is not deleted yet. The second is rejected, and the third waits."""
    database = await site.exits.enter_async_context(AppDatabase.open(site.deployment.servers))
    await database.pool.execute(Path(__file__).with_name("relay_table.sql").read_text())
    insert = "INSERT INTO pombo_outbox (type, data, error) VALUES ($1, $2, $3) RETURNING row_key"
    row_key = await database.pool.fetchval(insert, "order.placed", DATA, None)
    await database.pool.execute(insert, "Order Lost", DATA, "invalid_type: it has a space")
    await database.pool.execute(insert, "order.paid", DATA, None)
    await store(tenant, event_json(type="order.placed", idempotency_key=f"outbox:{row_key}"))
    return {"name": database.name, "url": database.url}


async def find_relays_table(site, tenant, name, url):
    async with asyncpg.create_pool(url, min_size=0) as pool:
        database = AppDatabase(name, url, pool)
        relay = database.relay(site.deployment, tenant, **site.release.variables)
        await relay.start()
        await database.drained()
        await relay.kill()
        assert [row["type"] for row in await pool.fetch("SELECT type FROM pombo_outbox")] == ["Order Lost"]
    await store(tenant, event_json(type="last"))
    envelopes = await history(tenant)
    assert [json.loads(each)["type"] for each in envelopes] == ["order.placed", "order.paid", "last"]
    assert envelopes[1].endswith(f'"data":{DATA}}}')


# Erasures


@written_by(since=3)
async def write_running_erasure(site, tenant):
    """Its event waits on `intake`, before another's. Upkeep has not begun."""
    subscription = (await tenant.subscribe())["subscription_id"]
    await site.without_processor(tenant)
    await accept(tenant, event_json(seat="ana", idempotency_key="once"), event_json(seat="bia"))
    key = (await site.new_key(tenant.workspace, permissions=["event.erase"], rate=0))["key"]
    return {
        "subscription": subscription,
        "key": key,
        "erasure": await erase(site.tenant(tenant.workspace, key), seat="ana"),
    }


async def find_running_erasure(site, tenant, subscription, key, erasure):
    assert (await until_done(site.tenant(tenant.workspace, key), erasure))["events"] == 1
    assert [json.loads(each).get("erased") for each in await _events(tenant, 2)] == [True, None]
    assert [each["seat"] for each in await tenant.pull(subscription)] == ["bia"]


@written_by(since=3)
async def write_erased_event(site, tenant):
    """With the hash of its key, and the tombstone of its seat."""
    [envelope] = await store(tenant, event_json(seat="ana", idempotency_key="once"))
    key = (await site.new_key(tenant.workspace, permissions=["event.erase"], rate=0))["key"]
    await erase(site.tenant(tenant.workspace, key), seat="ana")
    erasing = "SELECT pombo.erase_events($1, ARRAY[$2], NULL)"
    assert await query(site.deployment, erasing, tenant.workspace, id_of(envelope).removeprefix("evt_")) == [
        1
    ]
    return {"id": id_of(envelope)}


async def find_erased_event(site, tenant, id):
    [repeat] = await accept(tenant, event_json(idempotency_key="once"))
    assert (repeat["event_id"], repeat["duplicate"]) == (id, True)
    assert [json.loads(each)["erased"] for each in await history(tenant)] == [True]


@written_by(since=3)
async def write_running_deletion(site, tenant):
    """Of another workspace, which has an event."""
    await site.admin("POST", "/workspaces", 201, id="closed")
    await store(site.tenant("closed", (await site.new_key("closed", rate=0))["key"]))
    await site.admin("POST", "/workspaces/closed/disable", 200)
    await site.admin("DELETE", "/workspaces/closed", 202)
    return {}


async def find_running_deletion(site, tenant):
    async def is_gone():
        return not await query(site.deployment, "SELECT id FROM pombo.workspaces WHERE id = 'closed'")

    await eventually(is_gone)
    assert await query(site.deployment, "SELECT id FROM pombo.events WHERE account_id = 'closed'") == []
    await site.admin("POST", "/workspaces", 409, id="closed")


@written_by(since=3)
async def write_own_retention(site, tenant):
    """Its horizon has passed an event that upkeep has yet to delete."""
    await store(tenant)
    key = (await site.new_key(tenant.workspace, permissions=["event.erase", "settings.write"], rate=0))["key"]
    for days in (1e-9, 30):
        expect(
            await site.tenant(tenant.workspace, key).http.patch(
                "/settings", json={"event_retention_days": days}
            ),
            200,
        )
    return {}


async def find_own_retention(site, tenant):
    assert (
        expect(await tenant.http.get("/settings"), 200)["event_retention_days"],
        await history(tenant),
    ) == (30, [])

    async def is_deleted():
        return not await query(
            site.deployment, "SELECT id FROM pombo.events WHERE account_id = $1", tenant.workspace
        )

    await eventually(is_deleted)
