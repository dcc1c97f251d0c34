"""A workspace's own retention."""

import asyncio

from pombo.accounts import keys
from pombo.erasure import own_retention
from pombo.store.writer import Store
from tests.support.days import assert_searches_find_all
from tests.support.erasure import Person, logs_with, plant_stored, routes_with, tables_with
from tests.support.schemas import declare
from tests.support.search import aged_event
from tests.support.stack import eventually
from tests.support.streams import error_of
from tests.support.tenant import expect
from tests.support.terminal import Terminal

DAY_SECONDS = 86_400


async def keep_for(tenant, days, status=200, **options):
    return expect(
        await tenant.http.patch("/settings", json={"event_retention_days": days}, **options), status
    )


async def listed(tenant):
    return [each["data"] for each in expect(await tenant.http.get("/events"), 200)["events"]]


async def test_a_marker_in_every_state_goes_and_the_neighbour_s_stays(new_deployment, new_receiver):
    pombo = await new_deployment(POMBO_RETENTION_INTERVAL_SECONDS=0.2, POMBO_EVENT_RETENTION_DAYS=30)
    await pombo.start_all("api", "process")
    tenant, neighbour = await pombo.new_tenant(), await pombo.new_tenant()
    person, other = Person(tenant), Person(neighbour)
    await declare(tenant, "echoed", schema={"type": "object", "additionalProperties": False})
    subscriptions, _ = await asyncio.gather(
        *(plant_stored(each.tenant, new_receiver, each) for each in (person, other))
    )
    spared = await tables_with(pombo, other.marker) - {"dead_outbox"}
    assert [each["code"] for each in (await keep_for(tenant, 31))["warnings"]] == ["retention_not_shorter"]

    await keep_for(tenant, 1 / DAY_SECONDS)

    async def is_gone():
        assert await tables_with(pombo, person.marker) == set()
        return True

    await eventually(is_gone, interval=0.3)
    await tenant.stats_reach(published=9, depth=0, scheduled=0, dlq_inflow=2 + 7)
    await keep_for(tenant, None)
    known = {"event_id": person.ids, "subscription_id": subscriptions.values(), "type": ["echoed"]}
    assert (await routes_with(tenant, person.marker, **known), logs_with(pombo, person.marker)) == (set(), [])
    assert (
        await tables_with(pombo, other.marker) == spared > {"events", "attempts", "dead_letters", "backlog"}
    )
    repeat = {"event": {"type": "t", "data": 1, "idempotency_key": f"{person.marker}-1"}}
    assert expect(await tenant.http.post("/events", json=repeat), 202)["accepted"][0]["duplicate"]


async def test_old_events_are_hidden_at_once_and_for_good(tenant, db, tmp_path):
    ages = [40, 20, 9.9, 0]
    await Store(db).append(
        tenant.workspace, [aged_event(days * DAY_SECONDS, data=b"%r" % days) for days in ages]
    )
    usual = {"authorization": f"Bearer {(await keys.create(db, {'workspace': tenant.workspace})).key}"}
    terminal = Terminal(tenant, tmp_path)

    assert (await terminal.json("settings", "update", "--event-retention-days", "10"))[
        "event_retention_days"
    ] == 10
    assert await listed(tenant) == [0, 9.9]
    await keep_for(tenant, 10, headers=usual)
    for days in (None, 11):
        response = await tenant.http.patch("/settings", json={"event_retention_days": days}, headers=usual)
        assert error_of(response) == (403, "forbidden")
    await terminal.run("settings", "update", "--event-retention-days", "none")
    assert await listed(tenant) == [0, 9.9]

    while await own_retention.advance(db, 30):
        pass
    assert await db.value("SELECT count(*) FROM pombo.events WHERE account_id = $1", tenant.workspace) == 2
    assert await assert_searches_find_all(db, tenant.workspace, ["*", "a"], []) == 2
