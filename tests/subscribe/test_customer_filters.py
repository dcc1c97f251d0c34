"""A customer's costly filter is judged after its events are stored, and gives what it would have given."""

import asyncio

import pytest

from pombo.destinations.registry import Destinations
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.store import unjudged
from pombo.store.writer import Store
from pombo.subscriptions import registry, routing
from pombo.subscriptions.filters import allowance
from tests.support.search import aged_event

HAS_SEVEN = "event.data.exists(x, x == 7)"


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
def subscribe(deployment, db, workspace):
    async def subscribe(customer, **delivery):
        fields = {
            "types": ["*"],
            "customer": customer,
            "filter": HAS_SEVEN if customer else "7 in event.data",
            "delivery": {"mode": "pull", **delivery},
        }
        made = await registry.create(db, None, Destinations(deployment.settings), workspace, fields, 5)
        return made.subscription_id

    return subscribe


def listing(last, length=1, customer="greedy"):
    return aged_event(0, data=b"[%b%d]" % (b"1," * (length - 1), last), customer=customer, ordering_key="k")


async def store(db, workspace, events):
    while events:
        events = (await Store(db).append(workspace, events))[0].left


async def drain(db, subscription):
    order = []
    while leased := [each.id for each in (await ledger.lease(db, subscription, 100, 30)).messages]:
        await ledger.ack(db, subscription, [Handles(leased)])
        order += leased
    return order


async def judge_all(db):
    while await unjudged.advance(db):
        pass


@pytest.mark.parametrize("judge_seconds", [0, 0.25], ids=["part of a page", "whole pages"])
async def test_others_get_theirs_first_and_the_customer_gets_each_match_once_in_order(
    db, workspace, subscribe, monkeypatch, judge_seconds
):
    greedy, quiet, own = (
        await subscribe("greedy", ordered=True),
        await subscribe("quiet"),
        await subscribe(None),
    )
    first, small = [listing(7), listing(7, 3000), listing(8, 3000), listing(7, customer="quiet")], listing(7)
    many = [listing(7 + number % 2) for number in range(150)]
    for batch in (first, [small], many):
        await store(db, workspace, batch)
    wanted = [each.id for each in (*first[:2], small, *many[::2])]

    assert await drain(db, quiet) == [first[3].id]
    assert sorted(await drain(db, own)) == sorted([*wanted, first[3].id])
    assert await drain(db, greedy) == []

    monkeypatch.setattr(routing, "_JUDGE_SECONDS", judge_seconds)
    await asyncio.gather(judge_all(db), judge_all(db))
    assert await drain(db, greedy) == wanted
    await store(db, workspace, [last := listing(7)])
    assert await drain(db, greedy) == [last.id]


async def test_many_cheap_questions_use_up_the_allowance_of_their_customer_alone(
    db, workspace, subscribe, monkeypatch
):
    monkeypatch.setattr(allowance, "_SECONDS", 1e-9)
    monkeypatch.setattr(routing, "_JUDGE_SECONDS", 60)
    greedy, quiet = await subscribe("greedy"), await subscribe("quiet")
    events = [*(listing(7, 500) for _ in range(400)), listing(7, customer="quiet")]

    await store(db, workspace, events)

    assert (await drain(db, greedy), await drain(db, quiet)) == ([], [events[-1].id])
    await judge_all(db)
    assert await drain(db, greedy) == [each.id for each in events[:-1]]


async def test_deleting_the_subscription_drops_what_waits(db, workspace, subscribe):
    subscription = await subscribe("greedy")
    await store(db, workspace, [listing(7, 3000)])
    assert await db.value("SELECT pombo.has_unjudged($1)", subscription)

    await registry.delete(db, workspace, subscription)

    assert not await db.value("SELECT pombo.has_unjudged($1)", subscription)


async def test_a_processor_sends_the_matches_to_a_webhook(tenant, receiver):
    await tenant.subscribe(url=receiver.url, customer="acme", filter=HAS_SEVEN, ordered=True)
    events = [
        {"type": "a", "data": [1] * 3000 + [n], "customer": "acme", "ordering_key": "k"} for n in (7, 8, 7)
    ]

    published = await tenant.publish_all(events)

    assert [each.event_id for each in await receiver.wait_for(2)] == published[::2]
