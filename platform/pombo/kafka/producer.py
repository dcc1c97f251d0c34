"""Kafka clients. Every write has a deadline; past it the outcome is unknown, as a record cannot be withdrawn."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from pombo.errors import SetupError, UnavailableError
from pombo.kafka.connection import TIMEOUT_SECONDS, classify, client_options
from pombo.kafka.partitioner import partition_of
from pombo.kafka.topics import MAX_RECORD_BYTES
from pombo.settings import Settings

_BATCH_BYTES = 512 * 1024
_RECORDS_A_TURN = 400  # of the event loop, which they hold for about 3 ms

Headers = list[tuple[str, bytes]]
Outgoing = tuple[bytes, bytes, Headers]  # key, value, headers


class Producer:
    """Writes with `acks=all`. Topic names are given without the prefix. Methods raise `UnavailableError`."""

    def __init__(self, settings: Settings, client: Any) -> None:
        self._settings = settings
        self._prefix = settings.topic_prefix
        self._client = client
        self._renewal: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        client = self._client
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                yield
        except (KafkaError, OSError) as error:
            if client is self._client and (self._renewal is None or self._renewal.done()):
                self._renewal = asyncio.create_task(self._renew())
            raise classify(error) from error

    async def _renew(self) -> None:
        """A client asks only the brokers that it last heard of, and never gets over a failure of its sender."""
        with suppress(KafkaError, OSError):
            fresh = await _start_producer(self._settings)
            stale, self._client = self._client, fresh
            try:
                await asyncio.sleep(TIMEOUT_SECONDS)  # until the writes that it has taken are over
            finally:
                await _stop_producer(stale)

    async def aclose(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])
        await _stop_producer(self._client)

    async def send(
        self, topic: str, key: bytes | None, value: bytes | None, headers: Headers | None = None
    ) -> None:
        async with self._deadline():
            await self._client.send_and_wait(self._prefix + topic, value, key, headers=headers)

    async def send_many(self, topic: str, records: Iterable[Outgoing]) -> None:
        """Write records, in order, to their keys' partitions."""
        name = self._prefix + topic
        async with self._deadline():
            count = len(await self._client.partitions_for(name))
            filling = [self._client.create_batch() for _ in range(count)]
            full: list[list[Any]] = [[] for _ in range(count)]
            for number, (key, value, headers) in enumerate(records, 1):
                if not number % _RECORDS_A_TURN:
                    await asyncio.sleep(0)
                at = partition_of(key, count)
                while filling[at].append(timestamp=None, key=key, value=value, headers=headers) is None:
                    full[at].append(filling[at])
                    filling[at] = self._client.create_batch()
            writes = [
                self._send_batches(name, at, [*full[at], last])
                for at, last in enumerate(filling)
                if last.record_count()
            ]
            for outcome in await asyncio.gather(*writes, return_exceptions=True):
                if outcome is not None:
                    raise outcome

    async def partitions(self, topic: str) -> int:
        async with self._deadline():
            return len(await self._client.partitions_for(self._prefix + topic))

    async def _send_batches(self, name: str, partition: int, batches: list[Any]) -> None:
        for batch in batches:
            await (await self._client.send_batch(batch, name, partition=partition))

    async def is_up(self) -> bool:
        with suppress(UnavailableError):
            async with self._deadline(), asyncio.timeout(2):
                await self._client.client.fetch_all_metadata()
                return True
        return False


async def _start_producer(settings: Settings) -> Any:
    # Not idempotent: such a producer retries without end and can stay broken after an outage. This one keeps
    # one batch of a partition in flight, so order holds, and readers drop or tolerate a repeat.
    client = AIOKafkaProducer(
        **client_options(settings),
        acks="all",
        max_request_size=MAX_RECORD_BYTES,
        max_batch_size=_BATCH_BYTES,
        compression_type=None if settings.topic_compression == "none" else settings.topic_compression,
    )
    try:
        await client.start()
    except BaseException:
        await _stop_producer(client)
        raise
    return client


async def _stop_producer(client: Any) -> None:
    stopping = asyncio.ensure_future(client.stop())
    await asyncio.wait([stopping], timeout=1)
    if not stopping.done() or stopping.exception():
        await client.client.close()


def _is_news(record: logging.LogRecord) -> bool:
    """asyncio reports each write that fails after its deadline, which its caller has reported already."""
    return not (record.exc_info and isinstance(record.exc_info[1], KafkaError))


@asynccontextmanager
async def open_producer(settings: Settings) -> AsyncIterator[Producer]:
    """Raises `SetupError` if Kafka is out of reach."""
    logging.getLogger("asyncio").addFilter(_is_news)
    try:
        client = await _start_producer(settings)
    except KafkaError as error:
        raise SetupError(f"cannot reach Kafka at {settings.kafka} ({type(error).__name__})") from error
    async with aclosing(Producer(settings, client)) as writer:
        yield writer
