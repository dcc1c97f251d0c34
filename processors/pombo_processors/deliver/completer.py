"""Tells the ledger, a batch at a time, what became of the messages that a worker leased."""

import asyncio
import contextlib
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from pombo.destinations.retry import backoff_seconds
from pombo.destinations.spec import Pushed
from pombo.queue import ledger
from pombo.queue.messages import Attempt, Message
from pombo.runtime import turns
from pombo.runtime.tasks import retry_forever, wait_until_set
from pombo_processors.deliver import metrics
from pombo_processors.deliver.health import Health
from pombo_processors.deliver.shared import BULK, Shared
from pombo_processors.deliver.sockets import Owner

_PAUSE_SECONDS = 0.2
_FAILURE_PAUSE_SECONDS = 0.05  # a retry's wait begins when it is settled
_ENOUGH_TO_SETTLE = 1500  # without the rest of the pause
_MAX_UNSETTLED = 4000
_MAX_UNSETTLED_IN_BATCHES = 10_000  # these have let go of their envelopes
_MAX_A_QUERY = 2500


def delays_of(delivery: Pushed, attempts: list[Attempt]) -> list[float | None]:
    """The wait after each failure."""
    # The members of a request share their jitter, or they would come back as many small batches.
    jitters: defaultdict[int, float] = defaultdict(random.random)
    is_batched = delivery.batching() is not None
    return [
        backoff_seconds(delivery.retry, each, jitters[each.at_ms] if is_batched else random.random())
        if each.error
        else None
        for each in attempts
    ]


def probe_delays(delivery: Pushed) -> tuple[float, float]:
    return delivery.retry.initial_seconds, delivery.retry.max_seconds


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
        self._any, self._enough = asyncio.Event(), asyncio.Event()
        self._urgent = asyncio.Event()
        self.delivery = Pushed()  # the subscription's latest settings
        self.owner = Owner("", None, subscription)

    def __len__(self) -> int:
        return len(self._attempts) + len(self._unstarted)

    @property
    def _is_batched(self) -> bool:
        return self.delivery.batching() is not None

    def is_full(self) -> bool:
        return len(self._attempts) >= (_MAX_UNSETTLED_IN_BATCHES if self._is_batched else _MAX_UNSETTLED)

    def settle(self, attempts: list[Attempt]) -> None:
        self._attempts += attempts
        self._any.set()
        if len(self._attempts) >= _ENOUGH_TO_SETTLE:
            self._enough.set()
        if len(self._attempts) >= _MAX_UNSETTLED:
            self._urgent.set()

    def release(self, messages: list[Message]) -> None:
        if messages:
            self._unstarted += messages
            self._any.set()
            if self._is_batched:  # the halves of a refused batch wait for this
                self._urgent.set()

    async def run(self) -> None:
        """Until cancelled. Waits out any outage."""
        while True:
            await self._any.wait()
            if not self.delivery.ordered:  # there, the next event of a key waits for this
                is_steady = self._health.is_steady(time.monotonic())
                pause = _PAUSE_SECONDS if is_steady else _FAILURE_PAUSE_SECONDS
                await wait_until_set(self._urgent, pause)
            self._any.clear()
            turns.workspace.set(self.owner.workspace)
            self._urgent.clear()
            if self._unstarted:
                await self._release(self._unstarted.copy())
            for _ in range(math.ceil(len(self._attempts) / _MAX_A_QUERY)):
                await self._settle(self._attempts[:_MAX_A_QUERY])

    async def _release(self, messages: list[Message]) -> None:
        await retry_forever(partial(ledger.release_unstarted, self._shared.db, self._subscription, messages))
        metrics.RELEASED.inc(len(messages))
        del self._unstarted[: len(messages)]
        self._wake(0)

    async def _settle(self, attempts: list[Attempt]) -> None:
        metrics.TIMINGS.observe(attempts)
        delays = delays_of(self.delivery, attempts)
        rest_seconds = await retry_forever(partial(self._write, attempts, delays))
        del self._attempts[: len(attempts)]
        if len(self._attempts) < _ENOUGH_TO_SETTLE:
            self._enough.clear()
        if rest_seconds is not None:
            self._wake(time.monotonic() + rest_seconds)
            return
        soonest = min(filter(None, delays), default=math.inf)
        if soonest < math.inf:
            workspace = self.owner.workspace if self.owner.customer else None
            self._shared.wakeups.retry(self._subscription, time.time() + soonest, workspace)
        # With a breaker, a failure may leave its delivery ready, and a success may free them all.
        is_steady = soonest == math.inf and self._health.is_steady(time.monotonic())
        at_once = self.delivery.ordered or (self._health.has_breaker and not is_steady)
        self._wake(0 if at_once else time.monotonic() + soonest)

    async def _write(self, attempts: list[Attempt], delays: list[float | None]) -> float | None:
        turn: contextlib.AbstractAsyncContextManager[object] = contextlib.nullcontext()
        if not self._health.is_healthy:
            turn = self._shared.settling
        elif self._is_batched and len(attempts) >= BULK:
            turn = self._shared.bulk_turn(self.owner.workspace, "settle")
        async with turn:
            return await ledger.settle(
                self._shared.db, self._subscription, attempts, delays, probe_delays(self.delivery)
            )
