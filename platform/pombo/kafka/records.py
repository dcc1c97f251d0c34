"""Records of the internal topics: a version byte, then MessagePack."""

from typing import Annotated, NamedTuple, TypeVar

import msgspec

from pombo.errors import PoisonError
from pombo.model.events import Event

VERSION = b"\x01"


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
    return VERSION + msgspec.msgpack.encode(value)


def decode_record(record: bytes | None, shape: type[T]) -> T:
    """Raises `PoisonError`."""
    if not record:
        raise PoisonError("the record is empty")
    if record[:1] != VERSION:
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
