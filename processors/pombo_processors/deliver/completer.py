"""Tells the ledger, a batch at a time, what became of the messages that a worker leased."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Callable
from functools import partial

from pombo.destinations.interface import Pushed
from pombo.destinations.retry import backoff_seconds
from pombo.queue import ledger
from pombo.queue.messages import Attempt, Message
from pombo.runtime.tasks import retry_forever
from pombo_processors.deliver import metrics
from pombo_processors.deliver.health import Health
from pombo_processors.deliver.shared import Shared

_PAUSE_SECONDS = 0.2
_FAILURE_PAUSE_SECONDS = 0.05  # a retry's wait begins when it is settled
_MAX_UNSETTLED = 2000


class Completer:
    def __init__(
        self, shared: Shared, subscription: str, health: Health, wake: Callable[[float], None]
    ) -> None:
        """`wake` is called after each batch, with the monotonic time at which that leaves something to lease."""
        self._shared = shared
        self._subscription = subscription
        self._health = health
        self._wake = wake
        self._attempts: list[Attempt] = []
        self._unstarted: list[Message] = []
        self._any = asyncio.Event()
        self.delivery = Pushed()  # the subscription's latest settings

    def __len__(self) -> int:
        return len(self._attempts) + len(self._unstarted)

    def is_full(self) -> bool:
        return len(self._attempts) >= _MAX_UNSETTLED

    def settle(self, attempts: list[Attempt]) -> None:
        self._attempts += attempts
        self._any.set()

    def release(self, messages: list[Message]) -> None:
        if messages:
            self._unstarted += messages
            self._any.set()

    async def run(self) -> None:
        """Until cancelled. Waits out any outage."""
        while True:
            await self._any.wait()
            if not self.delivery.ordered:  # there, the next event of a key waits for this
                await asyncio.sleep(
                    _FAILURE_PAUSE_SECONDS if self._health.failures_in_a_row else _PAUSE_SECONDS
                )
            self._any.clear()
            if self._unstarted:
                await self._release(self._unstarted.copy())
            if self._attempts:
                await self._settle(self._attempts.copy())

    async def _release(self, messages: list[Message]) -> None:
        await retry_forever(partial(ledger.release_unstarted, self._shared.db, self._subscription, messages))
        metrics.RELEASED.inc(len(messages))
        del self._unstarted[: len(messages)]
        self._wake(0)

    async def _settle(self, attempts: list[Attempt]) -> None:
        metrics.TIMINGS.observe(attempts)
        retry = self.delivery.retry
        delays = [backoff_seconds(retry, each, random.random()) if each.error else None for each in attempts]
        await retry_forever(partial(self._write, attempts, delays))
        del self._attempts[: len(attempts)]
        soonest = min(filter(None, delays), default=math.inf)
        if soonest < math.inf:
            self._shared.wakeups.retry(self._subscription, time.time() + soonest)
        self._wake(0 if self.delivery.ordered else time.monotonic() + soonest)

    async def _write(self, attempts: list[Attempt], delays: list[float | None]) -> None:
        async with contextlib.nullcontext() if self._health.is_healthy else self._shared.settling:
            await ledger.settle(self._shared.db, self._subscription, attempts, delays)
