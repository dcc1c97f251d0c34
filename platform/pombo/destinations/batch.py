"""How many events go in one request, and how long they may wait for each other."""

from typing import Annotated

import msgspec
from msgspec import Meta

from pombo.model.validation import Part

# A receiver that answers so has refused the body, which may be the fault of one event or of the size.
REFUSALS = frozenset({400, 413, 415, 422})


class Batch(msgspec.Struct, kw_only=True):
    max_events: int = 100
    max_bytes: int = 256 * 1024
    max_wait_seconds: float = 0.0


class NewBatch(Part):
    """Send `{"events": [...]}`, with many events in a request. An event larger than `max_bytes` goes alone."""

    max_events: Annotated[int, Meta(ge=2, le=1000)] = 100
    max_bytes: Annotated[int, Meta(ge=1, le=4 * 1024 * 1024)] = 256 * 1024
    max_wait_seconds: Annotated[float, Meta(ge=0, le=30)] = 0
