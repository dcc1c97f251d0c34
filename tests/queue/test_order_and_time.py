"""Who goes first, where time, pages or failures could change it. No processor runs, so nothing is promoted by chance."""

import time
from contextlib import aclosing
from datetime import timedelta

import pytest

from pombo.destinations.registry import Destinations
from pombo.kafka.offsets import ConsumerOffsets
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.runtime.tasks import retry_forever
from pombo.store import rewinds
from pombo.store.writer import Store
from pombo.subscriptions import registry
from tests.support.stack import eventually


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
def subscribe(deployment, db, workspace):
    async def subscribe(**delivery):
        fields = {"types": ["*"], "delivery": {"mode": "pull", **delivery}}
        made = await registry.create(db, None, Destinations(deployment.settings), workspace, fields, 5)
        return made.subscription_id

    return subscribe


def new_events(count, accepted_ahead_seconds=0, **fields):
    accepted_us = time.time_ns() // 1000 + accepted_ahead_seconds * 10**6
    return [Event(ids.mint(1)[0], "a", "test", b"1", accepted_us, **fields) for _ in range(count)]


def ids_of(events):
    return [each.id for each in events]


async def pull(db, subscription, most=100, seconds=300):
    return ids_of((await ledger.lease(db, subscription, most, seconds)).messages)


async def drain(db, subscription):
    order = []
    while pulled := await pull(db, subscription):
        await ledger.ack(db, subscription, [Handles(pulled)])
        order += pulled
    return order


@pytest.mark.parametrize("has_the_same_time", [True, False])
async def test_an_event_published_just_after_a_due_time_goes_behind_its_keys_due_ones(
    db, workspace, subscribe, has_the_same_time
):
    subscription, store = await subscribe(ordered=True), Store(db)
    await store.append(workspace, warming := new_events(1))
    due = times.format_time(times.now() + timedelta(seconds=1))
    await store.append(workspace, first := new_events(2, ordering_key="k", deliver_at=due))
    await eventually(lambda: db.value("SELECT now() > $1", times.parse_time(due)))

    second = new_events(1, ordering_key="k", deliver_at=due if has_the_same_time else None)
    await store.append(workspace, second)

    assert await drain(db, subscription) == ids_of(warming + first + second)


async def test_the_databases_clock_says_what_is_due_and_not_the_apis(db, workspace, subscribe):
    subscription = await subscribe(ordered=True)
    due = times.format_time(times.now() + timedelta(seconds=100))

    await Store(db).append(workspace, new_events(1, accepted_ahead_seconds=200, deliver_at=due))

    assert await pull(db, subscription) == []


async def test_a_rewind_keeps_a_keys_order_across_its_pages(
    deployment, db, workspace, subscribe, monkeypatch
):
    monkeypatch.setattr(rewinds, "_PAGE", 3)
    monkeypatch.setattr(rewinds, "_SCAN_PAGE", 4, raising=False)
    moment = times.now() - timedelta(minutes=1)
    events = new_events(11, ordering_key="k")
    for event, second in zip(events, [9, 2, 7, 0, 5, 3, 10, 8, 1, 6, 4], strict=True):
        event.id = ids.floor_at(moment + timedelta(seconds=second)) + event.id[10:]
        await Store(db).append(workspace, [event])
    subscription = await subscribe(ordered=True)

    span = rewinds.Range(
        since=times.format_time(moment + timedelta(seconds=0.5)),
        until=times.format_time(moment + timedelta(seconds=9.5)),
    )
    await rewinds.request(db, workspace, subscription, span)
    async with aclosing(ConsumerOffsets(deployment.settings)) as offsets:
        while await retry_forever(lambda: rewinds.advance(db, offsets)):
            pass

    assert await drain(db, subscription) == ids_of(events[:3] + events[4:6] + events[7:])
    assert not (await registry.get(db, workspace, subscription)).rewinding


@pytest.mark.parametrize("ending", ["nack", "expiry"])
async def test_messages_that_always_fail_do_not_keep_another_from_its_turn(db, workspace, subscribe, ending):
    subscription = await subscribe()
    await Store(db).append(workspace, events := new_events(11))
    failing, healthy, pulls = ids_of(events[:10]), events[10].id, []

    for _ in range(3):
        pulls.append(await pull(db, subscription, 10, 300 if ending == "nack" else 1e-6))
        if ending == "nack":
            await ledger.nack(db, subscription, Handles(failing), 0)

    assert pulls == [failing, failing, [*failing[:9], healthy]]


async def test_a_key_keeps_its_order_when_its_head_goes_behind_others(db, workspace, subscribe):
    subscription, store = await subscribe(ordered=True), Store(db)
    keyed, other = new_events(3, ordering_key="k"), new_events(1)
    await store.append(workspace, keyed[:2] + other)
    for _ in range(2):
        assert await pull(db, subscription, 1) == [keyed[0].id]
        await ledger.nack(db, subscription, Handles([keyed[0].id]), 0)
    await store.append(workspace, keyed[2:])

    assert await pull(db, subscription, 1) == ids_of(other)
    assert await drain(db, subscription) == ids_of(keyed)
