"""`ordering_key`, `deliver_at` and `customer` in a transaction, and beside the earlier releases."""

import secrets
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from pombo import PomboError, publish_event, record_event
from pombo.accounts import workspaces
from pombo.kafka.producer import open_producer
from pombo.kafka.records import EventBatch, decode_record
from pombo.publish.relay import relay_events
from tests.support.sql import PACKAGE
from tests.support.tenant import expect
from tests.upgrade.schema import connected

EVENT = {"type": "order.paid", "data": 0, "source": "shop"}
FIELDS = ("ordering_key", "deliver_at", "customer")
RECORD = "SELECT pombo.record_event_v2($1, 'a', '0', 'shop', ordering_key => $2, deliver_at => $3::text::timestamptz, customer => $4)"
# What a processor of an earlier release takes, at most.
OLDER_DRAIN = (
    "WITH taken AS (DELETE FROM pombo.outbox RETURNING *) SELECT 'evt_' || id FROM taken ORDER BY number"
)


async def test_the_fields_order_delay_and_route_an_event(tenant, pool):
    event = {**EVENT, "workspace": tenant.workspace}
    acme = await tenant.subscribe(customer="acme")
    async with pool.acquire() as connection, connection.transaction():
        ids = [
            await record_event(connection, **event, **fields)
            for fields in ({}, {"ordering_key": "k"}, {}, {"ordering_key": "k", "customer": "acme"})
        ]
        ordered = await tenant.subscribe(ordered=True)  # before the commit, so it gets them
    ids.append(await publish_event(pool, **event, deliver_at=datetime.now(UTC) + timedelta(days=1)))
    await tenant.stats_reach(published=5)
    stored = await pool.fetch(
        "SELECT 'evt_' || id FROM pombo.events WHERE account_id = $1 ORDER BY seq", tenant.workspace
    )
    assert [row[0] for row in stored] == ids
    assert [each["event_id"] for each in await tenant.pull(acme)] == ids[3:4]
    assert [each["event_id"] for each in await tenant.pull(ordered)] == ids[:3]
    await tenant.ack(ordered, ids[:3])
    assert [each["event_id"] for each in await tenant.pull(ordered)] == ids[3:4]


async def test_all_three_doors_agree_on_the_fields(tenant, pool):
    late = (datetime.now(UTC) + timedelta(days=30, minutes=5)).isoformat()
    times = (
        "2020-01-02T03:04:05-03:00",
        "2020-01-02T03:04:05.1Z",
        "2020-01-02T03:04:05.000010Z",
        "0001-01-01T00:00:00Z",
    )
    good = [*({"deliver_at": time} for time in times), {"ordering_key": "é" * 128}, {"customer": "A_z.9:-"}]
    bad = [
        *({"ordering_key": key} for key in ("", "a\n", "é" * 129)),
        *({"customer": name} for name in ("", "a b", "a" * 129)),
        *({"deliver_at": time} for time in (late, "infinity", "-infinity")),
    ]
    event = {**EVENT, "workspace": tenant.workspace}
    for fields in bad:
        [name] = fields
        answer = expect(
            await tenant.http.post("/events", json={"event": {"type": "a", "data": 0, **fields}}), 202
        )
        assert answer["rejected"][0]["code"] == "invalid_event"
        with pytest.raises(PomboError, match=f"invalid_event: {name}"):
            await publish_event(pool, **event, **fields)
        with pytest.raises(asyncpg.InvalidParameterValueError, match=f"invalid_event: {name}"):
            await pool.execute(RECORD, tenant.workspace, *map(fields.get, FIELDS))
    with pytest.raises(PomboError, match="with a zone"):
        await publish_event(pool, **event, deliver_at=datetime(2020, 1, 2))
    ids = [
        (
            await tenant.publish(**fields),
            await publish_event(pool, **event, **fields),
            await pool.fetchval(RECORD, tenant.workspace, *map(fields.get, FIELDS)),
        )
        for fields in good
    ]
    await tenant.stats_reach(published=3 * len(good))
    listed = {each["event_id"]: each for each in expect(await tenant.http.get("/events"), 200)["events"]}
    for [name], same in zip(good, ids, strict=True):
        assert len({listed[id][name] for id in same}) == 1, name


async def test_an_older_processor_takes_neither_such_an_event_nor_one_behind_it(deployment):
    db = await deployment.db()
    for name in ("shop", "other"):
        await workspaces.create(db, name)
    async with connected(deployment) as connection, open_producer(deployment.settings) as producer:

        async def record(workspace="shop", **fields):
            return await record_event(connection, workspace=workspace, **EVENT, **fields)

        first, keyed, behind, others = (
            await record(),
            await record(ordering_key="k", customer="acme"),
            await record(),
            await record("other"),
        )
        async with connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(hashtext('pombo.outbox'))")
            assert [row[0] for row in await connection.fetch(OLDER_DRAIN)] == [first, others]
            assert not await relay_events(db, producer), "Kafka may not have the first event yet"
        assert await relay_events(db, producer)
        after = await record()
        assert [row[0] for row in await connection.fetch(OLDER_DRAIN)] == [after]
    [sent] = await deployment.read_topic("intake", count=1)
    events = decode_record(sent.value, EventBatch).events
    assert [(f"evt_{each.id}", each.ordering_key, each.customer) for each in events] == [
        (keyed, "k", "acme"),
        (behind, None, None),
    ]


async def test_on_the_first_releases_schema_only_the_new_arguments_are_refused(new_deployment):
    async with connected(await new_deployment()) as connection:
        await connection.execute("CREATE SCHEMA pombo")
        for migration in sorted((PACKAGE / "migrations").glob("000[1-7]*.sql")):
            await connection.execute(migration.read_text())
        await connection.execute("INSERT INTO pombo.workspaces (id, organization) VALUES ('shop', 'acme')")
        async with connection.transaction():
            with pytest.raises(PomboError, match="run `pombo migrate`"):
                await record_event(connection, workspace="shop", **EVENT, ordering_key="k")
            id = await record_event(connection, workspace="shop", **EVENT, ordering_key=None)
        assert [row[0] for row in await connection.fetch(OLDER_DRAIN)] == [id]


async def test_migrating_grants_the_new_function_to_the_holders_of_the_old(deployment):
    holder, stranger = (f'"A {name} {secrets.token_hex(4)}"' for name in ("holder", "stranger"))
    await workspaces.create(await deployment.db(), "granted")
    event = {**EVENT, "workspace": "granted", "ordering_key": "k"}
    async with connected(deployment) as connection:
        await connection.execute("BEGIN")  # never committed, as roles belong to the whole server
        await connection.execute(
            f"""CREATE ROLE {holder}; CREATE ROLE {stranger}; GRANT USAGE ON SCHEMA pombo TO {holder}, {stranger};
                GRANT EXECUTE ON FUNCTION pombo.record_event TO {holder}; SET ROLE {holder}"""
        )
        with pytest.raises(PomboError, match=r"GRANT EXECUTE ON FUNCTION pombo\.record_event_v2"):
            await record_event(connection, **event)
        await connection.execute("RESET ROLE; DROP FUNCTION pombo.record_event_v2")
        await connection.execute((PACKAGE / "publish/outbox.sql").read_text())
        await connection.execute(f"SET ROLE {holder}")
        assert (await record_event(connection, **event)).startswith("evt_")
        await connection.execute(f"SET CONSTRAINTS ALL IMMEDIATE; SET ROLE {stranger}")
        with pytest.raises(PomboError, match="forbidden"):
            await record_event(connection, **event)
