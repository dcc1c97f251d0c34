"""A channel that publishes a batch with one write, and waits once for all its confirms.

aiormq's own `basic_publish` costs a task and several futures for each message.
"""

import asyncio
import struct
from itertools import takewhile

import aiormq
from aiormq.abc import ChannelFrame, ConfirmationFrameType
from pamqp import commands
from pamqp.constants import FRAME_BODY, FRAME_END_CHAR, FRAME_HEADER, FRAME_MAX_SIZE, FRAME_METHOD
from pamqp.header import ContentHeader

from pombo.destinations.brokers import DeliveryError, Outcomes
from pombo.destinations.rabbitmq.refusals import ChannelRefusal
from pombo.queue.messages import Message

_MIN_FRAME_BYTES = 4096
_MAX_UNREAD_FRAMES = 100
_ID_PREFIX = "evt_"

_HEAD = struct.Struct(">BHI")
_CONTENT_HEAD = struct.Struct(
    ">BHIHHQH"
)  # then the class, a weight, the body's size, and which properties follow
_PUBLISH = struct.pack(">IH", commands.Basic.Publish.index, 0)
_MANDATORY, _PERSISTENT = b"\x01", b"\x02"
_PROPERTIES = sum(
    commands.Basic.Properties.flags[name]
    for name in ("content_type", "delivery_mode", "message_id", "message_type")
)

_NACKED = DeliveryError("failed", "the broker did not take the message (basic.nack), as when a queue is full")


def _short(text: bytes) -> bytes:
    return b"%c%b" % (len(text), text)


def encode(messages: list[Message], exchange: bytes, channel: int, frame_bytes: int) -> bytes:
    """The frames that publish them."""
    parts: list[bytes] = []
    body_bytes = frame_bytes - _HEAD.size - 1
    opening, basic = _short(b"application/json") + _PERSISTENT, commands.Basic.frame_id
    type = None
    for message in messages:
        if message.type != type:
            type = message.type
            method = _PUBLISH + _short(exchange) + (short_type := _short(type)) + _MANDATORY
            method = _HEAD.pack(FRAME_METHOD, channel, len(method)) + method + FRAME_END_CHAR
        body = message.envelope
        properties = opening + _short((_ID_PREFIX + message.id).encode()) + short_type
        size = _CONTENT_HEAD.size - _HEAD.size + len(properties)
        head = _CONTENT_HEAD.pack(FRAME_HEADER, channel, size, basic, 0, len(body), _PROPERTIES)
        parts += (method, head, properties, FRAME_END_CHAR)
        for at in range(0, len(body), body_bytes):
            piece = body[at : at + body_bytes]
            parts += (_HEAD.pack(FRAME_BODY, channel, len(piece)), piece, FRAME_END_CHAR)
    return b"".join(parts)


class BatchChannel(aiormq.Channel):
    """For one batch at a time, so that a message which closes it harms no other call."""

    def __init__(self, connection: aiormq.Connection, number: int) -> None:
        super().__init__(connection, number, frame_buffer=_MAX_UNREAD_FRAMES)
        connection.channels[number] = self
        self.is_refused = False
        self._frame_bytes = max(connection.connection_tune.frame_max or FRAME_MAX_SIZE, _MIN_FRAME_BYTES)
        self._unconfirmed: dict[int, Message] = {}  # by delivery tag, in its order
        self._outcomes = Outcomes()
        self._settled: asyncio.Future[ChannelRefusal | None] = self.loop.create_future()

    async def publish(self, messages: list[Message], exchange: bytes, outcomes: Outcomes) -> None:
        """Gives each message its outcome, or raises `ChannelRefusal`."""
        self._unconfirmed = dict(enumerate(messages, self.delivery_tag + 1))
        self.delivery_tag += len(messages)
        self._outcomes, self._settled = outcomes, self.loop.create_future()
        self.write_queue.put_nowait(
            ChannelFrame(encode(messages, exchange, self.number, self._frame_bytes), should_close=False)
        )
        if refusal := await self._settled:
            raise refusal

    def _settle(self, refusal: ChannelRefusal | None) -> None:
        if not self._settled.done():
            self._settled.set_result(refusal)

    async def _on_confirm_frame(self, frame: ConfirmationFrameType) -> None:
        last = frame.delivery_tag or 0
        tags = [last]
        if getattr(frame, "multiple", False):
            tags = list(takewhile(last.__ge__, self._unconfirmed) if last else self._unconfirmed)
        messages = [self._unconfirmed.pop(tag) for tag in tags if tag in self._unconfirmed]
        if isinstance(frame, commands.Basic.Ack):
            self._outcomes.confirm(messages)
        else:
            self._outcomes.fail(messages, _NACKED)
        if not self._unconfirmed:
            self._settle(None)

    async def _on_return_frame(self, frame: commands.Basic.Return) -> None:
        """A message is returned before it is confirmed, so this outcome holds."""
        header = await self._get_frame()
        id = header.properties.message_id if isinstance(header, ContentHeader) else None
        id = (id or "").removeprefix(_ID_PREFIX)
        waiting = self._unconfirmed.values()
        returned = next((each for each in waiting if each.id == id), None)
        detail = f"{frame.reply_text}: no queue is bound to the exchange for {frame.routing_key}"
        # If it is not known which has come back, the confirm of none can be believed.
        self._outcomes.fail([returned] if returned else waiting, DeliveryError("unroutable", detail))

    async def _on_close_frame(self, frame: commands.Channel.Close) -> None:
        self.is_refused = True
        self._settle(ChannelRefusal(frame.reply_code or 0, frame.reply_text or ""))
        await super()._on_close_frame(frame)
