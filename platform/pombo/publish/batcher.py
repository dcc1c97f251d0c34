"""Writes accepted events to the topic `intake`. A workspace's calls share batches, and a call is never split."""

import asyncio
import time
from functools import partial

from pombo.errors import BusyError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.kafka.records import EventBatch, encode_record
from pombo.model.events import Event
from pombo.runtime.coalescer import Coalescer, Linger

_BATCH_BYTES = 512 * 1024  # a batch takes no further call once it has this much; one call may bring 5 MiB
_MAX_WAITING_BYTES = 56 * 1024 * 1024  # under the server's limit, to leave room for other calls
_CHECK_SECONDS = 0.1  # one timer watches all deadlines: one each would be a twentieth of a small call's cost
_LINGER = Linger(seconds=0.012, below_size=64 * 1024)  # every batch costs each later stage a round


class Batcher:
    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self._coalescer = Coalescer(_BATCH_BYTES, linger=_LINGER)
        self._waiting_bytes = 0
        self._deadlines: dict[asyncio.Future[None], float] = {}
        self._is_watching = False

    async def write(self, workspace: str, events: list[Event], size_bytes: int, deadline: float) -> None:
        """Returns once Kafka holds the events. Raises `UnavailableError`, soon after the monotonic `deadline` at the latest."""
        if self._waiting_bytes + size_bytes > _MAX_WAITING_BYTES:
            raise BusyError("too much is waiting for Kafka; try again")
        written = self._coalescer.submit(workspace, partial(self._send, workspace), events, size_bytes)
        self._deadlines[written] = deadline
        if not self._is_watching:
            self._watch_deadlines()
        self._waiting_bytes += size_bytes
        try:
            await written
        finally:
            del self._deadlines[written]
            self._waiting_bytes -= size_bytes

    def _watch_deadlines(self) -> None:
        now = time.monotonic()
        for written, deadline in self._deadlines.items():
            if deadline <= now and not written.done():
                written.set_exception(UnavailableError("Kafka did not answer in time; try again"))
        self._is_watching = bool(self._deadlines)
        if self._is_watching:
            asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._watch_deadlines)

    async def _send(self, workspace: str, calls: list[list[Event]]) -> list[None]:
        await send_batch(self._producer, EventBatch(workspace, [event for call in calls for event in call]))
        return [None] * len(calls)


async def send_batch(producer: Producer, batch: EventBatch) -> None:
    await producer.send(topics.INTAKE, batch.workspace.encode(), encode_record(batch))
