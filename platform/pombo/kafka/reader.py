"""Reads a partition from any offset, outside every consumer group."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from pombo.kafka import connection
from pombo.kafka.records import Record
from pombo.settings import Settings

_PAGE_BYTES = 2 * 1024 * 1024  # a larger record comes alone


class Reader:
    """For one caller at a time. Connects on first use, and again after a failure or `aclose`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Any = None
        self._next: tuple[TopicPartition, int] | None = None

    async def read(self, topic: str, partition: int, offset: int) -> list[Record]:
        """Some records from this offset on, of which there must be one. Raises `UnavailableError`."""
        place = TopicPartition(self._settings.topic_prefix + topic, partition)
        try:
            async with asyncio.timeout(connection.TIMEOUT_SECONDS):
                found = await self._read(place, offset)
        except (KafkaError, OSError) as error:
            await self.aclose()
            raise connection.classify(error) from error
        return [Record(topic, partition, each.offset, each.key, each.value, each.timestamp) for each in found]

    async def _read(self, place: TopicPartition, offset: int) -> list[Any]:
        if self._client is None:
            self._client = AIOKafkaConsumer(
                **connection.client_options(self._settings),
                max_partition_fetch_bytes=_PAGE_BYTES,
                fetch_max_wait_ms=50,
                auto_offset_reset="earliest",
            )
            await self._client.start()
        if self._next != (place, offset):  # else the client has fetched it already
            if self._client.assignment() != {place}:
                self._client.assign([place])
            self._client.seek(place, offset)
        self._next = None
        while not (found := (await self._client.getmany(timeout_ms=1000)).get(place)):
            pass
        self._next = place, found[-1].offset + 1
        return list(found)

    async def aclose(self) -> None:
        client, self._client, self._next = self._client, None, None
        if client is not None:
            await asyncio.wait([asyncio.create_task(client.stop())], timeout=0.5)
