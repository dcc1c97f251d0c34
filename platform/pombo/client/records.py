"""What the API answers, as typed records. Fields that a later server adds are ignored."""

from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
from typing_extensions import Self

from . import jsontext


class Event(msgspec.Struct, kw_only=True, dict=True):
    """An envelope. The account stream leaves out `tenant`, both keys and `deliver_at`."""

    event_id: str
    type: str
    source: str
    time: datetime
    tenant: dict[str, str] | None = None
    idempotency_key: str | None = None
    customer: str | None = None
    seat: str | None = None
    ordering_key: str | None = None
    deliver_at: datetime | None = None
    erased: bool = False  # its data is then None, and it has no seat, customer or key
    json: bytes = b""  # the whole of it, as it came

    @cached_property
    def data_json(self) -> bytes:
        """The publisher's JSON text, digit for digit."""
        return jsontext.members(self.json)["data"]

    @cached_property
    def data(self) -> Any:
        """As `json.loads` gives it, but an integer too long for `int` is a `Decimal`."""
        return jsontext.decode(self.data_json)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        fields = jsontext.decode(text)
        fields.pop("json", None)
        event = msgspec.convert(fields, cls)
        event.json, event.data = text, fields["data"]
        return event


class Message(Event, kw_only=True):
    """An event under a lease, which `receipt` names. `max_attempts` is its subscription's limit, if it has one."""

    delivery_count: int
    receipt: str
    lease_seconds: int | None = None
    max_attempts: int | None = None
    traceparent: str | None = None  # of its publish call


class DeadLetter(msgspec.Struct):
    event_id: str
    subscription_id: str
    attempts: int
    last_error: str
    dead_at: datetime
    event: Event

    @classmethod
    def parse(cls, text: bytes) -> Self:
        event = Event.parse(jsontext.members(text)["event"])
        return msgspec.convert({**jsontext.decode(text), "event": event}, cls)


class Outcome(msgspec.Struct, kw_only=True):
    """What became of one request. `error` is None after a success, and `response` is the start of the answer."""

    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


class Attempt(Outcome, kw_only=True):
    """One try of a delivery. For a pulled message, `response` is the reason of its nack."""

    event_id: str
    at: datetime


class Delivery(msgspec.Struct):
    """`state` is `scheduled`, `pending`, `delivered` or `dead`. The attempts are oldest first."""

    subscription_id: str
    state: str
    attempts: list[Attempt]
    next_attempt_at: datetime | None = None


class EventHistory(msgspec.Struct):
    event: Event
    deliveries: list[Delivery]
    traceparent: str | None = None  # of its publish call

    @classmethod
    def parse(cls, text: bytes) -> Self:
        members = jsontext.members(text)
        event, deliveries = Event.parse(members["event"]), jsontext.decode(members["deliveries"])
        for delivery in deliveries:
            delivery["attempts"] = [{**each, "event_id": event.event_id} for each in delivery["attempts"]]
        traceparent = jsontext.decode(members.get("traceparent", b"null"))
        return cls(event, msgspec.convert(deliveries, list[Delivery]), traceparent)


class InputWarning(msgspec.Struct):
    """Something that Pombo accepted, but that is probably a mistake."""

    code: str
    message: str


class Accepted(msgspec.Struct, omit_defaults=True):
    """`warnings` says, for example, that the data does not fit its type's schema."""

    index: int
    event_id: str
    duplicate: bool
    warnings: list[InputWarning] = []


class Rejected(msgspec.Struct):
    index: int
    code: str
    message: str


class Receipt(msgspec.Struct):
    """Each event given is in one of the lists; `index` is its place among them."""

    accepted: list[Accepted]
    rejected: list[Rejected]


class Health(msgspec.Struct):
    """`state` is `healthy`, or `failing` from the third failure in a row until a success."""

    state: str
    since: datetime | None
    last_error: str | None
    last_success_at: datetime | None
    next_attempt_at: datetime | None


class Subscription(msgspec.Struct, kw_only=True, omit_defaults=True):
    """`paused_reason` is None, `user`, `gone` or `failing`. Only one that is pushed has `health`."""

    subscription_id: str
    name: str | None
    types: list[str]
    filter: str | None
    delivery: dict[str, Any]
    created_at: datetime
    paused: bool
    # An older server sends none. By a factory, the default is still written out, as the API writes it.
    paused_reason: str | None = msgspec.field(default_factory=lambda: None)
    rewinding: bool
    depth: int
    scheduled: int
    oldest_pending_age_seconds: float
    customer: str | None = None
    health: Health | None = None
    topic: str | None = None  # the whole name of one on Pombo's own cluster
    signing_secret: str | None = None  # of a webhook, and only when it is created
    warnings: list[InputWarning] = []


class Stats(msgspec.Struct):
    published: int
    completed: int
    depth: int
    oldest_pending_age_seconds: float
    retries: int
    retry_rate: float
    dlq_inflow: int
    scheduled: int
    intake_lag_seconds: float | None


class Settings(msgspec.Struct, omit_defaults=True):
    """A workspace's. `portal` has `name`, `color` and `frame_origins`."""

    notices: bool
    unknown_types: str
    event_retention_days: float | None
    portal: dict[str, Any]
    warnings: list[InputWarning] = []


class Erasure(msgspec.Struct, omit_defaults=True):
    """`state` is `running` or `done`. `kafka_clear_at` is None if a copy in Kafka has no expiry; see `warnings`."""

    erasure_id: str
    state: str
    events: int
    created_at: datetime
    done_at: datetime | None
    kafka_clear_at: datetime | None
    warnings: list[InputWarning] = []


class Customer(msgspec.Struct):
    """`subscriptions` is their number, and `health` is `failing` if any of them is."""

    customer: str
    subscriptions: int
    depth: int
    health: str


class CustomerToken(msgspec.Struct):
    token: str
    expires_at: datetime
    portal_url: str


class Refusal(msgspec.Struct, omit_defaults=True):
    """Why a source refused a request, or the record at `partition` and `offset`. `cause` is a stable code."""

    at: datetime
    cause: str
    message: str
    partition: int | None = None
    offset: int | None = None


class Source(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The kind `kafka` has `topic`, and the others have `url`. The secret is never shown."""

    name: str
    kind: str
    url: str | None = None
    topic: str | None = None
    type_prefix: str | None = None
    customer: str | None
    verifier: dict[str, Any] | None = None
    previous_secret_until: datetime | None = None
    created_at: datetime
    accepted: int
    duplicate: int
    refused: int
    last_accepted_at: datetime | None
    last_refusal: Refusal | None
    warnings: list[InputWarning] = []


class Violation(msgspec.Struct):
    """A stored event that did not fit its type."""

    at: datetime
    event_id: str
    message: str


class TypeVersion(msgspec.Struct):
    version: int
    schema: Any
    created_at: datetime


class EventType(msgspec.Struct, omit_defaults=True):
    """Only `get_type` fills `versions`. A customer's token is not shown violations."""

    type: str
    declared: bool
    version: int | None
    description: str | None
    schema: Any
    examples: list[Any]
    deprecated: bool
    validation: str
    updated_at: datetime | None
    violations: int | None = None
    last_violation: Violation | None = None
    versions: list[TypeVersion] = []

    @classmethod
    def parse(cls, text: bytes) -> Self:
        return msgspec.convert(jsontext.decode(text), cls)
