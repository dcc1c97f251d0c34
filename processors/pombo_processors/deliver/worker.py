"""A worker pushes one subscription's deliveries: it leases them, and sends them to its destination.

It leases only what it can start in a moment, so the backlog of a slow receiver is rows, not memory.
"""

import asyncio
import contextlib
import math
import time
from typing import NamedTuple

from pombo.destinations.breaker import Breaker
from pombo.destinations.interface import Destination
from pombo.destinations.spec import Pushed
from pombo.errors import MisconfiguredError, PomboError, UnavailableError
from pombo.postgres import pool
from pombo.queue import ledger, starts
from pombo.queue.attempt_spans import record_attempts
from pombo.queue.messages import Message, Offer
from pombo.queue.peek import peek
from pombo.queue.starts import Grant
from pombo.runtime import turns
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background, wait_until_set
from pombo.store import writer
from pombo.subscriptions import secrets
from pombo_processors.deliver import metrics
from pombo_processors.deliver.completer import Completer
from pombo_processors.deliver.health import Health
from pombo_processors.deliver.limits import RateLimit, free_slots
from pombo_processors.deliver.packing import MAX_LEASE, BatchPacker, Packer, packer_for
from pombo_processors.deliver.prefetch import Prefetch
from pombo_processors.deliver.shared import BULK, Shared
from pombo_processors.deliver.sockets import Owner

_LEASE_MARGIN_SECONDS = 3
IDLE_SECONDS = 30
_PEEK_SECONDS = 0.1  # between looks at a batch that is still filling


class _Target(NamedTuple):
    """One revision of the subscription, open for sending."""

    revision: int
    delivery: Pushed
    destination: Destination
    packer: Packer

    def lease_seconds(self, call_seconds: float) -> float:
        """Outlasts an attempt, and also the call that leases, so that one whose answer is lost can be released."""
        return max(self.delivery.timeout_seconds, call_seconds + 1) + _LEASE_MARGIN_SECONDS


class Worker:
    def __init__(self, shared: Shared, subscription: str, idle_seconds: float = IDLE_SECONDS) -> None:
        self._shared = shared
        self._subscription = subscription
        self._idle_seconds = idle_seconds
        self._owner = Owner("", None, subscription)  # until it is loaded
        self._target: _Target | None = None
        self._rate = RateLimit(time.monotonic())
        self._health = Health()
        self._prefetch = Prefetch()
        self._completer = Completer(shared, subscription, self._health, self.wake)
        self._in_flight: set[asyncio.Task[None]] = set()
        self._is_leasing = False
        self._is_behind = False  # its last lease left more waiting
        self.due_at = 0.0  # when there may next be something to lease
        self._rests_until = 0.0
        self._changed = asyncio.Event()
        self.closing = False

    async def run(self) -> None:
        """Wait until something is due and may start, lease it, and start its attempts; the completer settles them.

        Returns when closed, or idle for a while, once all that it leased is settled.
        """
        try:
            async with background(self._completer.run()):
                while await self._wait_for_work():
                    await self._take_turn()
                self._shared.turns.leave(self._changed)
                while self._in_flight or self._completer:
                    self._changed.clear()
                    await self._changed.wait()
        finally:
            self._drop_target()

    def wake(self, at: float = 0) -> None:
        """There may be something to lease at this monotonic time, or now."""
        self.due_at = min(self.due_at, at)
        self._changed.set()

    def expect_revision(self, revision: int) -> None:
        """A lease tells of new settings too, but a worker that is held back by its old limits makes none."""
        if self._target and self._target.revision < revision:
            self._drop_target()
            self.wake()

    def offer(self, count: int) -> Offer | None:
        """For so many new deliveries, if nothing older is waiting and the receiver can take them now."""
        target, now = self._target, time.monotonic()
        if self.closing or not target or target.delivery.ordered or not self._health.is_healthy:
            return None
        if not self._is_unhindered(target) or target.packer.must_peek:
            return None
        if isinstance(target.packer, BatchPacker):
            # A busy store asks just after it has handed over the last lot, and by its commit that has been sent.
            busy = len(self._in_flight) + len(self._prefetch)
            slots = target.delivery.max_in_flight + self._prefetch.room(now) - busy
            fits = not (self._is_behind or self._completer.is_full()) and count <= target.packer.capacity(
                slots
            )
        else:
            slots = self._slots() if self.due_at > now else 0
            fits = slots > 0 and count <= target.packer.capacity(slots) + self._prefetch.room(now)
        return Offer(target.revision, target.lease_seconds(writer.TIMEOUT_SECONDS)) if fits else None

    def take(self, messages: list[Message], grant: Grant) -> bool:
        """Start what the store has leased under an offer, unless that no longer holds."""
        target, slots = self._may_start(grant), self._slots()
        if not target or not (
            slots or (isinstance(target.packer, BatchPacker) and (self._in_flight or self._is_leasing))
        ):
            return False
        metrics.ON_INSERT.inc(len(messages))
        self._start(target, messages, slots, grant)
        return True

    def close(self) -> None:
        """Start nothing more."""
        self.closing = True
        self._release_prefetched()
        self._changed.set()

    def tick(self) -> None:
        """Each second: close idle connections, and look whether others have freed the sockets that it waits for."""
        if self._target:
            self._target.destination.close_idle()
            if self.due_at <= time.monotonic():
                self._changed.set()

    async def _wait_for_work(self) -> bool:
        """Returns false once closing."""
        while not self.closing:
            self._changed.clear()
            now, wait_seconds = time.monotonic(), 0.0
            if self._target:
                wait_seconds = self._rate.seconds_until_allowed(self._rate_per_second(self._target), now)
            wait_seconds = max(wait_seconds, self.due_at - now, self._rests_until - now)
            if wait_seconds <= 0 and (self._slots() or self._may_top_up()):
                return True
            self._shared.turns.leave(self._changed)
            if wait_seconds <= 0:
                await self._changed.wait()
                continue
            await wait_until_set(self._changed, min(wait_seconds, self._idle_seconds))
            is_busy = self._changed.is_set() or self._in_flight or self._completer or self._rate.tokens < 1
            if wait_seconds > self._idle_seconds and not is_busy:
                self.close()
        return False

    async def _take_turn(self) -> None:
        line = self._shared.turns
        if self._health.is_healthy or self._target is None:
            line.leave(self._changed)
            await self._load_or_lease()
        elif line.ask(self._changed):
            line.end(self._changed, await self._load_or_lease())
        elif self._in_flight or self._health.failures_in_a_row:
            await self._changed.wait()
        else:
            line.leave(self._changed)
            # A receiver that has not been tried gets one request at once.
            await self._load_or_lease(most_slots=1)

    def _turn_to_lease(self) -> contextlib.AbstractAsyncContextManager[object]:
        if not self._health.is_healthy:
            return self._shared.leasing
        if self._is_behind and self._target and self._target.packer.size >= BULK:
            return self._shared.bulk_turn(self._owner.workspace, "lease")
        return contextlib.nullcontext()

    async def _load_or_lease(self, most_slots: float = math.inf) -> int:
        """Returns how many requests it started."""
        self.due_at = math.inf  # a wake during the call lowers it again
        try:
            async with self._turn_to_lease():
                if (target := self._target) is None:
                    await self._load()
                elif (ripe := await self._ripe(target)) and not self.closing:
                    return await self._lease(target, int(min(most_slots, self._slots())), ripe)
        except PomboError as error:
            # Also without the master key: nothing is leased then, so no attempt is used up.
            warn_throttled(
                error if isinstance(error, UnavailableError) else MisconfiguredError(error.message)
            )
            await asyncio.sleep(0.5)
            self.wake()
        return 0

    async def _load(self) -> None:
        endpoint = await secrets.endpoint(self._shared.db, self._shared.cipher, self._subscription)
        if endpoint is None:
            return self.close()
        delivery, destination = endpoint.delivery, self._shared.destinations.open(endpoint)
        self._target = _Target(endpoint.revision, delivery, destination, packer_for(delivery, self._shared))
        if not self._owner.workspace:
            self._owner = self._completer.owner = Owner(
                endpoint.workspace, endpoint.customer, self._subscription
            )
            self._health.restore(endpoint.failures_in_a_row, endpoint.has_succeeded)
        self._health.has_breaker = isinstance(delivery.breaker, Breaker)
        self._completer.delivery = delivery
        turns.workspace.set(endpoint.workspace)
        return self.wake()

    def _drop_target(self) -> None:
        if self._target:
            self._target.destination.close()
        self._target = None
        self._release_prefetched()

    async def _ripe(self, target: _Target) -> float:
        """How many deliveries need wait no longer for a batch to fill. If none, it arranges the next look."""
        if not (isinstance(target.packer, BatchPacker) and target.packer.must_peek):
            return math.inf
        front = await peek(self._shared.db, self._subscription, MAX_LEASE)
        if front.revision != target.revision:
            self._drop_target()
            self.wake()
            return 0
        ripe, wait_seconds = target.packer.ripe(front)
        if not ripe:
            due_seconds = math.inf if front.next_due_seconds is None else front.next_due_seconds
            if due_seconds <= 0:
                await ledger.promote_due(self._shared.db, self._subscription)
            now = time.monotonic()
            self._rests_until = now + min(wait_seconds, _PEEK_SECONDS) if front.ready else 0
            self.wake(now + min(wait_seconds, due_seconds))
        return ripe

    async def _lease(self, target: _Target, slots: int, ripe: float) -> int:
        db, grant = self._shared.db, Grant(target.revision, time.monotonic())
        # Without a free slot it tops up the prefetched, and retries still get a share of that.
        wanted = target.packer.capacity(slots or len(self._in_flight))
        most = int(min(wanted, ripe, MAX_LEASE - MAX_LEASE % target.packer.size))
        seconds = target.lease_seconds(pool.TIMEOUT_SECONDS)
        may_prefetch = target.packer.may_prefetch and self._is_unhindered(target)
        ahead = max(self._prefetch.room(grant.asked_at) - len(self._prefetch), 0) if may_prefetch else 0
        self._shared.sockets.take(self._owner, slots)
        self._is_leasing = True
        try:
            leased = await ledger.lease(
                db,
                self._subscription,
                most,
                seconds,
                target.revision,
                ahead,
                with_sequences=target.delivery.NEEDS_SEQUENCE,
            )
            if leased.messages and not self._may_start(grant):
                renewed = await starts.renew(db, self._subscription, grant)
                grant = renewed if renewed.asked_at < grant.asked_at + starts.RENEWABLE_SECONDS else grant
        finally:
            self._shared.sockets.give_back(self._owner, slots)
            self._is_leasing = False

        if leased.revision != target.revision:
            self._drop_target()
        self._is_behind = len(leased.messages) >= most
        is_probe = self._health.is_open and bool(leased.messages)  # its result says when to lease again
        if self._target is None or (self._is_behind and not is_probe):
            self.wake()
        elif leased.next_due_seconds is not None and not is_probe:
            self.wake(time.monotonic() + leased.next_due_seconds)
        if not self._may_start(grant):
            self._completer.release(leased.messages)
            return 0
        metrics.ON_DEMAND.inc(min(len(leased.messages), most))
        metrics.PREFETCHED.inc(max(len(leased.messages) - most, 0))
        # Retries go first, so that none is prefetched.
        messages = sorted(leased.messages, key=lambda each: each.count == 1)
        return self._start(target, messages, max(0 if self._health.is_open else slots, self._slots()), grant)

    def _start(self, target: _Target, messages: list[Message], slots: int, grant: Grant) -> int:
        """Start up to `slots` requests, and keep the other messages for when those end."""
        now, started = time.monotonic(), 0
        self._prefetch.fill(target.packer.pack(messages), grant, now)
        self._release_prefetched(now)
        # The first is always started, since the packer may have less room now than when it asked for them.
        while started < slots and (not started or target.packer.slots(1)):
            if not (batch := self._prefetch.take(target.revision, now)):
                break
            target.packer.begin(batch)
            self._in_flight.add(asyncio.create_task(self._send(target, batch)))
            started += 1
        self._rate.spend(started)
        self._shared.sockets.take(self._owner, started)
        if (
            self._rate_per_second(target) or self._health.is_open
        ):  # what follows on a socket would not be counted
            self._release_prefetched()
        elif self._prefetch:
            asyncio.get_running_loop().call_later(
                grant.lapses_at - now, self._release_prefetched, grant.lapses_at
            )
        return started

    async def _send(self, target: _Target, batch: list[Message]) -> None:
        """On one socket: this batch, and then prefetched ones for as long as they may start."""
        try:
            while True:
                attempts = await target.destination.send(batch)
                record_attempts(self._owner.workspace, self._subscription, attempts)
                now = time.monotonic()
                if target.packer.end(batch, attempts):
                    if self._health.is_open and not attempts[0].error:
                        self.wake()
                    for attempt in attempts:
                        if attempt.leads_request:
                            self._health.record(attempt, now)
                    self._completer.settle(attempts)
                else:
                    self._completer.release(batch)
                if self._health.is_open:
                    self._release_prefetched()
                self._prefetch.count_request(now)
                if not (batch := self._prefetch.take(target.revision, now)):
                    return
                if self.due_at <= now and not self._is_leasing and self._prefetch.is_low():
                    self._changed.set()
                target.packer.begin(batch)
        finally:
            self._in_flight.discard(asyncio.current_task())
            self._shared.sockets.give_back(self._owner, 1)
            self._changed.set()

    def _may_start(self, grant: Grant) -> _Target | None:
        target = None if self.closing else self._target
        return target if target and starts.may_start(grant, target.revision, time.monotonic()) else None

    def _is_unhindered(self, target: _Target) -> bool:
        return self._health.is_steady(time.monotonic()) and not target.delivery.rate_per_second

    def _rate_per_second(self, target: _Target) -> float | None:
        rates = target.delivery.rate_per_second, self._health.rate_per_second(time.monotonic())
        return min(filter(None, rates), default=None)

    def _slots(self) -> int:
        if self._target is None:
            return 1
        if self._is_leasing or self._prefetch or self._completer.is_full():
            return 0
        if self._health.is_open and self._completer:
            return 0  # the ledger must first learn of the last failure, and so time the next probe
        most, sockets = self._health.max_in_flight(self._target.delivery.max_in_flight), self._shared.sockets
        has_failed = self._health.failures_in_a_row > 0
        free = sockets.free_for(self._owner, has_failed=has_failed, is_untried=not self._health.is_healthy)
        return self._target.packer.slots(
            free_slots(most, sockets.held_by(self._owner), free, self._rate.tokens)
        )

    def _may_top_up(self) -> bool:
        target = self._target
        may_prefetch = target is not None and target.packer.may_prefetch and self._is_unhindered(target)
        return may_prefetch and self._prefetch.is_low() and not self._completer.is_full()

    def _release_prefetched(self, lapsed_at: float = math.inf) -> None:
        self._completer.release(self._prefetch.take_lapsed(lapsed_at))
