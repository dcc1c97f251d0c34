"""WAHA, the self-hosted WhatsApp HTTP API."""

from collections.abc import Mapping

from pombo.errors import PomboError
from pombo.model import ids
from pombo.sources.providers import values
from pombo.sources.providers.interface import (
    Document,
    InboundRequest,
    Pairing,
    Provider,
    Secrets,
    Translation,
)
from pombo.sources.providers.values import at, identifier

_KEY = "WAHA_WEBHOOK_HMAC_KEY"

_STATES = {
    "STARTING": "starting",
    "SCAN_QR_CODE": "pending",
    "PASSKEY_REQUIRED": "pending",
    "PASSKEY_CONFIRMATION_REQUIRED": "pending",
    "WORKING": "paired",
    "STOPPED": "stopped",
    "FAILED": "failed",
}
# By `ack`, and by `ackName`.
_STATUSES = {
    spelling: status
    for status, spellings in {
        "failed": ("-1", "ERROR"),
        "pending": ("0", "PENDING"),
        "sent": ("1", "SERVER"),
        "delivered": ("2", "DEVICE"),
        "read": ("3", "READ"),
        "played": ("4", "PLAYED"),
    }.items()
    for spelling in spellings
}
_MAX_CLOCK_LEAD_MS = 86_400_000


def _chat(payload: object) -> str | None:
    """Some engines put the chat of our own message in `to`; the others leave that out."""
    return identifier(at(payload, "to") if at(payload, "fromMe") is True else None, at(payload, "from"))


def _kind(payload: object) -> str | None:
    if media_type := identifier(at(payload, "media", "mimetype")):
        family = media_type.partition("/")[0]
        return family if family in ("image", "audio", "video") else "document"
    for field, kind in (("location", "location"), ("vCards", "contacts"), ("hasMedia", "media")):
        if at(payload, field):
            return kind
    return "text" if isinstance(at(payload, "body"), str) else None


def _status_time(event: Document, request: InboundRequest) -> int | None:
    """A time far ahead is not believed, as it would make every later status look old."""
    at_ms = event.get("timestamp")
    latest_ms = ids.milliseconds_of(request.id) + _MAX_CLOCK_LEAD_MS
    return at_ms if type(at_ms) is int and 0 <= at_ms <= latest_ms else None


class Waha(Provider):
    name = "waha"
    path = "/webhooks/waha"
    secrets = (_KEY,)
    request_id_header = "x-webhook-request-id"

    def check(self, secrets: Secrets, headers: Mapping[str, str], body: bytes) -> bool:
        return values.is_signed(headers.get("x-webhook-hmac", ""), secrets[_KEY], body, "sha512")

    def split(self, body: Document) -> list[Document]:
        if not (isinstance(body.get("event"), str) and isinstance(body.get("session"), str)):
            raise PomboError("invalid_body", "a WAHA event has the strings event and session")
        return [body]

    def identify(self, event: Document) -> str | None:
        return identifier(event["session"])

    def translate(self, event: Document, request: InboundRequest) -> Translation:
        name, payload = event["event"], event.get("payload")
        event_id, subject_id = identifier(event.get("id")), identifier(at(payload, "id"))
        key: object = (name, event_id) if event_id else (event, request.request_id)

        if name == "session.status" and (state := _STATES.get(identifier(at(payload, "status")) or "")):
            # A session that pairs again sends the very same bodies, so a body alone does not show a resend.
            key = key if event_id or request.request_id else request.id
            return Translation(
                f"pairing.{state}", {}, key, pairing=Pairing(state, _status_time(event, request))
            )

        if name in ("message", "message.any"):
            fields = values.message_fields(
                subject_id, _chat(payload), _kind(payload), at(payload, "timestamp")
            )
            return values.message(fields, payload, is_ours=at(payload, "fromMe") is True, key_without_id=key)

        ack = identifier(at(payload, "ack"), at(payload, "ackName"))
        if name == "message.ack" and (status := _STATUSES.get(ack or "")):
            fields = values.message_fields(
                subject_id, _chat(payload), _kind(payload), at(payload, "timestamp")
            )
            key = ("status", subject_id, status, at(payload, "participant")) if subject_id else key
            return Translation("message.status", {**fields, "status": status}, key)

        nested_ids = (at(payload, subject, "id") for subject in ("group", "poll", "before", "after"))
        fields = {"id": identifier(subject_id, *nested_ids), "chat_id": _chat(payload)}
        return Translation(values.event_type("waha", name), fields, key)
