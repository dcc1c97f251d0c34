"""The kinds of state that schema versions 1 and 2 already had. `kinds.py` says how they are used."""

import json
from datetime import UTC, datetime, timedelta

from standardwebhooks import Webhook

from pombo.model.ids import time_of
from pombo.model.times import format_time
from tests.support import senders
from tests.support.stack import eventually
from tests.support.streams import EventStream, frames, open_socket
from tests.support.tenant import expect
from tests.upgrade.releases import written_by
from tests.upgrade.schema import SERVICE_ROLE, connected, query
from tests.upgrade.site import DATA, accept, event_json, history, id_of, pull, raw_items, store

GRANTS = (
    f"GRANT USAGE ON SCHEMA pombo TO {SERVICE_ROLE};"
    f"GRANT EXECUTE ON FUNCTION pombo.record_event TO {SERVICE_ROLE}"
)
_KEEPS_TRYING = {"max_attempts": 100, "initial_seconds": 1, "max_seconds": 2}


async def _subscribe(tenant, *types, **options):
    return (await tenant.subscribe(*types, **options))["subscription_id"]


async def _call(tenant, subscription, action, status=200, **body):
    return expect(await tenant.http.post(f"{tenant.path(subscription)}/{action}", json=body), status)


async def _requests(site, tenant, count=1):
    await eventually(lambda: len(site.requests_to(tenant)) >= count)
    return site.requests_to(tenant)


def _from_now(**span):
    return format_time(datetime.now(UTC) + timedelta(**span))


# Deliveries


async def write_pending(site, tenant):
    subscription = await _subscribe(tenant)
    envelopes = await store(
        tenant,
        event_json(),
        event_json("null", seat="ana", ordering_key="chave-é", idempotency_key='pay "81"'),
        event_json('{\n  "pretty": [\n    1\n  ]\n}', type="order.shipped"),
    )
    return {"subscription": subscription, "envelopes": envelopes}


async def find_pending(site, tenant, subscription, envelopes):
    await tenant.stats_reach(published=3, depth=3)
    later = await store(tenant)
    assert await pull(tenant, subscription, 4) == envelopes + later
    assert await tenant.ack(subscription, list(map(id_of, envelopes + later))) == 4
    await tenant.stats_reach(published=4, depth=0, completed=4)


async def write_filtered(site, tenant):
    return {
        "subscription": await _subscribe(tenant, "order.*", name="Grandes", filter="event.data.amount >= 100")
    }


async def find_filtered(site, tenant, subscription):
    events = [event_json('{"amount": 20}'), event_json('{"amount": 250}', type="cart.closed")]
    *_, wanted = await store(tenant, *events, event_json('{"amount": 250}'))
    assert await pull(tenant, subscription, 1) == [wanted]


@written_by(since=2)
async def write_batched(site, tenant):
    await tenant.subscribe(url=site.hook_url(tenant), batch={"max_events": 7}, retry=_KEEPS_TRYING)
    return {"envelopes": await store(tenant)}


async def find_batched(site, tenant, envelopes):
    request = (await _requests(site, tenant))[0]
    assert request.body.decode() == f'{{"events":[{envelopes[0]}]}}'


@written_by(since=2)
async def write_event_limit(site, tenant):
    await site.admin("PATCH", f"/workspaces/{tenant.workspace}", events_per_second=1)
    return {}


async def find_event_limit(site, tenant):
    await accept(tenant, *[event_json()] * 100)
    expect(await tenant.http.post("/events", json={"event": {"type": "a", "data": 1}}), 429)


async def write_leased(site, tenant):
    subscription = await _subscribe(tenant)
    envelopes = await store(tenant, *[event_json()] * 3)
    messages = await tenant.receive(subscription, 3, lease_seconds=300)
    return {
        "subscription": subscription,
        "envelopes": envelopes,
        "receipts": [m["receipt"] for m in messages],
    }


async def find_leased(site, tenant, subscription, envelopes, receipts):
    assert await tenant.pull(subscription) == []
    assert (await _call(tenant, subscription, "ack", receipts=receipts[:1]))["acked"] == 1
    assert (await _call(tenant, subscription, "extend", receipts=receipts[1:2], lease_seconds=300))[
        "extended"
    ] == 1
    assert (await _call(tenant, subscription, "nack", receipts=receipts[2:]))["nacked"] == 1
    assert await pull(tenant, subscription, 1) == envelopes[2:]
    await tenant.stats_reach(depth=2, completed=1, retries=1)


async def write_lease_that_ends(site, tenant):
    subscription = await _subscribe(tenant)
    envelopes = await store(tenant)
    await tenant.receive(subscription, lease_seconds=5)
    return {"subscription": subscription, "envelopes": envelopes}


async def find_lease_that_ends(site, tenant, subscription, envelopes):
    assert await pull(tenant, subscription, 1) == envelopes
    await tenant.stats_reach(depth=1, retries=1)


async def write_delayed(site, tenant):
    subscription = await _subscribe(tenant)
    late, soon = await store(tenant, event_json(), event_json())
    await pull(tenant, subscription, 2)
    await _call(tenant, subscription, "nack", ids=[id_of(late)], delay_seconds=3600)
    await _call(tenant, subscription, "nack", ids=[id_of(soon)], delay_seconds=2)
    return {"subscription": subscription, "soon": soon}


async def find_delayed(site, tenant, subscription, soon):
    assert await pull(tenant, subscription, 1) == [soon]
    await tenant.stats_reach(depth=2, retries=1)


async def write_ordered(site, tenant):
    subscription = await _subscribe(tenant, ordered=True)
    envelopes = await store(tenant, *(event_json(ordering_key=key) for key in "aaba"))
    await tenant.receive(subscription, lease_seconds=300)
    return {"subscription": subscription, "envelopes": envelopes}


async def find_ordered(site, tenant, subscription, envelopes):
    leased, second, other_key, third = envelopes
    [later] = await store(tenant, event_json(ordering_key="a"))
    assert await pull(tenant, subscription, 1) == [other_key]
    for before, following in ((leased, second), (second, third), (third, later)):
        assert await tenant.ack(subscription, [id_of(before)]) == 1
        assert await pull(tenant, subscription, 1) == [following]


async def write_scheduled(site, tenant):
    subscription = await _subscribe(tenant)
    _, soon = await store(
        tenant, event_json(deliver_at=_from_now(days=29)), event_json(deliver_at=_from_now(seconds=5))
    )
    return {"subscription": subscription, "soon": soon}


async def find_scheduled(site, tenant, subscription, soon):
    assert await pull(tenant, subscription, 1) == [soon]
    await tenant.stats_reach(depth=1, scheduled=1)


async def write_paused(site, tenant):
    subscription = await _subscribe(tenant, url=site.hook_url(tenant), rate_per_second=50, max_in_flight=1)
    await _call(tenant, subscription, "pause")
    return {"subscription": subscription, "envelopes": await store(tenant, event_json(), event_json())}


async def find_paused(site, tenant, subscription, envelopes):
    assert site.requests_to(tenant) == []
    await _call(tenant, subscription, "resume")
    assert [each.body.decode() for each in await _requests(site, tenant, 2)] == envelopes


async def write_completed(site, tenant):
    subscription = await _subscribe(tenant)
    [envelope] = await store(tenant)
    await tenant.ack(subscription, await tenant.receive(subscription))
    paths = (f"/events/{id_of(envelope)}", "/usage")
    answers = {path: expect(await tenant.http.get(path), 200) for path in paths}
    [delivery] = answers[paths[0]]["deliveries"]
    return {
        "subscription": subscription,
        "id": id_of(envelope),
        "attempt": delivery["attempts"][0],
        **answers["/usage"],
    }


async def find_completed(site, tenant, subscription, id, attempt, usage):
    assert await tenant.pull(subscription) == []
    [delivery] = expect(await tenant.http.get(f"/events/{id}"), 200)["deliveries"]
    assert delivery["state"] == "delivered"
    assert [each.items() >= attempt.items() for each in delivery["attempts"]] == [True]
    assert expect(await tenant.http.get("/usage"), 200)["usage"] == usage != []
    activity = expect(await tenant.http.get("/activity", params={"limit": 100}), 200)["activity"]
    assert any(each["route"].endswith("/ack") for each in activity)


async def write_deleted_subscription(site, tenant):
    subscription = await _subscribe(tenant)
    await store(tenant, event_json(), event_json())
    await tenant.ack(subscription, await tenant.receive(subscription))
    expect(await tenant.http.delete(tenant.path(subscription)), 204)
    return {"subscription": subscription}


async def find_deleted_subscription(site, tenant, subscription):
    async def is_purged():
        return not await query(
            site.deployment, "SELECT 1 FROM pombo.backlog WHERE subscription = $1", subscription
        )

    await tenant.stats_reach(published=2, completed=1, depth=0)
    await eventually(is_purged)


# Dead letters and rewinds


async def write_dead(site, tenant):
    await _subscribe(tenant, url=site.hook_url(tenant), retry={"max_attempts": 1})
    [envelope] = await store(tenant)
    await tenant.stats_reach(dlq_inflow=1)
    return {"envelope": envelope, "letter": raw_items(await tenant.http.get("/dead"), "dead")[0]}


async def find_dead(site, tenant, envelope, letter):
    [listed] = raw_items(await tenant.http.get("/dead"), "dead")
    assert envelope in listed and json.loads(listed).items() >= json.loads(letter).items()
    [record] = await site.deployment.read_topic("dead", where=lambda r: envelope in r.value.decode(), count=1)
    assert record.value.decode() == listed
    expect(await tenant.http.post(f"/dead/{id_of(envelope)}/replay"), 202)
    assert [each.body.decode() for each in await _requests(site, tenant)] == [envelope]


async def write_replayed(site, tenant):
    subscription = await _subscribe(tenant, retry={"max_attempts": 1})
    envelopes = await store(tenant)
    await pull(tenant, subscription, 1)
    await _call(tenant, subscription, "nack", ids=[id_of(envelopes[0])])
    assert expect(await tenant.http.post("/dead/replay", json={}), 202)["replayed"] == 1
    return {"subscription": subscription, "envelopes": envelopes}


async def find_replayed(site, tenant, subscription, envelopes):
    assert await tenant.dead() == []
    assert await pull(tenant, subscription, 1) == envelopes


async def write_rewind_asked_for(site, tenant):
    envelopes = await store(tenant, event_json(), event_json())
    subscription = await _subscribe(tenant)
    await site.without_processor(tenant)
    await _call(tenant, subscription, "rewind", 202, since="2020-01-01T00:00:00Z")
    return {"subscription": subscription, "envelopes": envelopes}


async def find_rewind_asked_for(site, tenant, subscription, envelopes):
    assert await pull(tenant, subscription, 2) == envelopes


# One step of the first release's upkeep, with a page of two events in place of a thousand.
_REWIND_ONE_PAGE = """
import asyncio
from pombo import database, progress, rewinds, settings

async def main():
    rewinds._PAGE, offsets = 2, progress.Progress(settings.load())
    async with database.connect(settings.load()) as db:
        while not await rewinds.advance(db, offsets):
            await asyncio.sleep(0.1)
    await offsets.aclose()

asyncio.run(main())
"""


@written_by(until=1)
async def write_rewind_under_way(site, tenant):
    envelopes = await store(tenant, *[event_json()] * 5)
    subscription = await _subscribe(tenant)
    await _call(tenant, subscription, "rewind", 202, since="2020-01-01T00:00:00Z")
    await site.release.python(site.deployment, _REWIND_ONE_PAGE)
    assert await tenant.ack(subscription, await tenant.receive(subscription)) == 1
    shown = expect(await tenant.http.get(tenant.path(subscription)), 200)
    assert (shown["rewinding"], shown["depth"]) == (True, 1)
    return {"subscription": subscription, "rest": envelopes[1:]}


async def find_rewind_under_way(site, tenant, subscription, rest):
    assert await pull(tenant, subscription, 4) == rest
    assert expect(await tenant.http.get(tenant.path(subscription)), 200)["rewinding"] is False


# Secrets and credentials


async def write_sealed_secrets(site, tenant):
    headers = {"Authorization": "Bearer crm-token"}
    made = await tenant.subscribe(url=site.hook_url(tenant), headers=headers, retry=_KEEPS_TRYING)
    rotated = await _call(tenant, made, "rotate-secret")
    [envelope] = await store(tenant)
    await _requests(site, tenant)
    return {"envelope": envelope, "secrets": [made["signing_secret"], rotated["signing_secret"]]}


async def find_sealed_secrets(site, tenant, envelope, secrets):
    [request] = await _requests(site, tenant)
    assert (request.body.decode(), request.headers["authorization"]) == (envelope, "Bearer crm-token")
    for secret in secrets:
        Webhook(secret).verify(request.body, dict(request.headers))
    await tenant.stats_reach(completed=1, depth=0)
    [delivery] = expect(await tenant.http.get(f"/events/{id_of(envelope)}"), 200)["deliveries"]
    assert [delivery["attempts"][at]["status"] for at in (0, -1)] == [503, 200]


async def write_brought_secret(site, tenant):
    secret = "whsec_" + "YnJvdWdodC1ieS10aGUtdXNlcg=="
    subscription = await _subscribe(
        tenant, url=site.hook_url(tenant), secret=secret, headers={"X-Team": "sales"}
    )
    return {"subscription": subscription, "secret": secret}


async def find_brought_secret(site, tenant, subscription, secret):
    patch = {"delivery": {"headers": {"X-Region": "south"}}}
    expect(await tenant.http.patch(tenant.path(subscription), json=patch), 200)
    assert (await _call(tenant, subscription, "rotate-secret", 409))["error"]["code"] == "secret_not_managed"
    await store(tenant)
    [request] = await _requests(site, tenant)
    Webhook(secret).verify(request.body, dict(request.headers))
    assert (request.headers["x-team"], request.headers["x-region"]) == ("sales", "south")


async def write_keys(site, tenant):
    reader = await site.new_key(tenant.workspace, permissions=["events:stats.read"], rate=2)
    revoked = await site.new_key(tenant.workspace)
    await site.admin("DELETE", f"/keys/{revoked['key_id']}", 204)
    page = await site.new_key(tenant.workspace, publishable=True, origins=["https://shop.example"])
    subscription = await _subscribe(tenant, mode="websocket", lease_seconds=60)
    keys = {"reader": reader["key"], "revoked": revoked["key"], "page": page["key"]}
    return {**keys, "subscription": subscription, "envelopes": await store(tenant)}


async def find_keys(site, tenant, reader, revoked, page, subscription, envelopes):
    limited = site.tenant(tenant.workspace, reader).http
    assert [(await limited.get(path)).status_code for path in ("/stats", "/dead")] == [200, 403]
    assert 429 in [(await limited.get("/stats")).status_code for _ in range(2)]
    expect(await site.tenant(tenant.workspace, revoked).http.get("/stats"), 401)
    assert len((await site.admin("GET", f"/keys?workspace={tenant.workspace}"))["keys"]) == 4
    async with open_socket(tenant, subscription, key=page, origin="https://shop.example") as socket:
        assert await frames(socket, 1) == [json.loads(envelopes[0])]


async def write_disabled_workspace(site, tenant):
    notes = {"subscription": await _subscribe(tenant), "envelopes": await store(tenant)}
    await site.admin("POST", f"/workspaces/{tenant.workspace}/disable")
    return notes


async def find_disabled_workspace(site, tenant, subscription, envelopes):
    async def is_served():
        return (await tenant.http.get("/stats")).is_success

    assert expect(await tenant.http.get("/stats"), 503)["error"]["code"] == "events_disabled"
    await site.admin("POST", f"/workspaces/{tenant.workspace}/enable")
    await eventually(is_served)
    assert await pull(tenant, subscription, 1) == envelopes


async def write_ticket(site, tenant):
    made = expect(await tenant.http.post("/tickets", json={"seat": "ana", "types": ["order.*"]}), 201)
    seen, _, unseen = await store(tenant, *(event_json(seat=seat) for seat in ("ana", "bia", "ana")))
    return {"target": made["url"].removeprefix(site.api.url), "seen": id_of(seen), "unseen": id_of(unseen)}


async def find_ticket(site, tenant, target, seen, unseen):
    async with EventStream.open(tenant, site.api.url + target, last_event_id=seen) as stream:
        later = await tenant.publish(seat="ana")
        assert await stream.wait_for(2) == [unseen, later]


# On the way in


async def write_idempotency_keys(site, tenant):
    [stored] = await store(tenant, event_json(idempotency_key="stored"))
    await site.without_processor(tenant)
    [accepted] = await accept(tenant, event_json(idempotency_key="accepted"))
    return {"ids": {"stored": id_of(stored), "accepted": accepted["event_id"]}}


async def find_idempotency_keys(site, tenant, ids):
    again = await accept(tenant, *(event_json(idempotency_key=key) for key in ids))
    assert [(each["event_id"], each["duplicate"]) for each in again] == [(id, True) for id in ids.values()]
    [last] = await store(tenant)
    assert list(map(id_of, await history(tenant))) == [*ids.values(), id_of(last)]


def _as_event(id, twin):
    """The envelope of an event that differs from its twin only in its id, and so in its time."""
    time = format_time(time_of(id.removeprefix("evt_")))
    return twin.replace(id_of(twin), id).replace(json.loads(twin)["time"], time)


async def write_accepted_not_stored(site, tenant):
    subscription = await _subscribe(tenant)
    events = [
        event_json(),
        event_json(seat="ana", ordering_key="chave-é", deliver_at="2020-01-01T00:00:00-03:00"),
    ]
    twins = await store(tenant, *events)
    await site.without_processor(tenant)
    accepted = [
        _as_event(each["event_id"], twin)
        for each, twin in zip(await accept(tenant, *events), twins, strict=True)
    ]
    return {"subscription": subscription, "envelopes": twins + accepted}


async def find_accepted_not_stored(site, tenant, subscription, envelopes):
    assert await pull(tenant, subscription, 4) == envelopes
    records = await site.deployment.read_topic(
        "events", where=lambda r: r.value.decode() in envelopes[2:], count=2
    )
    assert sorted(int(dict(record.headers)["ce_sequence"]) for record in records) == [3, 4]


async def _record_as_service(site, tenant, key):
    async with connected(site.deployment) as connection:
        await connection.execute(f"SET ROLE {SERVICE_ROLE}")
        return await connection.fetchval(
            "SELECT pombo.record_event($1, 'order.paid', $2, 'checkout', seat => 's1', idempotency_key => $3)",
            *(tenant.workspace, DATA, key),
        )


async def write_outbox_and_grants(site, tenant):
    subscription = await _subscribe(tenant)
    [twin] = await store(tenant, event_json(seat="s1", idempotency_key="by-http"))
    async with connected(site.deployment) as connection:
        await connection.execute(GRANTS)
    recorded = _as_event(await _record_as_service(site, tenant, "by-sql"), twin).replace("by-http", "by-sql")
    return {"subscription": subscription, "envelopes": [twin, recorded]}


async def find_outbox_and_grants(site, tenant, subscription, envelopes):
    assert await pull(tenant, subscription, 2) == envelopes
    assert await _record_as_service(site, tenant, "by-sql") == id_of(envelopes[1])
    later = await _record_as_service(site, tenant, "later")
    assert list(map(id_of, await pull(tenant, subscription, 1))) == [later]


# Providers


async def _open_channels(site, tenant):
    """One at each provider, whose identity is the workspace. Returns a key that may read them."""
    key = (await site.new_key(tenant.workspace, permissions=["events:channel.write"]))["key"]
    http = site.tenant(tenant.workspace, key).http
    for provider in senders.PATHS:
        expect(await http.put(f"/channels/{provider}/{tenant.workspace}", json={"seat": "ana"}), 200)
    return key


async def _send(site, tenant, *bodies):
    for provider, body in bodies:
        content = senders.compact(body)
        headers = senders.credentials(provider, content)
        url = site.gateway.url + senders.PATHS[provider]
        assert (await tenant.http.post(url, content=content, headers=headers)).status_code == 200


async def _applied(site, tenant, count):
    async def all_applied():
        sql = "SELECT DISTINCT event_id FROM pombo.provider_receipts WHERE workspace = $1"
        return len(await query(site.deployment, sql, tenant.workspace)) == count

    await eventually(all_applied, timeout=60, interval=0.3)


async def write_channel(site, tenant):
    subscription, key = await _subscribe(tenant), await _open_channels(site, tenant)
    await _send(site, tenant, ("waha", senders.waha_status(tenant.workspace, "WORKING", timestamp=2000)))
    await _applied(site, tenant, 1)
    return {"subscription": subscription, "key": key}


async def find_channel(site, tenant, subscription, key):
    listing = expect(await site.tenant(tenant.workspace, key).http.get("/channels"), 200)["channels"]
    assert {each["provider"]: each["state"] for each in listing} == {
        "waha": "paired",
        "meta": None,
        "asaas": None,
    }
    for status, at in (("STARTING", 1000), ("STOPPED", 3000)):
        await _send(site, tenant, ("waha", senders.waha_status(tenant.workspace, status, timestamp=at)))
    events = await tenant.receive(subscription, 2)
    assert [(each["type"], each["seat"], each["data"]["previous_state"]) for each in events] == [
        ("pairing.paired", "ana", None),
        ("pairing.stopped", "ana", "paired"),
    ]


def _one_of_each_key(identity):
    """A body for each way in which a resend is known."""

    def meta(field="messages", **value):
        return "meta", senders.meta_body(senders.meta_change(identity, field, **value))

    asaas_without_id = {name: value for name, value in senders.asaas(identity).items() if name != "id"}
    return [
        ("waha", senders.waha_message(identity, id="false_5511900000001@c.us_3A01")),
        ("waha", senders.waha_message(identity, id="false_100000000000001@lid_3A02")),
        ("waha", senders.waha(identity, "message.ack", {"id": "true_5511900000001@c.us_3A03", "from": senders.CHAT, "ack": 2})),
        ("waha", senders.waha(identity, "message.reaction", {"id": "r1"}, id="evt_1")),
        ("waha", senders.waha(identity, "presence.update", {"id": senders.CHAT})),
        meta(messages=[senders.meta_message()]),
        meta(statuses=[senders.meta_status("read")]),
        meta("account_update", event="VERIFIED_ACCOUNT"),
        ("asaas", senders.asaas(identity)),
        ("asaas", asaas_without_id),
    ]  # fmt: skip


async def write_provider_resends(site, tenant):
    subscription, bodies = await _subscribe(tenant), _one_of_each_key(tenant.workspace)
    await _open_channels(site, tenant)
    await _send(site, tenant, *bodies)
    await _applied(site, tenant, len(bodies))
    return {"subscription": subscription, "bodies": bodies}


async def find_provider_resends(site, tenant, subscription, bodies):
    identity = tenant.workspace
    await pull(tenant, subscription, len(bodies))
    await _send(site, tenant, *bodies)
    await _send(
        site,
        tenant,
        ("waha", senders.waha(identity, "last", None)),
        ("meta", senders.meta_body(senders.meta_change(identity, "last"))),
        ("asaas", senders.asaas(identity, "LAST")),
    )
    types = sorted(json.loads(each)["type"] for each in await pull(tenant, subscription, 3))
    assert types == ["billing.last", "meta.last", "waha.last"]


async def write_provider_body_not_applied(site, tenant):
    subscription, body = await _subscribe(tenant), senders.waha_message(tenant.workspace)
    await _open_channels(site, tenant)
    await site.without_processor(tenant)
    await _send(site, tenant, ("waha", body))
    return {"subscription": subscription, "message": body["payload"]}


async def find_provider_body_not_applied(site, tenant, subscription, message):
    [event] = await tenant.receive(subscription)
    assert (event["type"], event["data"]["message_id"]) == ("message.received", message["id"])
    ours = f"{tenant.workspace}/".encode()
    [record] = await site.deployment.read_topic("messages", where=lambda r: r.key.startswith(ours), count=1)
    assert json.loads(record.value)["message"] == message


async def write_set_aside(site, tenant):
    """For a while, Postgres refuses one event of the store and one of the providers stage."""
    subscription, [twin] = await _subscribe(tenant), await store(tenant)
    await _open_channels(site, tenant)
    refused = {"event_types": "order.refused", "outbox": "waha.refused"}
    for table, type in refused.items():
        check = f"CHECK (1 / (type <> '{type}')::int > 0)"
        await query(site.deployment, f"ALTER TABLE pombo.{table} ADD CONSTRAINT fault {check}")
    [accepted] = await accept(tenant, event_json(type="order.refused"))
    await _send(site, tenant, ("waha", senders.waha(tenant.workspace, "refused", None)))
    for topic in ("aside", "provider.aside"):
        await site.deployment.read_topic(topic, count=1)
    for table in refused:
        await query(site.deployment, f"ALTER TABLE pombo.{table} DROP CONSTRAINT fault")
    envelope = _as_event(accepted["event_id"], twin).replace("order.paid", "order.refused")
    return {"subscription": subscription, "envelope": envelope}


async def find_set_aside(site, tenant, subscription, envelope):
    await pull(tenant, subscription, 1)
    replayed = (await site.command("aside", "replay"))["replayed"]
    assert sorted(each["stage"] for each in replayed) == ["providers", "store"]
    by_type = {json.loads(each)["type"]: each for each in await pull(tenant, subscription, 2)}
    assert by_type.keys() == {"order.refused", "waha.refused"} and by_type["order.refused"] == envelope
