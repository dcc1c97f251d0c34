"""Version 10 of Kafka's Metadata request, the first with topics' ids, which aiokafka lacks.

Only its id tells a topic from an earlier one of the same name. Brokers have this version since Kafka 2.8.
"""

from io import BytesIO
from typing import Any

from aiokafka.errors import IncompatibleBrokerVersion
from aiokafka.protocol.abstract import AbstractType
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema, TaggedFields

_API_KEY, _API_VERSION = 3, 10
_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_NO_ID = bytes(16)


class _Uuid(AbstractType):  # type: ignore[misc]
    @classmethod
    def encode(cls, value: bytes) -> bytes:
        return value

    @classmethod
    def decode(cls, data: BytesIO) -> bytes:
        return data.read(len(_NO_ID))


_PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", CompactArray(Int32)),
    ("in_sync", CompactArray(Int32)),
    ("offline", CompactArray(Int32)),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("name", _TEXT),
    ("id", _Uuid),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("operations", Int32),
    _TAGS,
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _API_KEY, _API_VERSION
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster_id", _TEXT),
        ("controller", Int32),
        ("topics", _TOPICS),
        ("operations", Int32),
        _TAGS,
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = _API_KEY, _API_VERSION
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), _TAGS)),
        ("create_missing", Boolean),
        ("with_cluster_operations", Boolean),
        ("with_topic_operations", Boolean),
        _TAGS,
    )


class MetadataRequest(Request[_Question]):  # type: ignore[misc]
    """Never creates a topic, whatever the broker's `auto.create.topics.enable`."""

    API_KEY = _API_KEY

    def __init__(self, names: list[str], with_rights: bool = False) -> None:
        self._names = names
        self._with_rights = with_rights

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        if versions[_API_KEY][1] < _API_VERSION:
            raise IncompatibleBrokerVersion("topics' ids need Kafka 2.8")
        return super().prepare(versions)

    def build(self, request_struct_class: Any) -> Any:
        topics: list[Any] = [(_NO_ID, name, {}) for name in self._names]
        return request_struct_class(topics, False, False, self._with_rights, {})
