"""Leased deliveries, their attempts, and the names by which a consumer refers to them."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec

from pombo.errors import PomboError
from pombo.model.ids import ULID_PATTERN, are_ulids, parse_event_id

LOGGED_REPLY_BYTES = 1024

_RECEIPT = re.compile(rf"rcp_({ULID_PATTERN})([0-9a-f]{{14}})")


class Message(msgspec.Struct, gc=False):
    id: str
    count: int  # of attempts, this one too
    lease: int
    waited_seconds: float  # since it was accepted, or came due, or was queued again
    envelope: bytes
    type: bytes = b""  # of the event; known only for a pushed delivery
    sequence: int = 0  # known only to a lease that asks for it, and while the event is kept
    traceparent: str | None = None  # of its publish call, while the event is kept

    @property
    def receipt(self) -> str:
        return f"rcp_{self.id}{self.lease:014x}"

    def for_consumer(self) -> bytes:
        """The envelope, with the field `traceparent` if there is one."""
        if not self.traceparent:
            return self.envelope
        return b'%b,"traceparent":"%b"}' % (self.envelope[:-1], self.traceparent.encode())


class Attempt(msgspec.Struct, gc=False):
    message: Message
    at_ms: int
    duration_ms: int = 0
    status: int | None = None
    error: str | None = None
    response: str | None = None
    retry_after_seconds: float = 0
    leads_request: bool = True  # false for the other members of a batch: health counts requests
    blames_event: bool = False  # the receiver works, and has refused this event


class Handles(NamedTuple):
    """Names messages: by id, under any lease, or by receipt, under one."""

    ids: list[str]
    leases: list[int] | None = None

    @classmethod
    def of_ids(cls, event_ids: Sequence[str]) -> Self:
        ids = [each[4:] if each.startswith("evt_") else "" for each in event_ids]
        return cls(ids if are_ulids(ids) else list(map(parse_event_id, event_ids)))  # which names the bad one

    @classmethod
    def of_receipts(cls, receipts: Sequence[str]) -> Self:
        found = [match for receipt in receipts if (match := _RECEIPT.fullmatch(receipt))]
        if len(found) < len(receipts):
            raise PomboError("invalid_id", "send each receipt exactly as a pull gave it")
        return cls([match[1] for match in found], [int(match[2], 16) for match in found])


class Offer(NamedTuple):
    """A worker that can start new deliveries at once has them stored as leased, and so saves a query."""

    revision: int
    lease_seconds: float
