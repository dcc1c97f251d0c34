"""A lane sends one subscription's webhooks. It leases only what it can start in a moment, so its backlog is rows."""

import asyncio
import contextlib
import math
import random
import ssl
import time
from dataclasses import dataclass, field
from functools import partial

from pombo.destinations.retry import backoff_seconds
from pombo.destinations.webhook.guard import Guard
from pombo.destinations.webhook.sender import Sender
from pombo.destinations.webhook.transport import WebhookTransport
from pombo.errors import PomboError, UnavailableError
from pombo.postgres.pool import Database
from pombo.queue import ledger, starts
from pombo.queue.messages import Attempt, Message, Offer
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background, retry_forever, wait_until_set
from pombo.subscriptions import secrets
from pombo.subscriptions.cipher import Cipher
from pombo_processors.deliver.metrics import TIMINGS
from pombo_processors.deliver.prefetch import Prefetch
from pombo_processors.deliver.scheduler import NewestFirst, RoundRobin
from pombo_processors.wakeups import Wakeups

_LEASE_MARGIN_SECONDS = 3
_SETTLE_PAUSE_SECONDS = 0.2
_FAILURE_PAUSE_SECONDS = 0.05
_MAX_UNSETTLED = 2000
_IDLE_SECONDS = 30
_TRUSTED_FOR_FAILURES = 2  # in a row
_BURST_SECONDS = 0.05


@dataclass
class Shared:
    """What a processor's lanes share."""

    db: Database
    cipher: Cipher
    guard: Guard
    tls: ssl.SSLContext
    wakeups: Wakeups
    free_sockets: int
    # For the lanes that are not trusted: their turns to lease, and their share of the database's pool.
    turns: RoundRobin = field(default_factory=RoundRobin)
    leasing: NewestFirst = field(default_factory=partial(NewestFirst, 2))
    settling: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, 2))


class Worker:
    def __init__(self, commons: Shared, subscription: str) -> None:
        self._commons = commons
        self._subscription = subscription
        self._transport = WebhookTransport(commons.guard, commons.tls)
        self._sender: Sender | None = None
        self._revision = -1
        self._due_at = 0.0  # monotonic; when there may next be something to lease
        self._budget, self._budget_at = 1.0, time.monotonic()  # attempts that the rate limit allows
        self._failures_in_a_row = 0
        self._is_leasing = False
        self._trusted = False  # from a success until some failures in a row
        self._in_flight: set[asyncio.Task[None]] = set()
        self._unsettled: list[Attempt] = []
        self._unused: list[Message] = []
        self._reserve = Prefetch(self._give_back)
        self._changed = asyncio.Event()
        self._any_unsettled = asyncio.Event()
        self.closing = False

    def wake(self, after_seconds: float = 0) -> None:
        self._due_at = min(self._due_at, time.monotonic() + after_seconds)
        self._changed.set()

    def offer(self, count: int) -> Offer | None:
        """For so many new deliveries, if nothing older is waiting and the receiver can take them now."""
        if not (self._trusted and self._may_lease_ahead() and not self._delivery.ordered) or self.closing:
            return None
        slots = self._slots()
        fits = slots and count <= slots + self._reserve.room() and self._due_at > time.monotonic()
        return Offer(self._revision, self._lease_seconds()) if fits else None

    def take(self, offer: Offer, messages: list[Message], asked_at: float) -> bool:
        """Start what the store has leased under an offer, unless that no longer holds."""
        in_time = time.monotonic() < asked_at + starts.START_SECONDS
        if self.closing or not (in_time and self._sender and offer.revision == self._revision):
            return False
        if slots := self._slots():
            self._start(self._sender, messages, slots, asked_at)
        return slots > 0

    def close(self) -> None:
        """Start nothing more; `run` returns once the attempts under way are settled."""
        self.closing = True
        self._reserve.empty()
        self._changed.set()

    def close_idle_connections(self) -> None:
        self._transport.close_idle()

    async def run(self) -> None:
        """Returns when closed, or idle for a while."""
        try:
            async with background(self._settle_loop()):
                await self._lease_loop()
                self._commons.turns.leave(self._changed)
                self._reserve.empty()
                while self._in_flight or self._unsettled or self._unused:
                    self._changed.clear()
                    await self._changed.wait()
        finally:
            self._transport.close_idle(0)

    async def _lease_loop(self) -> None:
        while not self.closing:
            self._changed.clear()
            wait_seconds = max(self._due_at - time.monotonic(), self._seconds_until_allowed())
            if wait_seconds <= 0 and (slots := self._slots()):
                await self._lease_in_turn(slots)
                continue
            self._commons.turns.leave(self._changed)
            if wait_seconds <= 0:
                await self._changed.wait()
            else:
                await wait_until_set(self._changed, min(wait_seconds, _IDLE_SECONDS))
                busy = self._changed.is_set() or self._in_flight or self._unsettled or self._budget < 1
                self.closing |= wait_seconds > _IDLE_SECONDS and not busy

    def _seconds_until_allowed(self) -> float:
        if not (rate := self._sender and self._sender.delivery.rate_per_second):
            self._budget = math.inf
            return 0
        now = time.monotonic()
        self._budget = min(self._budget + (now - self._budget_at) * rate, max(1, rate * _BURST_SECONDS))
        self._budget_at = now
        return (1 - self._budget) / rate

    def _slots(self) -> int:
        if self._sender is None:
            return 1
        held = len(self._in_flight)
        # A lane grows only while it holds fewer sockets than are free, so hanging ones always leave some.
        share = (self._commons.free_sockets - held + 1) // 2
        slots = min(self._sender.delivery.max_in_flight - held, share, self._budget)
        is_full = self._is_leasing or self._reserve or len(self._unsettled) >= _MAX_UNSETTLED
        return 0 if is_full else max(0, int(slots))

    def _may_lease_ahead(self) -> bool:
        return not (self._sender is None or self._delivery.rate_per_second or self._failures_in_a_row)

    def _lease_seconds(self) -> float:
        return self._delivery.timeout_seconds + _LEASE_MARGIN_SECONDS

    async def _lease_in_turn(self, slots: int) -> None:
        turns = self._commons.turns
        if self._trusted or self._sender is None:
            turns.leave(self._changed)
            await self._lease(slots)
        elif turns.ask(self._changed):
            turns.end(self._changed, await self._lease(slots))
        elif self._in_flight or self._failures_in_a_row:
            await self._changed.wait()
        else:
            turns.leave(self._changed)
            await self._lease(1)  # a receiver that has not been tried gets one request at once

    async def _lease(self, slots: int) -> int:
        """Returns how many attempts it started."""
        self._due_at = math.inf  # a wake during the call lowers it again
        try:
            async with contextlib.nullcontext() if self._trusted else self._commons.leasing:
                if self._sender is not None:
                    return await self._start_attempts(self._sender, min(slots, self._slots()))
                await self._load()
        except PomboError as error:
            # Without its key a webhook cannot be signed: nothing is leased, so no attempt is used up.
            warn_throttled(UnavailableError(error.message))
            await asyncio.sleep(0.5)
            self.wake()
        return 0

    async def _load(self) -> None:
        endpoint = await secrets.endpoint(self._commons.db, self._commons.cipher, self._subscription)
        if endpoint is None:
            return self.close()
        self._transport.close_idle(0)
        self._transport = WebhookTransport(self._commons.guard, self._commons.tls)
        self._sender, self._revision = Sender(endpoint, self._transport), endpoint.revision
        self._delivery = endpoint.delivery
        return self.wake()

    async def _start_attempts(self, sender: Sender, slots: int) -> int:
        if self.closing:
            return 0
        asked_at, ahead = time.monotonic(), self._reserve.room() if self._may_lease_ahead() else 0
        self._commons.free_sockets -= slots
        self._is_leasing = True
        try:
            leased = await ledger.lease(
                self._commons.db, self._subscription, slots, self._lease_seconds(), self._revision, ahead
            )
        finally:
            self._commons.free_sockets += slots
            self._is_leasing = False
        if leased.revision != self._revision:
            self._sender = None
        if self._sender is None or len(leased.messages) >= slots:
            self.wake()
        elif leased.next_due_seconds is not None:
            self.wake(leased.next_due_seconds)
        if self.closing or time.monotonic() >= asked_at + starts.START_SECONDS:
            self._give_back(leased.messages)  # a pause, a patch or a delete may have answered since
            return 0
        messages = sorted(leased.messages, key=lambda each: each.count == 1)  # a retry never waits in reserve
        return self._start(sender, messages, max(slots, self._slots()), asked_at)

    def _start(self, sender: Sender, messages: list[Message], slots: int, asked_at: float) -> int:
        started = messages[:slots]
        self._reserve.fill(messages[slots:], asked_at)
        self._budget -= len(started)
        self._commons.free_sockets -= len(started)
        self._in_flight.update(asyncio.create_task(self._send(sender, each)) for each in started)
        return len(started)

    async def _send(self, sender: Sender, message: Message | None) -> None:
        """On one socket, for as long as the reserve lasts and is meant for this sender's URL and secrets."""
        try:
            while message:
                attempt = await sender.attempt(message)
                self._failures_in_a_row = self._failures_in_a_row + 1 if attempt.error else 0
                self._trusted = not attempt.error or (
                    self._trusted and self._failures_in_a_row <= _TRUSTED_FOR_FAILURES
                )
                self._unsettled.append(attempt)
                self._any_unsettled.set()
                message = self._reserve.next_after_attempt() if sender is self._sender else None
        finally:
            self._in_flight.discard(asyncio.current_task())
            self._commons.free_sockets += 1
            self._changed.set()

    def _give_back(self, messages: list[Message]) -> None:
        self._unused += messages
        self._any_unsettled.set()

    async def _settle_loop(self) -> None:
        while True:
            await self._any_unsettled.wait()
            if not self._delivery.ordered:  # there, the next of a key waits for this
                failing = self._failures_in_a_row  # a retry's wait begins when it is settled
                await asyncio.sleep(_FAILURE_PAUSE_SECONDS if failing else _SETTLE_PAUSE_SECONDS)
            self._any_unsettled.clear()
            if unused := self._unused.copy():
                await retry_forever(partial(ledger.release, self._commons.db, self._subscription, unused))
                del self._unused[: len(unused)]
                self.wake()
            if attempts := self._unsettled.copy():
                TIMINGS.observe(attempts)
                await retry_forever(partial(self._settle, attempts))

    async def _settle(self, attempts: list[Attempt]) -> None:
        jitter = random.random()  # one for the batch, so that deliveries that failed together stay one row
        delays = [
            backoff_seconds(self._delivery.retry, each, jitter) if each.error else None for each in attempts
        ]
        async with contextlib.nullcontext() if self._trusted else self._commons.settling:
            await ledger.settle(self._commons.db, self._subscription, attempts, delays)
        del self._unsettled[: len(attempts)]
        self._changed.set()
        if soonest := min(filter(None, delays), default=None):
            self.wake(soonest)
            self._commons.wakeups.retry(self._subscription, time.time() + soonest)
        if self._delivery.ordered:
            self.wake()
