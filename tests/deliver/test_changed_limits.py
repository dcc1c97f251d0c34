"""A patch reaches a worker that its old limits hold back."""

from tests.support.receiver import hang
from tests.support.stack import eventually
from tests.support.tenant import expect


async def test_a_raised_rate_does_not_wait_out_the_old_one(tenant, receiver):
    hook = await tenant.subscribe(url=receiver.url, rate_per_second=1 / 3600)
    await tenant.publish_all([{"type": "t", "data": n} for n in range(3)])
    await tenant.stats_reach(completed=1, depth=2)

    expect(await tenant.http.patch(tenant.path(hook), json={"delivery": {"rate_per_second": 100}}), 200)

    await tenant.stats_reach(completed=3)


async def test_more_sockets_and_a_new_url_do_not_wait_for_a_hanging_request(tenant, receiver, new_receiver):
    stuck = await new_receiver(answer=hang)
    hook = await tenant.subscribe(url=stuck.url, max_in_flight=1, timeout_seconds=30)
    await tenant.publish_all([{"type": "t", "data": n} for n in range(3)])
    await stuck.wait_for(1)

    change = {"delivery": {"url": receiver.url, "max_in_flight": 2}}
    expect(await tenant.http.patch(tenant.path(hook), json=change), 200)

    await tenant.stats_reach(completed=2, retries=0)
    assert stuck.in_flight == 1


async def test_each_retry_of_a_batch_has_its_own_jitter(tenant, new_receiver, pool):
    failing = await new_receiver(answer=500)
    hook = await tenant.subscribe(url=failing.url, retry={"initial_seconds": 600})
    await tenant.publish_all([{"type": "t", "data": n} for n in range(50)])

    async def due_times():
        sql = "SELECT due_at FROM pombo.backlog WHERE subscription = $1 AND state = 'delayed'"
        rows = await pool.fetch(sql, hook["subscription_id"])
        return len(rows) == 50 and {row["due_at"] for row in rows}

    assert len(await eventually(due_times)) > 45
