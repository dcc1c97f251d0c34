"""What a kind of destination must offer, so that a worker can push a subscription's events to it."""

from typing import Any, Protocol

import msgspec

from pombo.destinations.batch import Batch
from pombo.destinations.breaker import Breaker
from pombo.destinations.retry import Backoff
from pombo.queue.messages import Attempt, Message


class Pushed(msgspec.Struct, kw_only=True, tag_field="mode"):
    """The stored settings that a worker obeys. Each kind's spec type adds its own, and its mode as the tag."""

    ordered: bool = False
    timeout_seconds: float = 10.0
    max_in_flight: int = 32
    rate_per_second: float | None = None
    retry: Backoff = msgspec.field(default_factory=Backoff)
    batch: Batch | msgspec.UnsetType = msgspec.UNSET
    breaker: Breaker | msgspec.UnsetType = msgspec.UNSET


class Endpoint(msgspec.Struct):
    """One revision of a pushed subscription, with its secrets in the clear."""

    revision: int
    delivery: Pushed
    headers: dict[str, str]
    secret: str
    previous_secret: str | None
    previous_until: float
    workspace: str = ""
    customer: str | None = None
    failures_in_a_row: int = 0
    has_succeeded: bool = False


class Destination(Protocol):
    """Sends to one endpoint. A worker calls `send` up to `max_in_flight` times at once."""

    max_batch: int  # messages of one `send`, unless the subscription has a `batch`

    async def send(self, messages: list[Message]) -> list[Attempt]:
        """One attempt for each message, within the timeout. Never raises for what a receiver or the network does."""

    def close_idle(self) -> None:
        """Called every second, to let go of what has not been used for a while."""

    def close(self) -> None:
        """Nothing more will be sent. Attempts under way go on to their end."""


class DestinationKind(Protocol):
    spec: type[Pushed]

    async def check(self, fields: dict[str, Any], customer: str | None) -> None:
        """Apply the rules that need the network to a `delivery`, or to a patch of one. Raises `PomboError`."""

    def open(self, endpoint: Endpoint) -> Destination:
        """Does no I/O."""

    async def send_one(self, endpoint: Endpoint, message: Message) -> Attempt:
        """As `send`, for an endpoint that is seldom used: on connections that many endpoints share."""

    def close_idle(self) -> None:
        """Called every second, for those connections."""
