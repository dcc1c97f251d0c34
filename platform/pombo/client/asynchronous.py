"""`AsyncClient`: the calls of every resource, and the consume loop. `Client` runs the same ones."""

import asyncio
import inspect
from collections.abc import Callable

from typing_extensions import Self, Unpack

from . import buffer, consuming
from .calls.catalog import CatalogCalls
from .calls.customers import CustomerCalls
from .calls.dead_letters import DeadLetterCalls
from .calls.erasures import ErasureCalls
from .calls.events import EventCalls
from .calls.leases import LeaseCalls
from .calls.sources import SourceCalls
from .calls.subscriptions import SubscriptionCalls
from .calls.workspace import WorkspaceCalls
from .connection import Connection
from .publisher import AsyncPublisher
from .records import Message


async def _work(consumer: consuming.Consumer, handler: Callable[[Message], object]) -> None:
    while job := await consumer.next():
        try:
            if inspect.isawaitable(result := handler(job.begin())):
                await result
        except Exception as failure:
            job.end(failure)
        else:
            job.end()
        await consumer.settle(job)


async def _work_in_tasks(consumer: consuming.Consumer, handler: Callable[[Message], object]) -> None:
    workers = [asyncio.create_task(_work(consumer, handler)) for _ in range(consumer.concurrency)]
    try:
        # `gather` would cancel them too, and a second cancellation cuts a handler's cleaning up short.
        for ended in asyncio.as_completed(workers):
            await ended
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.wait(workers)


class AsyncClient(
    EventCalls,
    SubscriptionCalls,
    LeaseCalls,
    DeadLetterCalls,
    CustomerCalls,
    ErasureCalls,
    SourceCalls,
    CatalogCalls,
    WorkspaceCalls,
):
    """A workspace's API, for asyncio. A refused or failed call raises `PomboError`.

    The first three arguments default to `POMBO_URL`, `POMBO_WORKSPACE` and `POMBO_API_KEY`; the last of them may
    be a customer's token. After a 429, a 5xx or a broken connection, a call is sent up to `retries` more times, if
    that cannot do anything twice. For that, events without an idempotency key get a random one, unless
    `idempotency_keys` is false.
    """

    def __init__(
        self,
        url: str | None = None,
        workspace: str | None = None,
        api_key: str | None = None,
        *,
        timeout_seconds: float = 30,
        retries: int = 5,
        idempotency_keys: bool = True,
    ) -> None:
        super().__init__(Connection(url, workspace, api_key, timeout_seconds, retries))
        self._add_keys = idempotency_keys

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the connections."""
        await self._connection.aclose()

    def publisher(self, **options: Unpack[buffer.Options]) -> AsyncPublisher:
        """A publisher that gathers single events into batches, and sends them in order from a thread of its own.

        It holds up to `max_events` (10,000) and `max_bytes` (16 MiB). An event waits up to `max_wait_seconds` (0.1)
        for others to fill its call. A caller stops waiting once Pombo has taken no call for `timeout_seconds` (120).
        Close it apart from the client.
        """
        return AsyncPublisher(self._connection, self._add_keys, buffer.Limits(**options))

    async def consume(
        self, subscription_id: str, handler: Callable[[Message], object], **options: Unpack[consuming.Options]
    ) -> int:
        """Call `handler` with each message, `concurrency` (1) at a time, and return how many times it was called.

        A message is acknowledged if the handler returns. If it raises, the error is logged and kept as the attempt's
        `response`, and the message comes again after `retry_seconds` (1), doubling to 10 minutes. The loop pulls what
        its handlers can start within a second, or `batch` at a time if that is given. Leases last `lease_seconds`
        (the subscription's), and are extended for as long as it takes. The loop ends after `limit` messages, after
        `idle_seconds` without one, once `stop.is_set()`, or when it is cancelled. It then releases the messages that
        it has not started.
        """
        async with consuming.Consumer(self, subscription_id, **options) as consumer:
            await (_work if consumer.concurrency == 1 else _work_in_tasks)(consumer, handler)
        return consumer.handled
