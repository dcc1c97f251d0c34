"""Indexes reach the days that were stored before them, without stopping writers."""

import asyncio

import asyncpg
import pytest

from pombo import migrate
from pombo.accounts import workspaces
from pombo.model import ids
from pombo.postgres import indexes, partitions
from pombo.store import search
from pombo.store.writer import Store
from tests.support.search import aged_event
from tests.support.stack import eventually
from tests.upgrade import schema

COUNTS = """SELECT count(*) FILTER (WHERE indisvalid) || ' of ' || count(*) FROM pg_index JOIN pg_class c ON c.oid = indrelid
            WHERE relname ~ '^events(_[0-9]{8})?$' GROUP BY relname"""
BUILDING = "SELECT count(*) FROM pg_stat_progress_create_index WHERE datname = current_database() AND phase LIKE 'waiting for old%'"


async def test_an_interrupted_build_goes_on_and_covers_new_and_detached_days(new_deployment, monkeypatch):
    deployment = await new_deployment()
    with monkeypatch.context() as patch:
        patch.setattr(indexes, "INDEXES", ())
        await deployment.migrate()
    db = await deployment.db()
    await workspaces.create(db, "w")
    events = [aged_event(86_400 * age, ordering_key="k") for age in (3, 2, 1)]
    await Store(db).append("w", events)
    detached = f"pombo.events_{ids.time_of(events[0].id):%Y%m%d}"
    await db.fetch(f"ALTER TABLE pombo.events DETACH PARTITION {detached}")

    async with schema.connected(deployment) as reader, reader.transaction(isolation="repeatable_read"):
        await reader.execute("SELECT 1")
        migrating = asyncio.create_task(migrate._migrate_database(deployment.settings))
        await eventually(lambda: db.value(BUILDING))
        events += [aged_event(86_400 * age, ordering_key="k") for age in (1, 0)]
        await Store(db).append("w", events[3:])
        await db.fetch(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_progress_create_index WHERE datname = current_database()"
        )
        with pytest.raises((asyncpg.InterfaceError, migrate.SetupError)):
            await migrating
    await asyncio.gather(deployment.migrate(), deployment.migrate())

    assert await schema.query(deployment, COUNTS) == ["8 of 8"] * 5
    await partitions.EVENTS.ensure_ids(db, [events[0].id])
    assert await schema.query(deployment, COUNTS) == ["8 of 8"] * 5
    assert len((await search.events(db, "w", search.EventQuery(ordering_key="k"))).events) == 5
