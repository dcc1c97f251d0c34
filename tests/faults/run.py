"""One run: start the workload on a cluster, inject the faults, drain, and check."""

import asyncio
import time
from random import Random
from typing import NamedTuple

from pombo.runtime.tasks import background
from tests.faults import checker, figures, schedule
from tests.faults.history import History
from tests.faults.workload import Workload


class Plan(NamedTuple):
    seed: int
    names: tuple[str, ...]  # the faults to choose from
    faults: int
    events: int  # at least
    events_per_second: int
    overlap: float = 0  # the chance that a fault has another beside it
    is_hurried: bool = False


def _describe(round):
    fault, names = round.faults[0], " + ".join(each.name for each in round.faults)
    outcome = f"{fault.recovered - fault.ended:4.1f} s" if fault.recovered else "NO END"
    outcome += "".join(
        f" (Kafka {each.election_seconds:.1f})" for each in round.faults if each.election_seconds
    )
    return (
        f"{names:32} recovered {outcome} at {round.slowest}, caught up {fault.caught_up - fault.ended:.1f} s"
    )


async def run(cluster, plan, report=print):
    """Returns the figures and the violations."""
    history, peaks = History(), {}
    began = time.monotonic()

    def note(text):
        report(f"{time.strftime('%X')} {len(history.sent):9,} sent {len(history.faults):4} {text}")

    async def let_flow():
        """Between faults too, so that they are spread over all the events."""
        flow = await workload.flowing(60, 0 if plan.is_hurried else None)
        history.troubles += [f"nothing new reached {each}" for each in flow.silent]

    async with (
        background(figures.watch(cluster, peaks)),
        Workload(cluster, history, plan.seed, plan.events_per_second).running() as workload,
    ):
        cluster.subscribed_at = time.monotonic()
        silent, _ = await workload.flowing(60)
        assert not silent, f"before any fault, nothing reached {silent}"
        note("events flow")
        for number, names in enumerate(
            schedule.deal(Random(plan.seed), plan.names, plan.faults, plan.overlap)
        ):
            round = schedule.Round(
                names, cluster, workload, history, f"{plan.seed} {number}", is_hurried=plan.is_hurried
            )
            await round.run()
            note(_describe(round))
            history.troubles += [role.describe_exit() for role in cluster.all_roles if not role.running]
            while (
                not history.troubles and len(history.sent) < plan.events * len(history.faults) / plan.faults
            ):
                await let_flow()
            if history.troubles:
                break
        while not (history.troubles or history.has_accepted(plan.events)):
            await let_flow()
        await asyncio.gather(*(role.start() for role in cluster.all_roles if not role.running))
        await workload.finish()
    note("drained")
    violations = checker.check(history)
    summary = figures.summarize(history, violations)
    return {
        "seed": plan.seed,
        "seconds": int(time.monotonic() - began),
        **summary,
        "peaks": peaks,
    }, violations
