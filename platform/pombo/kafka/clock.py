"""The time of Kafka's active controller.

No request asks a broker for its time without writing a record. But a description of the metadata quorum, from version 1
(Kafka 3.3) on, gives the present moment as the leader's own last fetch.
"""

from typing import Any

from aiokafka import errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

_API_KEY, _API_VERSION = 55, 1
_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_REPLICAS = CompactArray(
    ("node", Int32), ("end", Int64), ("fetched_ms", Int64), ("caught_up_ms", Int64), _TAGS
)
_PARTITIONS = CompactArray(
    ("partition", Int32),
    ("error_code", Int16),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("high_watermark", Int64),
    ("voters", _REPLICAS),
    ("observers", _REPLICAS),
    _TAGS,
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _API_KEY, _API_VERSION
    SCHEMA = Schema(
        ("error_code", Int16),
        ("topics", CompactArray(("name", _TEXT), ("partitions", _PARTITIONS), _TAGS)),
        _TAGS,
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = _API_KEY, _API_VERSION
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Answer
    SCHEMA = Schema(
        (
            "topics",
            CompactArray(("name", _TEXT), ("partitions", CompactArray(("partition", Int32), _TAGS)), _TAGS),
        ),
        _TAGS,
    )


class _QuorumRequest(Request[_Question]):  # type: ignore[misc]
    API_KEY = _API_KEY

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([("__cluster_metadata", [(0, {})], {})], {})


async def controller_time(admin: Any, node: int) -> float | None:
    """Unix time. None if the cluster has no such quorum, or this user lacks `Describe` on the cluster."""
    try:
        answer = await admin._send_request(_QuorumRequest(), node)
    except (errors.IncompatibleBrokerVersion, NotImplementedError):
        return None
    times_ms = (
        fetched_ms
        for _, partitions, _ in answer.topics
        for _, _, leader, _, _, voters, *_ in partitions
        for voter, _, fetched_ms, *_ in voters
        if voter == leader and fetched_ms > 0
    )
    return next((time_ms / 1000 for time_ms in times_ms), None)
