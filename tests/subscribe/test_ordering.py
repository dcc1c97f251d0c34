"""Events with one ordering key go one at a time, in the order in which they were accepted."""

import asyncio
import random
from collections import defaultdict

import pytest

from tests.support.consumers import MODES, Consumer, keyed
from tests.support.stack import eventually
from tests.support.tenant import expect


@pytest.mark.parametrize("mode", MODES)
async def test_a_failing_event_holds_back_its_own_key_until_it_is_delivered_or_dead(tenant, mode, exits):
    consumer = await Consumer.start(tenant, mode, exits, ordered=True, max_attempts=2)
    await tenant.publish_all(keyed("a1", "a2", "b1", "-1", "a3", "b2", "-2"))
    await consumer.gets("a1", "b1", "-1", "-2")

    await consumer.reject("a1")
    await consumer.accept("b1")
    await consumer.gets("a1", "b2")
    await consumer.reject("a1")
    await consumer.gets("a2")
    await consumer.accept("a2")
    await consumer.gets("a3")

    await tenant.stats_reach(depth=4, completed=2, retries=1, dlq_inflow=1)


@pytest.mark.parametrize("mode", MODES)
async def test_replayed_and_rewound_events_join_the_end_of_their_line(tenant, mode, exits):
    consumer = await Consumer.start(tenant, mode, exits, ordered=True, max_attempts=1)
    _, dead, *_ = await tenant.publish_all(keyed("a1", "a2", "a3", "a4"))
    await consumer.gets("a1")
    await consumer.accept("a1")
    await consumer.gets("a2")
    await consumer.reject("a2")
    await consumer.gets("a3")

    expect(await tenant.http.post(f"/dead/{dead}/replay"), 202)
    await consumer.rewind()

    for current, following in (("a3", "a4"), ("a4", "a2"), ("a2", "a1")):
        await consumer.accept(current)
        await consumer.gets(following)
    await tenant.stats_reach(depth=1, completed=4)


async def test_an_event_whose_lease_ends_comes_back_before_its_successor(tenant, exits):
    consumers = [
        await Consumer.start(tenant, "webhook", exits, ordered=True, timeout_seconds=4),
        await Consumer.start(tenant, "pull", exits, ordered=True, lease_seconds=5),
        await Consumer.start(tenant, "websocket", exits, ordered=True, lease_seconds=5),
    ]
    await tenant.publish_all(keyed("a1", "a2"))

    async def ignore_once(consumer):
        await consumer.gets("a1")
        await consumer.gets("a1")
        await consumer.accept("a1")
        await consumer.gets("a2")

    await asyncio.gather(*map(ignore_once, consumers))


async def test_keys_mean_nothing_to_a_subscription_that_is_not_ordered(tenant):
    subscription = await tenant.subscribe()
    await tenant.publish_all(keyed("a1", "a2", "a3"))

    assert [message["data"] for message in await tenant.receive(subscription, 3)] == ["a1", "a2", "a3"]


async def test_parallel_consumers_keep_each_key_in_order_while_events_arrive(tenant):
    subscription, chance = await tenant.subscribe(ordered=True), random.Random(6)
    lines = {key: [f"{key}{number}" for number in range(20)] for key in "abcd"}
    done, held = defaultdict(list), set()

    async def publish(line):
        for start in range(0, len(line), 2):
            await tenant.publish_all(keyed(*line[start : start + 2]))

    async def consume():
        while done != lines:
            for message in await tenant.pull(subscription, max=2, wait_seconds=0.2):
                key, verdict = message["ordering_key"], chance.choice(["ack", "ack", "ack", "nack"])
                assert key not in held
                assert message["data"] == lines[key][len(done[key])]
                held.add(key)
                await asyncio.sleep(chance.random() / 200)
                held.remove(key)
                if verdict == "ack":
                    done[key].append(message["data"])
                url = f"{tenant.path(subscription)}/{verdict}"
                assert expect(await tenant.http.post(url, json={"receipts": [message["receipt"]]}), 200) == {
                    f"{verdict}ed": 1
                }

    async with asyncio.timeout(60):
        await asyncio.gather(*map(publish, lines.values()), *(consume() for _ in range(4)))
    await tenant.stats_reach(completed=80, depth=0)


async def test_webhooks_stay_in_order_when_a_processor_joins_and_another_is_killed(
    new_deployment, new_receiver
):
    deployment = await new_deployment()
    _, first = await deployment.start_all("api", "process")
    tenant, arrivals, slow = await deployment.new_tenant(), defaultdict(list), True

    async def answer(request):
        arrivals[request.target, request.json()["ordering_key"]].append(int(request.json()["data"][1:]))
        await asyncio.sleep(0.5 * slow)
        return 200

    receiver = await new_receiver(answer=answer)
    for number in range(4):
        await tenant.subscribe(url=f"{receiver.url}{number}", ordered=True, timeout_seconds=2)
    await tenant.publish_all(keyed(*(f"{key}{number}" for number in range(80) for key in "ab")))
    await deployment.start("process")
    await receiver.wait_for(len(receiver.requests) + 16)
    await eventually(lambda: receiver.in_flight, interval=0.01)
    await first.kill()
    slow = False

    await tenant.stats_reach(completed=4 * 160, depth=0, timeout=90)
    assert len(arrivals) == 8
    for numbers in arrivals.values():
        assert numbers == sorted(numbers)
        assert set(numbers) == set(range(80))
