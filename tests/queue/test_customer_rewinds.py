"""What a customer's rewind reads, and what it may cost the others. No processor runs."""

import asyncio
import random
from contextlib import aclosing
from datetime import timedelta

import pytest

from pombo.destinations.registry import Destinations
from pombo.errors import PomboError
from pombo.kafka.offsets import ConsumerOffsets
from pombo.model import ids, times
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.runtime.tasks import retry_forever
from pombo.store import key_days, rewinds
from pombo.store.writer import Store
from pombo.subscriptions import registry
from tests.support.search import aged_event

EVER = rewinds.Range(since="2020-01-01T00:00:00Z")


@pytest.fixture
async def db(deployment):
    db = await deployment.db()
    yield db
    await db.fetch("DELETE FROM pombo.rewinds")


@pytest.fixture
def subscribe(deployment, db, workspace):
    async def subscribe(customer, **fields):
        fields = {
            "types": ["*"],
            "customer": customer,
            "delivery": {"mode": "pull", "ordered": True},
            **fields,
        }
        made = await registry.create(db, None, Destinations(deployment.settings), workspace, fields, 5)
        return made.subscription_id

    return subscribe


@pytest.fixture
async def advance(deployment, db):
    async with aclosing(ConsumerOffsets(deployment.settings)) as offsets:
        await retry_forever(lambda: offsets.intake_stored("w"))
        yield lambda: retry_forever(lambda: rewinds.advance(db, offsets))


@pytest.mark.parametrize("filter", [None, "event.data == 1"])
async def test_it_queues_the_customers_events_in_the_order_of_storing_and_pages_over_no_other(
    db, workspace, subscribe, advance, monkeypatch, filter
):
    monkeypatch.setattr(rewinds, "_PAGE", 4)
    monkeypatch.setattr(rewinds, "_CUSTOMER_FILTER_PAGE", 4)
    hours = random.Random(1).sample(range(1, 100), 20)
    its = [aged_event(3600 * each, customer="acme", ordering_key="k") for each in hours]
    for event, each in zip(its, hours, strict=True):
        others = [aged_event(3600 * each, customer=other) for other in ("other", None) * 10]
        await Store(db).append(workspace, [event, *others])
    await key_days.summarize(db)
    since, until = (times.now() - timedelta(hours=each) for each in (80.5, 10.5))
    subscription = await subscribe("acme", filter=filter)

    span = rewinds.Range(since=times.format_time(since), until=times.format_time(until))
    await rewinds.request(db, workspace, subscription, span)
    steps = 0
    while await advance():
        steps += 1

    order = []
    while leased := [each.id for each in (await ledger.lease(db, subscription, 100, 30)).messages]:
        await ledger.ack(db, subscription, [Handles(leased)])
        order += leased
    assert order == [each.id for each in its if since <= ids.time_of(each.id) < until]
    assert 8 < len(order) < 20 and steps == 2 + len(order) // 4


async def test_a_customers_pending_rewinds_are_bounded_and_take_one_turn_a_round(
    db, workspace, subscribe, advance
):
    greedy, quiet = [await subscribe("greedy") for _ in range(5)], await subscribe("quiet")
    own = await subscribe(None)

    outcomes = await asyncio.gather(
        *(rewinds.request(db, workspace, each, EVER) for each in greedy * 5), return_exceptions=True
    )
    await rewinds.request(db, workspace, quiet, EVER)

    assert outcomes.count(None) == rewinds.MAX_CUSTOMER_REWINDS
    assert [each.code for each in outcomes if isinstance(each, PomboError)] == ["rate_limited"] * 5
    rounds = 0
    while (await registry.get(db, workspace, quiet)).rewinding:
        rounds += await advance()
    begun = "SELECT count(*) FROM pombo.rewinds WHERE intake_offset IS NULL AND subscription = ANY ($1)"
    assert await db.value(begun, greedy) >= rewinds.MAX_CUSTOMER_REWINDS - rounds
    for _ in range(rewinds.MAX_CUSTOMER_REWINDS + 1):
        await rewinds.request(db, workspace, own, EVER)
