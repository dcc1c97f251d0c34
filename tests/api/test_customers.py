"""Customers: their tokens, their limits, listing and deleting them."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime

from pombo import retention
from pombo.accounts import keys
from tests.support.dead_letters import kill
from tests.support.stack import eventually
from tests.support.streams import (
    EventStream,
    error_of,
    frames,
    handshake_refusal,
    new_api,  # noqa: F401
    on,
    open_socket,
    ticket_url,
)
from tests.support.tenant import expect

PULL = {"types": ["*"], "delivery": {"mode": "pull"}}


async def test_a_token_is_shown_once_expires_and_is_then_removed(pombo, tenant, db):
    issued = expect(await tenant.http.post("/customers/a.b:c/tokens", json={"ttl_seconds": 2}), 201)
    token, hash = issued["token"], keys.hash_of(issued["token"])
    assert issued["portal_url"] == f"{pombo.url}/portal/{tenant.workspace}#token={token}"
    assert (
        token.startswith("act_")
        and datetime.fromisoformat(issued["expires_at"]).timestamp() <= time.time() + 2
    )
    stored = "SELECT t::text FROM pombo.customer_tokens t WHERE hash = $1"
    assert token[4:] not in await db.value(stored, hash)

    async def is_refused():
        return (
            await tenant.http.get("/stats", headers={"authorization": f"Bearer {token}"})
        ).status_code == 401

    await eventually(is_refused, interval=0.1)
    assert datetime.now(UTC) >= datetime.fromisoformat(issued["expires_at"]).replace(microsecond=0)
    await retention.run_once(db, pombo.settings)
    assert await db.value(stored, hash) is None

    for body in ({"ttl_seconds": 0}, {"ttl_seconds": 7 * 86_400 + 1}, {"read_only": "yes"}, {"ttl": 1}):
        assert error_of(await tenant.http.post("/customers/acme/tokens", json=body)) == (400, "invalid_body")
    for name in ("a b", "a" * 129, "%00", "a%0A"):
        assert error_of(await tenant.http.post(f"/customers/{name}/tokens")) == (400, "invalid_id")


async def test_a_token_implies_its_customer(tenant, db, receiver, new_customer):
    minter = await keys.create(db, {"workspace": tenant.workspace, "permissions": ["customer.write"]})
    made = await tenant.http.post("/customers/acme/tokens", headers={"authorization": f"Bearer {minter.key}"})
    acme = await new_customer(tenant, "acme")
    acme.http.headers["authorization"] = f"Bearer {expect(made, 201)['token']}"
    own, hook, named = (
        await tenant.subscribe(),
        await acme.subscribe(url=receiver.url),
        await acme.subscribe(customer="acme"),
    )
    assert (hook["customer"], named["customer"], "customer" in own) == ("acme", "acme", False)

    async def listed(caller, **query):
        answer = expect(await caller.http.get("/subscriptions", params=query), 200)
        return [each["subscription_id"] for each in answer["subscriptions"]]

    theirs = [hook["subscription_id"], named["subscription_id"]]
    assert await listed(acme) == await listed(tenant, customer="acme") == theirs
    assert await listed(tenant) == [own["subscription_id"]]
    for body in (PULL | {"customer": "other"}, PULL | {"delivery": {"mode": "websocket"}}):
        assert error_of(await acme.http.post("/subscriptions", json=body)) == (403, "forbidden")
    for customer in ("other", None):
        assert error_of(await acme.http.patch(acme.path(hook), json={"customer": customer})) == (
            400,
            "invalid_subscription",
        )

    # The breaker that a customer has by default does not stand in the way of a change that rules it out.
    assert "breaker" in hook["delivery"]
    fewer = expect(
        await acme.http.patch(acme.path(hook), json={"delivery": {"retry": {"max_attempts": 1}}}), 200
    )
    assert "breaker" not in fewer["delivery"]


async def test_revoking_reaches_another_process_and_its_long_polls_within_5_s(
    tenant,
    db,
    new_customer,
    new_api,  # noqa: F811
):
    api = await new_api()
    maker = await keys.create(db, {"workspace": tenant.workspace})
    callers = [await new_customer(tenant, name) for name in ("revoked", "orphaned", "bystander")]
    made = await tenant.http.post(
        "/customers/orphaned/tokens", headers={"authorization": f"Bearer {maker.key}"}
    )
    callers[1].http.headers["authorization"] = f"Bearer {expect(made, 201)['token']}"
    inboxes = [await each.subscribe() for each in callers]
    for each in callers:
        each.http.base_url = on(api, each.url)
        await each.stats()
    polls = [
        asyncio.create_task(each.pull(inbox, wait_seconds=20))
        for each, inbox in zip(callers, inboxes, strict=True)
    ]
    await callers[2].stats()

    expect(await tenant.http.delete("/customers/revoked/tokens"), 204)
    await keys.revoke(db, maker.key_id)
    async with asyncio.timeout(5):
        assert await asyncio.gather(*polls[:2]) == [[], []]
        for each in callers[:2]:
            while (await each.http.get("/stats")).status_code != 401:
                await asyncio.sleep(0.1)
    event_id = await tenant.publish(customer="bystander")
    assert [each["event_id"] for each in await polls[2]] == [event_id]
    await (await new_customer(tenant, "revoked")).stats()


async def test_a_customers_limits_are_its_own(tenant, receiver, new_customer, new_api):  # noqa: F811
    api = await new_api(
        POMBO_RATE_PER_MINUTE=6,
        POMBO_MAX_SUBSCRIPTIONS=1,
        POMBO_MAX_CUSTOMER_SUBSCRIPTIONS=2,
        POMBO_MAX_STREAMS=20,
        POMBO_CUSTOMER_WEBHOOK_ALLOW=None,
    )
    first, second, other = [await new_customer(tenant, name) for name in ("acme", "acme", "other")]
    for each in (first, second, other):
        each.http.base_url = on(api, each.url)
    made = await asyncio.gather(
        *(each.http.post("/subscriptions", json=PULL) for each in (first, second) * 4)
    )
    assert sorted(each.status_code for each in made) == [201] * 2 + [409] * 4 + [429] * 2
    refusal = await first.http.get("/stats")
    assert (
        error_of(refusal) == (429, "rate_limited")
        and "retry-after" in refusal.headers["access-control-expose-headers"]
    )
    await other.subscribe()
    there = on(api, tenant.url + "/subscriptions")
    local = {"types": ["none"], "delivery": {"mode": "webhook", "url": receiver.url}}
    expect(await tenant.http.post(there, json=local), 201)
    for caller in (tenant, other):
        assert error_of(await caller.http.post(there, json=local | {"customer": "other"}))[1] in (
            "url_not_https",
            "url_destination_blocked",
        )

    url, others = [on(api, await ticket_url(tenant, customer=name)) for name in ("acme", "other")]
    async with contextlib.AsyncExitStack() as streams:
        for _ in range(10):
            await streams.enter_async_context(EventStream.open(tenant, url))
        assert error_of(await tenant.http.get(url)) == (429, "too_many_streams")
        await streams.enter_async_context(EventStream.open(tenant, others))


async def test_a_customers_slow_calls_and_rewinds_leave_room_for_the_others(new_deployment, new_customer):
    deployment = await new_deployment()
    await deployment.start_all("api")  # with no processor, rewinds stay under way
    tenant, db = await deployment.new_tenant(), await deployment.db()
    acme, other = await new_customer(tenant, "acme"), await new_customer(tenant, "other")
    inbox, others = await acme.subscribe(), await other.subscribe()
    span = {"since": "2020-01-01T00:00:00Z"}
    statuses = [
        (await acme.http.post(acme.path(inbox) + "/rewind", json=span)).status_code for _ in range(21)
    ]
    assert statuses == [202] * 20 + [429]
    expect(await other.http.post(other.path(others) + "/rewind", json=span), 202)

    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    async with db.transaction() as connection:
        await connection.execute(
            "SELECT FROM pombo.queues WHERE subscription = $1 FOR UPDATE", inbox["subscription_id"]
        )
        stuck = [asyncio.create_task(acme.http.post(acme.path(inbox) + "/resume")) for _ in range(10)]

        async def are_stuck():
            return await db.value(waiting) >= 3

        await eventually(are_stuck)
        expect(await other.http.get(other.path(others)), 200)
        assert await db.value(waiting) == 3
    assert {each.status_code for each in await asyncio.gather(*stuck)} == {200}


async def test_customers_are_listed_in_pages_with_their_depth_and_health(tenant, new_receiver):
    down, gone = await new_receiver(answer=500), await new_receiver(answer=410)
    await tenant.subscribe("none")
    for name in ("a", "a", "b", "c"):
        await tenant.subscribe(customer=name)
    await tenant.subscribe(customer="b", url=down.url, retry={"initial_seconds": 0.1})
    await tenant.subscribe(customer="d", url=gone.url)
    await tenant.publish_all([{"type": "a", "data": 1, "customer": name} for name in "abdz"])

    async def listed(**query):
        found, cursor = [], {}
        while cursor is not None:
            page = expect(await tenant.http.get("/customers", params=query | cursor), 200)
            found.append([tuple(each.values()) for each in page["customers"]])
            cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
        return found

    a, b, c, d = (
        ("a", 2, 2, "healthy"),
        ("b", 2, 2, "failing"),
        ("c", 1, 0, "healthy"),
        ("d", 1, 1, "failing"),
    )

    async def shows_all():
        assert await listed(limit=2) == [[a, b], [c, d]]
        return True

    await eventually(shows_all)
    assert await listed(health="failing", limit=1) == [[b], [d]]
    assert error_of(await tenant.http.get("/customers", params={"health": "ill"})) == (400, "invalid_query")
    expect(await tenant.http.delete("/customers/b"), 204)
    assert await listed() == [[a, c, d]]


async def test_deleting_a_customer_removes_their_subscriptions_and_tokens_for_good(tenant, db, new_customer):
    acme, other = await new_customer(tenant, "acme"), await new_customer(tenant, "other")
    inbox, *_ = [await each.subscribe(retry={"max_attempts": 1}) for each in (acme, acme, other)]
    event_id = await tenant.publish(customer="acme")
    await kill(acme, inbox, 1)
    for _ in range(2):
        expect(await tenant.http.delete("/customers/acme"), 204)
    assert error_of(await acme.http.get("/stats")) == (401, "invalid_credentials")
    assert await tenant.dead() == []
    expect(await tenant.http.get(f"/events/{event_id}"), 200)

    # As when another process has deleted the customer a moment ago, and this one still trusts the token.
    await other.stats()
    await db.fetch("DELETE FROM pombo.customer_tokens WHERE workspace = $1", tenant.workspace)
    assert error_of(await other.http.post("/subscriptions", json=PULL)) == (401, "invalid_credentials")
    listed = expect(await tenant.http.get("/customers"), 200)["customers"]
    assert [(each["customer"], each["subscriptions"]) for each in listed] == [("other", 1)]


async def test_only_a_secret_key_opens_a_customers_socket(tenant, db, new_customer):
    origin = "https://app.example"
    public = await keys.create(db, {"workspace": tenant.workspace, "publishable": True, "origins": [origin]})
    subscription, acme = (
        await tenant.subscribe(mode="websocket", customer="acme"),
        await new_customer(tenant, "acme"),
    )
    event_id = await tenant.publish(customer="acme")
    for key, code in ((public.key, "publishable_key_not_allowed"), (acme.key, "forbidden")):
        assert await handshake_refusal(open_socket(tenant, subscription, key=key, origin=origin)) == (
            403,
            code,
        )
    async with open_socket(tenant, subscription) as websocket:
        assert (await frames(websocket, 1))[0]["event_id"] == event_id
