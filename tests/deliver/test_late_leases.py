"""A lease whose answer comes late may have been overtaken by a pause, a patch or a delete."""

import asyncio
import contextlib
import time

import pytest

from pombo.destinations.registry import Destinations
from pombo.kafka.producer import open_producer
from pombo.model import ids
from pombo.model.events import Event
from pombo.queue import ledger, many, starts
from pombo.runtime.tasks import background
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from pombo_processors.consumer.stage import Services
from pombo_processors.deliver.stage import DeliverStage
from pombo_processors.wakeups import Wakeups
from tests.support.stack import eventually

COUNT = 32


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
def keys(deployment):
    return Cipher(deployment.settings), Destinations(deployment.settings)


@pytest.fixture
async def hook(db, keys, workspace, receiver):
    delivery = {"mode": "webhook", "url": receiver.url, "retry": {"max_attempts": 1}}
    made = await registry.create(db, *keys, workspace, {"types": ["*"], "delivery": delivery}, 1)
    await Store(db).append(
        workspace, [Event(id, "a", "t", b"1", time.time_ns() // 1000) for id in ids.mint(COUNT)]
    )
    return made.subscription_id


@contextlib.asynccontextmanager
async def delivering(deployment, db, *hooks, workspace=None):
    async with open_producer(deployment.settings) as producer:
        stage = DeliverStage(Services(deployment.settings, db, producer, None), Wakeups(producer), 1)
        stage.assigned({("deliveries", 0)})
        async with background(stage.run()):
            for hook in hooks:
                stage.wake(hook, workspace)
            yield stage
            await stage.finish()


@pytest.mark.parametrize("change", ["pause", "patch", "delete"])
async def test_nothing_starts_under_a_lease_that_is_answered_after_a_change(
    deployment, db, keys, workspace, hook, receiver, new_receiver, monkeypatch, change
):
    moved_to, lease, changed = await new_receiver(), ledger.lease, asyncio.Event()

    async def answered_late(*arguments, **options):
        leased = await lease(*arguments, **options)
        if leased.messages and not changed.is_set():
            if change == "pause":
                await registry.set_paused(db, workspace, hook, True)
            elif change == "patch":
                await registry.patch(db, *keys, workspace, hook, {"delivery": {"url": moved_to.url}})
            else:
                await registry.delete(db, workspace, hook)
            changed.set()
        return leased

    monkeypatch.setattr(ledger, "lease", answered_late)
    async with delivering(deployment, db, hook):
        await eventually(changed.is_set)
        if change == "patch":
            await moved_to.wait_for(COUNT)

    assert receiver.requests == []
    counts = await db.row("SELECT depth, attempts FROM pombo.queues WHERE subscription = $1", hook)
    assert (counts and tuple(counts)) == {"pause": (COUNT, 0), "patch": (0, COUNT), "delete": None}[change]


@pytest.mark.parametrize("late_seconds", [starts.START_SECONDS, starts.RENEWABLE_SECONDS])
async def test_a_dispatchers_late_lease_is_renewed_or_released_and_needs_no_worker(
    deployment, db, keys, workspace, receiver, monkeypatch, late_seconds
):
    spec = {"types": ["*"], "delivery": {"mode": "webhook", "url": receiver.url}}
    names = [f"c{number}" for number in range(5)]
    paused, *hooks = [
        (await registry.create(db, *keys, workspace, spec | {"customer": name}, 1)).subscription_id
        for name in names
    ]
    now_us = time.time_ns() // 1000
    events = [
        Event(id, "a", "t", b"1", now_us, customer=name) for id, name in zip(ids.mint(5), names, strict=True)
    ]
    await Store(db).append(workspace, events)
    lease, leased = many.lease, []

    async def answered_late(db, its_workspace, *arguments):
        token, rows = await lease(db, its_workspace, *arguments)
        if its_workspace == workspace:
            leased.extend(row["id"] for row in rows if row["id"])
            if rows and len(leased) == len(events):
                pausing = registry.set_paused(db, workspace, paused, True)
                await asyncio.gather(pausing, asyncio.sleep(late_seconds))
        return token, rows

    monkeypatch.setattr(many, "lease", answered_late)
    async with delivering(deployment, db, paused, *hooks, workspace=workspace) as stage:
        await receiver.wait_for(len(hooks))
        assert not stage._supervisor.workers.keys() & hooks

    assert sorted(each.json()["customer"] for each in receiver.requests) == names[1:]
    assert len(leased) == len(events) + len(hooks) * (late_seconds == starts.RENEWABLE_SECONDS)
    counts = await db.fetch(
        "SELECT depth, attempts FROM pombo.queues WHERE workspace = $1 ORDER BY customer", workspace
    )
    assert list(map(tuple, counts)) == [(1, 0)] + [(0, 1)] * len(hooks)
