"""What declared types do to events, on each way in."""

import asyncio
import re
from urllib.parse import urlsplit

import httpx
import pytest

import pombo as library
from pombo.catalog import cache, declarations
from pombo.catalog.cache import Catalog
from pombo.errors import UnavailableError
from pombo.model.events import Event
from pombo.publish.screening import screen, screen_call
from tests.support.proxy import Proxy
from tests.support.schemas import AN_ORDER, ENDLESS, ORDER, TREE, declare
from tests.support.sources import Source
from tests.support.stack import eventually
from tests.support.streams import error_of
from tests.support.tenant import Tenant, expect

GOOD = {"type": "order.paid", "data": AN_ORDER}
BAD = {"type": "order.paid", "data": AN_ORDER | {"lines": [{"sku": 1}]}}
UNKNOWN = {"type": "ordr.payd", "data": "garbage"}


async def send(tenant, *events):
    """The entry of each event, in order."""
    answer = expect(await tenant.http.post("/events", json={"events": events}), 202)
    return sorted(answer["accepted"] + answer["rejected"], key=lambda each: each["index"])


async def outcomes(tenant, *events):
    return [
        each.get("code") or "ok" + "".join(f" {warning['code']}" for warning in each.get("warnings", []))
        for each in await send(tenant, *events)
    ]


async def reject_unknown(tenant, value="reject"):
    expect(await tenant.http.patch("/settings", json={"unknown_types": value}), 200)


async def test_each_mode_holds_at_once_and_only_for_its_own_events(tenant, new_tenant):
    inbox = await tenant.subscribe()
    for validation, outcome in (
        ("enforce", "schema_violation"),
        ("warn", "ok schema_violation"),
        ("off", "ok"),
    ):
        await declare(tenant, schema=ORDER, validation=validation)
        assert await outcomes(tenant, {"type": "?", "data": 1}, BAD, GOOD, UNKNOWN) == [
            "invalid_type",
            outcome,
            "ok",
            "ok",
        ]
    assert [each["data"] for each in await tenant.receive(inbox, 8)].count(BAD["data"]) == 2
    await declare(tenant, schema=ORDER, validation="enforce")
    await reject_unknown(tenant)
    misfit, fitting, unknown = await send(tenant, BAD, GOOD, UNKNOWN)
    assert misfit["message"].startswith("data/lines/0/sku: ") and unknown["code"] == "unknown_type"
    assert list(fitting) == ["index", "event_id", "duplicate"]
    assert await outcomes(await new_tenant(), BAD, UNKNOWN) == ["ok", "ok"]
    expect(await tenant.http.delete("/types/order.paid"), 204)
    assert await outcomes(tenant, GOOD) == ["unknown_type"]
    await reject_unknown(tenant, None)
    assert await outcomes(tenant, BAD) == ["ok"]


async def test_numbers_and_escapes_that_pombo_carries_are_judged_too(tenant):
    await declare(tenant, "a", schema={"type": ["string", "integer"], "minimum": 0}, validation="enforce")
    values = ("9" * 5000, '"\\ud800"', "-1e999", '["\\ud800"]')
    body = '{"events":[%s]}' % ",".join('{"type":"a","data":%s}' % each for each in values)  # noqa: UP031
    answer = expect(await tenant.http.post("/events", content=body), 202)
    assert [(each["index"], each["code"]) for each in answer["rejected"]] == [
        (n, "schema_violation") for n in (2, 3)
    ]


async def test_a_repeat_of_an_accepted_key_is_a_duplicate_whatever_the_rules_are_now(tenant):
    keyed = [BAD | {"idempotency_key": "a"}, UNKNOWN | {"idempotency_key": "b"}]
    first = await tenant.publish_all(keyed)
    await declare(tenant, schema=ORDER, validation="enforce")
    await reject_unknown(tenant)
    assert [(each["event_id"], each["duplicate"]) for each in await send(tenant, *keyed)] == [
        (id, True) for id in first
    ]
    rejected, corrected, repeat = await send(
        tenant, *(each | {"idempotency_key": "c"} for each in (BAD, GOOD, BAD))
    )
    assert (rejected["code"], corrected["duplicate"]) == ("schema_violation", False)
    assert (repeat["event_id"], repeat["duplicate"]) == (corrected["event_id"], True)
    await tenant.stats_reach(published=3)


async def test_what_comes_another_way_is_stored_and_counted(tenant, pool, pombo):
    async def violations(type):
        return expect(await tenant.http.get(f"/types/{type}"), 200)

    async def record(event):
        async with pool.acquire() as connection, connection.transaction():
            return await library.record_event(connection, workspace=tenant.workspace, source="shop", **event)

    async def has_heard():
        await record(UNKNOWN)
        return (await violations("ordr.payd"))["violations"]

    await declare(tenant, schema=ORDER, validation="enforce")
    await declare(tenant, "tree", schema=TREE)
    await reject_unknown(tenant)
    await eventually(has_heard, interval=0.3)
    ids = [await record(each) for each in (BAD, GOOD, BAD)]
    tree = {"type": "tree", "data": {"children": [1]}}
    assert await outcomes(tenant, BAD, tree) == ["schema_violation", "ok schema_violation"]

    async def is_counted():
        return [(await violations(each))["violations"] for each in ("order.paid", "tree")] == [2, 1]

    await eventually(is_counted)
    last = (await violations("order.paid"))["last_violation"]
    assert last["event_id"] == ids[2] and last["message"].startswith("data/lines/0/sku")
    expect(await tenant.http.get(f"/events/{ids[2]}"), 200)
    async with httpx.AsyncClient(trust_env=False) as http:
        for role, outcome, least in (("api", "rejected", 1), ("process", "stored", 4)):
            series = f'pombo_type_violations_total{{outcome="{outcome}",workspace="{tenant.workspace}"}}'
            metrics = (await http.get(pombo.role(role).url + "/metrics")).text
            assert float(re.search(re.escape(series) + r" (\S+)", metrics)[1]) >= least
    assert (await declare(tenant, schema=ORDER | {"title": "next"}))["violations"] == 0


async def test_a_webhook_source_is_never_rejected_for_its_type(tenant, pombo):
    await declare(tenant, "github.push", schema=ORDER, validation="enforce")
    source = await Source.create(pombo, tenant)

    async def is_counted():
        await source.send(b"{}")
        return expect(await tenant.http.get("/types/github.push"), 200)["last_violation"]

    violation = await eventually(is_counted, interval=0.3)
    stored = expect(await tenant.http.get(f"/events/{violation['event_id']}"), 200)["event"]
    assert (stored["type"], stored["data"]) == ("github.push", {})


async def test_an_endless_check_is_ended_and_a_call_of_them_is_refused_whole(tenant, new_tenant):
    quiet = await new_tenant()
    await declare(quiet, "tree", schema=TREE, validation="enforce")
    for type, (schema, data) in ENDLESS.items():
        await declare(tenant, type, schema=schema, validation="enforce")
        [entry] = await send(tenant, {"type": type, "data": data})
        assert entry["code"] == "schema_violation" and "simplify" in entry["message"]
    many = [GOOD, *[{"type": "forks", "data": ENDLESS["forks"][1]}] * 99]
    heavy = asyncio.create_task(tenant.http.post("/events", json={"events": many}))
    while not heavy.done():
        assert await outcomes(quiet, {"type": "tree", "data": {}}, {"type": "tree", "data": 1}) == [
            "ok",
            "schema_violation",
        ]
        await asyncio.wait([heavy], timeout=0.2)
    assert error_of(heavy.result()) == (503, "service_unavailable") and "fewer" in heavy.result().text
    await tenant.publish()
    await tenant.stats_reach(published=1)


async def test_another_process_hears_of_changes_and_enforces_without_postgres(tenant, pombo, exits):
    await declare(tenant, schema=ORDER, validation="enforce")
    address = urlsplit(pombo.database_url)
    proxy = await exits.enter_async_context(Proxy(address.port))
    url = pombo.database_url.replace(f":{address.port}/", f":{proxy.port}/")
    api = await pombo.start("api", POMBO_DATABASE_URL=url)
    exits.callback(pombo.roles.remove, api)
    exits.push_async_callback(api.kill)
    other = Tenant(api.url, tenant.workspace, tenant.key)
    exits.push_async_callback(other.http.aclose)
    await reject_unknown(tenant)

    async def has_heard():
        return await outcomes(other, UNKNOWN) == ["unknown_type"]

    await eventually(has_heard)
    await api.restart()
    proxy.cut()  # before it has seen any event of this workspace
    assert await outcomes(other, GOOD, BAD, UNKNOWN) == ["ok", "schema_violation", "unknown_type"]


class Away:
    """A database that can be taken away, and counts what it is asked."""

    def __init__(self, db):
        self.db, self.is_away, self.calls = db, False, 0

    def __getattr__(self, name):
        self.calls += 1
        if self.is_away:
            raise UnavailableError("Postgres is unavailable")
        return getattr(self.db, name)


async def test_rules_that_are_not_in_memory_are_read_or_else_skipped_with_a_warning(
    db, tenant, workspace, monkeypatch
):
    monkeypatch.setattr(cache, "_MAX_BYTES", 1)  # room for one workspace's rules
    await declare(tenant, schema=ORDER, validation="enforce")
    away, events = Away(db), [Event("id", "order.paid", "test", b"1", 0)]
    catalog, far = Catalog(away), asyncio.get_running_loop().time() + 60
    assert (await screen(catalog, away, tenant.workspace, events))[0].rejects
    calls = away.calls
    assert await screen_call(catalog, away, workspace, events, far) == {} and away.calls == calls
    await declarations.put(db, workspace, "a", declarations.Declaration())
    await catalog.notice_change(workspace)
    away.is_away = True
    [finding] = (await screen_call(catalog, away, tenant.workspace, events, far)).values()
    assert (finding.code, finding.rejects) == ("not_checked", False)
    with pytest.raises(UnavailableError):
        await screen(catalog, away, tenant.workspace, events)
