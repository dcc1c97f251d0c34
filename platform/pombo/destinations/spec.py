"""The settings that every pushed subscription has. Each kind adds its own to both types, and its mode as the tag."""

from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from pombo.destinations.batch import Batch
from pombo.destinations.breaker import MIN_ATTEMPTS, Breaker, NewBreaker
from pombo.destinations.retry import Backoff, WebhookRetry
from pombo.errors import PomboError
from pombo.model.validation import InputWarning, Part

Credentials = dict[str, str]


class NewPushed(Part, kw_only=True, tag_field="mode"):
    """As sent, with credentials."""

    ordered: bool = False
    timeout_seconds: Annotated[float, Meta(ge=1, le=30)] = 10
    max_in_flight: Annotated[int, Meta(ge=1, le=256)] = 32
    rate_per_second: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None
    retry: WebhookRetry = msgspec.field(default_factory=WebhookRetry)
    breaker: NewBreaker | bool | None = None

    def check_rules(self) -> None:
        """Those that the types cannot say, and that need no network. Raises `invalid_delivery`."""
        if self.breaker is True:
            raise PomboError("invalid_delivery", "to turn the breaker on, send breaker as {}")
        if self.breaker and self.retry.max_attempts < MIN_ATTEMPTS:
            raise PomboError(
                "invalid_delivery",
                f"a breaker needs retry.max_attempts of {MIN_ATTEMPTS} or more: raise it, or set breaker to false",
            )

    def warnings(self) -> list[InputWarning]:
        return []

    def credentials(self) -> Credentials:
        """What is stored encrypted, and never shown."""
        return {}

    def listed_fields(self) -> dict[str, Any]:
        """Those of the kind's `Pushed`, which drops any that it does not have."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        if not self.breaker:
            del fields["breaker"]
        return fields


class Pushed(msgspec.Struct, kw_only=True, tag_field="mode"):
    """As stored and listed, and as a worker obeys them."""

    # A patch of one of these may have mended a failure, so it makes the waiting retries due.
    ADDRESS_FIELDS: ClassVar[frozenset[str]] = frozenset()
    # Whether one answer stands for all the messages of a batch, so that a refused batch must be halved.
    SHARES_OUTCOME: ClassVar[bool] = False
    NEEDS_SEQUENCE: ClassVar[bool] = False  # of each `Message`

    ordered: bool = False
    timeout_seconds: float = 10.0
    max_in_flight: int = 32
    rate_per_second: float | None = None
    retry: Backoff = msgspec.field(default_factory=Backoff)
    breaker: Breaker | msgspec.UnsetType = msgspec.UNSET

    def batching(self) -> Batch | None:
        """How many messages may go in one `Destination.send`. None is one at a time."""
        return None

    def sent_fields(self, credentials: Credentials, patch: dict[str, Any]) -> dict[str, Any]:
        """Those of the kind's `NewPushed`, for this patch to be merged into. Raises `invalid_delivery`."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields
