"""Reading a compacted topic as a table, outside every consumer group."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError

from pombo.kafka import connection
from pombo.settings import Settings

_FETCH_WAIT_MS = 2000  # a broker answers sooner when there is a record


class Table:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.values: dict[bytes, bytes] = {}

    async def wait_for_changes(self) -> None:
        """Applies what comes within a few seconds."""
        for records in (await self._client.getmany(timeout_ms=_FETCH_WAIT_MS)).values():
            for record in records:
                if record.value is None:
                    self.values.pop(record.key, None)
                else:
                    self.values[record.key] = record.value

    async def _load(self, name: str) -> None:
        await self._client.start()
        if not (numbers := self._client.partitions_for_topic(name)):
            raise UnknownTopicOrPartitionError(name)
        partitions = [TopicPartition(name, number) for number in numbers]
        for partition, end in (await self._client.end_offsets(partitions)).items():
            while await self._client.position(partition) < end:
                await self.wait_for_changes()


@asynccontextmanager
async def open_table(settings: Settings, topic: str, timeout_seconds: float = 60) -> AsyncIterator[Table]:
    """With all that the topic holds now. Raises `UnavailableError`, from the block too."""
    name = settings.topic_prefix + topic
    client = AIOKafkaConsumer(
        name,
        **connection.client_options(settings),
        auto_offset_reset="earliest",
        fetch_max_wait_ms=_FETCH_WAIT_MS,
    )
    try:
        table = Table(client)
        async with asyncio.timeout(timeout_seconds):
            await table._load(name)
        yield table
    except (KafkaError, OSError) as error:
        raise connection.classify(error) from error
    finally:
        await asyncio.wait([asyncio.create_task(client.stop())], timeout=0.5)
