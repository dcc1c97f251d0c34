"""What a fault may use."""

import asyncio
import signal
from collections.abc import Callable
from typing import NamedTuple

import httpx

from pombo.errors import SetupError
from tests.support.stack import eventually

FREEZE_SECONDS = 8  # longer than the workload's leases and a stage's Kafka session
OUTAGE_SECONDS = 5  # longer than a call's deadline


class Kind(NamedTuple):
    inject: Callable
    parts: set[str]  # that it strikes or must have to itself: roles, `kafka` and `postgres`
    needs: str | None = None  # of the machine
    is_graceful: bool = False  # it may repeat nothing
    is_slow: bool = False  # so it comes once in a run


async def get(url):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:
        return await http.get(url)


class Injection:
    """One fault under way. It calls `strike` as it does the harm, and may call `recovery` before it repairs it."""

    def __init__(self, fault, cluster, history, random, round):
        self.cluster, self.history, self.random = cluster, history, random
        self.strike, self.recovery = round.strike, round.recovery
        self.fault = fault

    def role(self, name):
        return self.random.choice(self.cluster.roles[name])

    async def last(self, seconds):
        """Alone, a fault outlasts the timeouts that it is about. Beside another, it may end at any moment."""
        await asyncio.sleep(seconds if self.fault.is_alone else self.random.uniform(1, seconds))

    async def outage(self, server):
        """Let it last, and ask `/health` meanwhile."""
        if not self.fault.is_alone:
            return await self.last(OUTAGE_SECONDS)
        self.fault.outage = server
        lasting = asyncio.create_task(self.last(OUTAGE_SECONDS))
        await asyncio.sleep(1)
        self.fault.health = (await get(f"{self.role('api').url}/health")).json()
        return await lasting

    async def freeze(self, child, seconds=FREEZE_SECONDS):
        self.strike()
        child.send_signal(signal.SIGSTOP)
        await self.last(seconds)
        child.send_signal(signal.SIGCONT)

    async def stop(self, role):
        await role.stop()
        if role.returncode:
            self.history.troubles.append(f"on SIGTERM, {role.describe_exit()}")

    async def start(self, role):
        """A role that finds a server away ends, for its supervisor to start it again. Only another fault excuses that."""

        async def has_started():
            try:
                await role.start()
            except SetupError as error:
                if self.fault.is_alone:
                    raise
                raise AssertionError(error) from error
            return True

        await eventually(has_started, 120)
