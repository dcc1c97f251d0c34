"""Writes a call's messages to their partitions, with one request to each leader."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import msgspec
from aiokafka import errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from pombo.destinations.brokers import BrokerDestination, DeliveryError, Outcomes
from pombo.destinations.interface import Endpoint
from pombo.destinations.kafka.cluster import Cluster, failure
from pombo.kafka import event_records
from pombo.kafka.broker import Address
from pombo.kafka.partitioner import partition_of
from pombo.kafka.producer import Outgoing
from pombo.queue.messages import Message
from pombo.runtime.turns import Turns

T = TypeVar("T")

_RECORDS_A_TURN = 250  # of the event loop, which they hold for about a millisecond
_ALL_REPLICAS = -1
_ELECTION_SECONDS = 0.2  # between looks for a new leader
_ELECTION_SHARE = 0.8  # of the timeout
# The last two may come from a former leader. If the topic is really gone, looking for the leader says so.
_MOVED = {
    errors.LeaderNotAvailableError.errno,
    errors.NotLeaderForPartitionError.errno,
    errors.UnknownTopicOrPartitionError.errno,
}

_Records = list[tuple[Message, Outgoing]]


class _Envelope(msgspec.Struct, gc=False):
    """What a record's key and headers need of it."""

    type: str
    source: str
    ordering_key: str | None = None
    customer: str | None = None


_decode = msgspec.json.Decoder(_Envelope).decode


def _records(workspace: str, messages: list[Message]) -> _Records:
    records = []
    for message in messages:
        text = message.envelope
        # Cut before the data, which may hold what a parser refuses. No string before it can have these quotes.
        event = _decode(text[: text.index(b',"data":')] + b"}")
        shared = event_records.shared_headers(workspace, message.id[:10], event.type, event.source)
        record = event_records.record(
            shared,
            workspace,
            message.id,
            event.ordering_key,
            event.customer,
            message.sequence,
            text,
            message.traceparent,
        )
        records.append((message, record))
    return records


def _append(builder: Any, records: _Records, first_offset: int) -> None:
    now_ms = int(time.time() * 1000)
    for offset, (_, (key, value, headers)) in enumerate(records, first_offset):
        builder.append(offset, now_ms, key, value, headers)


def _messages(records: _Records) -> list[Message]:
    return [message for message, _ in records]


class KafkaSender(BrokerDestination):
    def __init__(
        self, endpoint: Endpoint, cluster: Cluster, topic: str, compression: int, turns: Turns
    ) -> None:
        """`turns` has one place, and is the process's."""
        super().__init__(endpoint)
        self._turns = turns
        self._workspace = endpoint.workspace
        self._cluster = cluster
        self._topic = topic
        self._compression = compression

    async def _in_turns(self, items: list[T], work: Callable[[list[T], int], None]) -> None:
        """A few at a time, and one call's in each turn of the event loop, so that no workspace holds that for long."""
        for at in range(0, len(items), _RECORDS_A_TURN):
            with await self._turns.take(self._workspace):
                work(items[at : at + _RECORDS_A_TURN], at)
                await asyncio.sleep(0)

    async def _batch(self, records: _Records) -> bytes:
        builder = DefaultRecordBatchBuilder(2, self._compression, 0, -1, -1, 0, batch_size=2**31 - 1)
        await self._in_turns(records, partial(_append, builder))
        return bytes(builder.build())

    async def publish(self, messages: list[Message], outcomes: Outcomes) -> None:
        """Waits out the election of a leader, as any producer does, so that it costs no attempt."""
        records: _Records = []
        await self._in_turns(messages, lambda some, _: records.extend(_records(self._workspace, some)))
        last_look_at = time.monotonic() + self._timeout_seconds * _ELECTION_SHARE
        while records := await self._write_to_leaders(records, outcomes):
            self._cluster.forget_leaders()
            if time.monotonic() > last_look_at:
                raise DeliveryError("failed", "a partition has no leader")
            await asyncio.sleep(_ELECTION_SECONDS)

    async def _write_to_leaders(self, records: _Records, outcomes: Outcomes) -> _Records:
        """Returns those that have no outcome, because their leader was not found."""
        leaders = await self._cluster.leaders()
        by_partition: defaultdict[int, _Records] = defaultdict(list)
        for each in records:
            by_partition[partition_of(each[1][0], len(leaders))].append(each)
        by_leader: defaultdict[Address | None, dict[int, _Records]] = defaultdict(dict)
        for partition, its_records in by_partition.items():
            by_leader[leaders[partition]][partition] = its_records
        await asyncio.gather(
            *[self._write(leader, parts, outcomes) for leader, parts in by_leader.items() if leader]
        )
        return [each for each in records if each[0].id not in outcomes.errors]

    async def _write(self, leader: Address, parts: dict[int, _Records], outcomes: Outcomes) -> None:
        with outcomes.failing(message for records in parts.values() for message, _ in records):
            batches = [(partition, await self._batch(records)) for partition, records in parts.items()]
            request = ProduceRequest(
                None, _ALL_REPLICAS, int(self._timeout_seconds * 1000), [(self._topic, batches)]
            )
            [(_, answers)] = (await self._cluster.ask(leader, request)).topics
            codes = {partition: code for partition, code, *_ in answers}
            for partition, records in parts.items():
                if not codes[partition]:
                    outcomes.confirm(_messages(records))
            for partition, records in parts.items():
                if (code := codes[partition]) and code not in _MOVED:
                    await self._refused(leader, partition, records, failure(code), outcomes)

    async def _refused(
        self, leader: Address, partition: int, records: _Records, error: DeliveryError, outcomes: Outcomes
    ) -> None:
        """A broker refuses a batch whole, also for its size or for one record. So only a lone record is blamed."""
        if len(records) == 1 or not error.blames_event:
            return outcomes.fail(_messages(records), error)
        middle = len(records) // 2
        await self._write(leader, {partition: records[:middle]}, outcomes)
        return await self._write(leader, {partition: records[middle:]}, outcomes)

    def disconnect(self) -> None:
        self._cluster.close()
