"""What a provider's module must offer. Its methods are pure: they never block, and keep no state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

Secrets = Mapping[str, bytes]  # by the name of their variable
Document = dict[str, Any]  # as `values.parse` gives it

MAX_EVENTS_IN_BODY = 50_000


class InboundRequest(msgspec.Struct, array_like=True):
    """On a provider's topic: one event. Stored by position: add fields only at the end, with a default."""

    id: str  # a ULID of the request that brought it; a resend has another
    request_id: str | None  # the provider's own, which a resend keeps; not signed
    body: bytes  # JSON


@dataclass(frozen=True)
class Message:
    """Conversation content. It goes to `pombo.messages` and nowhere else."""

    direction: str
    content: object


@dataclass(frozen=True)
class Pairing:
    """The channel's new state. The event is emitted only if that is a change."""

    state: str
    at_ms: int | None  # by the provider's clock


@dataclass(frozen=True)
class SharedKey:
    """A key that the first release stored for this event and for different ones alike.

    What is stored under it counts as this event, unless its payload shows that it was another.
    """

    key: object
    unless: str  # an SQL/JSON path predicate on the stored payload


@dataclass(frozen=True)
class OtherKeys:
    """For an event whose resend may have another key than its own."""

    checked: Sequence[object] = ()  # if one of these is stored, the event is a resend
    stored: Sequence[object] = ()  # for other events to check
    shared: SharedKey | None = None


@dataclass(frozen=True)
class Translation:
    type: str
    fields: Mapping[str, object]  # the payload: allowed fields only, each through a reader of `values`
    key: object  # JSON that is equal for a resend, and for no other event of the channel; stored as a hash
    message: Message | None = None
    pairing: Pairing | None = None
    other_keys: OtherKeys = OtherKeys()
    preceded_by: Sequence[Mapping[str, object]] = ()  # payloads of further events of the same type


class Provider(ABC):
    name: str  # in channels, payloads, `POMBO_PROVIDERS` and the topic `provider.<name>`
    path: str
    secrets: tuple[str, ...]  # environment variables
    request_id_header: str | None = None

    @abstractmethod
    def check(self, secrets: Secrets, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether the request is authentic. Header names are in lower case, and values are Latin-1."""

    @abstractmethod
    def split(self, body: Document) -> list[Document]:
        """The events in a body. Raises `invalid_body` if it is not this provider's."""

    @abstractmethod
    def identify(self, event: Document) -> str | None:
        """The identity of the event's channel, or None if no channel can have it."""

    @abstractmethod
    def translate(self, event: Document, request: InboundRequest) -> Translation:
        """Raises `PoisonError` to have the event set aside."""


class GreetingProvider(Provider):
    """One that proves a webhook's address with a GET before it sends to it."""

    @abstractmethod
    def greet(self, secrets: Secrets, query: Mapping[str, str]) -> str | None:
        """The text to answer with, or None to refuse."""
