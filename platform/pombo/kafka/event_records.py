"""An event as a record for users to read, in the binary mode of CloudEvents' Kafka binding."""

from functools import lru_cache

from pombo.kafka.producer import Headers, Outgoing
from pombo.kafka.topics import record_key
from pombo.model.events import time_text
from pombo.model.uris import uri_reference


@lru_cache(maxsize=256)
def shared_headers(workspace: str, millisecond: str, type: str, source: str) -> Headers:
    """Those that the events of one call mostly have in common. `millisecond` is the start of an id."""
    return [
        ("ce_specversion", b"1.0"),
        ("content-type", b"application/json"),
        ("ce_type", type.encode()),
        ("ce_source", uri_reference(source).encode()),
        ("ce_time", time_text(millisecond).encode()),
        ("ce_workspace", workspace.encode()),
    ]


def record(
    shared: Headers,
    workspace: str,
    ulid: str,
    ordering_key: str | None,
    customer: str | None,
    seq: int,
    envelope: bytes,
    traceparent: str | None = None,
) -> Outgoing:
    """`seq` is 0 for an event that is not stored."""
    id = b"evt_" + ulid.encode()
    headers = [*shared, ("ce_id", id)]
    if seq:
        headers.append(("ce_sequence", b"%020d" % seq))
    if customer:
        headers.append(("ce_customer", customer.encode()))
    if traceparent:
        headers.append(("traceparent", traceparent.encode()))
    return id if ordering_key is None else record_key(workspace, ulid, ordering_key), envelope, headers
