"""An overloaded Postgres is not an absent one."""

import asyncio
import contextlib
import time

import pytest

from pombo.errors import BusyError, TooSlowError
from pombo.kafka.records import EventBatch, Record, encode_record
from pombo.model import ids
from pombo.model.events import Event
from pombo.postgres.pool import open_database
from pombo.store import reader, writer
from pombo_processors.consumer.stage import Services
from pombo_processors.store import StoreStage


@pytest.fixture
async def db(deployment):
    async with open_database(deployment.settings) as db:
        yield db


@contextlib.asynccontextmanager
async def every_connection(deployment, db):
    """Holds them all, and gives their sessions' ids."""
    async with contextlib.AsyncExitStack() as held:
        size = deployment.settings.database_pool_size
        connections = [await held.enter_async_context(db.connection(60)) for _ in range(size)]
        yield {each.get_server_pid() for each in connections}


async def test_a_wait_for_the_pool_that_times_out_drops_no_connection(deployment, db):
    async with every_connection(deployment, db) as before:
        with pytest.raises(BusyError, match="in use"):
            await db.value("SELECT 1", timeout_seconds=0.6)

    async with every_connection(deployment, db) as after:
        assert after == before


async def test_a_statement_that_had_little_time_left_drops_only_its_own_connection(deployment, db):
    async with every_connection(deployment, db) as before:
        late = asyncio.create_task(db.value("SELECT pg_sleep(30)", timeout_seconds=2))
        await asyncio.sleep(1)
    with pytest.raises(BusyError):
        await late

    async with every_connection(deployment, db) as after:
        assert len(before - after) <= 1


async def test_the_server_ends_a_slow_statement_and_the_connection_lives(db):
    session = await db.value("SELECT pg_backend_pid()")

    with pytest.raises(TooSlowError):
        await db.fetch("CREATE TABLE slow AS SELECT pg_sleep(30)::text", timeout_seconds=2)

    state = "SELECT pg_backend_pid(), to_regclass('slow'), current_setting('statement_timeout')"
    assert tuple(await db.row(state)) == (session, None, "3500ms")


async def test_a_batch_that_is_too_slow_to_store_is_stored_in_parts(deployment, db, workspace, monkeypatch):
    class NoWorkers:
        def offer(self, subscription, count):
            return None

    monkeypatch.setattr(writer, "TIMEOUT_SECONDS", 1.5)
    await db.fetch("ALTER TABLE pombo.events ADD CHECK (pg_sleep(0.3) IS NOT NULL) NOT VALID")
    events = [Event(id, "a", "test", b"1", time.time_ns() // 1000) for id in ids.mint(4)]
    record = Record("intake", 0, 0, None, encode_record(EventBatch(workspace, events)))

    stage = StoreStage(Services(deployment.settings, db, None, None), NoWorkers())
    await asyncio.wait_for(stage.apply([record]), 60)

    assert [each.id for _, each in await reader.read_after(db, workspace, 0, 10)] == [
        each.id for each in events
    ]
