"""A quiet workspace's latency beside each heavy neighbour, from the neighbour's first call until it has all its events.

The quiet one publishes 50 keyed events a second, each timed from when it is due until its webhook arrives.
"""

import asyncio
import itertools
import statistics
import time

from pombo.kafka.partitioner import partition_of
from tests.bench import neighbours, rig
from tests.support.receiver import Receiver

_RATE = 50
_LATE_SECONDS = 120


async def beside(pombo, quiet, neighbour, **customer):
    async def publish(due):
        event = {"type": "quiet", "data": due, "idempotency_key": str(due), **customer}
        statuses.append((await quiet.http.post("/events", json={"event": event})).status_code)

    async with Receiver() as receiver:
        await quiet.subscribe("quiet", url=receiver.url, filter="event.data > 0.0", **customer)
        await quiet.publish("quiet", 1, **customer)
        await receiver.wait_for(1)
        receiver.requests.clear()
        statuses, figures, began = [], {}, time.monotonic()
        async with rig.peak_memory(pombo, figures, "peak_mb"), asyncio.TaskGroup() as tasks:
            heavy = tasks.create_task(neighbour)
            for due in itertools.count(began, 1 / _RATE):
                await asyncio.sleep(due - time.monotonic())
                if heavy.done():
                    break
                tasks.create_task(publish(due))
        arrived = await receiver.wait_for(statuses.count(202), _LATE_SECONDS)
    waits_ms = [1000 * (each.at - each.json()["data"]) for each in arrived]
    cuts = statistics.quantiles(waits_ms, n=100, method="inclusive")
    return {
        "p50_ms": round(cuts[49]),
        "p99_ms": round(cuts[98]),
        "max_ms": round(max(waits_ms)),
        "failed_calls": len(statuses) - statuses.count(202),
        "seconds": round(time.monotonic() - began, 1),
        **figures,
        **heavy.result(),
    }


def _case(neighbour, name=None, same_partition=True):
    async def case(pombo):
        def shares(workspace):
            count = pombo.settings.topic_partitions
            return partition_of(workspace.encode(), count) == partition_of(b"quiet", count)

        async def new_heavy():
            heavy = await pombo.new_tenant(next(each for each in names if shares(each) == same_partition))
            heavy.database_url = pombo.database_url
            return heavy

        names = (f"heavy{number}" for number in itertools.count())
        return await beside(pombo, await pombo.new_tenant("quiet"), neighbour(new_heavy))

    case.__name__, case.__doc__ = name or neighbour.__name__, neighbour.__doc__
    return case


async def broken_receivers(pombo):
    """400 of them, in the quiet workspace itself."""
    quiet = await pombo.new_tenant("quiet")
    return await beside(pombo, quiet, neighbours.broken_receivers(quiet))


SCENARIOS = (
    _case(neighbours.nothing),
    _case(neighbours.flood),
    _case(neighbours.flood, "flood_on_another_partition", same_partition=False),
    _case(neighbours.six_floods),
    _case(neighbours.fan_out),
    _case(neighbours.topics),
    _case(neighbours.slow_filters),
    _case(neighbours.renames),
    _case(neighbours.ordered),
    _case(neighbours.ordered_webhooks),
    _case(neighbours.locked),
    broken_receivers,
)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
