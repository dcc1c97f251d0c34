"""Bounds on what a broker sends. aiormq trusts its peer, and this one is a tenant's."""

import asyncio
import struct

import pamqp.decode
import pamqp.frame
from pamqp import commands
from pamqp.common import FieldTable
from pamqp.constants import FRAME_BODY, FRAME_METHOD

from pombo.destinations.brokers import DeliveryError
from pombo.destinations.rabbitmq.refusals import connection_refusal

_HEAD = struct.Struct(">BHI")  # of a frame: its kind, its channel, and the size of its payload
_FRAME_BYTES = 4096  # every peer must take a frame of this size, and only a body needs more
_SPARE_FRAMES = 200  # for the handshake, heartbeats and notices
_FRAMES_OF_A_MESSAGE = 8  # to open its channel, return it, confirm it and close the channel


def _nested_table(value: bytes) -> tuple[int, FieldTable]:
    """pamqp reads past a table's stated end and then goes back, which doubles the work with each level."""
    return pamqp.decode.field_table(value[: 4 + int.from_bytes(value[:4])])


pamqp.decode.TABLE_MAPPING[b"F"] = _nested_table


def frames_to_answer(messages: int, size_bytes: int) -> int:
    return messages * _FRAMES_OF_A_MESSAGE + 2 * size_bytes // _FRAME_BYTES


class Inbound(asyncio.StreamReader):
    """Passes on whole frames, as many as were asked for, and drops the bodies of returned messages."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        super().__init__()
        self.failure: DeliveryError | None = None
        self.blocked_by: str | None = None  # the broker's alarm
        self._frames_left = _SPARE_FRAMES
        self._unfinished = b""
        self._bytes_to_drop = 0

    def set_transport(self, transport: asyncio.BaseTransport) -> None:
        super().set_transport(transport)
        self.transport = transport  # type: ignore[assignment]

    def expect(self, frames: int) -> None:
        """For all that is under way."""
        self._frames_left = _SPARE_FRAMES + frames

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        if self.failure:
            return
        try:
            super().feed_data(self._whole_frames(self._unfinished + data))
        except Exception:
            self.failure = DeliveryError(
                "failed", "the server does not answer in AMQP 0-9-1: check the port, and amqp:// or amqps://"
            )
            self.transport.abort()

    def _whole_frames(self, data: bytes) -> bytes:
        frames, at = [], self._bytes_to_drop
        while at + _HEAD.size <= len(data):
            kind, channel, size = _HEAD.unpack_from(data, at)
            end = at + _HEAD.size + size + 1
            if kind != FRAME_BODY:
                if size > _FRAME_BYTES:
                    raise ValueError("the frame is too large")
                if end > len(data):
                    break
                frames.append(data[at:end])
                if kind == FRAME_METHOD and channel == 0:
                    self._note(pamqp.frame.unmarshal(frames[-1])[2])
            self._frames_left -= 1 + size // _FRAME_BYTES
            if self._frames_left < 0:
                raise ValueError("nothing has asked for this frame")
            at = end
        self._unfinished, self._bytes_to_drop = data[at:], max(0, at - len(data))
        return b"".join(frames)

    def _note(self, frame: object) -> None:
        """aiormq passes on neither the code of every refusal nor the reason for a block."""
        match frame:
            case commands.Connection.Close():
                self.failure = connection_refusal(frame.reply_code or 0, frame.reply_text or "")
            case commands.Connection.Blocked():
                self.blocked_by = frame.reason
            case commands.Connection.Unblocked():
                self.blocked_by = None
