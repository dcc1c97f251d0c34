"""The topic `source.requests`: what the gateways have accepted and refused, keyed by workspace.

A request carries its whole event, so that its reader looks nothing up and a deleted source stalls nothing.
"""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

import msgspec

from pombo.errors import BusyError, PomboError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import Outgoing, Producer
from pombo.kafka.records import encode_record
from pombo.model.events import Event
from pombo.runtime.coalescer import Coalescer, Linger

_BATCH_BYTES = 512 * 1024  # a batch takes no further request once it has this much
_REQUEST_BYTES = 300  # beside its data
_MAX_WAITING_BYTES = 48 * 1024 * 1024
_LINGER = Linger(seconds=0.005, below_size=256 * 1024)  # every batch costs Kafka a write to the disk
_REFUSALS_SECONDS = 1


class Accepted(msgspec.Struct, array_like=True, gc=False):
    source_id: str
    digest: bytes | None  # the same for a resend; None if the sender gave no id
    event: Event


class Refusals(msgspec.Struct, array_like=True):
    """A source's since the last report, and the last of them."""

    source_id: str
    count: int
    at_ms: int
    cause: str
    message: str


class RequestBatch(msgspec.Struct, array_like=True):
    workspace: str
    accepted: list[Accepted]
    refusals: list[Refusals] = []


class Writer:
    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self._coalescer = Coalescer(_BATCH_BYTES, linger=_LINGER, fail_together=True)
        self._free_bytes = _MAX_WAITING_BYTES
        self._waiting_bytes: Counter[str] = Counter()
        self._refusals: defaultdict[str, dict[str, Refusals]] = defaultdict(dict)

    async def write(self, workspace: str, accepted: Accepted) -> None:
        """Returns once Kafka holds it. Raises `UnavailableError`."""
        size_bytes = len(accepted.event.data) + _REQUEST_BYTES
        # A workspace may hold more only while it holds less than remains free, so that none can take it all.
        if self._waiting_bytes[workspace] + size_bytes > self._free_bytes:
            raise BusyError("too much is waiting for Kafka; try again")
        self._hold(workspace, size_bytes)
        try:
            await self._coalescer.submit(workspace, partial(self._send, workspace), accepted, size_bytes)
        finally:
            self._hold(workspace, -size_bytes)

    def _hold(self, workspace: str, size_bytes: int) -> None:
        self._free_bytes -= size_bytes
        self._waiting_bytes[workspace] += size_bytes
        if not self._waiting_bytes[workspace]:
            del self._waiting_bytes[workspace]

    async def _send(self, workspace: str, accepted: list[Accepted]) -> list[None]:
        record = encode_record(RequestBatch(workspace, accepted))
        await self._producer.send(topics.SOURCE_REQUESTS, workspace.encode(), record)
        return [None] * len(accepted)

    def count_refusal(self, workspace: str, source_id: str, error: PomboError) -> None:
        """Only in memory, where a source has one entry however many are refused."""
        earlier = self._refusals[workspace].get(source_id)
        count, now_ms = earlier.count + 1 if earlier else 1, time.time_ns() // 1_000_000
        self._refusals[workspace][source_id] = Refusals(source_id, count, now_ms, error.code, error.message)

    async def report_refusals(self) -> None:
        """A report that Kafka does not take is dropped: it may have arrived, and it holds no event."""
        refusals, self._refusals = self._refusals, defaultdict(dict)
        records: list[Outgoing] = [
            (workspace.encode(), encode_record(RequestBatch(workspace, [], list(by_source.values()))), [])
            for workspace, by_source in refusals.items()
        ]
        if records:
            with suppress(UnavailableError):
                await self._producer.send_many(topics.SOURCE_REQUESTS, records)

    async def keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REFUSALS_SECONDS)
            await self.report_refusals()
