"""The ledger's operations read only the rows that they need, and take turns without losing any."""

import asyncio
import itertools
import time
from functools import partial

import pytest

from pombo.destinations.registry import Destinations
from pombo.model import ids
from pombo.model.events import Event
from pombo.postgres import partitions
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.runtime.tasks import retry_forever
from pombo.store.writer import Store
from pombo.subscriptions import registry

BACKLOG = 5000
MINT = ids._Mint()
ROWS_READ = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'pombo.backlog'::regclass"""


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
async def subscription(deployment, db, workspace):
    """Ordered, which gives each delivery a row of its own."""
    fields = {"types": ["*"], "delivery": {"mode": "pull", "ordered": True}}
    return (
        await registry.create(db, None, Destinations(deployment.settings), workspace, fields, 1)
    ).subscription_id


def new_events(count, start=0, keys=50):
    now_us = time.time_ns() // 1000
    return [
        Event(
            MINT.at(now_us // 1000 - 600_000 + 32 * n, 1)[0],
            "a",
            "t",
            b"1",
            now_us,
            ordering_key=str(n % keys),
        )
        for n in range(start, start + count)
    ]


async def test_plans_made_for_an_empty_queue_read_little_of_a_long_one(db, workspace, subscription):
    async def rows_read_by_a_round(connection):
        async with connection.transaction():
            before = await connection.fetchval(ROWS_READ)
            for operation in (
                "extend($1, $2, NULL, 30)",
                "release($1, $2, NULL)",
                "nack($1, $2, NULL, 0)",
                "ack($1, $2, NULL)",
            ):
                leased = await connection.fetchval(
                    "SELECT event_ids FROM pombo.lease($1, NULL, 1, 0, 30, 1, false)", subscription
                )
                await connection.execute(f"SELECT pombo.{operation}", subscription, leased.split())
            return await connection.fetchval(ROWS_READ) - before

    await partitions.ATTEMPTS.ensure_today(db)
    await Store(db).append(workspace, new_events(3))
    await db.fetch("ANALYZE pombo.backlog")
    async with db.connection(120) as connection:
        await rows_read_by_a_round(connection)
        for start in range(3, BACKLOG, 1000):
            await Store(db).append(workspace, new_events(1000, start))

        assert 0 < await rows_read_by_a_round(connection) < 100


async def test_consumers_beside_the_store_get_each_event_once_and_in_its_keys_order(
    db, workspace, subscription
):
    events, done = new_events(400, keys=5), []

    async def store():
        for start in range(0, len(events), 20):
            await retry_forever(partial(Store(db).append, workspace, events[start : start + 20]))

    async def consume(number):
        for turn in itertools.count(number):
            if len(done) == len(events):
                return
            messages = (await ledger.lease(db, subscription, 2, 300)).messages
            handles = Handles.of_receipts([each.receipt for each in messages])
            if not messages:
                await asyncio.sleep(0.005)
            elif turn % 5 == 0:
                assert await ledger.nack(db, subscription, handles, 0) == len(messages)
            elif turn % 7 == 0:
                assert await ledger.release(db, subscription, handles) == len(messages)
            else:
                done.extend(handles.ids)
                assert await ledger.ack(db, subscription, [handles]) == [len(messages)]

    await asyncio.wait_for(asyncio.gather(store(), *map(consume, range(4))), 120)

    for key in range(5):
        its_own = [each.id for each in events[key::5]]
        assert [id for id in done if id in its_own] == its_own
    figures = await db.row("SELECT depth, completed FROM pombo.queues WHERE subscription = $1", subscription)
    assert tuple(figures) == (0, 400)
