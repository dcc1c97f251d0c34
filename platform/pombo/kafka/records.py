"""Records of the internal topics: a version byte, then MessagePack."""

from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec.structs import astuple

from pombo.errors import PoisonError
from pombo.model.events import Event

VERSION = b"\x01"
# The same layout. A process that would drop an event's `customer` does not know this byte, and sets the record aside.
VERSION_WITH_CUSTOMERS = b"\x02"


class EventBatch(msgspec.Struct, array_like=True):
    """On `intake`: events of one workspace, in the order in which they were accepted."""

    workspace: str
    events: list[Event]


class Wakeup(msgspec.Struct, array_like=True):
    """On `deliveries` and `retries`: a subscription has work at this Unix time, or now."""

    subscription: str
    at: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None  # NaN or infinity would reach a timer
    workspace: str | None = None  # given for a customer's subscription


T = TypeVar("T", bound=msgspec.Struct)


def encode_record(value: msgspec.Struct) -> bytes:
    if not isinstance(value, EventBatch):
        return VERSION + msgspec.msgpack.encode(value)
    version = VERSION_WITH_CUSTOMERS if any(event.customer for event in value.events) else VERSION
    # An event without a trace ends before that field, which msgspec would write as null.
    events = [event if event.traceparent else astuple(event)[:-1] for event in value.events]
    return version + msgspec.msgpack.encode((value.workspace, events))


def decode_record(record: bytes | None, shape: type[T]) -> T:
    """Raises `PoisonError`."""
    if not record:
        raise PoisonError("the record is empty")
    if record[:1] not in (VERSION, VERSION_WITH_CUSTOMERS):
        raise PoisonError(f"the frame's version, {record[0]}, is unknown")
    try:
        return msgspec.msgpack.decode(memoryview(record)[1:], type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PoisonError(f"the frame is malformed ({type(error).__name__})") from None


class Record(NamedTuple):
    topic: str  # without the prefix
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp_ms: int = 0
