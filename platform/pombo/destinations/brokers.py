"""What the destinations that are message brokers share: each message of a call has an outcome of its own."""

import asyncio
import logging
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from pombo.destinations.batch import Batch
from pombo.destinations.guard import BlockedError
from pombo.destinations.interface import Endpoint
from pombo.destinations.spec import Pushed
from pombo.errors import PomboError
from pombo.model import validation
from pombo.queue.messages import LOGGED_REPLY_BYTES, Attempt, Message

log = logging.getLogger(__name__)

_IDLE_SECONDS = 20
_MAX_AUTHORITIES = 256

Credential = Annotated[
    str,
    validation.text(
        validation.PRINTABLE + "{1,1024}",
        "1 to 1,024 characters, without a line break or other control character",
    ),
]
Certificates = Annotated[
    str, Meta(max_length=16_384, description="PEM certificates to trust, in place of the system's.")
]

Cause = Literal[
    "connection_failed",
    "timeout",
    "tls_failed",
    "credentials_refused",
    "forbidden",
    "not_found",
    "unroutable",
    "message_too_large",
    "message_refused",
    "failed",
]
_FAULTS_OF_THE_EVENT = ("message_too_large", "message_refused")


class ListedBroker(Pushed, kw_only=True):
    BATCH: ClassVar[Batch]

    def batching(self) -> Batch | None:
        return None if self.rate_per_second else self.BATCH  # a rate counts calls, and is meant for messages


class DeliveryError(Exception):
    """`cause` ends the attempt's `error`, which starts with the mode. `detail` is its `response`."""

    def __init__(self, cause: Cause, detail: str = "") -> None:
        super().__init__(detail)
        self.cause, self.detail = cause, detail
        self.blames_event = cause in _FAULTS_OF_THE_EVENT


_UNANSWERED = DeliveryError("failed", "the broker's answer left this message out")


def _classify(error: Exception) -> DeliveryError | BlockedError:
    match error:
        case DeliveryError() | BlockedError():
            return error
        case TimeoutError():
            return DeliveryError("timeout")
        case ssl.SSLError():
            return DeliveryError("tls_failed", getattr(error, "verify_message", None) or error.reason or "")
        case OSError():
            return DeliveryError("connection_failed", error.strerror or str(error))
    # Libraries raise all sorts for a peer that breaks their protocol, and that must not stop the processor.
    log.debug("a destination's client failed", exc_info=error)
    return DeliveryError("failed", type(error).__name__)


class Outcomes:
    """Of one call, by event. The first that is given for a message holds."""

    def __init__(self) -> None:
        self.errors: dict[str, DeliveryError | BlockedError | None] = {}

    def confirm(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.errors.setdefault(message.id, None)

    def fail(self, messages: Iterable[Message], error: Exception) -> None:
        classified = _classify(error)
        for message in messages:
            self.errors.setdefault(message.id, classified)

    @contextmanager
    def failing(self, messages: Iterable[Message]) -> Iterator[None]:
        """What the block raises is the outcome of those of these that have none yet."""
        try:
            yield
        except Exception as error:
            self.fail(messages, error)


class BrokerDestination(ABC):
    """A `Destination` that keeps the timeout, and knows when its connections are no longer needed."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._mode = endpoint.delivery.__struct_config__.tag
        self._timeout_seconds = endpoint.delivery.timeout_seconds
        self._calls = 0
        self._used_at: float | None = None
        self._is_closed = False

    @abstractmethod
    async def publish(self, messages: list[Message], outcomes: Outcomes) -> None:
        """Connect if need be, and give each message its outcome. Is cancelled at the timeout, and may raise."""

    @abstractmethod
    def disconnect(self) -> None:
        """No call is under way. A later one connects again."""

    async def send(self, messages: list[Message]) -> list[Attempt]:
        began, outcomes = time.time(), Outcomes()
        self._calls += 1
        try:
            with outcomes.failing(messages):
                async with asyncio.timeout(self._timeout_seconds):
                    await self.publish(messages, outcomes)
        finally:
            self._calls -= 1
            self._used_at = time.monotonic()
            if self._is_closed:
                self.close()
        return self._attempts(messages, outcomes, int(began * 1000), int((time.time() - began) * 1000))

    def _attempts(
        self, messages: list[Message], outcomes: Outcomes, at_ms: int, duration_ms: int
    ) -> list[Attempt]:
        """Health counts calls. So the successes come first, and only one failure, if any, counts after them."""
        confirmed, failed = [], []
        for message in messages:
            attempt = Attempt(message, at_ms, duration_ms, leads_request=False)
            if (error := outcomes.errors.get(message.id, _UNANSWERED)) is None:
                confirmed.append(attempt)
                continue
            failed.append(attempt)
            if isinstance(error, BlockedError):
                attempt.error = "url_destination_blocked"
            else:
                attempt.error = f"{self._mode}_{error.cause}"
                attempt.response = _as_response(error.detail)
                attempt.blames_event = error.blames_event
        failed.sort(key=lambda each: each.blames_event)
        for first in confirmed[:1] + failed[:1]:
            first.leads_request = True
        return confirmed + failed

    def close_idle(self) -> None:
        if not self._calls and self._used_at and time.monotonic() - self._used_at > _IDLE_SECONDS:
            self._used_at = None
            self.disconnect()

    def close(self) -> None:
        self._is_closed = True
        if not self._calls:
            self.disconnect()


def _as_response(detail: str) -> str | None:
    text = detail.encode(errors="replace")[:LOGGED_REPLY_BYTES].decode(errors="ignore")
    return text.replace("\0", "\ufffd") or None


@lru_cache(_MAX_AUTHORITIES)
def trusting(certificates: str | None) -> ssl.SSLContext:
    """Loading the system's authorities holds the event loop, so contexts are shared. Raises `invalid_delivery`."""
    try:
        return ssl.create_default_context(cadata=(certificates and certificates.lstrip("\ufeff")) or None)
    except (ssl.SSLError, TypeError, ValueError):
        raise PomboError("invalid_delivery", "ca_certificate must hold PEM certificates") from None


def not_encrypted(advice: str) -> validation.InputWarning:
    message = f"events and credentials will cross the internet in the clear: {advice}"
    return validation.InputWarning("not_encrypted", message)
