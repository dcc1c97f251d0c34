"""The store leases new deliveries to a worker that has offered to start them."""

import time

import pytest

from pombo.destinations.registry import Destinations
from pombo.kafka.records import EventBatch, Record, encode_record
from pombo.model import ids
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.queue.messages import Attempt, Offer
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from pombo_processors.consumer.stage import Services
from pombo_processors.store import StoreStage


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
async def hooks(deployment, db, workspace, receiver):
    cipher, destinations = Cipher(deployment.settings), Destinations(deployment.settings)
    fields = {"types": ["*"], "delivery": {"mode": "webhook", "url": receiver.url}}
    return [
        (await registry.create(db, cipher, destinations, workspace, fields, 2)).subscription_id
        for _ in range(2)
    ]


def new_events(count):
    return [Event(id, "a", "test", '"é"'.encode(), time.time_ns() // 1000) for id in ids.mint(count)]


async def counts(db, hook):
    return tuple(
        await db.row("SELECT depth, attempts, completed FROM pombo.queues WHERE subscription = $1", hook)
    )


async def test_an_offer_gets_what_a_lease_would_have(db, workspace, hooks):
    offering, other = hooks
    _, queued = await Store(db).append(
        workspace, new_events(250), lambda id, _: id == offering and Offer(0, 30)
    )

    handed = {each.subscription: each.leased for each in queued}
    leased = (await ledger.lease(db, other, 250, 30)).messages
    assert handed[other] == []
    assert [(m.id, m.count, m.envelope) for m in handed[offering]] == [(m.id, 1, m.envelope) for m in leased]
    assert (await ledger.lease(db, offering, 250, 30)).messages == []

    await ledger.settle(db, offering, [Attempt(each, 0) for each in handed[offering]], [None] * 250)
    assert await counts(db, offering) == (0, 250, 250)


async def test_what_a_dead_worker_took_returns_when_its_lease_ends(db, workspace, hooks):
    await Store(db).append(workspace, new_events(3), lambda *_: Offer(0, 1e-6))

    assert [each.count for each in (await ledger.lease(db, hooks[0], 10, 30)).messages] == [2, 2, 2]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE pombo.queues SET paused = true WHERE workspace = $1",
        "UPDATE pombo.queues SET revision = 1 WHERE workspace = $1",
        "UPDATE pombo.workspaces SET disabled = true WHERE id = $1",
    ],
    ids=["paused", "patched", "disabled"],
)
async def test_an_offer_that_no_longer_holds_is_not_taken(db, workspace, hooks, change):
    await db.fetch(change, workspace)

    _, queued = await Store(db).append(workspace, new_events(3), lambda *_: Offer(0, 30))

    assert sorted(queued) == [(hook, None, [], None) for hook in sorted(hooks)]
    assert await counts(db, hooks[0]) == (3, 0, 0)


async def test_what_a_worker_can_no_longer_start_goes_back_uncounted(deployment, db, workspace, hooks):
    class Closing:
        def offer(self, subscription, count):
            return Offer(0, 30)

        def take(self, queued, asked_at):
            return False

    stage = StoreStage(Services(deployment.settings, db, None, None), Closing())
    await stage.apply([Record("intake", 0, 0, None, encode_record(EventBatch(workspace, new_events(3))))])

    assert await counts(db, hooks[0]) == (3, 0, 0)
    assert [each.count for each in (await ledger.lease(db, hooks[0], 10, 30)).messages] == [1, 1, 1]
