"""`python -m tests.bench.outages`: what many failing receivers cost, and what they do to a healthy one."""

import asyncio
import itertools
import socket

from pombo.runtime.tasks import background
from tests.bench import isolation, rig
from tests.support.receiver import Receiver, hang
from tests.support.stack import eventually

FAILING = 1000
_SECONDS = 30
_AGE_THE_OUTAGE = """UPDATE pombo.queues SET failed_probes = 10, probe_at = now() + random() * interval '630 seconds'
                     WHERE failures >= 3"""


async def _waiting(seconds):
    await asyncio.sleep(seconds)
    return {}


async def _count_failing(pombo):
    return await (await pombo.db()).value("SELECT count(*) FROM pombo.queues WHERE failures >= 3")


async def failing_breakers(pombo):
    """1,000 subscriptions with breakers and default retries, half refused and half answered with 503.

    Each gets an event every 10 s. They are measured as they begin to fail, in their second minute, and as they are from
    the tenth on, when probes have their longest delay. To save that wait, the probes' times are moved.
    """

    async def trickle():
        for tenant in itertools.cycle(tenants):
            await asyncio.gather(tenant.publish("down"), asyncio.sleep(10 / len(tenants)))

    async def quiet_p99():
        return (await isolation.beside(pombo, await pombo.new_tenant(), _waiting(_SECONDS)))["p99_ms"]

    async def measure():
        assert await _count_failing(pombo) == FAILING
        before, percent = len(down.requests), await rig.cpu_percent(pombo, _SECONDS)
        probes = round(2 * (len(down.requests) - before) / _SECONDS, 1)
        return {"percent": percent, "probes_a_second": probes, "p99_ms": await quiet_p99()}

    figures = {"usual": {"percent": await rig.cpu_percent(pombo, 10), "p99_ms": await quiet_p99()}}
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        async with Receiver(answer=503) as down:
            urls = down.url, f"http://127.0.0.1:{refusing.getsockname()[1]}/"
            tenants = [await pombo.new_tenant() for _ in range(FAILING // 50)]
            for tenant in tenants:
                for number in range(50):
                    await tenant.subscribe("down", url=urls[number % 2], breaker={})
            await asyncio.gather(*(each.publish_all([{"type": "down", "data": 0}] * 5) for each in tenants))
            async with background(trickle()):
                figures["first_p99_ms"] = await quiet_p99()
                await asyncio.sleep(60 - _SECONDS)
                figures["second_minute"] = await measure()
                await (await pombo.db()).fetch(_AGE_THE_OUTAGE)
                await asyncio.sleep(65)  # until the workers that knew the earlier times have gone
                figures["later"] = await measure()
            figures["later_without_events"] = await rig.cpu_percent(pombo, _SECONDS)
    return figures


async def hanging_customers(pombo):
    """A quiet customer, while 300 others of its workspace each get 40 events at 2 receivers that hang."""

    async def neighbours():
        events = [{"type": "stuck", "data": 0, "customer": name} for name in names]
        for _ in range(40):
            await tenant.publish_all(events)

        async def are_failing():
            return await _count_failing(pombo) == 2 * len(names)

        await eventually(are_failing, timeout=300, interval=1)
        return {}

    tenant, names = await pombo.new_tenant("quiet"), [f"c{number}" for number in range(300)]
    async with Receiver(answer=hang) as stuck:
        for name in names * 2:
            await tenant.subscribe("stuck", url=stuck.url, customer=name)
        return await isolation.beside(pombo, tenant, neighbours(), customer="quiet")


SCENARIOS = failing_breakers, hanging_customers

if __name__ == "__main__":
    rig.main(*SCENARIOS)
