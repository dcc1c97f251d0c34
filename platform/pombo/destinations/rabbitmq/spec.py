"""A RabbitMQ subscription's settings: as sent, and as stored."""

from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from pombo.destinations.batch import Batch
from pombo.destinations.brokers import Certificates, ListedBroker
from pombo.destinations.rabbitmq.url import parse, with_credentials
from pombo.destinations.spec import Credentials, NewPushed
from pombo.errors import PomboError
from pombo.model import validation

_MAX_EXCHANGE_BYTES = 255  # the protocol's limit

_Url = Annotated[
    str, Meta(description="`amqps://user:password@host:port/virtual-host`. Listed without the credentials.")
]
_Exchange = Annotated[
    str, validation.text(validation.PRINTABLE + "{0,255}", "at most 255 bytes, without control characters")
]


class NewRabbitMQ(NewPushed, kw_only=True, tag="rabbitmq"):
    url: _Url
    exchange: _Exchange
    ca_certificate: Certificates | None = None

    def check_rules(self) -> None:
        super().check_rules()
        url = parse(self.url)
        if not (url.user and url.password):
            raise PomboError(
                "invalid_url",
                "url must hold a user and a password, with any / ? # or % in them percent-encoded: "
                "amqps://user:password@host/virtual-host",
            )
        if len(self.exchange.encode()) > _MAX_EXCHANGE_BYTES:
            raise PomboError("invalid_delivery", f"exchange has at most {_MAX_EXCHANGE_BYTES} bytes")
        if self.ca_certificate and not url.is_encrypted:
            raise PomboError("invalid_delivery", "ca_certificate needs a url that starts with amqps://")

    def credentials(self) -> Credentials:
        url = parse(self.url)
        return {"user": url.user, "password": url.password}

    def listed_fields(self) -> dict[str, Any]:
        fields = super().listed_fields() | {"url": parse(self.url).listed}
        if not self.ca_certificate:
            del fields["ca_certificate"]
        return fields


class ListedRabbitMQ(ListedBroker, kw_only=True, tag="rabbitmq"):
    ADDRESS_FIELDS: ClassVar[frozenset[str]] = frozenset({"url", "exchange", "ca_certificate"})
    BATCH: ClassVar[Batch] = Batch(max_events=500, max_bytes=512 * 1024)

    url: str
    exchange: str
    ca_certificate: str | msgspec.UnsetType = msgspec.UNSET

    def sent_fields(self, credentials: Credentials, patch: dict[str, Any]) -> dict[str, Any]:
        fields = super().sent_fields(credentials, patch)
        return fields | {"url": with_credentials(self.url, **credentials)} if credentials else fields
