"""A subscription's connections to a cluster, and the leaders of its topic."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.metadata import MetadataRequest

from pombo.destinations.brokers import Cause, DeliveryError
from pombo.destinations.guard import BlockedError
from pombo.destinations.kafka.connection import Connection, Dial
from pombo.kafka.broker import Address

MAX_CONNECTIONS = 512  # of a workspace, in one process

_LEADERS_SECONDS = 60  # so that new partitions are found
_NEXT_SERVER_SECONDS = 2
_INVALID_RECORD = 87  # which aiokafka does not name
_CAUSES: dict[int, Cause] = {
    errors.UnknownTopicOrPartitionError.errno: "not_found",
    errors.InvalidTopicError.errno: "not_found",
    errors.TopicAuthorizationFailedError.errno: "forbidden",
    errors.ClusterAuthorizationFailedError.errno: "forbidden",
    errors.MessageSizeTooLargeError.errno: "message_too_large",
    errors.RecordListTooLargeError.errno: "message_too_large",
    errors.RequestTimedOutError.errno: "timeout",
    _INVALID_RECORD: "message_refused",
}
_SIGN_IN_ERRORS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


def failure(code: int) -> DeliveryError:
    return DeliveryError(_CAUSES.get(code, "failed"), f"{errors.for_code(code).message} (error {code})")


class Access(NamedTuple):
    servers: list[Address]
    options: dict[str, Any]  # of aiokafka's connection
    dial: Dial | None  # None for Pombo's own cluster, whose addresses are no tenant's business


class Cluster:
    """Methods raise what `Outcomes` can name."""

    def __init__(self, access: Access, topic: str, workspace: str, held: Counter[str]) -> None:
        """`held` counts the process's connections, by workspace."""
        self._access = access
        self._topic = topic
        self._workspace = workspace
        self._held = held
        self._connections: dict[Address, Any] = {}
        self._connecting: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._describing = asyncio.Lock()
        self._leaders: list[Address | None] = []
        self._leaders_until = 0.0

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except _SIGN_IN_ERRORS as error:
            raise DeliveryError("credentials_refused", type(error).message) from None
        except errors.KafkaConnectionError:
            hint = "the broker closed the connection; if it always does, check tls and sasl"
            raise DeliveryError("connection_failed", hint) from None
        except OSError as error:
            raise (error if self._access.dial else type(error)()) from None

    async def _connect(self, address: Address) -> Any:
        if self._held[self._workspace] >= MAX_CONNECTIONS:
            raise DeliveryError(
                "connection_failed", f"the workspace has {MAX_CONNECTIONS} connections to Kafka already"
            )
        connection = self._connections[address] = Connection(
            *address, self._access.dial, **self._access.options
        )
        self._held[self._workspace] += 1
        try:
            await connection.connect()
        except BaseException:
            self._drop(address, connection)
            raise
        return connection

    def _drop(self, address: Address, connection: Any) -> None:
        if connection is self._connections.get(address):
            self._connections.pop(address).close()
            self._held[self._workspace] -= 1

    async def ask(self, address: Address, request: Any) -> Any:
        connection = None
        try:
            with self._named_errors():
                async with self._connecting[address]:
                    if (connection := self._connections.get(address)) and not connection.connected():
                        self._drop(address, connection)
                    connection = self._connections.get(address) or await self._connect(address)
                return await connection.send(request)
        except BaseException:
            # Also at a timeout: a broker answers in turn, so all that follows on this connection would wait too.
            if connection:
                self._drop(address, connection)
            self.forget_leaders()
            raise

    async def _describe(self) -> Any:
        request = MetadataRequest([self._topic], allow_auto_topic_creation=False)
        *others, last = random.sample(self._access.servers, len(self._access.servers))
        for server in others:
            with suppress(DeliveryError, BlockedError, OSError):
                return await asyncio.wait_for(self.ask(server, request), _NEXT_SERVER_SECONDS)
        return await self.ask(last, request)

    async def leaders(self) -> list[Address | None]:
        """By partition. One has none during an election."""
        async with self._describing:
            if time.monotonic() > self._leaders_until:
                answer = await self._describe()
                [(code, _, _, partitions)] = answer.topics
                if code or not partitions:
                    raise failure(code)
                nodes = {node: (host, port) for node, host, port, _ in answer.brokers}
                self._leaders = [nodes.get(each[2]) for each in sorted(partitions, key=lambda each: each[1])]
                self._leaders_until = time.monotonic() + _LEADERS_SECONDS
            return self._leaders

    def forget_leaders(self) -> None:
        self._leaders_until = 0

    def close(self) -> None:
        """While nothing is asked."""
        for address, connection in list(self._connections.items()):
            self._drop(address, connection)
        self._connecting.clear()
