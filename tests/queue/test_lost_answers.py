"""Postgres commits, and its answer never comes. Nothing that was not tried may use an attempt."""

import asyncio
import time

import pytest

from pombo.destinations.registry import Destinations
from pombo.errors import UnavailableError
from pombo.model import ids
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.queue.messages import Attempt, Handles, Offer
from pombo.store import history
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from tests.support.stack import eventually


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
def subscribe(deployment, db, workspace, receiver):
    async def subscribe(mode, max_attempts=1):
        delivery = {"mode": mode, "retry": {"max_attempts": max_attempts}}
        fields = {"types": ["*"], "delivery": delivery | ({"url": receiver.url} if mode == "webhook" else {})}
        keys = Cipher(deployment.settings), Destinations(deployment.settings)
        return (await registry.create(db, *keys, workspace, fields, 5)).subscription_id

    return subscribe


@pytest.fixture
def lose_answer(db, monkeypatch):
    """Of the next statement that calls this function and commits: it times out as on a silent network."""

    def lose(function):
        async def fetch(sql, *args, **options):
            async with db.connection(**options) as connection:
                rows = await connection.fetch(sql, *args)
                if f"pombo.{function}(" in sql:
                    monkeypatch.undo()
                    raise TimeoutError
                return rows

        monkeypatch.setattr(db, "fetch", fetch)

    return lose


def new_events(count):
    return [Event(id, "a", "test", b"1", time.time_ns() // 1000) for id in ids.mint(count)]


async def leased_counts(db, subscription):
    return [each.count for each in (await ledger.lease(db, subscription, 10, 300)).messages]


async def test_what_the_store_leased_under_an_offer_is_released(db, workspace, subscribe, lose_answer):
    hook = await subscribe("webhook")
    lose_answer("store")

    with pytest.raises(UnavailableError):
        await Store(db).append(workspace, new_events(3), lambda *_: Offer(0, 300))

    assert await eventually(lambda: leased_counts(db, hook)) == [1, 1, 1]


@pytest.mark.parametrize("mode", ["webhook", "pull"])
async def test_a_lost_lease_is_released_and_no_other(db, workspace, subscribe, lose_answer, mode):
    subscription = await subscribe(mode)
    await Store(db).append(workspace, new_events(3))
    [held] = (await ledger.lease(db, subscription, 1, 300)).messages
    lose_answer("lease")

    with pytest.raises(UnavailableError):
        await ledger.lease(db, subscription, 10, 300)

    assert await eventually(lambda: leased_counts(db, subscription)) == [1, 1]
    assert await ledger.extend(db, subscription, Handles.of_receipts([held.receipt]), 300) == 1


async def test_a_release_that_an_outage_held_up_takes_back_the_dead_letters(db, workspace, subscribe):
    hook = await subscribe("webhook")
    await Store(db).append(workspace, new_events(3))
    sent, *unstarted = (await ledger.lease(db, hook, 3, 1e-6)).messages
    await ledger.promote_due(db, hook)

    await ledger.release_unstarted(db, hook, unstarted)

    assert await leased_counts(db, hook) == [1, 1]
    assert await db.value(
        "SELECT array_agg(event_id) FROM pombo.dead_letters WHERE subscription = $1", hook
    ) == [sent.id]


@pytest.mark.parametrize("error", [None, "webhook_timeout"])
async def test_a_repeated_settle_logs_its_attempts_once(db, workspace, subscribe, error):
    hook = await subscribe("webhook", max_attempts=5)
    await Store(db).append(workspace, new_events(2))
    messages = (await ledger.lease(db, hook, 2, 300)).messages
    attempts = [Attempt(each, int(time.time() * 1000), error=error) for each in messages]

    await asyncio.gather(*(ledger.settle(db, hook, attempts, [error and 300] * 2) for _ in range(2)))

    for message in messages:
        [delivery] = (await history.event(db, workspace, message.id, 1)).deliveries
        assert [each.error for each in delivery.attempts] == [error]


async def test_a_result_that_comes_after_its_lease_is_still_logged(db, workspace, subscribe):
    hook = await subscribe("webhook", max_attempts=5)
    await Store(db).append(workspace, new_events(1))
    [late] = (await ledger.lease(db, hook, 1, 1e-6)).messages
    assert await leased_counts(db, hook) == [2]

    await ledger.settle(db, hook, [Attempt(late, late.lease // 1000, status=200)], [None])

    [delivery] = (await history.event(db, workspace, late.id, 1)).deliveries
    assert sorted(each.error or "" for each in delivery.attempts) == ["", "lease_expired"]


async def test_a_released_retry_is_not_counted(db, workspace, subscribe):
    subscription = await subscribe("pull", max_attempts=2)
    await Store(db).append(workspace, events := new_events(1))
    handles = Handles([events[0].id])
    await leased_counts(db, subscription)
    await ledger.nack(db, subscription, handles, 0)
    await leased_counts(db, subscription)

    assert [await ledger.release(db, subscription, handles) for _ in range(2)] == [1, 0]

    counts = await db.row("SELECT attempts, retries FROM pombo.queues WHERE subscription = $1", subscription)
    assert tuple(counts) == (1, 0)
    assert await leased_counts(db, subscription) == [2]
