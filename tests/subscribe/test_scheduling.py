"""`deliver_at`: stored at once, delivered from that time on."""

import asyncio
from datetime import timedelta

from pombo.model import times
from tests.support.consumers import MODES, Consumer, keyed
from tests.support.tenant import expect


def from_now(**span):
    return times.format_time(times.now() + timedelta(**span))


async def test_an_event_is_delivered_in_every_mode_and_never_early(tenant, exits):
    consumers = [await Consumer.start(tenant, mode, exits) for mode in MODES]
    dues = [from_now(seconds=1 + number / 7) for number in range(5)]

    await tenant.publish_all([{"type": "a", "data": due, "deliver_at": due} for due in reversed(dues)])

    for consumer in consumers:
        await consumer.gets(*dues)
        for due, arrival in zip(consumer.got, consumer.times, strict=True):
            assert arrival >= times.parse_time(due).timestamp()
    await tenant.stats_reach(depth=15, scheduled=0)


async def test_until_then_it_is_stored_and_counted_apart_and_holds_back_no_key(tenant, exits):
    consumers = [await Consumer.start(tenant, mode, exits, ordered=True) for mode in MODES]
    event_id = await tenant.publish(data="a0", ordering_key="a", deliver_at=from_now(days=29))
    await tenant.stats_reach(published=1, scheduled=3, depth=0, oldest_pending_age_seconds=0)

    await asyncio.gather(*(consumer.rewind() for consumer in consumers))
    await tenant.publish(data="a1", ordering_key="a", deliver_at=from_now(days=-1))

    for consumer in consumers:
        await consumer.gets("a1")
    story = expect(await tenant.http.get(f"/events/{event_id}"), 200)
    assert [delivery["state"] for delivery in story["deliveries"]] == ["scheduled"] * 3
    assert await tenant.ack(consumers[1].id, [event_id]) == 0
    await tenant.stats_reach(scheduled=3, depth=3)


async def test_a_newly_due_event_joins_the_end_of_its_line_also_while_paused(tenant, exits):
    consumer = await Consumer.start(tenant, "pull", exits, ordered=True)
    await consumer.post("pause")
    due, *others = keyed("a3", "a1", "a2")

    await tenant.publish_all([{**due, "deliver_at": from_now(seconds=2)}, *others])
    await tenant.stats_reach(scheduled=1, depth=2)
    await tenant.stats_reach(scheduled=0, depth=3)
    await consumer.post("resume")

    for name in ("a1", "a2", "a3"):
        await consumer.gets(name)
        await consumer.accept(name)


async def test_a_rewind_schedules_what_is_not_due_yet(tenant, exits):
    await tenant.publish(deliver_at=from_now(hours=1))
    consumer = await Consumer.start(tenant, "pull", exits)

    await consumer.rewind()

    await tenant.stats_reach(scheduled=1, depth=0)


async def test_a_schedule_survives_a_kill(new_deployment, receiver):
    deployment = await new_deployment()
    await deployment.migrate()
    _, first = await asyncio.gather(deployment.start("api"), deployment.start("process", "store"))
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url)
    await tenant.publish("warm.up")
    await tenant.stats_reach(depth=1)
    event_id = await tenant.publish(deliver_at=from_now(seconds=3))
    await tenant.stats_reach(scheduled=1)

    await first.kill()
    await deployment.start("process", "deliver", "upkeep")

    await tenant.stats_reach(scheduled=0, depth=0, completed=2)
    assert event_id in receiver.event_ids
