"""Past events, their deliveries, the activity log and usage."""

import asyncio
import json
from datetime import timedelta

import pytest

from pombo.accounts import workspaces
from pombo.accounts.activity import ActivityLog
from pombo.model import ids, times
from pombo.postgres import partitions
from pombo.store import search
from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.streams import error_of
from tests.support.tenant import expect


async def all_pages(tenant, name, **query):
    items = []
    while True:
        page = expect(await tenant.http.get(f"/{name}", params=query), 200)
        assert page[name] or not items, "a cursor led to an empty page"
        items += page[name]
        if page["next_cursor"] is None:
            return items
        query["cursor"] = page["next_cursor"]


async def listed(tenant, **query):
    return [event["event_id"] for event in await all_pages(tenant, "events", **query)]


async def test_events_are_listed_newest_first_with_each_filter(tenant):
    types = [
        "order",
        "order.paid",
        "order.item.added",
        "orders.paid",
        "order-x.paid",
        "order.paid.late",
        "a_b",
    ]
    events = [{"type": type, "seat": seat, "data": 0} for type in types for seat in (None, "s1", "s1.b")] * 3
    published = list(zip(await tenant.publish_all(events), events, strict=True))[::-1]
    await tenant.stats_reach(published=len(events))
    assert len(expect(await tenant.http.get("/events"), 200)["events"]) == 50
    for pattern, matching in {
        "*": types,
        "order": ["order"],
        "order.paid": ["order.paid"],
        "order.*": ["order.paid", "order.item.added", "order.paid.late"],
        "a-b": [],
    }.items():
        for seat in ({}, {"seat": "s1"}):
            wanted = [
                id for id, event in published if event["type"] in matching and seat.items() <= event.items()
            ]
            assert await listed(tenant, type=pattern, limit=9, **seat) == wanted, (pattern, seat)


async def test_since_is_inclusive_and_until_exclusive(tenant):
    for count in range(1, 4):
        await tenant.publish()
        await tenant.stats_reach(published=count)
    third, second, first = await all_pages(tenant, "events")
    assert await listed(tenant, since=second["time"]) == [third["event_id"], second["event_id"]]
    assert await listed(tenant, until=second["time"]) == [first["event_id"]]
    just_after = second["time"].replace("Z", "001+00:00")
    assert await listed(tenant, since=first["time"], until=just_after, type="order.*", limit=1) == [
        second["event_id"],
        first["event_id"],
    ]
    assert len(await listed(tenant, since="0001-01-01T00:00:00Z", until="9999-12-31T23:59:59Z")) == 3


async def test_a_bad_query_or_id_is_refused(tenant):
    for path, refusal in {
        "/events?limit=0": (400, "invalid_limit"),
        "/events?limit=101": (400, "invalid_limit"),
        "/activity?limit=many": (400, "invalid_limit"),
        "/events?type=order*": (400, "invalid_query"),
        "/events?seat=%00": (400, "invalid_query"),
        "/events?cursor=x": (400, "invalid_query"),
        "/events?colour=red": (400, "invalid_query"),
        "/events?since=2026-01-01T00:00:00": (400, "invalid_query"),
        "/usage?since=2026-01-02T00:00:00Z&until=2026-01-01T00:00:00Z": (400, "invalid_query"),
        "/events/%00": (404, "event_not_found"),
        "/events/evt_" + "0" * 26: (404, "event_not_found"),
    }.items():
        assert error_of(await tenant.http.get(path)) == refusal, path


async def test_an_event_shows_each_deliverys_state_and_attempts(tenant, new_receiver):
    flaky, broken = await new_receiver(Reply(503, body=b"busy\0\xff")), await new_receiver(answer=500)
    retry = {"initial_seconds": 0.1, "max_attempts": 2}
    made = [
        await tenant.subscribe(url=flaky.url, retry=retry),
        await tenant.subscribe(url=broken.url, retry=retry),
        acked := await tenant.subscribe("order.*"),
        await tenant.subscribe("order.*"),
    ]
    await tenant.subscribe("other")
    deliver_at = times.format_time(times.now() + timedelta(hours=1))
    event_id, later = await tenant.publish_all(
        [{"type": "order.paid", "data": 1}, {"type": "order.due", "data": 2, "deliver_at": deliver_at}]
    )
    await tenant.ack(acked, await tenant.receive(acked))
    await tenant.stats_reach(completed=2, dlq_inflow=1)

    found = expect(await tenant.http.get(f"/events/{event_id}"), 200)
    assert found["event"] == flaky.requests[0].json()
    deliveries = {each["subscription_id"]: each for each in found["deliveries"]}
    in_order = [deliveries.pop(each["subscription_id"]) for each in made]
    assert deliveries == {}
    assert [(each["state"], [(a["status"], a["error"]) for a in each["attempts"]]) for each in in_order] == [
        ("delivered", [(503, "webhook_status_503"), (200, None)]),
        ("dead", [(500, "webhook_status_500")] * 2),
        ("delivered", [(None, None)]),
        ("pending", []),
    ]
    failed, passed = in_order[0]["attempts"]
    assert (
        failed["response"].startswith("busy") and failed["at"] < passed["at"] and failed["duration_ms"] >= 0
    )
    scheduled = expect(await tenant.http.get(f"/events/{later}"), 200)["deliveries"]
    assert [each["state"] for each in scheduled] == ["scheduled"] * 4

    broken.answer = 200
    expect(await tenant.http.post(f"/dead/{event_id}/replay"), 202)
    await tenant.stats_reach(completed=3)
    found = expect(await tenant.http.get(f"/events/{event_id}"), 200)
    assert sorted(each["state"] for each in found["deliveries"]) == ["delivered"] * 3 + ["pending"]


async def test_usage_counts_completed_deliveries_by_utc_day(tenant, db):
    subscription = await tenant.subscribe()
    await tenant.publish_all([{"type": "a", "data": 0}] * 3)
    await tenant.ack(subscription, (await tenant.receive(subscription, 3))[:2])
    expect(await tenant.http.delete(tenant.path(subscription)), 204)
    await db.fetch("INSERT INTO pombo.usage VALUES ($1, '2020-03-01', 'sub_a', 7)", tenant.workspace)

    async def delivered(**query):
        return [
            day["delivered"] for day in expect(await tenant.http.get("/usage", params=query), 200)["usage"]
        ]

    assert await delivered() == [7, 2]
    assert await delivered(since="2020-03-02T00:00:00Z") == [2]
    assert await delivered(until="2020-03-01T00:00:00Z") == []
    assert await delivered(until="2020-02-29T22:00:00-03:00") == [7]


async def test_activity_has_every_authenticated_call_and_no_body_or_secret(new_tenant):
    tenant = await new_tenant(permissions=["event.publish", "activity.read"])
    responses = [
        await tenant.http.post("/events", json={"event": {"type": "a", "data": "confidential"}}),
        await tenant.http.post("/events", content="confidential"),
        await tenant.http.get("/subscriptions/confidential?confidential"),
    ]
    await tenant.http.get("/stats", headers={"authorization": "Bearer ask_0"})
    calls = await all_pages(tenant, "activity", limit=2)
    assert [(call["method"], call["route"], call["status"]) for call in calls] == [
        ("GET", "/v1/workspaces/{workspace}/subscriptions/{subscription_id}", 403),
        ("POST", "/v1/workspaces/{workspace}/events", 400),
        ("POST", "/v1/workspaces/{workspace}/events", 202),
    ]
    assert [call["request_id"] for call in calls[::-1]] == [
        each.headers["x-request-id"] for each in responses
    ]
    assert all(call["key_id"] == tenant.key_id and call["duration_ms"] > 0 for call in calls)
    assert "confidential" not in json.dumps(calls) and tenant.key not in json.dumps(calls)


async def test_calls_go_on_while_the_activity_log_is_locked(tenant, pool):
    async with pool.acquire() as holder, holder.transaction():
        await holder.execute("LOCK pombo.activity")
        await tenant.publish()
        blocked = "SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))"
        await eventually(lambda: pool.fetchval(blocked, holder.get_server_pid()))
        await asyncio.gather(*(tenant.publish(idempotency_key=str(n)) for n in range(30)))
    assert [call["status"] for call in await all_pages(tenant, "activity")] == [202] * 31


@pytest.fixture
async def own_db(new_deployment):
    deployment = await new_deployment()
    await deployment.migrate()
    return await deployment.db()


async def test_activity_that_postgres_refuses_waits_and_raises_nothing(own_db):
    log = ActivityLog(own_db)
    log.add((ids.mint(1)[0], "w", "key_1", "GET", "/", 200, 1.0))
    await own_db.fetch("ALTER TABLE pombo.activity RENAME TO away")
    await log.flush()
    await own_db.fetch("ALTER TABLE pombo.away RENAME TO activity")
    await log.flush()
    assert await own_db.value("SELECT count(*) FROM pombo.activity") == 1


async def test_a_page_reads_no_more_when_there_are_more_events(own_db):
    """The rare events are the oldest, so a plan that filters as it walks would read all the others."""
    await workspaces.create(own_db, "w")
    stem = ids.mint(1)[0][:10]
    await partitions.EVENTS.ensure_ids(own_db, [stem])
    await own_db.fetch("INSERT INTO pombo.event_types VALUES ('w', 'rare.one'), ('w', 'usual')")
    load = """INSERT INTO pombo.events (seq, occurred_at, account_number, id, account_id, type, seat_id, source, payload, head)
              SELECT n, now(), 1, $1 || lpad(n::text, 16, '0'), 'w', CASE WHEN n <= 5 THEN 'rare.one' ELSE 'usual' END,
                     CASE WHEN n <= 10 THEN 'rare' ELSE 'usual' END, 'api', '0', '{"data":'
              FROM generate_series($2::integer, $3) n"""
    filters = [
        ("*", None, "~"),
        ("*", None, stem + "0" * 14 + "99"),
        ("rare.one", None, "~"),
        ("rare.*", None, "~"),
    ]
    filters += [("*", "rare", "~"), ("usual", "rare", "~"), ("rare.*", "usual", "~"), ("usual", "usual", "~")]

    async def buffers():
        explain = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM pombo.newest_events('w', $1, $2, '', $3, 51)"
        counts = []
        async with own_db.connection(30) as connection:
            await connection.execute("DISCARD PLANS")
            for arguments in filters:
                await connection.fetchval(explain, *arguments)  # planning reads the catalogue
                plan = json.loads(await connection.fetchval(explain, *arguments))[0]["Plan"]
                counts.append(plan["Shared Hit Blocks"] + plan["Shared Read Blocks"])
        return counts

    await own_db.fetch(load, stem, 1, 1000)
    few = await buffers()
    await own_db.fetch(load, stem, 1001, 40_000, timeout_seconds=60)
    without_statistics = await buffers()
    await own_db.fetch("ANALYZE pombo.events", timeout_seconds=60)
    for many in (without_statistics, await buffers()):
        # An index has grown by one level.
        assert all(after <= 1.5 * before + 10 for before, after in zip(few, many, strict=True)), (few, many)
    page = await search.events(own_db, "w", search.EventQuery(type="usual", seat="rare"))
    assert len(page.events) == 5
