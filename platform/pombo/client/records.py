"""What the API answers, as typed records. Fields that a later server adds are ignored."""

from datetime import datetime
from functools import cached_property
from typing import Any, Self

import msgspec

from pombo.client import jsontext


class Event(msgspec.Struct, kw_only=True, dict=True):
    """An envelope. The account stream leaves out `tenant`, both keys and `deliver_at`."""

    event_id: str
    type: str
    source: str
    time: datetime
    tenant: dict[str, str] | None = None
    idempotency_key: str | None = None
    seat: str | None = None
    ordering_key: str | None = None
    deliver_at: datetime | None = None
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


class Accepted(msgspec.Struct):
    index: int
    event_id: str
    duplicate: bool


class Rejected(msgspec.Struct):
    index: int
    code: str
    message: str


class Receipt(msgspec.Struct):
    """Each event given is in one of the lists; `index` is its place among them."""

    accepted: list[Accepted]
    rejected: list[Rejected]


class InputWarning(msgspec.Struct):
    """Something that Pombo accepted, but that is probably a mistake."""

    code: str
    message: str


class Subscription(msgspec.Struct, kw_only=True, omit_defaults=True):
    subscription_id: str
    name: str | None
    types: list[str]
    filter: str | None
    delivery: dict[str, Any]
    created_at: datetime
    paused: bool
    rewinding: bool
    depth: int
    scheduled: int
    oldest_pending_age_seconds: float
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
