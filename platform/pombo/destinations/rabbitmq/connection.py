"""One connection to a broker, on a socket that the guard has opened. It never reconnects."""

import asyncio
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import aiormq
from aiormq.connection import TransportFactory

from pombo.destinations.brokers import DeliveryError, Outcomes
from pombo.destinations.guard import BlockedError, Guard
from pombo.destinations.rabbitmq.channel import BatchChannel
from pombo.destinations.rabbitmq.inbound import Inbound, frames_to_answer
from pombo.destinations.rabbitmq.refusals import ChannelRefusal
from pombo.destinations.rabbitmq.url import AmqpUrl, with_credentials
from pombo.queue.messages import Message

_MAX_CHANNELS = 256  # the largest `max_in_flight`
_GOODBYE_SECONDS = 1

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_tasks: set[asyncio.Task[Any]] = set()  # the event loop keeps none alive


def _start(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled():
        task.exception()  # so that asyncio does not log it


class _Opened(TransportFactory):
    def __init__(self, streams: _Streams) -> None:
        self._streams = streams

    async def create(self, url: object, **options: Any) -> _Streams:
        return self._streams


class _Client(aiormq.Connection):
    FRAME_BUFFER_SIZE = (
        0  # a full queue would lose the answer to a channel's close; each channel adds one batch
    )

    def __init__(self, url: AmqpUrl, streams: _Streams) -> None:
        super().__init__(
            with_credentials("amqp://unused", url.user, url.password),
            transport_factory=_Opened(streams),
            client_properties={"connection_name": "Pombo"},
        )
        self.vhost = url.virtual_host


class Connection:
    """aiormq is called only in tasks of its own, because it ends a caller's wait by cancelling it."""

    def __init__(self, url: AmqpUrl, guard: Guard, tls: ssl.SSLContext | None) -> None:
        self._inbound = Inbound()
        self._client: _Client | None = None
        self._free_numbers: asyncio.LifoQueue[int] = asyncio.LifoQueue()  # of channels; none until it is open
        self._channels: dict[int, BatchChannel] = {}
        self._calls = 0
        self._frames_due = 0
        self._is_retired = False
        self._failure: Exception = DeliveryError("connection_failed", "the broker closed the connection")
        self._life = _start(self._live(url, guard, tls))

    @property
    def takes_calls(self) -> bool:
        return not (self._is_retired or self._life.done() or self._inbound.at_eof())

    @property
    def blocked_by(self) -> str | None:
        return self._inbound.blocked_by

    def retire(self) -> None:
        """It closes once the calls under way have ended."""
        self._is_retired = True
        if not self._calls:
            self._life.cancel()

    async def publish(self, messages: list[Message], exchange: bytes, outcomes: Outcomes) -> None:
        """Gives each message its outcome, or raises. Only `ChannelRefusal` leaves the connection in use."""
        frames = frames_to_answer(len(messages), sum([len(each.envelope) for each in messages]))
        self._calls += 1
        self._frames_due += frames
        self._inbound.expect(self._frames_due)
        call, is_sound = _start(self._publish(messages, exchange, outcomes)), False
        try:
            await asyncio.wait([call, self._life], return_when=asyncio.FIRST_COMPLETED)
            if call.done() and not call.cancelled():
                is_sound = isinstance(call.exception(), ChannelRefusal | None)
            if not is_sound:
                raise self._inbound.failure or self._failure
            call.result()
        finally:
            call.cancel()
            self._calls -= 1
            self._frames_due -= frames
            if self._is_retired or not is_sound:
                self.retire()

    async def _publish(self, messages: list[Message], exchange: bytes, outcomes: Outcomes) -> None:
        number = await self._free_numbers.get()
        assert self._client
        channel = self._channels.get(number)
        if channel is None or channel.is_refused:
            channel = self._channels[number] = BatchChannel(self._client, number)
            await channel.open()
        try:
            await channel.publish(messages, exchange, outcomes)
        except ChannelRefusal:
            self._free_numbers.put_nowait(number)
            raise
        self._free_numbers.put_nowait(number)  # not after a timeout, when confirms may still come

    async def _live(self, url: AmqpUrl, guard: Guard, tls: ssl.SSLContext | None) -> None:
        loop, protocol = asyncio.get_running_loop(), asyncio.StreamReaderProtocol(self._inbound)
        try:
            transport, _ = await loop.create_connection(
                lambda: protocol,
                sock=await guard.dial(url.host, url.port),
                ssl=tls,
                server_hostname=url.host.removesuffix(".") if tls else None,
            )
        except (OSError, BlockedError) as error:
            self._failure = error
            return
        writer = asyncio.StreamWriter(transport, protocol, self._inbound, loop)
        self._client = client = _Client(url, (self._inbound, writer))
        try:
            await client.connect()
            channels = min(client.connection_tune.channel_max or _MAX_CHANNELS, _MAX_CHANNELS)
            for number in range(channels, 0, -1):
                self._free_numbers.put_nowait(number)
            await client.closing
        except aiormq.AuthenticationError:
            self._failure = DeliveryError("credentials_refused", "the broker takes no password (PLAIN)")
        finally:
            _start(_close(client, transport))


async def _close(client: _Client, transport: asyncio.Transport) -> None:
    closing = _start(client.close())
    try:
        await asyncio.wait([closing], timeout=_GOODBYE_SECONDS)
    finally:
        with suppress(RuntimeError):  # uvloop's, if it is closed already
            transport.abort()
