"""A Kafka destination's settings: as sent, and as stored."""

import re
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from pombo.destinations.batch import Batch
from pombo.destinations.brokers import Certificates, Credential, ListedBroker, trusting
from pombo.destinations.spec import Credentials, NewPushed
from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.validation import Part

_MAX_BROKERS = 10
_OWN_TOPIC = re.compile(r"[a-z0-9-]{1,64}")
_BROKER = re.compile(r"(?:([A-Za-z0-9_.-]{1,253})|\[([0-9A-Fa-f:.]{2,45})\]):([0-9]{1,5})")

_Topic = Annotated[str, validation.text(r"[A-Za-z0-9._-]{1,249}", "1 to 249 of A-Z, a-z, 0-9, ., _ and -")]
_Brokers = Annotated[
    list[str], Meta(min_length=1, max_length=_MAX_BROKERS, description="Each as `host:port`.")
]
_JoinedBrokers = Annotated[str, Meta(max_length=3000, description="The same, joined by commas.")]


def address_of(broker: str) -> tuple[str, int]:
    """Raises `invalid_delivery`."""
    if not (match := _BROKER.fullmatch(broker)) or not 0 < int(match[3]) < 65536:
        raise PomboError("invalid_delivery", "brokers must be host:port, without a scheme or credentials")
    return match[1] or match[2], int(match[3])


def _as_list(brokers: Any) -> Any:
    return [each.strip() for each in brokers.split(",")] if isinstance(brokers, str) else brokers


class NewSasl(Part, kw_only=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: Credential
    password: Credential


class NewKafka(NewPushed, kw_only=True, tag="kafka"):
    """Without `brokers`, it writes `pombo.out.<workspace>.<topic>` on Pombo's own cluster."""

    topic: _Topic
    brokers: _Brokers | _JoinedBrokers | None = None
    tls: bool = False
    ca_certificate: Certificates | None = None
    sasl: NewSasl | None = None

    def addresses(self) -> list[tuple[str, int]]:
        return [] if self.brokers is None else list(map(address_of, _as_list(self.brokers)))

    def check_rules(self) -> None:
        super().check_rules()
        if len(self.addresses()) > _MAX_BROKERS:
            raise PomboError(
                "invalid_delivery", f"name at most {_MAX_BROKERS} brokers: they tell of the others"
            )
        if self.brokers is None and (self.tls or self.ca_certificate or self.sasl):
            raise PomboError("invalid_delivery", "tls, ca_certificate and sasl need brokers")
        if self.brokers is None and not _OWN_TOPIC.fullmatch(self.topic):
            raise PomboError(
                "invalid_delivery",
                "without brokers, topic must be 1 to 64 of a-z, 0-9 and -: Pombo puts its own prefix before it",
            )
        if self.ca_certificate is not None:
            if not self.tls:
                raise PomboError("invalid_delivery", "ca_certificate needs tls to be true")
            trusting(self.ca_certificate)

    def credentials(self) -> Credentials:
        return {"username": self.sasl.username, "password": self.sasl.password} if self.sasl else {}

    def listed_fields(self) -> dict[str, Any]:
        return super().listed_fields() | {"brokers": _as_list(self.brokers)}


class ListedSasl(msgspec.Struct, kw_only=True):
    mechanism: str = "PLAIN"


class ListedKafka(ListedBroker, kw_only=True, tag="kafka"):
    ADDRESS_FIELDS: ClassVar[frozenset[str]] = frozenset(
        {"topic", "brokers", "tls", "ca_certificate", "sasl"}
    )
    NEEDS_SEQUENCE: ClassVar[bool] = True
    # With their headers, these stay under the 1 MiB that a broker takes by default.
    BATCH: ClassVar[Batch] = Batch(max_events=1000, max_bytes=512 * 1024)

    topic: str
    brokers: list[str] | None = None
    tls: bool = False
    ca_certificate: str | None = None
    sasl: ListedSasl | None = None

    def sent_fields(self, credentials: Credentials, patch: dict[str, Any]) -> dict[str, Any]:
        fields = super().sent_fields(credentials, patch)
        if self.sasl is None:
            return fields
        sasl, brokers = patch.get("sasl", {}), _as_list(patch.get("brokers", self.brokers))
        if brokers != self.brokers and isinstance(sasl, dict) and "password" not in sasl:
            # Or anyone who may patch could have the password sent to a server of their own.
            raise PomboError(
                "invalid_delivery", "with other brokers, send sasl.password again, or sasl as null"
            )
        fields["sasl"] |= credentials
        return fields
