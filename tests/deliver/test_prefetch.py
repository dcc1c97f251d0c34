"""A worker prefetches for a quick receiver. Nobody may be able to tell."""

import asyncio
import itertools

import pytest

from pombo.queue.starts import START_SECONDS
from tests.support.prometheus import scrape
from tests.support.stack import eventually
from tests.support.tenant import expect

COUNT, QUICK, SOCKETS = 400, 150, 4


async def _opened(gate):
    await gate.wait()
    return 200


@pytest.fixture
async def stalled(tenant, new_receiver):
    """A receiver that was quick and now waits for `gate`, with one attempt for each event."""
    receiver = await new_receiver(*[200] * QUICK, answer=lambda request: _opened(receiver.gate))
    receiver.gate = asyncio.Event()
    options = {"max_in_flight": SOCKETS, "timeout_seconds": 30, "retry": {"max_attempts": 1}}
    receiver.hook = await tenant.subscribe(url=receiver.url, **options)
    receiver.published = await tenant.publish_all([{"type": "t", "data": n} for n in range(COUNT)])
    await receiver.wait_for(QUICK + 1)
    return receiver


async def test_what_was_not_started_goes_back_without_using_an_attempt(tenant, stalled, pool):
    async def only_the_started_are_leased():
        leased = await pool.fetchval(
            "SELECT sum(cardinality(ids)) FROM pombo.backlog WHERE subscription = $1 AND state = 'leased'",
            stalled.hook["subscription_id"],
        )
        return leased == SOCKETS == stalled.in_flight

    await eventually(only_the_started_are_leased)
    stalled.gate.set()

    await tenant.stats_reach(completed=COUNT, depth=0, retries=0, dlq_inflow=0)
    assert sorted(stalled.event_ids) == sorted(stalled.published)
    assert stalled.max_in_flight == SOCKETS


@pytest.mark.parametrize(("method", "action", "status"), [("POST", "/pause", 200), ("DELETE", "", 204)])
async def test_nothing_starts_once_a_pause_or_a_delete_has_answered(tenant, stalled, method, action, status):
    expect(await tenant.http.request(method, tenant.path(stalled.hook) + action), status)
    stalled.gate.set()

    await asyncio.sleep(START_SECONDS)  # time for what must not happen
    assert len(stalled.requests) <= QUICK + SOCKETS


async def test_once_a_patch_has_answered_the_rest_go_to_the_new_url(tenant, stalled, receiver):
    expect(await tenant.http.patch(tenant.path(stalled.hook), json={"delivery": {"url": receiver.url}}), 200)
    stalled.gate.set()

    await tenant.stats_reach(completed=COUNT, depth=0, retries=0)
    assert len(stalled.requests) <= QUICK + SOCKETS
    assert sorted(stalled.event_ids + receiver.event_ids) == sorted(stalled.published)


async def test_a_request_that_outlasts_a_patch_is_the_last_to_the_old_url(tenant, new_receiver):
    old_gate, new_gate = asyncio.Event(), asyncio.Event()

    async def release_the_old_one(request):
        old_gate.set()  # while the worker holds what it has prefetched for the new URL
        return await _opened(new_gate)

    old = await new_receiver(answer=lambda request: _opened(old_gate))
    new = await new_receiver(*[200] * QUICK, answer=release_the_old_one)
    hook = await tenant.subscribe(url=old.url, max_in_flight=SOCKETS, timeout_seconds=30)
    await tenant.publish("t")
    await old.wait_for(1)
    expect(await tenant.http.patch(tenant.path(hook), json={"delivery": {"url": new.url}}), 200)

    await tenant.publish_all([{"type": "t", "data": n} for n in range(COUNT)])
    await eventually(lambda: old_gate.is_set() and not old.in_flight)
    new_gate.set()

    await tenant.stats_reach(completed=COUNT + 1, depth=0)
    assert (len(old.requests), len(new.requests)) == (1, COUNT)


async def test_a_running_processor_takes_both_shortcuts(pombo, tenant, receiver):
    async def counted():
        return (await scrape(pombo.role("process").url)).by("pombo_worker_leases_total", "way")

    async def both_have_risen():
        await tenant.publish_all([{"type": "t", "data": n} for n in range(next(sizes))])
        await tenant.stats_reach(depth=0, intake_lag_seconds=0)
        now = await counted()
        return now["prefetched"] > before["prefetched"] and now["on_insert"] > before["on_insert"]

    before, sizes = await counted(), itertools.cycle([100, 1])
    await tenant.subscribe(url=receiver.url, max_in_flight=SOCKETS)
    await eventually(both_have_risen)
