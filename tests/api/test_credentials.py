"""Every kind of credential on every route, the operator's routes, revocation and limits."""

import asyncio
import hashlib
import re
import secrets
import time

import httpx
import pytest

from pombo.accounts import keys, workspaces
from tests.support.stack import eventually
from tests.support.streams import (
    EventStream,
    close_of,
    error_of,
    frames,
    handshake_refusal,
    new_api,  # noqa: F401
    on,
    open_socket,
    socket_url,
    ticket_url,
)
from tests.support.tenant import expect

ORIGIN = "https://app.example"
WORKSPACE = "/v1/workspaces/{workspace}"
STREAM = "GET /subscriptions/{subscription_id}/stream"
OPEN = {"GET /live", "GET /health", "GET /metrics"}

# Written apart from the routes' own declarations: a new route fails here until someone has said who may use it.
NEEDS = {
    "nothing": OPEN,
    "ticket": {"GET /accounts/{workspace}/events"},
    "operator": {
        "POST /v1/admin/workspaces",
        "GET /v1/admin/workspaces",
        "PATCH /v1/admin/workspaces/{id}",
        "DELETE /v1/admin/workspaces/{id}",
        "POST /v1/admin/workspaces/{id}/disable",
        "POST /v1/admin/workspaces/{id}/enable",
        "POST /v1/admin/keys",
        "GET /v1/admin/keys",
        "PATCH /v1/admin/keys/{id}",
        "DELETE /v1/admin/keys/{id}",
    },
    "event.publish": {"POST /events"},
    "event.read": {
        "GET /events",
        "GET /events/{event_id}",
        "GET /subscriptions/{subscription_id}/attempts",
        "GET /types",
        "GET /types/{type}",
        "GET /catalog",
    },
    "type.write": {"PUT /types/{type}", "DELETE /types/{type}"},
    "subscription.read": {"GET /subscriptions", "GET /subscriptions/{subscription_id}", "GET /customers"},
    "subscription.write": {
        "POST /subscriptions",
        *(f"{method} /subscriptions/{{subscription_id}}" for method in ("PATCH", "DELETE")),
        *(
            f"POST /subscriptions/{{subscription_id}}/{verb}"
            for verb in ("rotate-secret", "pause", "resume", "rewind", "retry", "test")
        ),
    },
    "subscription.consume": {
        STREAM,
        *(
            f"POST /subscriptions/{{subscription_id}}/{verb}"
            for verb in ("pull", "ack", "nack", "extend", "release")
        ),
    },
    "event.erase": {"POST /erasures", "GET /erasures/{erasure_id}"},
    "dead.read": {"GET /dead"},
    "dead.replay": {
        "POST /dead/replay",
        "POST /dead/{event_id}/replay",
        "POST /dead/discard",
        "POST /subscriptions/{subscription_id}/resend",
    },
    "stats.read": {"GET /stats", "GET /usage", "GET /settings"},
    "source.write": {
        "POST /sources",
        "GET /sources",
        *(f"{method} /sources/{{name}}" for method in ("GET", "PATCH", "DELETE")),
    },
    "settings.write": {"PATCH /settings"},
    "customer.write": {
        "DELETE /customers/{customer}",
        "POST /customers/{customer}/tokens",
        "DELETE /customers/{customer}/tokens",
    },
    "activity.read": {"GET /activity"},
    "ticket.create": {"POST /tickets"},
    "channel.write": {
        "GET /channels",
        *(f"{method} /channels/{{provider}}/{{identity}}" for method in ("GET", "PUT", "DELETE")),
    },
}


class Route:
    def __init__(self, method, path, operation):
        self.method, self.path, self.needs = method.upper(), path, operation["x-needs"]
        self.name = f"{self.method} {path.removeprefix(WORKSPACE)}"
        self.in_workspace = path.startswith(WORKSPACE)

    def call(self, http, key, headers=(), json=None, params=None, **names):
        path = re.sub(r"\{(\w+)\}", lambda match: names.get(match[1], "unknown"), self.path)
        headers = {**({"authorization": f"Bearer {key}"} if key else {}), **dict(headers)}
        return http.request(self.method, path, headers=headers, json=json, params=params)


@pytest.fixture(scope="module")
async def http(pombo):
    async with httpx.AsyncClient(base_url=pombo.url, trust_env=False, timeout=30) as http:
        yield http


@pytest.fixture(scope="module")
async def routes(http):
    paths = expect(await http.get("/openapi.json"), 200)["paths"]
    return [Route(method, path, operation) for path in paths for method, operation in paths[path].items()]


@pytest.fixture
async def admin(pombo, db):
    headers = {"authorization": f"Bearer {(await keys.create_operator(db, 0)).key}"}
    async with httpx.AsyncClient(base_url=pombo.url + "/v1/admin", headers=headers, trust_env=False) as admin:
        yield admin


@pytest.fixture
def new_key(db, tenant):
    return lambda **fields: keys.create(db, {"workspace": tenant.workspace, "rate": 0, **fields})


def as_key(key):
    return {"authorization": f"Bearer {key}"}


def verdict(response):
    """The guard's refusal, or None if the call got past it."""
    if response.status_code in (401, 403, 429) or response.status_code >= 500:
        return error_of(response)[1]
    return None


async def test_each_route_needs_what_the_contract_says(routes):
    assert {route.name: route.needs for route in routes} == {
        name: needs for needs, names in NEEDS.items() for name in names
    }


async def test_every_route_with_every_kind_of_credential(routes, http, db, tenant, new_tenant, new_key):
    stranger, disabled = await new_tenant(), await new_tenant()
    await workspaces.set_disabled(db, disabled.workspace, True)
    revoked = await new_key()
    await keys.revoke(db, revoked.key_id)
    operator = (await keys.create_operator(db, 0)).key
    publishable = (await new_key(publishable=True, origins=[ORIGIN], permissions=keys.PERMISSIONS)).key
    ticket = (await ticket_url(tenant)).partition("ticket=")[2]
    page, own_page = {"origin": ORIGIN}, {"origin": str(http.base_url).rstrip("/")}
    unknown, no_pages = "invalid_credentials", "publishable_key_not_allowed"
    mine = tenant.workspace
    table = [
        # Key, headers, workspace in the path; then the verdict on: its routes, its socket, the operator's routes.
        (tenant.key, {}, mine, None, None, "forbidden"),
        (tenant.key, own_page, mine, None, None, "forbidden"),
        (tenant.key, page, mine, *["secret_key_in_browser"] * 3),
        (tenant.key, {"origin": "null"}, mine, *["secret_key_in_browser"] * 3),
        (tenant.key, {}, stranger.workspace, *["forbidden"] * 3),
        (tenant.key, {}, disabled.workspace, *["forbidden"] * 3),
        (tenant.key, {}, "nowhere", *["forbidden"] * 3),
        (disabled.key, {}, disabled.workspace, "events_disabled", "events_disabled", "forbidden"),
        (None, {}, mine, *[unknown] * 3),
        (None, {"authorization": f"Basic {tenant.key}"}, mine, *[unknown] * 3),
        (None, {"authorization": "Bearer ask_é".encode()}, mine, *[unknown] * 3),
        (tenant.key[:-1], {}, mine, *[unknown] * 3),
        (revoked.key, {}, mine, *[unknown] * 3),
        (publishable, page, mine, no_pages, None, no_pages),
        (publishable, page, stranger.workspace, no_pages, "forbidden", no_pages),
        (publishable, {"origin": ORIGIN + ".org"}, mine, no_pages, "origin_not_allowed", no_pages),
        (publishable, {}, mine, no_pages, "origin_not_allowed", no_pages),
        (operator, {}, mine, "account_required", "account_required", None),
        (operator, page, mine, "account_required", "account_required", "secret_key_in_browser"),
        (ticket, {}, mine, *["forbidden"] * 3),
    ]
    for number, (key, headers, workspace, on_workspace, on_socket, on_admin) in enumerate(table):
        for route in routes:
            if route.name in OPEN:
                continue
            if route.in_workspace:
                expected = on_socket if route.name == STREAM else on_workspace
            elif route.path.startswith("/v1/admin/"):
                expected = on_admin
            else:
                expected = "forbidden" if key == ticket else unknown  # only `?ticket=` opens it
            response = await route.call(http, key, headers, workspace=workspace)
            assert verdict(response) == expected, f"row {number} on {route.name}"


async def test_a_route_needs_its_own_permission_and_no_other(routes, http, tenant, new_key):
    for permission in keys.PERMISSIONS:
        only = await new_key(permissions=[permission])
        others = await new_key(permissions=[name for name in keys.PERMISSIONS if name != permission])
        for route in routes:
            if f"events:{route.needs}" == permission:
                assert verdict(await route.call(http, only.key, workspace=tenant.workspace)) is None
                refusal = await route.call(http, others.key, workspace=tenant.workspace)
                assert verdict(refusal) == "forbidden" and permission in refusal.text
    assert set(keys.PERMISSIONS) - set((await new_key()).permissions) == {
        "events:channel.write",
        "events:event.erase",
    }


async def test_another_tenants_ids_are_unknown_on_every_route(routes, http, tenant, new_tenant):
    owner, identity = await new_tenant(), f"s{secrets.token_hex(6)}"
    inbox = await owner.subscribe(mode="websocket")
    doomed = await owner.subscribe(retry={"max_attempts": 1})
    expect(await owner.http.put(f"/channels/waha/{identity}", json={}), 200)
    its_customers = await owner.subscribe("none", customer=(customer := f"c{secrets.token_hex(6)}"))
    token = expect(await owner.http.post(f"/customers/{customer}/tokens"), 201)["token"]
    expect(
        await owner.http.post("/sources", json={"name": identity, "kind": "github", "secret": "s" * 32}), 201
    )
    expect(await owner.http.put(f"/types/{identity}", json={}), 200)
    erasure = expect(await owner.http.post("/erasures", json={"seat": "nobody"}), 202)
    event_id = await owner.publish()
    await asyncio.gather(owner.receive(inbox), owner.receive(doomed))
    expect(await owner.http.post(owner.path(doomed) + "/nack", json={"ids": [event_id]}), 200)

    async def belongings():
        paths = (
            "/events",
            f"/events/{event_id}",
            "/dead",
            "/channels",
            "/customers",
            "/settings",
            "/sources",
            "/types",
        )
        listed = expect(await owner.http.get("/subscriptions"), 200)["subscriptions"]
        steady = [{**each, "oldest_pending_age_seconds": 0} for each in listed]
        return [steady, *[expect(await owner.http.get(path), 200) for path in paths]]

    before = await belongings()
    names = {
        "subscription_id": inbox["subscription_id"],
        "event_id": event_id,
        "provider": "waha",
        "identity": identity,
        "customer": customer,
        "name": identity,
        "type": identity,
        "erasure_id": erasure["erasure_id"],
    }
    bodies = {verb: {"ids": [event_id]} for verb in ("ack", "nack", "extend", "release", "resend", "discard")}
    bodies["{type}"] = {"description": "taken"}
    bodies["settings"] = {"notices": True}
    bodies["erasures"] = {"ids": [event_id]}
    bodies["rewind"] = {"since": "2020-01-01T00:00:00Z"}
    for route in routes:
        if not route.in_workspace:
            continue
        named = set(re.findall(r"\{(\w+)\}", route.path)) - {"workspace"}
        assert named <= set(names), f"give the owner something for {route.name}"
        body = bodies.get(route.path.rpartition("/")[2])
        response = await route.call(http, tenant.key, json=body, workspace=tenant.workspace, **names)
        if route.name == "PUT /types/{type}":  # it declares one of the caller's own
            expect(response, 200)
            expect(await tenant.http.delete(f"/types/{identity}"), 204)
        elif named - {"customer"}:  # any id names a customer, of the caller's own workspace
            status, code = error_of(response)
            assert status == 404 or (route.method, code) == ("PUT", "channel_taken"), route.name
        else:
            theirs = (owner.workspace, owner.key_id, identity, event_id, inbox["subscription_id"], customer)
            assert not [name for name in theirs if name in response.text], route.name
    selection = {"subscription_id": doomed["subscription_id"]}
    assert event_id not in (await tenant.http.get("/dead", params=selection)).text
    await tenant.http.post("/dead/replay", json=selection)
    foreign_stream = (await ticket_url(tenant)).replace(tenant.workspace, owner.workspace)
    assert error_of(await http.get(foreign_stream)) == (403, "forbidden")
    assert await belongings() == before and before[3]["dead"]
    expect(await owner.http.get(owner.path(its_customers), headers=as_key(token)), 200)


async def test_a_key_with_the_earlier_defaults_gains_the_new_ones(db, tenant, new_key):
    earlier = [name for name in keys.PERMISSIONS[:11] if name != "events:channel.write"]

    async def stored_with(permissions):
        key = await new_key()
        await db.fetch("UPDATE pombo.keys SET permissions = $2 WHERE id = $1", key.key_id, permissions)
        response = await tenant.http.post("/customers/acme/tokens", headers=as_key(key.key))
        [listed] = [each for each in await keys.list_all(db, tenant.workspace) if each.key_id == key.key_id]
        return response.status_code, set(listed.permissions)

    assert await stored_with(earlier) == (201, set(keys.DEFAULT_PERMISSIONS))
    assert await stored_with([*earlier, "events:channel.write"]) == (
        201,
        set(keys.PERMISSIONS) - {"events:event.erase"},
    )
    for chosen in (earlier[1:], [*earlier, "events:settings.write"]):
        assert await stored_with(chosen) == (403, set(chosen))


async def test_a_publishable_key_streams_only_from_its_origins(tenant, new_key):
    subscription = await tenant.subscribe(mode="websocket")
    key = (await new_key(publishable=True, origins=["https://App.Example:443/", "http://localhost:3000"])).key
    event_id = await tenant.publish()
    async with open_socket(tenant, subscription, key=key, origin=ORIGIN) as websocket:
        assert (await frames(websocket, 1))[0]["event_id"] == event_id
    for origin in (None, "null", "http://app.example", "http://localhost:3001"):
        opening = open_socket(tenant, subscription, key=key, origin=origin)
        assert await handshake_refusal(opening) == (403, "origin_not_allowed")


async def test_an_operator_makes_workspaces_and_keys_and_only_hashes_are_stored(admin, http, db):
    workspace = f"w{secrets.token_hex(6)}"
    made = expect(await admin.post("/workspaces", json={"id": workspace, "organization": "Ação"}), 201)
    assert made in expect(await admin.get("/workspaces"), 200)["workspaces"]
    assert error_of(await admin.post("/workspaces", json={"id": workspace})) == (409, "workspace_exists")
    created = expect(await admin.post("/keys", json={"workspace": workspace, "application": "shop"}), 201)
    key, url = created.pop("key"), f"/v1/workspaces/{workspace}"
    assert expect(await admin.get("/keys", params={"workspace": workspace}), 200)["keys"] == [created]
    ticket = expect(await http.post(url + "/tickets", headers=as_key(key)), 201)["ticket"]
    for table, secret in (("keys", key), ("tickets", ticket)):
        hash = hashlib.sha256(secret.encode()).digest()
        assert secret[4:] not in await db.value(f"SELECT t::text FROM pombo.{table} t WHERE hash = $1", hash)

    expect(await admin.delete(f"/keys/{created['key_id']}"), 204)
    assert error_of(await http.get(url + "/stats", headers=as_key(key))) == (401, "invalid_credentials")


async def test_the_operators_routes_refuse_bad_input(admin, tenant):
    mine = {"workspace": tenant.workspace}
    for method, path, body, refusal in [
        ("POST", "/workspaces", {"id": "Upper"}, (400, "invalid_body")),
        ("POST", "/workspaces", {"id": "a", "organization": "a\0"}, (400, "invalid_body")),
        ("POST", "/workspaces/nowhere/disable", None, (404, "not_found")),
        ("POST", "/workspaces/%00/enable", None, (404, "not_found")),
        ("POST", "/keys", {"workspace": "nowhere"}, (404, "not_found")),
        ("POST", "/keys", {**mine, "permissions": ["events:everything"]}, (400, "invalid_body")),
        ("POST", "/keys", {**mine, "publishable": True}, (400, "invalid_body")),
        ("POST", "/keys", {**mine, "origins": [ORIGIN]}, (400, "invalid_body")),
        ("POST", "/keys", {**mine, "publishable": True, "origins": ["*"]}, (400, "invalid_body")),
        ("PATCH", f"/keys/{tenant.key_id}", {"rate": -1}, (400, "invalid_body")),
        ("PATCH", "/keys/key_0", {"rate": 1}, (404, "not_found")),
        ("DELETE", "/keys/key_0", None, (404, "not_found")),
    ]:
        assert error_of(await admin.request(method, path, json=body)) == refusal, (path, body)


async def test_a_revoked_key_stops_within_5_s_even_unannounced_and_its_streams_close(tenant, db, new_key):
    subscription, url = await tenant.subscribe(mode="websocket"), await ticket_url(tenant)
    async with (
        EventStream.open(tenant, url) as stream,
        open_socket(tenant, subscription) as websocket,
        open_socket(tenant, subscription, key=(await new_key()).key) as bystander,
    ):
        # Without the notification, as when a process's listening connection has dropped.
        await db.fetch("UPDATE pombo.keys SET revoked_at = now() WHERE id = $1", tenant.key_id)
        began = time.monotonic()
        assert await close_of(websocket) == (1008, "invalid_credentials: the key was revoked")
        await eventually(lambda: stream.closed)
        assert time.monotonic() - began < 5
        await (await bystander.ping())
    for path in ("/stats", url):
        assert error_of(await tenant.http.get(path)) == (401, "invalid_credentials")


async def test_a_disabled_workspace_closes_streams_and_its_deliveries_wait(admin, tenant, db, new_receiver):
    failing = True
    receiver = await new_receiver(answer=lambda request: 500 if failing else 200)
    await tenant.subscribe(
        url=receiver.url, retry={"initial_seconds": 0.1, "max_seconds": 0.1, "max_attempts": 100}
    )
    subscription, url = await tenant.subscribe("none", mode="websocket"), await ticket_url(tenant)
    await tenant.publish()
    await receiver.wait_for(1)
    attempts = "SELECT sum(attempts) FROM pombo.queues WHERE workspace = $1"
    async with EventStream.open(tenant, url) as stream, open_socket(tenant, subscription) as websocket:
        assert expect(await admin.post(f"/workspaces/{tenant.workspace}/disable"), 200)["disabled"]
        assert (await close_of(websocket))[0] == 1013
        await eventually(lambda: stream.closed)
    refusal = await tenant.http.get(url)
    assert error_of(refusal) == (503, "events_disabled") and int(refusal.headers["retry-after"]) > 0
    made = await db.value(attempts, tenant.workspace)
    await asyncio.sleep(1)  # ten times the wait between attempts
    assert await db.value(attempts, tenant.workspace) == made

    failing = False
    expect(await admin.post(f"/workspaces/{tenant.workspace}/enable"), 200)
    await tenant.stats_reach(completed=1, depth=0)


async def test_limits_hold_for_each_key_workspace_and_process(admin, tenant, new_tenant, new_key, new_api):  # noqa: F811
    api = await new_api(POMBO_RATE_PER_MINUTE=3, POMBO_MAX_STREAMS=2)
    listing = on(api, tenant.url + "/subscriptions")

    async def statuses(key, count, url=listing):
        calls = [tenant.http.get(url, headers=as_key(key.key)) for _ in range(count)]
        return sorted(response.status_code for response in await asyncio.gather(*calls))

    usual, own_rate = await new_key(rate=None), await new_key(rate=5)
    assert await statuses(usual, 5) == [200] * 3 + [429] * 2
    assert await statuses(await new_key(rate=0), 8) == [200] * 8
    assert await statuses(own_rate, 8) == [200] * 5 + [429] * 3
    assert await statuses(own_rate, 8, "/subscriptions") == [200] * 5 + [429] * 3
    refusal = await tenant.http.get(listing, headers=as_key(usual.key))
    assert error_of(refusal) == (429, "rate_limited") and 1 <= int(refusal.headers["retry-after"]) <= 60
    assert expect(await admin.patch(f"/keys/{own_rate.key_id}", json={"rate": 7}), 200)["rate"] == 7
    assert await statuses(own_rate, 3, "/subscriptions") == [200] * 2 + [429]

    url, other = on(api, await ticket_url(tenant)), await new_tenant()
    inbox_url = on(api, socket_url(tenant, await tenant.subscribe(mode="websocket")))

    async def has_room():
        return (await tenant.http.head(url)).status_code == 200

    async with EventStream.open(tenant, url), open_socket(tenant, None, url=inbox_url) as websocket:
        assert error_of(await tenant.http.get(url)) == (429, "too_many_streams")
        assert await handshake_refusal(open_socket(tenant, None, url=inbox_url)) == (429, "too_many_streams")
        async with EventStream.open(other, on(api, await ticket_url(other))):
            assert not await has_room()
        await websocket.close()
        await eventually(has_room)
        async with EventStream.open(tenant, url):
            assert not await has_room()
        await eventually(has_room)
