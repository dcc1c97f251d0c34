"""One run: start the workload on a cluster, inject the faults, drain, and check."""

import asyncio
import time
from random import Random

from pombo.runtime.tasks import background
from tests.faults import checker, figures, schedule
from tests.faults.history import History
from tests.faults.workload import Workload

_SECONDS_A_FAULT = 11  # on average; the producers' pace follows from it
_MAX_EVENTS_PER_SECOND = 2000


async def run(cluster, seed, events, faults, names=tuple(schedule.FAULTS), report=print):
    """Returns the figures and the violations."""
    began, history, peaks = time.monotonic(), History(), {}
    pace = min(events / (max(faults, 1) * _SECONDS_A_FAULT), _MAX_EVENTS_PER_SECOND)
    async with (
        background(figures.watch(cluster, peaks)),
        Workload(cluster, history, seed, pace).running() as workload,
    ):
        silent = await workload.flowing(60)
        assert not silent, f"before any fault, nothing reached {silent}"
        report(f"{time.monotonic() - began:5.0f} s  events flow")
        for number, name in enumerate(schedule.deal(Random(seed), names, faults), 1):
            injection = schedule.Injection(name, cluster, workload, history, Random(f"{seed} {number}"))
            await injection.run()
            fault = injection.fault
            outcome = f"{fault.recovered - fault.ended:4.1f} s" if fault.recovered else "NO END"
            report(
                f"{time.monotonic() - began:5.0f} s {len(history.sent):9,} sent {number:4} {name:23}"
                f"recovered {outcome}, caught up {fault.caught_up - fault.ended:4.1f} s at {workload.slowest}"
            )
            history.troubles += [role.describe_exit() for role in cluster.all_roles if not role.running]
            if history.troubles:
                break
        while len({each.token for each in history.accepted}) < events and not history.troubles:
            history.troubles += [f"nothing new reached {each}" for each in await workload.flowing(60)]
        await asyncio.gather(*(role.start() for role in cluster.all_roles if not role.running))
        await workload.finish()
    violations = checker.check(history)
    summary = figures.summarize(history, violations)
    return {"seed": seed, "seconds": round(time.monotonic() - began), **summary, "peaks": peaks}, violations
