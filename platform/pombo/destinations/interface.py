"""What a kind of destination must offer, so that a worker can push a subscription's events to it."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

import msgspec

from pombo.destinations.spec import Credentials, Pushed
from pombo.model.validation import InputWarning
from pombo.postgres.pool import Database
from pombo.queue.messages import Attempt, Message


class Endpoint(msgspec.Struct):
    """One revision of a pushed subscription, with its secrets in the clear."""

    revision: int
    delivery: Pushed
    credentials: Credentials
    secret: str | None = None  # that signs, for a kind that does
    previous_secret: str | None = None
    previous_until: float = 0
    workspace: str = ""
    customer: str | None = None
    failures_in_a_row: int = 0
    has_succeeded: bool = False


class Change(NamedTuple):
    """A subscription that is about to be created or patched."""

    db: Database
    workspace: str
    customer: str | None
    fields: Collection[str]  # of its `delivery`: those that the caller has sent


class Destination(Protocol):
    """Sends to one endpoint. A worker calls `send` up to `max_in_flight` times at once."""

    async def send(self, messages: list[Message]) -> list[Attempt]:
        """One attempt for each message, within the timeout. Never raises for what a receiver or the network does."""

    def close_idle(self) -> None:
        """Called every second, to let go of what has not been used for a while."""

    def close(self) -> None:
        """Nothing more will be sent. Attempts under way go on to their end."""


class DestinationKind(Protocol):
    """Is made in every process, so it imports its client library only when it first sends."""

    async def prepare(self, delivery: Any, change: Change) -> list[InputWarning]:
        """Apply the rules that need settings or the network to the kind's `NewPushed`. Raises `PomboError`."""

    def open(self, endpoint: Endpoint) -> Destination:
        """Does no I/O."""
