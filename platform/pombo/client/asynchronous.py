"""`AsyncClient`: the calls of every resource, and the consume loop. `Client` runs the same ones."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Self, Unpack

from pombo.client import consuming
from pombo.client.calls.catalog import CatalogCalls
from pombo.client.calls.customers import CustomerCalls
from pombo.client.calls.dead_letters import DeadLetterCalls
from pombo.client.calls.events import EventCalls
from pombo.client.calls.leases import LeaseCalls
from pombo.client.calls.sources import SourceCalls
from pombo.client.calls.subscriptions import SubscriptionCalls
from pombo.client.calls.workspace import WorkspaceCalls
from pombo.client.connection import Connection
from pombo.client.records import Message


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
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            if not worker.cancelling():  # a second time would cut a handler's cleaning up short
                worker.cancel()
        await asyncio.wait(workers)


class AsyncClient(
    EventCalls,
    SubscriptionCalls,
    LeaseCalls,
    DeadLetterCalls,
    CustomerCalls,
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
