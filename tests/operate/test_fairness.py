"""Whatever holds up one workspace, another's events arrive: also from the same partition of `intake`."""

import asyncio
import contextlib
import signal

import asyncpg
import psutil
import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pombo.kafka import connection
from pombo.model import ids
from pombo.model.events import Event
from pombo.postgres import outbox
from pombo.store.writer import Store
from pombo_processors.consumer import key_queues
from tests.support.prometheus import scrape
from tests.support.stack import Deployment, eventually
from tests.support.tenant import expect

COSTLY = 'event.data.exists(x, string(x).matches("^a") || string(x).matches("^b")) || event.data[0] == {}'


@pytest.fixture(scope="module")
async def pombo(servers, tmp_path_factory):
    async with Deployment(servers, tmp_path_factory.mktemp("fair"), POMBO_TOPIC_PARTITIONS=1) as deployment:
        await deployment.start_all("api", "process")
        yield deployment


@pytest.fixture
async def db(pombo):
    return await pombo.db()


@pytest.fixture
async def heavy(new_tenant):
    return await new_tenant()


@pytest.fixture
async def quiet_one_is_served(tenant, receiver):
    await tenant.subscribe(url=receiver.url, filter="event.data == 1")

    async def check():
        id = await tenant.publish(data=1, idempotency_key=ids.new_id("key"))
        await eventually(lambda: id in receiver.event_ids)
        await tenant.stats_reach(intake_lag_seconds=0, depth=0)

    return check


@contextlib.asynccontextmanager
async def locked(pombo, tenant):
    holder = await asyncpg.connect(pombo.database_url)
    try:
        await holder.execute("BEGIN")
        await holder.execute(
            "SELECT FROM pombo.heads WHERE workspace = $1 FOR NO KEY UPDATE", tenant.workspace
        )
        yield
    finally:
        await holder.close()


async def stored_ids(pombo, tenant):
    sql = "SELECT array_agg('evt_' || id ORDER BY seq) FROM pombo.events WHERE account_id = $1"
    return await (await pombo.db()).value(sql, tenant.workspace)


async def test_a_locked_workspace_with_more_than_fits_in_memory_holds_up_only_itself(
    pombo, heavy, tenant, quiet_one_is_served
):
    async with locked(pombo, heavy):
        count = key_queues.MAX_BYTES * 3 // 4 // 16_000
        published = await heavy.publish_all([{"type": "t", "data": "x" * 16_000}] * count)
        await quiet_one_is_served()
        lags = (await scrape(pombo.url)).by("pombo_workspace_lag_seconds", "workspace")
        assert lags[heavy.workspace] > 0 == lags[tenant.workspace]

        # The next owner starts at the heavy one's first record, and knows that the quiet one's are finished.
        await pombo.role("process").restart()
        await quiet_one_is_served()
        assert (await heavy.stats())["published"] == 0

    await heavy.stats_reach(published=count, intake_lag_seconds=0)
    assert await stored_ids(pombo, heavy) == published
    mark = tenant.workspace.encode()
    assert len(await pombo.read_topic("events", where=lambda record: mark in record.value)) == 2


async def test_a_rewind_does_not_wait_for_a_neighbour(pombo, heavy, tenant):
    async with locked(pombo, heavy):
        await heavy.publish()
        id = await tenant.publish()
        subscription = await tenant.subscribe()
        expect(
            await tenant.http.post(
                tenant.path(subscription) + "/rewind", json={"since": "2020-01-01T00:00:00Z"}
            ),
            202,
        )
        assert [each["event_id"] for each in await tenant.receive(subscription)] == [id]


async def test_calls_that_wait_for_a_lock_leave_connections_for_the_others(
    pombo, db, heavy, quiet_one_is_served
):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    share = pombo.settings.database_pool_size // 2

    async def has_its_share():
        return await db.value(waiting) == share

    async with locked(pombo, heavy):
        body = {"types": ["*"], "delivery": {"mode": "pull"}}
        calls = asyncio.gather(*(heavy.http.post("/subscriptions", json=body) for _ in range(30)))
        await eventually(has_its_share)
        await quiet_one_is_served()
        assert await db.value(waiting) <= share
    await calls


def filter_processes(pombo):
    return {each.nice(): each for each in psutil.Process(pombo.role("process").pid).children()}


async def test_a_costly_filter_that_never_ends_holds_up_no_cheap_one(pombo, heavy, quiet_one_is_served):
    subscription = await heavy.subscribe(filter=COSTLY.format(1))
    first = await heavy.publish(data=[1] * 4000)
    await heavy.stats_reach(published=1)
    children = filter_processes(pombo)
    slow = children[max(children)]

    slow.send_signal(signal.SIGSTOP)
    try:
        _, second = await heavy.publish_all([{"type": "t", "data": [n] * 4000} for n in (2, 1)])
        await quiet_one_is_served()
        assert (await heavy.stats())["published"] == 1
    finally:
        slow.kill()

    assert [each["event_id"] for each in await heavy.receive(subscription, 2)] == [first, second]


async def test_deleting_costly_filters_ends_their_work(heavy):
    costly = [await heavy.subscribe(filter=COSTLY.format(n)) for n in range(10)]
    await heavy.publish_all([{"type": "t", "data": [1] * 8000}] * 300)  # minutes of filters

    async def has_begun():
        return 0 < (await heavy.stats())["published"] < 100

    await eventually(has_begun)
    for subscription in costly:
        expect(await heavy.http.delete(heavy.path(subscription)), 204)
    await heavy.stats_reach(published=300)


async def test_only_a_change_of_types_or_filter_routes_again(db, tenant):
    subscription, versions = await tenant.subscribe(), []
    for change in {"name": "a"}, {"delivery": {"lease_seconds": 9}}, {"types": ["a"]}, {"filter": "true"}:
        expect(await tenant.http.patch(tenant.path(subscription), json=change), 200)
        versions.append(
            await db.value("SELECT routing_version FROM pombo.heads WHERE workspace = $1", tenant.workspace)
        )
    assert versions == [1, 1, 2, 3]


async def test_a_statement_takes_a_bounded_number_of_ordered_deliveries(db, heavy):
    for _ in range(10):
        await heavy.subscribe("ordered", ordered=True)
    sizes = {}
    for type in ("ordered", "other"):
        events = [Event(id, type, "test", b"1", 2**52, ordering_key=id) for id in ids.mint(1000)]
        stored, _ = await Store(db).append(heavy.workspace, events)
        assert stored.events + stored.left == events
        sizes[type] = len(stored.events)
    assert sizes == {"ordered": 400, "other": 1000}


async def test_storing_goes_on_while_the_public_topic_refuses(pombo, heavy):
    async def limit_records(size_bytes):
        async with connection.admin(pombo.settings) as admin:
            config = {"max.message.bytes": size_bytes}
            await admin.alter_configs(
                [ConfigResource(ConfigResourceType.TOPIC, pombo.topic("events"), config)]
            )

    await limit_records(100)
    published = await heavy.publish_all([{"type": "t", "data": "x" * 16_000}] * 1000)
    await heavy.stats_reach(published=1000)
    assert (await heavy.stats())["intake_lag_seconds"] > 0

    await limit_records(8_000_000)
    mark = heavy.workspace.encode()
    records = await pombo.read_topic("events", where=lambda record: mark in record.value[:300], count=1000)
    assert list(dict.fromkeys(each.key.decode() for each in records)) == published


async def test_a_recorded_event_does_not_wait_behind_another_workspaces(new_deployment):
    async def send(rows):
        batches.append([(row["workspace"], row["data"]) for row in rows])

    await (deployment := await new_deployment()).migrate()
    db, batches = await deployment.db(), []
    for workspace, count in ("heavy", 1000), ("quiet", 2):
        await db.fetch(
            """INSERT INTO pombo.outbox (workspace, id, type, source, data)
               SELECT $1, pombo.new_ulid(), 't', 'test', to_json(n) FROM generate_series(1, $2) n""",
            workspace,
            count,
        )

    while await outbox.drain(db, "pombo.outbox", "workspace, data", send):
        pass

    assert batches[0][-2:] == [("quiet", "1"), ("quiet", "2")]
    assert [int(n) for batch in batches for name, n in batch if name == "heavy"] == list(range(1, 1001))
