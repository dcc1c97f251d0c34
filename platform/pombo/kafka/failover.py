"""What aiokafka's clients lack for following the cluster when a broker fails.

`install` changes its classes, since Faust makes its own clients. `tests/faults/test_failover.py` shows each fault.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest

_SILENT_SECONDS = 1  # after which a client asks whether a broker is still in the cluster
_LOOK_SECONDS = 0.25
_MAX_ASKED = 8  # for metadata, at once

_write = AIOKafkaConnection.send
_connect, _send = AIOKafkaClient._get_conn, AIOKafkaClient.send
_update_metadata = AIOKafkaClient._metadata_update
_list_offsets = Fetcher._proc_offset_request


def _write_unless_closed(connection: Any, *arguments: Any, **options: Any) -> Any:
    """uvloop raises `RuntimeError` for a write just after a reset, where aiokafka expects at most an `OSError`.

    That would end whichever of a client's tasks made the write, and the client would never again find a new leader.
    """
    if connection._writer is not None and connection._writer.is_closing():
        connection.close()  # so that `send` raises what every caller handles
    return _write(connection, *arguments, **options)


async def _list_offsets_at_the_leader(fetcher: Any, *arguments: Any) -> Any:
    """A consumer that is told "not the leader" would ask the same broker for five minutes, and fetch nothing from it."""
    try:
        return await _list_offsets(fetcher, *arguments)
    except errors.NotLeaderForPartitionError:
        fetcher._client.force_metadata_update()
        raise


def has_several_brokers(client: Any) -> bool:
    return len(client.cluster._brokers) > 1


@contextlib.asynccontextmanager
async def _while_in_cluster(client: Any, node: int) -> AsyncIterator[None]:
    """Raises `TimeoutError` once a silent broker has been dropped by the others.

    A client would wait out its whole timeout, by when the new coordinator has taken it for dead.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look() -> None:
        nonlocal timer
        if client.cluster.broker_metadata(node) is None:
            scope.reschedule(loop.time())
        else:
            client.force_metadata_update()
            timer = loop.call_later(_LOOK_SECONDS, look)

    async with asyncio.timeout(None) as scope:
        timer = loop.call_later(_SILENT_SECONDS, look)
        try:
            yield
        finally:
            timer.cancel()


async def _connect_apart(
    client: Any, node: Any, *, group: int = ConnectionGroup.DEFAULT, **options: Any
) -> Any:
    """Under aiokafka's one lock, connecting to a silent broker would keep the client from all the others."""
    if (connection := client._conns.get((node, group))) and connection.connected():
        return connection
    locks = vars(client).setdefault("_locks", defaultdict(asyncio.Lock))
    with contextlib.suppress(TimeoutError):
        async with _while_in_cluster(client, node), locks[node, group]:
            return await _connect(client, node, group=group, **options)
    return None


async def _send_unless_dropped(
    client: Any, node: Any, request: Any, *, group: int = ConnectionGroup.DEFAULT
) -> Any:
    if not has_several_brokers(client):
        return await _send(client, node, request, group=group)
    try:
        async with _while_in_cluster(client, node):
            return await _send(client, node, request, group=group)
    except TimeoutError as error:
        if connection := client._conns.get((node, group)):
            connection.close()
        raise errors.RequestTimedOutError from error


async def _send_and_check_leader(client: Any, node: Any, request: Any, **options: Any) -> Any:
    """A broker that was frozen or cut off may not know of its successor, and call that one's offsets out of range.

    A consumer would then read the partition again from its start. So every broker must agree that this one leads.
    """
    answer = await _send_unless_dropped(client, node, request, **options)
    if not (isinstance(request, FetchRequest) and has_several_brokers(client)):
        return answer
    out_of_range = {
        (topic, partition)
        for topic, partitions in answer.topics
        for partition, error_code, *_ in partitions
        if error_code == errors.OffsetOutOfRangeError.errno
    }
    if not out_of_range:
        return answer
    question = MetadataRequest(list({topic for topic, _ in out_of_range}), allow_auto_topic_creation=False)
    for witness in client.cluster.brokers():
        led = {
            (topic, partition)
            for _, topic, *_, partitions in (await client.send(witness.nodeId, question)).topics
            for _, partition, leader, *_ in partitions
            if leader == node
        }
        if not out_of_range <= led:
            client.force_metadata_update()
            raise errors.NotLeaderForPartitionError
    return answer


async def _update_metadata_from_any(client: Any, *arguments: Any) -> bool:
    """Each try begins with a random broker, which may be the silent one. So another begins beside a slow one."""
    if not has_several_brokers(client):
        return bool(await _update_metadata(client, *arguments))
    tries: list[asyncio.Task[bool]] = []
    try:
        while True:
            if len(tries) < _MAX_ASKED:
                tries.append(asyncio.create_task(_update_metadata(client, *arguments)))
            done, _ = await asyncio.wait(tries, timeout=_LOOK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if done:
                return done.pop().result()
    finally:
        for each in tries:
            each.cancel()


def install() -> None:
    AIOKafkaConnection.send = _write_unless_closed
    AIOKafkaClient._get_conn_lock = contextlib.nullcontext()
    AIOKafkaClient._get_conn = _connect_apart
    AIOKafkaClient.send = _send_and_check_leader
    AIOKafkaClient._metadata_update = _update_metadata_from_any
    Fetcher._proc_offset_request = _list_offsets_at_the_leader
