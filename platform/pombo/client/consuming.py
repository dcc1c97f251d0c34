"""The state of a consume loop: what it holds, what it has finished, and when it ends."""

import asyncio
import contextlib
import math
import time
from collections import deque
from typing import TYPE_CHECKING, Protocol, Self, TypedDict

from pombo.client.connection import is_passing, log, pause_seconds
from pombo.client.records import Message
from pombo.errors import PomboError

if TYPE_CHECKING:
    from pombo.client.asynchronous import AsyncClient

_TICK_SECONDS = 1
_MAX_DELAY_SECONDS = 600
_PARTING_SECONDS = 10


class Flag(Protocol):
    def is_set(self) -> bool: ...


class Options(TypedDict, total=False):
    batch: int
    lease_seconds: int
    retry_seconds: float
    limit: int | None
    idle_seconds: float | None
    stop: Flag | None


class Consumer:
    """Hands out one message at a time, and keeps the leases of that one and of those behind it."""

    def __init__(
        self,
        client: "AsyncClient",
        subscription_id: str,
        *,
        batch: int = 10,
        lease_seconds: int = 30,
        retry_seconds: float = 1,
        limit: int | None = None,
        idle_seconds: float | None = None,
        stop: Flag | None = None,
    ) -> None:
        self._client = client
        self._id = subscription_id
        self._batch = batch
        self._lease_seconds = lease_seconds
        self._retry_seconds = retry_seconds
        self._limit = math.inf if limit is None else limit
        self._idle_seconds = math.inf if idle_seconds is None else idle_seconds
        self._stop = stop
        self._held: deque[Message] = deque()  # the first is being handled
        self._finished: list[Message] = []  # and not yet acknowledged
        self._extend_at = math.inf
        self._has_pulled = False
        self.handled = 0

    async def __aenter__(self) -> Self:
        self._keeper = asyncio.create_task(self._keep())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
        try:
            async with asyncio.timeout(_PARTING_SECONDS):
                await self._acknowledge()
                await self._client.nack(self._id, self._held)
        except (PomboError, TimeoutError) as failure:
            log.warning("some messages will come again when their leases end: %r", failure)

    def _is_over(self) -> bool:
        return self.handled >= self._limit or (self._stop is not None and self._stop.is_set())

    async def next(self) -> Message | None:
        """None at the end. Once a pull has worked, it outlasts any outage."""
        idle_at, failures = time.monotonic() + self._idle_seconds, 0
        while not self._is_over():
            if self._held:
                return self._held[0]
            try:
                await self._acknowledge()
                await self._pull(min(max(idle_at - time.monotonic(), 0), _TICK_SECONDS if self._stop else 20))
            except PomboError as error:
                if not (self._has_pulled and is_passing(error)) or time.monotonic() >= idle_at:
                    raise
                log.warning("waiting for Pombo: %s", error)
                await asyncio.sleep(pause_seconds(error, failures))
                failures += 1
            else:
                if not self._held and time.monotonic() >= idle_at:
                    break
        return None

    async def settle(self, failure: Exception | None) -> None:
        """Finish the message that `next` gave."""
        message = self._held.popleft()
        self.handled += 1
        if failure is None:
            self._finished.append(message)
            return
        delay = min(self._retry_seconds * 2 ** min(message.delivery_count - 1, 20), _MAX_DELAY_SECONDS)
        log.error("handling %s failed; it waits %g s", message.event_id, delay, exc_info=failure)
        # Failing that, the message comes back when its lease ends.
        with contextlib.suppress(PomboError):
            await self._client.nack(self._id, [message], delay_seconds=delay)

    async def _pull(self, wait_seconds: float) -> None:
        self._held += await self._client.pull(
            self._id,
            max=int(min(self._batch, self._limit - self.handled)),
            lease_seconds=self._lease_seconds,
            wait_seconds=wait_seconds if self._has_pulled else 0,
        )
        self._has_pulled = True
        self._extend_at = time.monotonic() + self._lease_seconds / 3

    async def _acknowledge(self) -> None:
        sent = self._finished.copy()
        await self._client.ack(self._id, sent)
        receipts = {message.receipt for message in sent}
        self._finished = [message for message in self._finished if message.receipt not in receipts]

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                if (now := time.monotonic()) >= self._extend_at:
                    await self._client.extend(self._id, self._held, lease_seconds=self._lease_seconds)
                    self._extend_at = now + self._lease_seconds / 3
                await self._acknowledge()
            except PomboError as error:
                log.warning("cannot keep the leases: %s", error)
