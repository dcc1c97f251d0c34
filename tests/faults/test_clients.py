"""The clients of Kafka and Postgres, in the states that an outage leaves them in."""

import asyncio
import contextlib

import pytest

from pombo import publish_event
from pombo.accounts.workspaces import create
from pombo.errors import UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import open_producer
from pombo.model.events import Event
from pombo.model.ids import mint
from pombo.postgres.pool import connect_once
from pombo.store.tap import Tap
from pombo.store.writer import Store
from tests.support.stack import eventually


async def test_a_producer_whose_brokers_are_all_gone_starts_from_its_settings_again(deployment):
    async def is_written():
        with contextlib.suppress(UnavailableError):
            await producer.send(topics.RETRIES, b"key", b"value")
            return True

    async with open_producer(deployment.settings) as producer:
        assert await is_written()
        producer._client.client.cluster._brokers.clear()
        assert not await producer.is_up()
        await eventually(producer.is_up)
        assert await is_written()


async def test_events_are_not_announced_again_while_postgres_refuses_their_cursor(deployment):
    db = await deployment.db()
    await create(db, "shop")
    written, _ = await Store(db).append("shop", [Event(mint(1)[0], "paid", "test", b"1", 0)])
    stored = {"shop": [written]}
    await db.fetch(
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE read_only_sql_transaction; END $$"""
    )
    await db.fetch("CREATE TRIGGER refuse BEFORE UPDATE ON pombo.heads EXECUTE FUNCTION refuse()")
    async with open_producer(deployment.settings) as producer:
        announcer = Tap(db, producer)
        for _ in range(2):
            with pytest.raises(UnavailableError):
                await announcer.publish(stored)
        await db.fetch("DROP TRIGGER refuse ON pombo.heads")
        await announcer.publish(stored)
    assert len(await deployment.read_topic("events", count=1)) == 1


async def test_a_client_that_stops_reading_a_result_loses_its_locks(deployment):
    db, frozen = await deployment.db(), await connect_once(deployment.database_url)
    assert await frozen.fetchval("SHOW tcp_user_timeout") == "8000"
    await frozen.execute("SET tcp_user_timeout = 500")
    statement = await frozen.prepare("SELECT pg_advisory_xact_lock(7), repeat('x', 50000000)")
    frozen._transport.pause_reading()
    reading = asyncio.create_task(statement.fetch())

    async def is_locked():
        return await db.value("SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND objid = 7")

    async def is_free():
        return not await is_locked()

    try:
        await eventually(is_locked, interval=0.01)
        await eventually(is_free)
    finally:
        frozen.terminate()
        await asyncio.gather(reading, return_exceptions=True)


async def test_a_client_that_vanishes_after_preparing_a_statement_loses_its_locks(pombo, tenant, pool):
    """Postgres then counts the session as active, not as idle in its transaction."""
    vanished = await connect_once(pombo.database_url)
    try:
        await vanished.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('pombo.outbox'))")
        await vanished.prepare("SELECT 1")
        state = "SELECT state FROM pg_stat_activity WHERE pid = $1"
        assert await pool.fetchval(state, vanished.get_server_pid()) == "active"

        await publish_event(pool, workspace=tenant.workspace, type="t", data=None, source="api")
        await tenant.stats_reach(published=1)
        assert vanished.is_closed()
    finally:
        vanished.terminate()
