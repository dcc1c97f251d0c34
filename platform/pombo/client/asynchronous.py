"""`AsyncClient`: every operation is written here, and `Client` runs the same ones."""

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal, Self, Unpack

import msgspec

from pombo.client import consuming, jsontext, publishing
from pombo.client.connection import Connection, query_string, segment
from pombo.client.records import DeadLetter, Message, Receipt, Stats, Subscription
from pombo.client.streaming import Stream
from pombo.errors import PomboError

Time = datetime | str  # with a zone; as text, RFC 3339

_MAX_RECEIPTS = 1000
_OLD_SERVER_SECONDS = 300  # before a server that takes no `ack` in a pull is asked again


def _given(**fields: object) -> dict[str, Any]:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None
    }


def _patterns(types: Sequence[str]) -> list[str]:
    return [types] if isinstance(types, str) else list(types)


def _path(subscription_id: str, action: str = "") -> str:
    return f"/subscriptions/{segment(subscription_id)}{action}"


def _subscription(answer: bytes) -> Subscription:
    return msgspec.json.decode(answer, type=Subscription)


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


class AsyncClient:
    """A workspace's API, for asyncio. A refused or failed call raises `PomboError`.

    The first three arguments default to `POMBO_URL`, `POMBO_WORKSPACE` and `POMBO_API_KEY`. After a 429, a 5xx
    or a broken connection, a call is sent up to `retries` more times, if that cannot do anything twice. For
    that, events without an idempotency key get a random one, unless `idempotency_keys` is false.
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
        self._connection = Connection(url, workspace, api_key, timeout_seconds, retries)
        self._call = self._connection.call
        self._add_keys = idempotency_keys
        self._ack_apart_until = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the connections."""
        await self._connection.aclose()

    async def publish(
        self,
        type: str,
        data: Any,
        *,
        idempotency_key: str | None = None,
        seat: str | None = None,
        ordering_key: str | None = None,
        deliver_at: Time | None = None,
        tier: Literal["basic", "reliable", "advanced"] | None = None,
    ) -> str:
        """Publish one event and return its id. `data` given as `bytes` is JSON text, and is sent unchanged."""
        options = _given(
            idempotency_key=idempotency_key,
            seat=seat,
            ordering_key=ordering_key,
            deliver_at=deliver_at,
            tier=tier,
        )
        receipt = await self.publish_many([{"type": type, "data": data, **options}])
        if receipt.rejected:
            raise PomboError(receipt.rejected[0].code, receipt.rejected[0].message)
        return receipt.accepted[0].event_id

    async def publish_many(self, events: Iterable[Mapping[str, Any]]) -> Receipt:
        """Publish mappings of `publish`'s arguments, in order, 100 a call. A rejected one stops no other."""
        return await publishing.publish(self._connection, events, self._add_keys)

    async def create_subscription(
        self,
        types: Sequence[str],
        *,
        url: str | None = None,
        name: str | None = None,
        filter: str | None = None,
        delivery: Mapping[str, Any] | None = None,
    ) -> Subscription:
        """A webhook if there is a `url`, and otherwise pull. `delivery` takes the API's other fields."""
        fields = {**_given(url=url), **(delivery or {})}
        fields.setdefault("mode", "webhook" if "url" in fields else "pull")
        body = _given(types=_patterns(types), name=name, filter=filter, delivery=fields)
        return _subscription(await self._call("POST", "/subscriptions", body, repeatable=False))

    async def list_subscriptions(self) -> list[Subscription]:
        """All of them, oldest first."""
        listed = jsontext.members(await self._call("GET", "/subscriptions"))["subscriptions"]
        return msgspec.json.decode(listed, type=list[Subscription])

    async def get_subscription(self, subscription_id: str) -> Subscription:
        """A subscription, with its depth."""
        return _subscription(await self._call("GET", _path(subscription_id)))

    async def update_subscription(self, subscription_id: str, patch: Mapping[str, Any]) -> Subscription:
        """Apply a JSON Merge Patch of `name`, `types`, `filter` and `delivery`: None removes a field."""
        return _subscription(await self._call("PATCH", _path(subscription_id), patch))

    async def delete_subscription(self, subscription_id: str) -> None:
        """Delete it, with its pending deliveries and dead letters."""
        await self._call("DELETE", _path(subscription_id), repeatable=False)

    async def pause(self, subscription_id: str) -> Subscription:
        """Start no attempt or lease. Events keep queueing."""
        return _subscription(await self._call("POST", _path(subscription_id, "/pause")))

    async def resume(self, subscription_id: str) -> Subscription:
        """Go on after a pause."""
        return _subscription(await self._call("POST", _path(subscription_id, "/resume")))

    async def rewind(self, subscription_id: str, since: Time, until: Time | None = None) -> Subscription:
        """Queue again each kept event of that range that matches now."""
        span = _given(since=since, until=until)
        return _subscription(
            await self._call("POST", _path(subscription_id, "/rewind"), span, repeatable=False)
        )

    async def rotate_secret(self, subscription_id: str, *, overlap_seconds: int | None = None) -> str:
        """A webhook's new signing secret. During the overlap, a day by default, both sign."""
        path, body = _path(subscription_id, "/rotate-secret"), _given(overlap_seconds=overlap_seconds)
        return str(jsontext.decode(await self._call("POST", path, body, repeatable=False))["signing_secret"])

    async def pull(
        self,
        subscription_id: str,
        *,
        max: int = 10,
        lease_seconds: int | None = None,
        wait_seconds: float = 0,
        ack: Iterable[Message] = (),
    ) -> list[Message]:
        """Lease the oldest available messages, waiting up to `wait_seconds` for the first.

        The messages in `ack` are finished first, in the same call. If it raises, send them again.
        """
        body = _given(max=max, lease_seconds=lease_seconds, wait_seconds=wait_seconds)
        answer = await self._ack_and_pull(subscription_id, list(ack), body, wait_seconds)
        members = jsontext.members(answer)
        terms = [jsontext.decode(members.get(name, b"null")) for name in ("lease_seconds", "max_attempts")]
        messages = [Message.parse(text) for text in jsontext.items(members["messages"])]
        for message in messages:
            message.lease_seconds, message.max_attempts = terms
        return messages

    async def _ack_and_pull(
        self, subscription_id: str, done: list[Message], body: dict[str, Any], wait_seconds: float
    ) -> bytes:
        pull = partial(self._call, "POST", _path(subscription_id, "/pull"), wait_seconds=wait_seconds)
        if 0 < len(done) <= _MAX_RECEIPTS and time.monotonic() >= self._ack_apart_until:
            try:
                return await pull(body | {"ack": {"receipts": [each.receipt for each in done]}})
            except PomboError as error:
                if error.code != "invalid_body" or "unknown field `ack`" not in error.message:
                    raise
                self._ack_apart_until = time.monotonic() + _OLD_SERVER_SECONDS
        await self.ack(subscription_id, done)
        return await pull(body)

    async def ack(self, subscription_id: str, messages: Iterable[Message]) -> int:
        """Finish messages. Returns how many were still yours."""
        return await self._on_leases(_path(subscription_id, "/ack"), messages, "acked")

    async def nack(
        self, subscription_id: str, messages: Iterable[Message], *, delay_seconds: float = 0
    ) -> int:
        """Give back messages that failed, to be available after the delay. Returns how many were still yours."""
        path = _path(subscription_id, "/nack")
        return await self._on_leases(path, messages, "nacked", delay_seconds=delay_seconds)

    async def extend(
        self, subscription_id: str, messages: Iterable[Message], *, lease_seconds: int | None = None
    ) -> int:
        """Make leases end `lease_seconds` from now. Returns how many were still yours."""
        path = _path(subscription_id, "/extend")
        return await self._on_leases(path, messages, "extended", lease_seconds=lease_seconds)

    async def release(self, subscription_id: str, messages: Iterable[Message]) -> int:
        """Give back messages that were not tried, which uses no attempt. Returns how many were still yours."""
        return await self._on_leases(_path(subscription_id, "/release"), messages, "released")

    async def _on_leases(self, path: str, messages: Iterable[Message], count: str, **fields: object) -> int:
        receipts, total = [message.receipt for message in messages], 0
        for start in range(0, len(receipts), _MAX_RECEIPTS):
            body = _given(receipts=receipts[start : start + _MAX_RECEIPTS], **fields)
            total += jsontext.decode(await self._call("POST", path, body))[count]
        return total

    async def consume(
        self, subscription_id: str, handler: Callable[[Message], object], **options: Unpack[consuming.Options]
    ) -> int:
        """Call `handler` with each message, `concurrency` (1) at a time, and return how many times it was called.

        A message is acknowledged if the handler returns. If it raises, the error is logged, and the message comes
        again after `retry_seconds` (1), doubling to 10 minutes. The loop pulls what its handlers can start within
        a second, or `batch` at a time if that is given. Leases last `lease_seconds` (the subscription's), and are
        extended for as long as it takes. The loop ends after `limit` messages, after `idle_seconds` without one,
        once `stop.is_set()`, or when it is cancelled. It then releases the messages that it has not started.
        """
        async with consuming.Consumer(self, subscription_id, **options) as consumer:
            await (_work if consumer.concurrency == 1 else _work_in_tasks)(consumer, handler)
        return consumer.handled

    def stream(
        self, types: Sequence[str] | None = None, *, seat: str | None = None, last_event_id: str | None = None
    ) -> Stream:
        """Follow the workspace's events, from now or from just after `last_event_id`, across any outage.

        Use it as a context manager and iterate over it. Raises `stream_reset` if its position is not kept.
        """
        return Stream(
            self._connection, _given(types=_patterns(types or ()) or None, seat=seat), last_event_id
        )

    async def dead_letters(
        self, subscription_id: str | None = None, *, since: Time | None = None, until: Time | None = None
    ) -> AsyncGenerator[DeadLetter, None]:
        """Every matching dead letter, newest first, fetched a page at a time."""
        query = _given(subscription_id=subscription_id, since=since, until=until, limit=100)
        while True:
            page = jsontext.members(await self._call("GET", "/dead" + query_string(**query)))
            for text in jsontext.items(page["dead"]):
                yield DeadLetter.parse(text)
            query["cursor"] = jsontext.decode(page["next_cursor"])
            if query["cursor"] is None:
                return

    async def replay(self, event_id: str) -> list[str]:
        """Send a dead event again. Returns the subscriptions on which it had died."""
        answer = await self._call("POST", f"/dead/{segment(event_id)}/replay", repeatable=False)
        return list(jsontext.decode(answer)["subscriptions"])

    async def replay_all(
        self, subscription_id: str | None = None, *, since: Time | None = None, until: Time | None = None
    ) -> int:
        """Send every matching dead letter again. Returns how many."""
        body = _given(subscription_id=subscription_id, since=since, until=until)
        return int(
            jsontext.decode(await self._call("POST", "/dead/replay", body, repeatable=False))["replayed"]
        )

    async def stats(self) -> Stats:
        """The workspace's counters, depth and lag."""
        return msgspec.json.decode(await self._call("GET", "/stats"), type=Stats)
