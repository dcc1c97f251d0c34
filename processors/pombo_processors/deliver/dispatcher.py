"""A dispatcher pushes the deliveries of a workspace's customers, whose subscriptions are many and each get little.

A worker for each would cost far more than its few requests. So this leases for many in one statement, keeps nothing of a
subscription between its requests, and leaves to a worker each one that has a backlog, a limit or a failure.
"""

import asyncio
import time
from itertools import islice
from typing import Any, Protocol

from pombo.destinations.interface import Endpoint
from pombo.errors import MisconfiguredError, PomboError, UnavailableError
from pombo.queue import many, starts
from pombo.queue.attempt_spans import record_attempts
from pombo.queue.messages import Message
from pombo.queue.starts import START_SECONDS, Grant
from pombo.runtime import turns
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background, wait_until_set
from pombo.subscriptions import secrets
from pombo_processors.deliver import metrics
from pombo_processors.deliver.dispatched import Dispatched
from pombo_processors.deliver.shared import Shared
from pombo_processors.deliver.sockets import Owner

_LEASE_SIZE = 128  # starting these holds the loop for about 15 ms
_BLOCKED_SECONDS = 0.01  # between looks while locks, sockets or results hold it back
_IDLE_SECONDS = 5


class Others(Protocol):
    """Where a dispatcher leaves what it does not do now."""

    def give_worker(self, subscription: str, workspace: str, *, has_failed: bool) -> None: ...

    def wake_later(self, subscription: str, workspace: str, seconds: float) -> None: ...


class Dispatcher:
    def __init__(self, shared: Shared, workspace: str, others: Others) -> None:
        self._shared = shared
        self._workspace = workspace
        self._others = others
        self._waiting: dict[str, None] = {}  # subscriptions that may have work, in turn
        self._in_flight: set[asyncio.Task[None]] = set()
        self._results = Dispatched(shared, workspace, others.wake_later)
        self._changed = asyncio.Event()
        self._lease_size = _LEASE_SIZE
        self.closing = False

    def wake(self, subscription: str) -> None:
        self._waiting[subscription] = None
        self._changed.set()

    def close(self) -> None:
        """Start nothing more."""
        self.closing = True
        self._changed.set()

    async def run(self) -> None:
        """Lease for the subscriptions that are next, and start their attempts.

        Returns when closed, or idle for a while, once all that it leased is settled.
        """
        turns.workspace.set(self._workspace)
        async with background(*self._results.loops()):
            while await self._wait_for_work():
                room = min(self._lease_size, self._shared.sockets.free_in(self._workspace))
                if not (room and not self._results.is_full() and await self._take_turn(room)):
                    await asyncio.sleep(_BLOCKED_SECONDS)
            while self._in_flight or self._results:
                await asyncio.sleep(_BLOCKED_SECONDS)

    async def _wait_for_work(self) -> bool:
        while not (self._waiting or self.closing):
            self._changed.clear()
            await wait_until_set(self._changed, _IDLE_SECONDS)
            if not (self._changed.is_set() or self._in_flight or self._results):
                self.close()
        return not self.closing

    async def _take_turn(self, room: int) -> bool:
        """Returns whether it got any further."""
        subscriptions = list(islice(self._waiting, room))
        for subscription in subscriptions:
            del self._waiting[subscription]
        try:
            self._shared.cipher.check()  # without the master key nothing is leased, so no attempt is used up
            asked_at = time.monotonic()
            token, rows = await many.lease(self._shared.db, self._workspace, subscriptions, room)
        except PomboError as error:
            warn_throttled(
                error if isinstance(error, UnavailableError) else MisconfiguredError(error.message)
            )
            self._waiting |= dict.fromkeys(subscriptions)
            await asyncio.sleep(0.5)
            return False
        await self._start_all([row for row in rows if row["id"]], token, asked_at)
        for row in rows:
            self._follow_up(row)
        return sum(row["needs"] == "later" for row in rows) < len(subscriptions)

    async def _start_all(self, leased: list[Any], token: int, asked_at: float) -> None:
        """A late answer means that cores are short, so it must not lead to a worker for each: they would need more."""
        seconds = time.monotonic() - asked_at
        is_lost = seconds >= starts.RENEWABLE_SECONDS
        self._lease_size = (
            max(self._lease_size // 4, 1) if is_lost else min(self._lease_size * 2, _LEASE_SIZE)
        )
        if seconds >= START_SECONDS and not is_lost:
            grants = await starts.renew_many(self._shared.db, [row["subscription"] for row in leased])
        else:
            grants = {row["subscription"]: Grant(row["revision"], asked_at) for row in leased}
        now = time.monotonic()
        for row in leased:
            subscription = row["subscription"]
            message = Message(
                row["id"],
                row["count"],
                token,
                row["waited_seconds"],
                row["envelope"],
                row["type"],
                traceparent=row["traceparent"],
            )
            grant = grants.get(subscription)
            if self.closing or not (grant and starts.may_start(grant, row["revision"], now)):
                self._results.release(subscription, message)
            elif not self._start(row, message):
                self._results.release(subscription, message)
                self._others.give_worker(subscription, self._workspace, has_failed=False)

    def _follow_up(self, row: Any) -> None:
        subscription, needs = row["subscription"], row["needs"]
        if needs == "later":
            self.wake(subscription)
        elif needs:
            self._others.give_worker(subscription, self._workspace, has_failed=needs == "failing")
        elif row["due_seconds"] is not None:
            self._others.wake_later(subscription, self._workspace, row["due_seconds"])

    def _start(self, row: Any, message: Message) -> bool:
        owner = Owner(self._workspace, row["customer"], row["subscription"])
        if self._shared.sockets.free_for(owner) < 1:
            return False
        try:
            endpoint = secrets.endpoint_of(self._shared.cipher, self._workspace, row)
        except PomboError:
            return False  # its worker says why, and leases nothing
        if endpoint:
            self._shared.sockets.take(owner, 1)
            self._in_flight.add(asyncio.create_task(self._send(owner, endpoint, message)))
            metrics.DISPATCHED.inc()
        return endpoint is not None

    async def _send(self, owner: Owner, endpoint: Endpoint, message: Message) -> None:
        try:
            attempt = await self._shared.destinations.webhooks.send_one(endpoint, message)
            record_attempts(self._workspace, owner.subscription, [attempt])
            self._results.settle(owner.subscription, endpoint.delivery, attempt)
        finally:
            self._in_flight.discard(asyncio.current_task())
            self._shared.sockets.give_back(owner, 1)
