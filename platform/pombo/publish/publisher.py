"""Accepting a call's events: check them, claim their keys, and wait until Kafka holds them."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from pombo.errors import PomboError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.kafka.records import EventBatch, encode_record
from pombo.model import ids
from pombo.model.events import Event
from pombo.postgres.arrays import text_column
from pombo.postgres.pool import Database
from pombo.publish.validation import parse_request, validate
from pombo.runtime.tasks import wait_until_set

DEADLINE_SECONDS = 4  # the promise is 5, also on a busy machine
_FRAME_BYTES = 512 * 1024  # a frame takes no further call once it has this much; one call may bring 5 MiB
_MAX_WAITING_BYTES = 64 * 1024 * 1024
_SMALL_FRAME_BYTES = 64 * 1024
_LINGER_SECONDS = 0.012


class Accepted(msgspec.Struct, gc=False):
    index: int
    event_id: str
    duplicate: bool


class Rejected(msgspec.Struct):
    index: int
    code: str
    message: str


class PublishResult(msgspec.Struct):
    accepted: list[Accepted]
    rejected: list[Rejected]


class _Call(NamedTuple):
    events: list[Event]
    size: int
    written: asyncio.Future[None]


@dataclass
class _Line:
    """The calls of one workspace that wait for a frame."""

    calls: deque[_Call] = field(default_factory=deque)
    expected: int = 0
    complete: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, call: _Call) -> None:
        self.calls.append(call)
        if len(self.calls) == self.expected:
            self.complete.set()

    async def linger(self, answered: int) -> None:
        """Give the callers just answered a moment to come back: every frame costs each later stage a round."""
        self.expected = len(self.calls) + answered
        self.complete.clear()
        await wait_until_set(self.complete, _LINGER_SECONDS)


def _refuse(written: asyncio.Future[None], reason: str) -> None:
    if not written.done():
        written.set_exception(UnavailableError(reason))


class Publisher:
    def __init__(self, db: Database, producer: Producer) -> None:
        self._db = db
        self._producer = producer
        self._waiting: dict[str, _Line] = {}
        self._waiting_bytes = 0
        self._writers: set[asyncio.Task[None]] = set()

    async def publish(self, workspace: str, source: str, body: bytes) -> PublishResult:
        """Raises `invalid_body`, or `UnavailableError`, after which the outcome is unknown."""
        deadline = asyncio.get_running_loop().time() + DEADLINE_SECONDS
        parsed, tier = parse_request(body)
        ulids, now_us = ids.mint(len(parsed)), time.time_ns() // 1000
        result, events = PublishResult([], []), []
        for index, new in enumerate(parsed):
            try:
                if isinstance(new, PomboError):
                    raise new
                events.append(validate(new, tier, ulids[index], source, now_us))
                result.accepted.append(Accepted(index, "evt_" + ulids[index], False))
            except PomboError as error:
                result.rejected.append(Rejected(index, error.code, error.message))
        if any(event.idempotency_key for event in events):
            events = await self._claim(workspace, events, result.accepted)
        if events:
            await self._write(workspace, events, len(body), deadline)
        return result

    async def _claim(self, workspace: str, events: list[Event], answers: list[Accepted]) -> list[Event]:
        """Give repeats their first id, in `answers` too. Returns the events that must be written."""
        first = {event.idempotency_key: event.id for event in reversed(events) if event.idempotency_key}
        taken = await self._db.fetch(
            """SELECT taken_key, first_id, stored FROM pombo.claim_keys(
                   $1, pombo.text_column($2), pombo.text_column($3), (SELECT idempotency_window FROM pombo.policy))""",
            workspace,
            text_column(list(first)),
            text_column(list(first.values())),
        )
        if not taken and len(first) == len(events):
            return events
        first.update((key, id) for key, id, _ in taken)
        settled = {key for key, _, stored in taken if stored}
        unwritten = []
        for event, answer in zip(events, answers, strict=True):
            if key := event.idempotency_key:
                if first[key] != event.id:
                    event.id, answer.event_id, answer.duplicate = first[key], "evt_" + first[key], True
                if key in settled:
                    continue
                settled.add(key)
            unwritten.append(event)
        return unwritten

    async def _write(self, workspace: str, events: list[Event], size: int, deadline: float) -> None:
        if self._waiting_bytes + size > _MAX_WAITING_BYTES:
            raise UnavailableError("too much is waiting for Kafka; try again")
        loop = asyncio.get_running_loop()
        call = _Call(events, size, loop.create_future())
        if workspace not in self._waiting:
            self._waiting[workspace] = _Line()
            writer = loop.create_task(self._drain(workspace))
            self._writers.add(writer)
            writer.add_done_callback(self._writers.discard)
        self._waiting[workspace].add(call)
        self._waiting_bytes += size
        timer = loop.call_at(deadline, _refuse, call.written, "Kafka did not answer in time; try again")
        try:
            await call.written
        finally:
            timer.cancel()

    async def _drain(self, workspace: str) -> None:
        """One write of a workspace at a time: calls that arrive meanwhile share the next frame."""
        line = self._waiting[workspace]
        queue = line.calls
        try:
            while queue:
                calls, size = [], 0
                while queue and size < _FRAME_BYTES:
                    call = queue.popleft()
                    size += call.size
                    if not call.written.done():
                        calls.append(call)
                try:
                    await self._send(workspace, calls)
                finally:
                    self._waiting_bytes -= size
                if (
                    len(calls) + len(queue) > 1
                    and size + sum(call.size for call in queue) < _SMALL_FRAME_BYTES
                ):
                    await line.linger(len(calls))
        finally:
            del self._waiting[workspace]

    async def _send(self, workspace: str, calls: list[_Call]) -> None:
        try:
            if events := [event for call in calls for event in call.events]:
                await send_batch(self._producer, EventBatch(workspace, events))
        except UnavailableError as error:
            for call in calls:
                _refuse(call.written, error.message)
        for call in calls:
            if not call.written.done():
                call.written.set_result(None)


async def send_batch(producer: Producer, frame: EventBatch) -> None:
    await producer.send(topics.INTAKE, frame.workspace.encode(), encode_record(frame))
