"""A webhook's settings: as sent, and as stored."""

import re
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta

from pombo.destinations.batch import NewBatch
from pombo.destinations.breaker import MIN_ATTEMPTS, NewBreaker
from pombo.destinations.interface import Pushed
from pombo.destinations.retry import WebhookRetry
from pombo.errors import PomboError
from pombo.model import signing, validation
from pombo.model.validation import Part

_RESERVED_HEADER = re.compile(
    r"x-event-.*|webhook-(id|timestamp|signature)|content-(type|length|encoding)|host|connection|keep-alive"
    r"|transfer-encoding|te|trailer|upgrade|expect|proxy-.*"
)
_HeaderName = Annotated[str, validation.text(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}", "an HTTP header name")]
_HeaderValue = Annotated[
    str,
    validation.text(validation.PRINTABLE + "{0,4096}", "at most 4096 characters, without control characters"),
]


class NewWebhook(Part, tag_field="mode", tag="webhook"):
    url: str
    ordered: bool = False
    timeout_seconds: Annotated[float, Meta(ge=1, le=30)] = 10
    max_in_flight: Annotated[int, Meta(ge=1, le=256)] = 32
    rate_per_second: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None
    retry: WebhookRetry = msgspec.field(default_factory=WebhookRetry)
    secret: str | None = None
    headers: Annotated[dict[_HeaderName, _HeaderValue], Meta(max_length=20)] = {}  # noqa: RUF012 - msgspec copies it
    batch: NewBatch | None = None
    breaker: NewBreaker | bool | None = None

    def check_rules(self) -> None:
        """Those that the types cannot say, but for the URL's. Raises `invalid_delivery`."""
        if self.secret is not None and not _is_secret(self.secret):
            raise PomboError("invalid_delivery", "secret must be whsec_ and the base64 of 16 to 128 bytes")
        if self.breaker is True:
            raise PomboError("invalid_delivery", "to turn the breaker on, send breaker as {}")
        if self.breaker and self.retry.max_attempts < MIN_ATTEMPTS:
            raise PomboError(
                "invalid_delivery",
                f"a breaker needs retry.max_attempts of {MIN_ATTEMPTS} or more: raise it, or set breaker to false",
            )
        names = [name.lower() for name in self.headers]
        if reserved := next(filter(_RESERVED_HEADER.fullmatch, names), None):
            raise PomboError("invalid_delivery", f"leave out the header {reserved}: Pombo or HTTP sets it")
        if len(set(names)) < len(names):
            raise PomboError("invalid_delivery", "two headers differ only in case: keep one")

    def warnings(self) -> list[validation.InputWarning]:
        found = []
        if self.secret and self.secret != signing.padded(self.secret):
            message = (
                "secret lacks the right = padding of base64, so some libraries, such as npm's standardwebhooks, refuse it: "
                "give them the secret padded with = to a multiple of four characters after whsec_"
            )
            found.append(validation.InputWarning("secret_not_padded", message))
        if self.batch and self.retry.max_attempts == 1:
            message = "an event's last attempt is made alone, so each batch will hold one event: allow 2 attempts or more"
            found.append(validation.InputWarning("batch_of_one", message))
        return found


def _is_secret(text: str) -> bool:
    with suppress(ValueError):
        return text.startswith(signing.PREFIX) and 16 <= len(signing.standard_key(text)) <= 128
    return False


class ListedWebhook(Pushed, kw_only=True, tag="webhook"):
    url: str
    headers: list[str] = []  # noqa: RUF012 - msgspec copies it
