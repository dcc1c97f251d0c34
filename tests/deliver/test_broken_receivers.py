"""Receivers that are not known to work share a budget, and hold up no other."""

from tests.support.receiver import hang
from tests.support.stack import eventually


async def test_among_many_broken_receivers_each_gets_its_attempts(tenant, new_receiver):
    stuck, failing, healthy = [await new_receiver(answer=answer) for answer in (hang, 500, 200)]
    retry = {"max_attempts": 2, "initial_seconds": 0.1}
    for _ in range(5):
        await tenant.subscribe(url=stuck.url, max_in_flight=4, timeout_seconds=30)
        await tenant.subscribe(url=failing.url, retry=retry)
    await tenant.subscribe(url=healthy.url)

    published = await tenant.publish_all([{"type": "a", "data": number} for number in range(20)])

    await tenant.stats_reach(completed=20, dlq_inflow=5 * 20, depth=5 * 20)
    await eventually(lambda: stuck.in_flight == 5 * 4)
    assert sorted(healthy.event_ids) == published
    assert sorted(failing.event_ids) == sorted(published * 5 * 2)
