"""The RabbitMQ destination."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from cachetools import LRUCache

from pombo.destinations.brokers import BrokerDestination, DeliveryError, Outcomes, not_encrypted, trusting
from pombo.destinations.guard import Guard, Guards
from pombo.destinations.interface import Change, Endpoint
from pombo.destinations.loading import Lazy
from pombo.destinations.rabbitmq.refusals import ChannelRefusal
from pombo.destinations.rabbitmq.spec import ListedRabbitMQ, NewRabbitMQ
from pombo.destinations.rabbitmq.url import parse
from pombo.model.validation import InputWarning
from pombo.queue.messages import Message
from pombo.settings import Settings

if TYPE_CHECKING:
    from pombo.destinations.rabbitmq.connection import Connection

_USUAL_BYTES = 16 * 1024  # of a message that a broker is taken to accept, until it says otherwise
_MAX_REFUSED_TYPES = 1024


@Lazy
def _connection_class() -> "type[Connection]":
    from pombo.destinations.rabbitmq.connection import Connection

    return Connection


class RabbitMQSender(BrokerDestination):
    """A message that the broker refuses closes its channel, and those before it must then be sent twice.

    So one that is larger than any which the broker has taken, or whose type it has refused, goes alone.
    """

    def __init__(self, endpoint: Endpoint, guard: Guard) -> None:
        super().__init__(endpoint)
        assert isinstance(endpoint.delivery, ListedRabbitMQ)
        user, password = endpoint.credentials["user"], endpoint.credentials["password"]
        self._url = replace(parse(endpoint.delivery.url), user=user, password=password)
        self._exchange = endpoint.delivery.exchange.encode()
        self._certificates = endpoint.delivery.ca_certificate or None
        self._guard = guard
        self._connection: Connection | None = None
        self._safe_bytes = _USUAL_BYTES
        self._refused_types: LRUCache[bytes, None] = LRUCache(_MAX_REFUSED_TYPES)

    async def publish(self, messages: list[Message], outcomes: Outcomes) -> None:
        while waiting := [each for each in messages if each.id not in outcomes.errors]:
            batch = self._next_batch(waiting)
            try:
                await self._publish(batch, outcomes)
            except ChannelRefusal as refusal:
                self._learn(refusal)
                outcomes.fail(filter(refusal.applies_to, waiting), refusal)
                if not any(map(refusal.applies_to, batch)):
                    outcomes.fail(batch, refusal)
            else:
                self._safe_bytes = max(self._safe_bytes, len(batch[0].envelope))
                self._refused_types.pop(batch[0].type, None)

    def _next_batch(self, waiting: list[Message]) -> list[Message]:
        safe = [each for each in waiting if len(each.envelope) <= self._safe_bytes]
        if self._refused_types:
            safe = [each for each in safe if each.type not in self._refused_types]
        # If the largest is taken, so are the others.
        return safe or [max(waiting, key=lambda each: len(each.envelope))]

    def _learn(self, refusal: ChannelRefusal) -> None:
        if refusal.max_bytes is not None:
            self._safe_bytes = refusal.max_bytes
        if refusal.type is not None:
            self._refused_types[refusal.type] = None

    async def _publish(self, batch: list[Message], outcomes: Outcomes) -> None:
        connect = await _connection_class.get()
        if not (self._connection and self._connection.takes_calls):
            self.disconnect()
            tls = trusting(self._certificates) if self._url.is_encrypted else None
            self._connection = connect(self._url, self._guard, tls)
        connection = self._connection
        try:
            await connection.publish(batch, self._exchange, outcomes)
        except asyncio.CancelledError:
            if alarm := connection.blocked_by:
                outcomes.fail(batch, DeliveryError("timeout", f"the broker has blocked publishers: {alarm}"))
            raise

    def disconnect(self) -> None:
        if self._connection:
            self._connection.retire()
            self._connection = None


class RabbitMQ:
    """The `DestinationKind` of the mode `rabbitmq`."""

    def __init__(self, settings: Settings) -> None:
        self._guards = Guards(settings)

    async def prepare(self, delivery: NewRabbitMQ, change: Change) -> list[InputWarning]:
        if delivery.ca_certificate:
            trusting(delivery.ca_certificate)
        if "url" not in change.fields:
            return []
        url = parse(delivery.url)
        is_listed = await self._guards.of(change.customer).check_host(url.host, "url")
        return [] if url.is_encrypted or is_listed else [not_encrypted("use amqps://")]

    def open(self, endpoint: Endpoint) -> RabbitMQSender:
        return RabbitMQSender(endpoint, self._guards.of(endpoint.customer))
