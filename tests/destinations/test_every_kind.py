"""What holds for every kind of destination, each against a real server."""

import asyncio
import json
import secrets
import time
from typing import get_args

from pombo.destinations.registry import AnyNew
from pombo_cli.embedded.ports import HOST
from tests.support.destinations.server import MAX_MESSAGE_BYTES
from tests.support.stack import eventually
from tests.support.tenant import expect

QUICK = {"initial_seconds": 0.1, "max_seconds": 0.2}
TOO_LARGE = {"type": "large", "data": "x" * (MAX_MESSAGE_BYTES + 5000), "tier": "advanced"}


def small(count, **fields):
    return [{"type": "order.paid", "data": number, **fields} for number in range(count)]


async def steer(tenant, subscription, action):
    expect(await tenant.http.post(f"{tenant.path(subscription)}/{action}"), 200)


async def trial(tenant, subscription):
    return expect(await tenant.http.post(f"{tenant.path(subscription)}/test"), 200)


async def attempts(tenant, subscription, **query):
    return expect(await tenant.http.get(f"{tenant.path(subscription)}/attempts", params=query), 200)[
        "attempts"
    ]


async def queue_up(tenant, subscription, events):
    """So that they can be leased together."""
    await steer(tenant, subscription, "pause")
    ids = await tenant.publish_all(events)
    await tenant.shows(subscription, depth=len(ids))
    await steer(tenant, subscription, "resume")
    return ids


def test_every_mode_has_a_server(every_server):
    assert set(every_server) == {each.__struct_config__.tag for each in get_args(AnyNew)}


async def test_the_message_is_the_envelope_and_can_be_resent(tenant, target):
    subscription = await tenant.subscribe(**target.delivery)
    body = '{"event": {"type": "a.b", "ordering_key": "pedido nº 7", "data": {"z": 12345678901234567890, "a": "é😀\\u0000"}}}'
    [accepted] = expect(await tenant.http.post("/events", content=body), 202)["accepted"]
    ids = [accepted["event_id"], *await tenant.publish_all(small(40))]

    assert sorted(await target.event_ids(41)) == sorted(ids)
    shown = (await tenant.http.get(f"/events/{ids[0]}")).content
    assert sum(envelope in shown for envelope in await target.envelopes()) == 1
    await tenant.stats_reach(completed=41, depth=0, retries=0)
    await tenant.shows(subscription, state="healthy", last_error=None)

    expect(await tenant.http.post(f"{tenant.path(subscription)}/resend", json={"ids": ids[:1]}), 202)
    assert (await target.event_ids(42)).count(ids[0]) == 2


async def test_a_test_message_arrives_at_once(tenant, target):
    assert (await trial(tenant, await tenant.subscribe(**target.delivery)))["error"] is None
    [envelope] = map(json.loads, await target.envelopes(1))
    assert (envelope["type"], envelope["source"]) == ("pombo.test", "pombo")


async def test_a_keys_order_holds_through_an_outage_that_uses_no_attempts(tenant, server, target):
    retry = QUICK | {"max_attempts": 3}
    subscription = await tenant.subscribe(**target.delivery, ordered=True, breaker={}, retry=retry)
    events = [{"type": "a", "data": number, "ordering_key": f"k{number % 4}"} for number in range(24)]
    ids = await tenant.publish_all(events[:4])
    await tenant.stats_reach(completed=4)

    async with server.gate.outage():
        ids += await tenant.publish_all(events[4:])
        await tenant.shows(subscription, state="failing", last_error=server.error("connection_failed"))

        async def has_failed_more_often_than_it_may():
            failed = [each["event_id"] for each in await attempts(tenant, subscription, outcome="failed")]
            return max(map(failed.count, failed)) > retry["max_attempts"]

        await eventually(has_failed_more_often_than_it_may)

    await tenant.shows(subscription, state="healthy", depth=0)
    arrived = await target.event_ids(24)
    for key in range(4):
        assert [id for id in arrived if id in ids[key::4]] == ids[key::4]
    assert await tenant.dead() == []


async def test_a_server_that_goes_silent_times_out_and_is_reached_anew(tenant, server, target):
    subscription = await tenant.subscribe(**target.delivery, timeout_seconds=1, breaker={}, retry=QUICK)
    await tenant.publish()
    await tenant.stats_reach(completed=1)
    with server.gate.silence():
        event_id = await tenant.publish()
        await tenant.shows(subscription, last_error=server.error("timeout"))
    await tenant.shows(subscription, depth=0)
    assert event_id in await target.event_ids(2)


async def fails_until_patched(tenant, target, mistake, error):
    subscription = await tenant.subscribe(**target.delivery | mistake, retry=QUICK | {"max_attempts": 2})
    event_id = await tenant.publish()
    assert (await trial(tenant, subscription))["error"] == error
    [dead] = await eventually(tenant.dead)
    assert (dead["event_id"], dead["last_error"]) == (event_id, error)
    await tenant.shows(subscription, last_error=error)
    assert await target.event_ids() == []

    expect(await tenant.http.patch(tenant.path(subscription), json={"delivery": target.delivery}), 200)
    expect(await tenant.http.post(f"/dead/{event_id}/replay"), 202)
    assert await target.event_ids(1) == [event_id]


async def test_wrong_credentials_are_named(tenant, server, target):
    mistake = server.with_wrong_credentials(target)
    await fails_until_patched(tenant, target, mistake, server.error("credentials_refused"))


async def test_a_missing_queue_or_topic_is_named(tenant, server, target):
    await fails_until_patched(tenant, target, server.with_missing_target(target), server.error("not_found"))


async def test_messages_that_are_too_large_fail_alone_and_open_no_breaker(tenant, server, target):
    subscription = await tenant.subscribe(**target.delivery, breaker={}, retry=QUICK | {"max_attempts": 3})
    ids = await queue_up(tenant, subscription, [*small(3), TOO_LARGE, *small(3), TOO_LARGE, *small(2)])
    large = {ids[3], ids[7]}

    await tenant.stats_reach(completed=8, depth=0)
    dead = {each["event_id"]: each["last_error"] for each in await tenant.dead()}
    assert dead == dict.fromkeys(large, server.error("message_too_large"))
    assert set(await target.event_ids(8)) == set(ids) - large
    failed = await attempts(tenant, subscription, outcome="failed")
    assert sorted(each["event_id"] for each in failed) == sorted([*large] * 3)
    await tenant.shows(subscription, state="healthy", last_error=server.error("message_too_large"))


async def test_a_rate_counts_messages(tenant, target):
    subscription = await tenant.subscribe(**target.delivery, rate_per_second=10)
    began = time.monotonic()
    await queue_up(tenant, subscription, small(8))
    await target.envelopes(8)
    assert time.monotonic() - began >= 0.7


async def test_credentials_are_never_shown_and_outlive_a_patch(pombo, db, tenant, server, target):
    created = await tenant.subscribe(**target.delivery)
    path = tenant.path(created)
    patched = expect(await tenant.http.patch(path, json={"delivery": {"max_in_flight": 3}}), 200)
    event_id = await tenant.publish()
    assert await target.event_ids(1) == [event_id]

    row = await db.row(
        "SELECT s::text, headers FROM pombo.subscriptions s WHERE id = $1", created["subscription_id"]
    )
    texts = [created, patched, tuple(row), *(role.log.read_text() for role in pombo.roles)]
    texts += [
        (await tenant.http.get(each)).text for each in ("/subscriptions", f"{path}/attempts", "/activity")
    ]
    assert row["headers"] and not [secret for secret in server.secrets if secret in repr(texts)]


async def test_the_guard_refuses_the_address_at_creation_and_at_each_connection(new_deployment, every_server):
    deployment = await new_deployment(POMBO_CUSTOMER_WEBHOOK_ALLOW=None)
    await deployment.migrate()
    await asyncio.gather(deployment.start("api"), deployment.start("process", POMBO_WEBHOOK_ALLOW=None))
    tenant = await deployment.new_tenant()
    connections = [server.gate.connections for server in every_server.values()]
    for server in every_server.values():
        text = json.dumps((await server.new_target()).delivery).replace(HOST, "localhost")
        await tenant.subscribe(**json.loads(text), retry={"max_attempts": 1})
        body = {"types": ["*"], "customer": "ana", "delivery": json.loads(text)}
        refusal = expect(await tenant.http.post("/subscriptions", json=body), 400)["error"]["code"]
        assert refusal in ("url_destination_blocked", "url_not_https")

    await tenant.publish()
    await tenant.stats_reach(dlq_inflow=len(every_server))
    assert [each["last_error"] for each in await tenant.dead()] == ["url_destination_blocked"] * len(
        every_server
    )
    assert [server.gate.connections for server in every_server.values()] == connections


async def test_credentials_open_after_the_master_key_is_rotated(new_deployment, every_server):
    old, new = secrets.token_hex(24), secrets.token_hex(24)
    deployment = await new_deployment(POMBO_MASTER_KEY=old)
    await deployment.start_all("api")
    tenant = await deployment.new_tenant()
    targets = [await server.new_target() for server in every_server.values()]
    for target in targets:
        await tenant.subscribe(**target.delivery)

    resealed = await deployment.command("key", "reseal", "--json", POMBO_MASTER_KEY=f"{new},{old}")
    assert json.loads(resealed.stdout) == {"resealed": len(targets), "unchanged": 0, "unreadable": []}
    await deployment.start("process", POMBO_MASTER_KEY=new)
    event_id = await tenant.publish()
    for target in targets:
        assert await target.event_ids(1) == [event_id]
