"""`python -m tests.bench.steering`: ordering keys, replay and schedules, at size."""

import time
from datetime import timedelta
from functools import partial

from pombo.model import times
from tests.bench import rig
from tests.support.receiver import Receiver
from tests.support.tenant import expect

COUNT = 100_000


async def _stuck_key(pombo):
    """Milliseconds to pull 100 events of other keys: with nothing stuck, and with 100,000 behind one key."""

    async def pull_ms(tenant, subscription):
        before = (await tenant.stats())["published"]
        await tenant.publish_all([{"type": "t", "data": None, "ordering_key": str(n)} for n in range(900)])
        await tenant.stats_reach(published=before + 900)

        async def ack(messages):
            assert await tenant.ack(subscription, messages) == 100

        return await rig.median_ms(partial(tenant.pull, subscription, max=100), ack, count=9)

    free, stuck = await pombo.new_tenant(), await pombo.new_tenant()
    lines = [partial(pull_ms, each, await each.subscribe(ordered=True)) for each in (free, stuck)]
    await stuck.publish_all([{"type": "t", "data": None, "ordering_key": "stuck"}] * (COUNT + 1))
    await stuck.stats_reach(120, depth=COUNT + 1)
    assert len(await stuck.pull(lines[1].args[1], max=100, lease_seconds=300)) == 1
    return await rig.paired(*lines)


async def _replay(pombo):
    """Seconds for the one call that replays 100,000 dead letters."""
    tenant = await pombo.new_tenant()
    subscription = await tenant.subscribe(retry={"max_attempts": 1})
    await rig.load(tenant, "accept", count=COUNT)
    while messages := await tenant.pull(subscription, max=100):
        body = {"receipts": [each["receipt"] for each in messages]}
        expect(await tenant.http.post(f"{tenant.path(subscription)}/nack", json=body), 200)
    await tenant.stats_reach(depth=0, dlq_inflow=COUNT)
    began = time.monotonic()
    assert expect(await tenant.http.post("/dead/replay", timeout=300), 202) == {"replayed": COUNT}
    seconds = round(time.monotonic() - began, 1)
    await tenant.stats_reach(depth=COUNT)
    return seconds


async def _schedule(pombo):
    """The least and most milliseconds by which 20 scheduled webhooks are late, across a processor's restart."""
    tenant = await pombo.new_tenant()
    async with Receiver() as receiver:
        await tenant.subscribe(url=receiver.url)
        for number in range(20):
            seconds = 10 + number * 0.33
            due = times.format_time(times.now() + timedelta(seconds=seconds), "microseconds")
            await tenant.publish("t", time.monotonic() + seconds, deliver_at=due)
        await tenant.stats_reach(scheduled=20)
        await pombo.role("process").restart()
        late_ms = [round((each.at - each.json()["data"]) * 1000) for each in await receiver.wait_for(20)]
    return min(late_ms), max(late_ms)


async def sizes(pombo):
    """Scheduled events, a stuck key with 100,000 events behind it, and a replay of 100,000 dead letters."""
    return {
        "late_ms": await _schedule(pombo),
        "stuck_key_pull_ms": await _stuck_key(pombo),
        "replay_seconds": await _replay(pombo),
    }


if __name__ == "__main__":
    rig.main(sizes)
