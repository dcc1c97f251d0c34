"""Retention. Old state is made with old ids and times, as a month without a processor would leave it."""

import asyncio
import contextlib
import secrets
from datetime import timedelta

import asyncpg
import pytest

from pombo import retention
from pombo.accounts.activity import ActivityLog
from pombo.destinations.registry import Destinations
from pombo.errors import UnavailableError
from pombo.kafka.producer import open_producer
from pombo.kafka.records import EventBatch
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.postgres import partitions
from pombo.publish.batcher import send_batch
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.store import search
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from tests.support.stack import Deployment, eventually
from tests.support.streams import EventStream, error_of, ticket_url
from tests.support.tenant import expect


def ago(days):
    return times.now() - timedelta(days)


def aged(days):
    """An event from that many days ago, which subscriptions made until now will get."""
    id = ids.floor_at(ago(days)) + secrets.token_hex(8).upper()
    return Event(id, "a", "api", b"%d" % days, int(times.now().timestamp() * 1e6))


async def days_of(db, table):
    """The ages of the table's partitions, detached ones too, apart from today's and tomorrow's."""
    sql = """SELECT current_date - to_date(right(tablename, 8), 'YYYYMMDD') FROM pg_tables
             WHERE schemaname = 'pombo' AND tablename ~ ('^' || $1 || '_[0-9]{8}$') ORDER BY 1"""
    return [age for (age,) in await db.fetch(sql, table) if age > 1]


@pytest.fixture(scope="module")
async def deployment(servers, tmp_path_factory):
    """No role runs until the last test, so each of the others makes its own passes."""
    variables = {"POMBO_EVENT_RETENTION_DAYS": 7, "POMBO_RETENTION_INTERVAL_SECONDS": 0.2}
    async with Deployment(servers, tmp_path_factory.mktemp("retention"), **variables) as deployment:
        await deployment.migrate()
        yield deployment


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
async def subscription(deployment, db, workspace):
    fields = {"types": ["*"], "delivery": {"mode": "pull"}}
    made = await registry.create(
        db, Cipher(deployment.settings), Destinations(deployment.settings), workspace, fields, 1
    )
    return made.subscription_id


@pytest.fixture
def run_pass(deployment, db):
    return lambda **changes: retention.run_once(db, deployment.settings.model_copy(update=changes))


@pytest.fixture
async def user(deployment):
    """Someone's own connection to the database."""
    connection = await asyncpg.connect(deployment.database_url)
    yield connection
    await connection.close()


async def expired_ids(db, subscription):
    sql = "SELECT event_id FROM pombo.dead_letters WHERE subscription = $1 AND last_error = 'expired'"
    return {row[0] for row in await db.fetch(sql, subscription)}


async def test_events_are_kept_for_ever_unless_a_setting_says_otherwise(db, workspace, run_pass):
    await Store(db).append(workspace, [aged(400), aged(8), aged(7.001), aged(6.999), aged(3)])

    async def listed():
        return len((await search.events(db, workspace, search.EventQuery())).events)

    await run_pass(event_retention_days=None)
    assert await listed() == 5
    await run_pass()
    assert await listed() == 2
    assert set(await days_of(db, "events")) <= {3, 6, 7, 8} and 3 in await days_of(db, "events")


async def test_logs_keys_and_tickets_go_at_their_own_ages(db, workspace, run_pass):
    log = ActivityLog(db)
    for days in (32, 28):
        log.add((aged(days).id, workspace, "key_1", "GET", "/", 200, 1.0))
        await partitions.ATTEMPTS.ensure(db, ago(days).date())
    await log.flush()
    await db.fetch(
        """INSERT INTO pombo.idempotency_keys (claimed_at, account_number, recorded, key, event_id)
           SELECT now() - CASE n WHEN 0 THEN 167 ELSE 169 END * interval '1 hour', 0, false, n, ''
           FROM generate_series(0, 10500) n""",
        timeout_seconds=30,
    )
    await db.fetch(
        """WITH key AS (INSERT INTO pombo.keys VALUES ('key_1', '', 'secret', $1, '', '{}', '{}') RETURNING id)
           INSERT INTO pombo.tickets SELECT int4send(n), id, n, '{}', now() + n * interval '1 hour'
           FROM key, unnest('{-1,1}'::integer[]) n""",
        workspace,
    )
    await run_pass()
    assert await days_of(db, "activity") == await days_of(db, "attempts") == [28]
    assert await db.value("SELECT array_agg(key) FROM pombo.idempotency_keys") == ["0"]
    assert await db.value("SELECT array_agg(seat) FROM pombo.tickets") == ["1"]


async def test_passes_may_overlap_each_other_and_late_events(db, workspace, subscription, run_pass):
    events = [aged(10 + n % 8) for n in range(40)]

    async def store_late():
        for event in events:
            await Store(db).append(workspace, [event])

    async def keep_passing():
        while not storing.done():
            with contextlib.suppress(UnavailableError):
                await run_pass()

    storing = asyncio.create_task(store_late())
    await asyncio.gather(storing, *(keep_passing() for _ in range(3)))
    await run_pass()
    await run_pass()
    assert await expired_ids(db, subscription) == {event.id for event in events}
    assert max(await days_of(db, "events"), default=0) <= 8


async def test_a_long_query_postpones_one_drop_and_blocks_no_write(
    db, workspace, subscription, user, run_pass
):
    await partitions.EVENTS.ensure(db, ago(20).date())
    await partitions.ATTEMPTS.ensure(db, ago(40).date())
    await partitions.ACTIVITY.ensure(db, ago(40).date())
    async with user.transaction():
        await user.execute("SELECT FROM pombo.attempts")
        passing = asyncio.create_task(run_pass())
        await eventually(lambda: db.value("SELECT bool_or(inhdetachpending) FROM pg_inherits"))
        await Store(db).append(workspace, [fresh := aged(0)])
        await ledger.lease(db, subscription, 1, 30)
        assert await ledger.ack(db, subscription, [Handles([fresh.id])]) == [1]  # writes an attempt
        assert 40 in await days_of(db, "attempts")
        with pytest.raises(UnavailableError):
            await passing
        assert 20 not in await days_of(db, "events") and 40 not in await days_of(db, "activity")
    await run_pass()
    assert 40 not in await days_of(db, "attempts")


@pytest.mark.parametrize("detached", ["half", "wholly"])
async def test_an_interrupted_drop_loses_no_late_event(db, workspace, subscription, user, run_pass, detached):
    before, after = aged(50), aged(50)
    await Store(db).append(workspace, [before])
    detach = f"ALTER TABLE pombo.events DETACH PARTITION pombo.events_{ids.time_of(before.id):%Y%m%d}"
    if detached == "wholly":
        await db.fetch(detach)
        await run_pass()
    else:
        async with user.transaction(), db.connection() as connection:
            await user.execute("SELECT FROM pombo.events")
            await connection.execute("SET lock_timeout = '100ms'")
            with pytest.raises(asyncpg.LockNotAvailableError):
                await connection.execute(detach + " CONCURRENTLY")
            await connection.execute("RESET lock_timeout")
    await asyncio.wait_for(Store(db).append(workspace, [after]), 30)
    await run_pass()
    assert await expired_ids(db, subscription) == {before.id, after.id}
    assert 50 not in await days_of(db, "events")


async def test_two_processors_catch_up_after_a_month_with_everything_off(deployment, db):
    await deployment.start("api")
    tenant = await deployment.new_tenant()
    subscription, url = await tenant.subscribe(), await ticket_url(tenant)
    async with EventStream.open(tenant, url) as stream:
        old_position = stream.last_event_id

    # What was left: stored events, one of them dead, a key, logs, an event in Kafka, and no partition for today.
    dead, pending, unstored = aged(33), aged(32), aged(31.5)
    await Store(db).append(tenant.workspace, [dead])
    await retention.run_once(db, deployment.settings)
    await db.fetch("UPDATE pombo.dead_letters SET dead_at = $1", ago(32))
    await Store(db).append(tenant.workspace, [pending])
    async with open_producer(deployment.settings) as producer:
        await send_batch(producer, EventBatch(tenant.workspace, [unstored]))
    await db.fetch("SELECT pombo.claim_keys($1, '{k}', $2, '1 day')", tenant.workspace, [pending.id])
    await db.fetch("UPDATE pombo.idempotency_keys SET claimed_at = $1", ago(32))
    for table in (partitions.EVENTS, partitions.ATTEMPTS, partitions.ACTIVITY):
        await table.ensure(db, ago(33).date())
        await db.fetch(f"DROP TABLE IF EXISTS pombo.{table.table}_{ago(0):%Y%m%d}")

    processors = await asyncio.gather(*(deployment.start("process", "store", "upkeep") for _ in range(2)))
    fresh = await tenant.publish(idempotency_key="k")
    await tenant.stats_reach(published=4, depth=1, dlq_inflow=3)

    async def has_caught_up():
        for table in ("events", "attempts", "activity"):
            assert max(await days_of(db, table), default=0) < 31
        return len(await tenant.dead()) == 2

    await eventually(has_caught_up)
    letters = {letter["event_id"][4:]: letter["last_error"] for letter in await tenant.dead()}
    assert letters == {pending.id: "expired", unstored.id: "expired"}
    assert [event["event_id"] for event in expect(await tenant.http.get("/events"), 200)["events"]] == [fresh]
    assert error_of(await tenant.http.get(f"/events/evt_{pending.id}")) == (404, "event_not_found")
    for position in (old_position, f"evt_{pending.id}"):
        async with EventStream.open(tenant, url, position) as stream:
            assert stream.blocks[0]["event"] == "reset"

    expect(await tenant.http.post(f"/dead/evt_{pending.id}/replay"), 202)
    messages = await tenant.receive(subscription, 2)
    assert [(each["event_id"], each["data"]) for each in messages] == [
        (fresh, None),
        (f"evt_{pending.id}", 32),
    ]
    assert await tenant.ack(subscription, messages) == 2
    assert all(processor.running for processor in processors)
