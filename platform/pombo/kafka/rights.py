"""What Kafka's ACLs let this user do, as the brokers themselves say. Asking tries nothing, and needs no right."""

from typing import Any

from aiokafka import errors
from aiokafka.protocol.admin import DescribeGroupsRequest_v3, DescribeGroupsResponse_v3
from aiokafka.protocol.api import Request

from pombo.kafka.topic_ids import MetadataRequest

# Each is a bit of an answer, by its number in Kafka's protocol.
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "DescribeConfigs": 10}
_NOT_TOLD = -(2**31)

Rights = dict[str, set[str]]  # operations, by the resource's name


class _GroupQuestion(DescribeGroupsRequest_v3):  # type: ignore[misc]
    RESPONSE_TYPE = (
        DescribeGroupsResponse_v3  # aiokafka's own reads the answer as version 2, which has no rights
    )


class _GroupsRequest(Request[_GroupQuestion]):  # type: ignore[misc]
    API_KEY = _GroupQuestion.API_KEY

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class(self._names, True)


def _named(bits: int) -> set[str]:
    return {name for name, bit in _OPERATIONS.items() if bits >> bit & 1}


async def on_topics(admin: Any, names: list[str]) -> Rights:
    """The topics need not exist. One of which Kafka does not tell is left out."""
    answer = await admin._send_request(MetadataRequest(names, with_rights=True))
    return {
        name: _named(bits)
        for code, name, _, _, _, bits, _ in answer.topics
        if bits != _NOT_TOLD or code == errors.TopicAuthorizationFailedError.errno
    }


async def on_groups(admin: Any, names: list[str], nodes: list[int]) -> Rights:
    """The same for groups. It asks each of `nodes`, as looking for a coordinator could create Kafka's offsets topic."""
    return {
        name: _named(bits)
        for node in nodes
        for code, name, *_, bits in (await admin._send_request(_GroupsRequest(names), node)).groups
        if bits != _NOT_TOLD or code == errors.GroupAuthorizationFailedError.errno
    }
