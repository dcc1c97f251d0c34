"""One connection to one broker, for the topics that users write. Names are whole, with the prefix.

A consumer would fetch all of its topics in one request, know them only by name, stop at a record that it cannot
parse, and decompress without a bound. So these topics are read with the protocol's own requests.
"""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from pombo.errors import MisconfiguredError, UnavailableError
from pombo.kafka import connection
from pombo.kafka.topic_ids import MetadataRequest
from pombo.settings import Settings

MAX_WAIT_SECONDS = 5.0

_READ_COMMITTED = 1
_NOT_A_REPLICA = -1
_EARLIEST, _LATEST = -2, -1

Address = tuple[str, int]
Place = tuple[str, int]  # a topic and a partition


class Topic(NamedTuple):
    id: bytes
    leaders: dict[int, Address]  # of the partitions that have one


class Fetched(NamedTuple):
    error_code: int
    aborted: list[tuple[int, int]]  # transactions, as a producer's id and a first offset
    batches: bytes  # the last one may be cut off

    @property
    def is_out_of_range(self) -> bool:
        return bool(self.error_code == errors.OffsetOutOfRangeError.errno)

    def refusal(self, topic: str) -> UnavailableError | None:
        """The error, unless it is only that of a partition which is being created, moved or deleted."""
        error = errors.for_code(self.error_code)
        is_moving = error in (errors.NotLeaderForPartitionError, errors.UnknownTopicOrPartitionError)
        return None if is_moving else connection.classify(error(topic))


def _by_topic(partitions: Iterable[tuple[Place, tuple[int, ...]]]) -> list[Any]:
    """Keeps the order, which is the one in which a broker fills its answer."""
    return [
        (topic, [(place[1], *fields) for place, fields in group])
        for topic, group in groupby(partitions, key=lambda each: each[0][0])
    ]


def advertised(admin: Any) -> dict[int, Address]:
    """Each broker's address, as the bootstrap server gave it: an admin client's own call would go to one of these."""
    return {each.nodeId: (each.host, each.port) for each in admin._client.cluster.brokers()}


def by_leader(topics: Mapping[str, Topic]) -> dict[Address, list[Place]]:
    places: dict[Address, list[Place]] = {}
    for name, topic in topics.items():
        for partition, leader in topic.leaders.items():
            places.setdefault(leader, []).append((name, partition))
    return places


class Broker:
    """For one caller at a time. Connects on first use; without an address, to any of the bootstrap servers.

    Methods raise `UnavailableError`, and see nothing of a transaction that is still open.
    """

    def __init__(self, settings: Settings, address: Address | None = None) -> None:
        self._settings = settings
        self._address = address
        self._connection: Any = None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    async def _connect(self) -> Any:
        options = connection.client_options(self._settings)
        servers = options.pop("bootstrap_servers")
        options["request_timeout_ms"] += int(MAX_WAIT_SECONDS * 1000)
        *others, last = [self._address] if self._address else collect_hosts(servers)  # which shuffles them
        for host, port, *_ in others:
            try:
                return await asyncio.wait_for(create_conn(host, port, **options), connection.TIMEOUT_SECONDS)
            except (errors.KafkaError, OSError):
                continue
        return await asyncio.wait_for(create_conn(*last[:2], **options), connection.TIMEOUT_SECONDS)

    async def _ask(self, request: Any, wait_seconds: float = 0) -> Any:
        try:
            self._connection = self._connection or await self._connect()
            async with asyncio.timeout(wait_seconds + connection.TIMEOUT_SECONDS):
                return await self._connection.send(request)
        except errors.IncompatibleBrokerVersion as error:
            raise MisconfiguredError("Kafka sources need brokers of Kafka 2.8 or later") from error
        except (errors.KafkaError, OSError) as error:
            self.close()
            raise connection.classify(error) from error

    async def describe(self, names: Iterable[str]) -> dict[str, Topic]:
        """Those of these topics that exist, and that the ACLs show."""
        answer = await self._ask(MetadataRequest(list(names)))
        addresses = {node: (host, port) for node, host, port, *_ in answer.brokers}
        return {
            name: Topic(id, {at: addresses[node] for _, at, node, *_ in partitions if node in addresses})
            for error_code, name, id, _, partitions, *_ in answer.topics
            if not error_code
        }

    async def fetch(
        self, offsets: Mapping[Place, int], wait_seconds: float, max_bytes: int
    ) -> dict[Place, Fetched]:
        """The partitions that have records or an error. The first batch comes whole, however large."""
        wanted = _by_topic((place, (offset, max_bytes)) for place, offset in offsets.items())
        request = FetchRequest(int(wait_seconds * 1000), 1, max_bytes, _READ_COMMITTED, wanted)
        fetched = {
            (name, partition): Fetched(error_code, aborted or [], batches or b"")
            for name, partitions in (await self._ask(request, wait_seconds)).topics
            for partition, error_code, *_, aborted, _, batches in partitions
            if error_code or batches
        }
        if out_of_range := [place for place, each in fetched.items() if each.is_out_of_range]:
            await self._confirm_leading(out_of_range)
        return fetched

    async def _confirm_leading(self, places: list[Place]) -> None:
        """A broker that was frozen or cut off may not know of its successor, whose log is longer. The others do."""
        for _, host, port, *_ in (await self._ask(MetadataRequest([]))).brokers:
            with closing(Broker(self._settings, (host, port))) as witness:
                topics = await witness.describe({name for name, _ in places})
            if any(
                name not in topics or topics[name].leaders.get(at) != self._address for name, at in places
            ):
                raise UnavailableError("a partition of a Kafka source is changing its leader; try again")

    async def _offsets(self, places: Iterable[Place], which: int) -> dict[Place, int]:
        request = OffsetRequest(_NOT_A_REPLICA, _READ_COMMITTED, _by_topic((at, (which,)) for at in places))
        return {
            (name, partition): offset
            for name, partitions in (await self._ask(request)).topics
            for partition, error_code, _, offset, *_ in partitions
            if not error_code
        }

    async def starts(self, places: Iterable[Place]) -> dict[Place, int]:
        """A partition that this broker does not lead is left out, here and in `ends`."""
        return await self._offsets(places, _EARLIEST)

    async def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        return await self._offsets(places, _LATEST)
