"""Background work for many workspaces, in rounds that the busiest cannot make long."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from pombo.errors import UnavailableError
from pombo.runtime import turns
from pombo.runtime.failures import warn_throttled

Job = Callable[[], Awaitable[bool]]  # a short step, which returns whether it did anything

_SHARE_SECONDS = 0.1
_PARALLEL_WORKSPACES = 3


async def run_round(jobs: Iterable[tuple[str, Job]]) -> bool:
    """Run some jobs of each workspace. One that must wait holds back no other. Returns whether any did anything."""
    by_workspace: defaultdict[str, list[Job]] = defaultdict(list)
    for workspace, job in jobs:
        by_workspace[workspace].append(job)
    waiting, moved = iter(by_workspace.items()), False

    async def work() -> None:
        nonlocal moved
        for workspace, its_jobs in waiting:
            turns.workspace.set(workspace)
            deadline = time.monotonic() + _SHARE_SECONDS
            for job in random.sample(its_jobs, len(its_jobs)):
                try:
                    moved = await job() or moved
                except UnavailableError as error:
                    warn_throttled(error)
                if time.monotonic() > deadline:
                    break

    await asyncio.gather(*(work() for _ in range(min(_PARALLEL_WORKSPACES, len(by_workspace)))))
    return moved
