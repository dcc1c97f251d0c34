"""One customer never sees, receives or affects what is another's: every route, with every kind of token."""

import asyncio
import json
import re
from dataclasses import dataclass

import httpx
import pytest

from pombo.accounts import keys, workspaces
from pombo_api.server import OPERATIONS
from tests.support.dead_letters import kill
from tests.support.schemas import declare
from tests.support.stack import eventually
from tests.support.streams import EventStream, error_of, ticket_url
from tests.support.tenant import expect

WORKSPACE = "/v1/workspaces/{workspace}"
LONG_AGO = "2020-01-01T00:00:00Z"
PAGE = "https://anyone.example"


def name_of(operation):
    return f"{operation.method} {operation.path.removeprefix(WORKSPACE).replace('/subscriptions/{subscription_id}', '*')}"


ROUTES = {name_of(each): each for each in OPERATIONS if each.needs not in ("nothing", "ticket")}

# Written apart from the routes' own declarations: a route that is opened to tokens fails here until it is listed, with
# the bodies or queries by which a call would reach for what belongs to `it`. Ids in the path are filled in.
REACHES = {
    "GET /events": lambda it: [
        {},
        *it.as_customer,
        {"idempotency_key": it.mark},
        {"ordering_key": it.mark},
        {"seat": it.mark},
        {"filter": f"event.data.mark == '{it.mark}'"},
        {"filter": "true", "limit": 1},
        {"cursor": it.events[-1].removeprefix("evt_")},
    ],
    "GET /events/{event_id}": lambda it: [{}],
    "GET /types": lambda it: [{}, {"declared": False}, {"limit": 1}],
    "GET /types/{type}": lambda it: [{}],
    "GET /catalog": lambda it: [{"format": "openapi"}, {"format": "asyncapi"}],
    "GET /stats": lambda it: [{}, *it.as_customer],
    "GET /subscriptions": lambda it: [{}, *it.as_customer],
    "POST /subscriptions": lambda it: [
        {"types": ["*"], "delivery": {"mode": "pull"}, **each} for each in it.as_customer
    ],
    "GET *": lambda it: [{}],
    "GET */attempts": lambda it: [{}],
    "PATCH *": lambda it: [{"name": "changed"}],
    "POST */rotate-secret": lambda it: [{}],
    "POST */pause": lambda it: [{}],
    "POST */resume": lambda it: [{}],
    "POST */retry": lambda it: [{}],
    "POST */test": lambda it: [{"data": 1}],
    "POST */rewind": lambda it: [{"since": LONG_AGO}],
    "POST */resend": lambda it: [{"ids": it.events}],
    "POST */pull": lambda it: [{}, {"ack": {"ids": it.events}}],
    **{f"POST */{verb}": lambda it: [{"ids": it.events}] for verb in ("ack", "nack", "extend", "release")},
    "GET /dead": lambda it: [{}, {"limit": 1}, *it.as_customer, {"subscription_id": it.inbox}],
    "POST /dead/{event_id}/replay": lambda it: [{}, {"subscription_id": it.inbox}],
    "POST /dead/replay": lambda it: [*it.as_customer, {"subscription_id": it.inbox}, {}],
    "POST /dead/discard": lambda it: [
        {"ids": it.events},
        {"subscription_id": it.inbox},
        {"subscription_id": it.inbox, "ids": it.events},
        *({"since": LONG_AGO, **each} for each in it.as_customer),
        {"since": LONG_AGO},
    ],
    "DELETE *": lambda it: [{}],
}


@dataclass
class Belongings:
    """Two dead letters, a leased message and a ready one in `inbox`; and `hook`, which has had all four events."""

    tenant: object
    customer: str | None
    mark: str
    inbox: str
    hook: str
    events: list
    receiver: object

    @property
    def as_customer(self):
        return [{"customer": self.customer}] if self.customer else []

    @property
    def traces(self):
        return [self.mark, self.inbox, self.hook, *(each.removeprefix("evt_") for each in self.events)]

    async def state(self):
        async def get(path, **query):
            return re.sub(
                r'"oldest_pending_age_seconds":[^,}]+',
                "",
                (await self.tenant.http.get(path, params=query)).text,
            )

        return [
            len(self.receiver.requests),
            await get("/subscriptions", **({"customer": self.customer} if self.customer else {})),
            await get("/dead", subscription_id=self.inbox),
            await get(f"/subscriptions/{self.inbox}/attempts"),
            await (await self.tenant.deployment.db()).fetch(
                """SELECT (SELECT secret FROM pombo.subscriptions WHERE id = $2), b::text FROM pombo.backlog b
                   WHERE subscription = $1 ORDER BY first_id""",
                self.inbox,
                self.hook,
            ),
        ]


@pytest.fixture
def furnish(pombo, new_receiver):
    async def furnish(tenant, customer, mark):
        tenant.deployment, receiver = pombo, await new_receiver()
        options = {
            "customer": customer,
            "name": mark,
            "filter": f"event.data.mark == '{mark}'" if customer is None else None,
        }
        inbox = await tenant.subscribe(retry={"max_attempts": 1}, lease_seconds=300, **options)
        hook = await tenant.subscribe(url=receiver.url, **options)
        # Every event breaks this, so that the type's last violation is someone's.
        await declare(tenant, schema={"type": "null"})
        event = {"type": "order.paid", "data": {"mark": mark}, "customer": customer, "seat": mark}
        events = await tenant.publish_all(
            [event | {"idempotency_key": mark, "ordering_key": mark}, event, event, event | {"type": mark}]
        )
        await kill(tenant, inbox, 2)
        await tenant.receive(inbox)
        await receiver.wait_for(4)

        async def is_settled():
            return not expect(await tenant.http.get(tenant.path(hook)), 200)["depth"]

        await eventually(is_settled)
        return Belongings(
            tenant, customer, mark, inbox["subscription_id"], hook["subscription_id"], events, receiver
        )

    return furnish


@pytest.fixture(scope="module")
async def http(pombo):
    async with httpx.AsyncClient(base_url=pombo.url, trust_env=False, timeout=30) as http:
        yield http


def send(http, operation, credential, fields=None, **names):
    path = re.sub(r"\{(\w+)\}", lambda match: names.get(match[1], "unknown"), operation.path)
    headers = {"authorization": f"Bearer {credential}", "origin": PAGE}
    where = "params" if operation.method == "GET" else "json"
    return http.request(operation.method, path, headers=headers, **{where: fields})


def test_tokens_are_let_in_exactly_where_this_file_tries_them():
    assert {name_of(each) for each in OPERATIONS if each.for_customers} == set(REACHES)


async def test_every_route_with_every_kind_of_token(http, db, tenant, new_tenant, new_customer):
    stranger, disabled, keyless = [await new_tenant() for _ in range(3)]
    full, revoked = await new_customer(tenant, "acme"), await new_customer(tenant, "gone")
    reader = await new_customer(tenant, "acme", read_only=True)
    expired = await new_customer(tenant, "late")
    waiting, orphan = await new_customer(disabled, "acme"), await new_customer(keyless, "acme")
    await db.fetch(
        "UPDATE pombo.customer_tokens SET expires_at = now() WHERE hash = $1", keys.hash_of(expired.key)
    )
    expect(await tenant.http.delete("/customers/gone/tokens"), 204)
    await workspaces.set_disabled(db, disabled.workspace, True)
    await keys.revoke(db, keyless.key_id)

    async def has_heard():
        return [(await each.http.get("/stats")).status_code for each in (disabled, keyless)] == [503, 401]

    await eventually(has_heard)
    ticket = (await ticket_url(tenant, customer="acme")).partition("ticket=")[2]
    unknown = ["invalid_credentials"] * 3
    table = [
        # Credential, workspace in the path; then the verdict on: customers' reads, their writes, all other routes.
        (full.key, tenant, None, None, "forbidden"),
        (reader.key, tenant, None, "forbidden", "forbidden"),
        (full.key, stranger, *["forbidden"] * 3),
        (waiting.key, disabled, "events_disabled", "events_disabled", "forbidden"),
        (full.key[:-1], tenant, *unknown),
        (revoked.key, tenant, *unknown),
        (expired.key, tenant, *unknown),
        (orphan.key, keyless, *unknown),
        (ticket, tenant, *["forbidden"] * 3),
    ]
    for number, (credential, owner, on_reads, on_writes, on_others) in enumerate(table):
        for name, operation in ROUTES.items():
            expected = (
                on_others if name not in REACHES else on_reads if operation.method == "GET" else on_writes
            )
            response = await send(http, operation, credential, workspace=owner.workspace)
            is_refused = response.status_code in (401, 403, 429) or response.status_code >= 500
            assert (error_of(response)[1] if is_refused else None) == expected, f"row {number} on {name}"
            assert ("access-control-allow-origin" in response.headers) == (credential != ticket)
    stream = await http.get(f"/accounts/{tenant.workspace}/events", params={"ticket": full.key})
    assert error_of(stream) == (401, "invalid_credentials")


async def test_sources_and_types_are_their_workspaces_alone(tenant, new_tenant, new_customer):
    source = {"name": "shop", "kind": "github", "secret": "a secret of this test", "customer": "acme"}
    expect(await tenant.http.post("/sources", json=source), 201)
    await declare(tenant, "shop", description="mine")
    before = [(await tenant.http.get(path)).text for path in ("/sources", "/types")]
    stranger, acme = await new_tenant(), await new_customer(tenant, "acme")
    names = [name for name in ROUTES if re.search(r" /(sources|types|catalog)", name)]
    assert len(names) == 10
    for name in sorted(
        names, key=lambda name: name.startswith(("PUT", "POST"))
    ):  # which make the stranger's own
        method, path = re.sub(r"\{\w+\}", "shop", name).split()
        body = {"PUT": {}, "PATCH": {"customer": "other"}, "POST": source}.get(method)
        assert error_of(await stranger.http.request(method, tenant.url + path, json=body)) == (
            403,
            "forbidden",
        )
        if name not in REACHES:
            assert error_of(await acme.http.request(method, path, json=body)) == (403, "forbidden")
        response = await stranger.http.request(method, path, json=body)
        if method in ("PUT", "POST"):
            assert response.is_success
        else:
            assert response.status_code == 404 if "{" in name else "shop" not in response.text, name
    assert [(await tenant.http.get(path)).text for path in ("/sources", "/types")] == before


async def test_a_page_may_preflight_only_a_tokens_routes_and_cannot_use_a_key_on_them(http, tenant):
    for name, operation in ROUTES.items():
        path = re.sub(r"\{\w+\}", tenant.workspace, operation.path)
        asked = {"origin": PAGE, "access-control-request-method": operation.method}
        response = await http.options(path, headers=asked)
        if name in REACHES:
            assert (response.status_code, response.headers["access-control-allow-origin"]) == (204, "*")
            assert operation.method in response.headers["access-control-allow-methods"].split(", ")
            assert "authorization" in response.headers["access-control-allow-headers"]
            response = await send(http, operation, tenant.key, workspace=tenant.workspace)
            assert error_of(response) == (403, "secret_key_in_browser")
        else:
            assert response.status_code == 405, name
        assert "access-control-allow-origin" not in response.headers


async def test_a_token_neither_sees_nor_changes_what_is_anyone_elses(
    http, tenant, new_tenant, furnish, new_customer
):
    mine, *others = await asyncio.gather(
        furnish(tenant, "acme", "mark-acme"),
        furnish(tenant, "acme2", "mark-neighbour"),
        furnish(tenant, None, "mark-workspace"),
        furnish(await new_tenant(), "acme", "mark-namesake"),
    )
    token = await new_customer(tenant, "acme")
    before = [await each.state() for each in others]
    traces = [trace for each in others for trace in each.traces]
    worked = set()

    async def call(name, fields, subscription, event, type):
        names = {
            "workspace": tenant.workspace,
            "subscription_id": subscription,
            "event_id": event,
            "type": type,
        }
        response = await send(http, ROUTES[name], token.key, fields, **names)
        assert response.status_code in (200, 201, 202, 204, 403, 404, 409), (name, fields, response.text)
        assert not [trace for trace in traces if trace in response.text], (name, fields)
        if response.is_success:
            worked.add(name)
            return response.status_code, None
        return response.status_code, response.json()["error"]["message"]

    unused = "0" * 26
    for name, reaches in REACHES.items():
        names_an_id = "*" in name or "{" in name
        for other in others:
            for fields in reaches(other):
                for subscription in (other.inbox, other.hook):
                    outcome = await call(name, fields, subscription, other.events[0], other.mark)
                    if names_an_id or "subscription_id" in fields:
                        # Even the message is that for an id which nobody has.
                        nobodys = json.loads(json.dumps(fields).replace(other.inbox, f"sub_{unused}"))
                        assert outcome == await call(
                            name, nobodys, f"sub_{unused}", f"evt_{unused}", "unused"
                        ), name
                        assert outcome[0] == 404 or name == "GET /dead", (name, fields)
    assert not {name for name in worked if "*" in name or "{" in name}

    # Now through its own ids, with the others' in the bodies. Each route must work, or its 404s would prove nothing.
    doomed = await token.subscribe("late", retry={"max_attempts": 1})
    dead = await tenant.publish("late", customer="acme")
    await kill(token, doomed, 1)
    for name, reaches in REACHES.items():
        for fields in reaches(others[0]) if "*" in name else reaches(mine):
            for subscription in (mine.inbox, mine.hook):
                await call(name, fields, subscription, dead, "order.paid")
    assert worked == set(REACHES)
    assert [await each.state() for each in others] == before
    assert not [
        trace for trace in traces for request in mine.receiver.requests if trace.encode() in request.body
    ]


async def test_every_path_to_a_subscription_brings_only_its_customers_events(tenant, new_customer):
    acme = await new_customer(tenant, "acme")
    everything = await tenant.subscribe(retry={"max_attempts": 1})
    inbox = await acme.subscribe(retry={"max_attempts": 1})
    ids = await tenant.publish_all(
        [{"type": "a", "data": 1, "customer": each} for each in ("acme2", None, "acme")]
    )
    path = acme.path(inbox)

    async def gets_only_its_own():
        async def is_queued():
            shown = expect(await acme.http.get(path), 200)
            return shown["depth"] and not shown["rewinding"]

        await eventually(is_queued)
        assert [each["event_id"] for each in await acme.pull(inbox)] == ids[2:]
        expect(await acme.http.post(path + "/nack", json={"ids": ids[2:]}), 200)

    await kill(tenant, everything, 3)
    await gets_only_its_own()
    for caller in (acme, tenant):
        expect(await caller.http.post(path + "/rewind", json={"since": LONG_AGO}), 202)
        await gets_only_its_own()
        assert expect(await caller.http.post(path + "/resend", json={"ids": ids}), 202) == {"queued": 1}
        await gets_only_its_own()
    replayed = expect(await acme.http.post(f"/dead/{ids[2]}/replay"), 202)
    assert replayed["subscriptions"] == [inbox["subscription_id"]]
    await gets_only_its_own()
    assert expect(await acme.http.post("/dead/replay"), 202) == {"replayed": 1}
    await gets_only_its_own()

    # The workspace's own subscription has this customer's event too, and the token learns nothing of that.
    shown = expect(await acme.http.get(f"/events/{ids[2]}"), 200)
    assert [each["subscription_id"] for each in shown["deliveries"]] == [inbox["subscription_id"]]
    assert [each["subscription_id"] for each in await acme.dead()] == [inbox["subscription_id"]]
    assert expect(await acme.http.post("/dead/discard", json={"ids": ids}), 200) == {"discarded": 1}
    assert len(await tenant.dead()) == 3
    stats = await acme.stats()
    assert (stats["published"], stats["dlq_inflow"]) == (1, 7)


async def test_a_tokens_cursors_tell_nothing_and_serve_nobody_else(tenant, new_customer):
    acme, other = await new_customer(tenant, "acme"), await new_customer(tenant, "other")
    inbox = await acme.subscribe(retry={"max_attempts": 1})
    ids = await tenant.publish_all(
        [{"type": "a", "data": 1, "customer": each} for each in ("acme", "other") * 3]
    )
    await kill(acme, inbox, 3)
    for path, field, query in (
        ("/dead", "dead", {}),
        ("/events", "events", {}),
        ("/events", "events", {"filter": "true"}),
    ):
        seen, cursor = [], {}
        while cursor is not None:
            page = expect(await acme.http.get(path, params={"limit": 1, **query, **cursor}), 200)
            seen += [each["event_id"] for each in page[field]]
            cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
            assert not [each for each in ids[1::2] if each.removeprefix("evt_") in str(cursor)]
        assert seen == ids[::2][::-1]
    plain = expect(await tenant.http.get("/dead", params={"limit": 1}), 200)["next_cursor"]
    sealed = expect(await acme.http.get("/dead", params={"limit": 1}), 200)["next_cursor"]
    assert plain.partition("-")[0] not in sealed
    for caller, cursor in (
        (other, sealed),
        (tenant, sealed),
        (acme, plain),
        (acme, sealed[:-4]),
        (acme, "x"),
    ):
        assert error_of(await caller.http.get("/dead", params={"cursor": cursor})) == (400, "invalid_query")


async def test_a_customers_ticket_shows_and_resumes_only_that_customers_events(tenant, db):
    url = await ticket_url(tenant, customer="acme")
    async with EventStream.open(tenant, url) as stream:
        position = stream.last_event_id
        ids = await tenant.publish_all(
            [{"type": "a", "data": 1, "customer": each} for each in ("acme", "other", None, "acme")]
        )
        assert await stream.wait_for(2) == ids[::3]
    for last_id, expected in ((position, ids[::3]), (ids[0], ids[3:])):
        async with EventStream.open(tenant, await ticket_url(tenant, customer="acme"), last_id) as stream:
            assert await stream.wait_for(len(expected)) == expected

    # A plain position counts everyone's events, and resuming from an id would say that it exists.
    plain = f"pos_0_{tenant.workspace}"
    assert position != plain
    others = await ticket_url(tenant, customer="other")
    for its_url, last_id in ((url, plain), (url, ids[1]), (url, ids[2]), (url, "pos_é"), (others, position)):
        async with EventStream.open(tenant, f"{its_url}&last_event_id={last_id}") as stream:
            assert stream.blocks[0]["event"] == "reset"

    # An older process looks here, and would take any row for a ticket to all events.
    assert not await db.fetch("SELECT FROM pombo.tickets WHERE key_id = $1", tenant.key_id)
