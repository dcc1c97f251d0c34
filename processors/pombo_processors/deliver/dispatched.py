"""Tells the ledger what became of the messages that a dispatcher leased."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pombo.destinations.spec import Pushed
from pombo.queue import ledger, many
from pombo.queue.messages import Attempt, Message
from pombo.runtime.tasks import retry_forever
from pombo_processors.deliver import metrics
from pombo_processors.deliver.completer import delays_of, probe_delays
from pombo_processors.deliver.shared import Shared

_PAUSE_SECONDS = 0.05
_MAX_UNSETTLED = 3000
_MAX_RELEASED = 128  # by one statement


@dataclass
class _Exceptional:
    """What one subscription needs a statement of its own for."""

    delivery: Pushed = field(default_factory=Pushed)
    attempts: list[Attempt] = field(default_factory=list)


class Dispatched:
    """Successes and releases go many subscriptions at a time. Failures have their own loop, and so hold up none of those."""

    def __init__(self, shared: Shared, workspace: str, wake_later: Callable[[str, str, float], None]) -> None:
        self._shared = shared
        self._workspace = workspace
        self._wake_later = wake_later
        self._successes: defaultdict[str, list[Attempt]] = defaultdict(list)
        self._exceptional: defaultdict[str, _Exceptional] = defaultdict(_Exceptional)
        self._unstarted: list[tuple[str, Message]] = []
        self._any_success, self._any_exceptional = asyncio.Event(), asyncio.Event()
        self._any_unstarted = asyncio.Event()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def is_full(self) -> bool:
        return self._count >= _MAX_UNSETTLED

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        """They wait out any outage."""
        return [self._complete_successes(), self._release_unstarted(), self._settle_exceptional()]

    def settle(self, subscription: str, delivery: Pushed, attempt: Attempt) -> None:
        self._count += 1
        attempt.message.envelope = b""
        if attempt.error or subscription in self._exceptional:
            # With its successes, in order, because health counts failures in a row.
            its = self._exceptional_of(subscription)
            its.attempts += (*self._successes.pop(subscription, ()), attempt)
            its.delivery = delivery
        else:
            self._successes[subscription].append(attempt)
            self._any_success.set()

    def release(self, subscription: str, message: Message) -> None:
        self._count += 1
        self._unstarted.append((subscription, message))
        self._any_unstarted.set()

    def _exceptional_of(self, subscription: str) -> _Exceptional:
        self._any_exceptional.set()
        return self._exceptional[subscription]

    async def _complete_successes(self) -> None:
        while True:
            await self._any_success.wait()
            await asyncio.sleep(_PAUSE_SECONDS)
            self._any_success.clear()
            successes = [(id, attempt) for id, attempts in self._successes.items() for attempt in attempts]
            self._successes.clear()
            busy, others = await retry_forever(
                partial(many.complete, self._shared.db, self._workspace, successes)
            )
            for subscription, attempt in busy:
                self._successes[subscription].append(attempt)
                self._any_success.set()
            for subscription, attempt in others:
                self._exceptional_of(subscription).attempts.append(attempt)
            left = {id(attempt) for _, attempt in busy + others}
            metrics.TIMINGS.observe([attempt for _, attempt in successes if id(attempt) not in left])
            self._count -= len(successes) - len(left)

    async def _release_unstarted(self) -> None:
        while True:
            await self._any_unstarted.wait()
            first = self._unstarted[:_MAX_RELEASED]
            busy = await retry_forever(partial(many.release, self._shared.db, first))
            self._unstarted = self._unstarted[len(first) :] + busy
            self._count -= len(first) - len(busy)
            metrics.RELEASED.inc(len(first) - len(busy))
            if not self._unstarted:
                self._any_unstarted.clear()
            elif busy:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _settle_exceptional(self) -> None:
        while True:
            await self._any_exceptional.wait()
            await asyncio.sleep(_PAUSE_SECONDS)
            self._any_exceptional.clear()
            for subscription in list(self._exceptional):
                its = self._exceptional.pop(subscription)
                await self._settle(subscription, its)
                self._count -= len(its.attempts)

    async def _settle(self, subscription: str, its: _Exceptional) -> None:
        metrics.TIMINGS.observe(its.attempts)
        delays = delays_of(its.delivery, its.attempts), probe_delays(its.delivery)
        await retry_forever(partial(ledger.settle, self._shared.db, subscription, its.attempts, *delays))
        self._wake_later(subscription, self._workspace, 0)  # to learn when it is next due
