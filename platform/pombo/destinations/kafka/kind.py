"""Which cluster and topic a Kafka subscription may write, and under whose name."""

import asyncio
from collections import Counter
from functools import partial
from typing import NoReturn

from pombo.destinations.brokers import not_encrypted, trusting
from pombo.destinations.guard import BlockedError, Guards
from pombo.destinations.interface import Change, Endpoint
from pombo.destinations.kafka.cluster import Access, Cluster
from pombo.destinations.kafka.own_topics import OwnTopics
from pombo.destinations.kafka.sender import KafkaSender
from pombo.destinations.kafka.spec import ListedKafka, NewKafka, address_of
from pombo.errors import PomboError
from pombo.kafka import connection
from pombo.kafka.tenant_topics import outbound_name
from pombo.model.validation import InputWarning
from pombo.runtime.turns import Turns
from pombo.settings import Settings

_REQUEST_MS = 60_000  # longer than any attempt, whose own timeout ends it
_CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


async def _blocked(host: str, port: int) -> NoReturn:
    raise BlockedError


class Kafkas:
    """The `DestinationKind` of the mode `kafka`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._guards = Guards(settings)
        self._own_topics = OwnTopics(settings)
        self._connections: Counter[str] = Counter()
        self._turns = Turns(1)

    def _is_reserved(self, topic: str) -> bool:
        """By name, since a cluster has many addresses, and two clusters may have one id."""
        return topic.startswith((self._settings.topic_prefix, "__"))

    async def prepare(self, delivery: NewKafka, change: Change) -> list[InputWarning]:
        if not ListedKafka.ADDRESS_FIELDS.intersection(change.fields):
            return []
        if delivery.brokers is None:
            await self._own_topics.ensure(change.db, change.workspace, delivery.topic)
            return []
        if self._is_reserved(delivery.topic):
            raise PomboError(
                "invalid_delivery",
                f"with brokers, topic may not start with {self._settings.topic_prefix} or __: "
                "for a topic on Pombo's own cluster, leave brokers out",
            )
        check = partial(self._guards.of(change.customer).check_host, field="brokers")
        are_listed = await asyncio.gather(*[check(host) for host, _ in delivery.addresses()])
        return [] if delivery.tls or all(are_listed) else [not_encrypted("set tls to true")]

    def _own_access(self) -> Access:
        options = connection.client_options(self._settings)
        options["request_timeout_ms"] = _REQUEST_MS
        return Access(connection.addresses(options.pop("bootstrap_servers")), options, None)

    def _outside_access(self, endpoint: Endpoint, delivery: ListedKafka) -> Access:
        options = {
            "client_id": "pombo",
            "request_timeout_ms": _REQUEST_MS,
            "security_protocol": "SASL_" * bool(delivery.sasl) + ("SSL" if delivery.tls else "PLAINTEXT"),
            "ssl_context": trusting(delivery.ca_certificate) if delivery.tls else None,
            "sasl_mechanism": delivery.sasl and delivery.sasl.mechanism,
            "sasl_plain_username": endpoint.credentials.get("username"),
            "sasl_plain_password": endpoint.credentials.get("password"),
        }
        # Two patches at once can make a pair of topic and brokers that `prepare` has not seen.
        dial = _blocked if self._is_reserved(delivery.topic) else self._guards.of(endpoint.customer).dial
        return Access(list(map(address_of, delivery.brokers or ())), options, dial)

    def open(self, endpoint: Endpoint) -> KafkaSender:
        delivery = endpoint.delivery
        assert isinstance(delivery, ListedKafka)
        if delivery.brokers:
            access, topic, compression = self._outside_access(endpoint, delivery), delivery.topic, "none"
        else:
            access, topic = (
                self._own_access(),
                outbound_name(self._settings, endpoint.workspace, delivery.topic),
            )
            compression = self._settings.topic_compression
        cluster = Cluster(access, topic, endpoint.workspace, self._connections)
        return KafkaSender(endpoint, cluster, topic, _CODECS[compression], self._turns)
