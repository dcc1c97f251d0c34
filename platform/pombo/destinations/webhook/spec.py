"""A webhook's settings: as sent, and as stored."""

import re
from contextlib import suppress
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from pombo.destinations.batch import Batch, NewBatch
from pombo.destinations.spec import Credentials, NewPushed, Pushed
from pombo.errors import PomboError
from pombo.model import signing, validation

_RESERVED_HEADER = re.compile(
    r"x-event-.*|webhook-(id|timestamp|signature)|content-(type|length|encoding)|host|connection|keep-alive"
    r"|transfer-encoding|te|trailer|upgrade|expect|proxy-.*"
)
_HeaderName = Annotated[str, validation.text(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}", "an HTTP header name")]
_HeaderValue = Annotated[
    str,
    validation.text(validation.PRINTABLE + "{0,4096}", "at most 4096 characters, without control characters"),
]


class NewWebhook(NewPushed, kw_only=True, tag="webhook"):
    url: str
    secret: str | None = None
    headers: Annotated[dict[_HeaderName, _HeaderValue], Meta(max_length=20)] = {}  # noqa: RUF012 - msgspec copies it
    batch: NewBatch | None = None

    def check_rules(self) -> None:
        if self.secret is not None and not _is_secret(self.secret):
            raise PomboError("invalid_delivery", "secret must be whsec_ and the base64 of 16 to 128 bytes")
        super().check_rules()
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

    def credentials(self) -> Credentials:
        return self.headers

    def listed_fields(self) -> dict[str, Any]:
        fields = super().listed_fields() | {"headers": list(self.headers)}
        if self.batch is None:
            del fields["batch"]
        return fields


def _is_secret(text: str) -> bool:
    with suppress(ValueError):
        return text.startswith(signing.PREFIX) and 16 <= len(signing.standard_key(text)) <= 128
    return False


class ListedWebhook(Pushed, kw_only=True, tag="webhook"):
    ADDRESS_FIELDS: ClassVar[frozenset[str]] = frozenset({"url"})
    SHARES_OUTCOME: ClassVar[bool] = True

    url: str
    headers: list[str] = []  # noqa: RUF012 - msgspec copies it
    batch: Batch | msgspec.UnsetType = msgspec.UNSET

    def batching(self) -> Batch | None:
        return self.batch or None

    def sent_fields(self, credentials: Credentials, patch: dict[str, Any]) -> dict[str, Any]:
        named = {name.lower() for name in patch["headers"]} if isinstance(patch.get("headers"), dict) else ()
        kept = {name: value for name, value in credentials.items() if name.lower() not in named}
        return super().sent_fields(credentials, patch) | {"headers": kept}
