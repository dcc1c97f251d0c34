"""WAHA, the self-hosted WhatsApp HTTP API."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pombo.errors import PomboError
from pombo.model import ids
from pombo.sources.providers import values, waha_facts, waha_ids
from pombo.sources.providers.interface import (
    Document,
    InboundRequest,
    OtherKeys,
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

_ABOUT_A_MESSAGE = ("message.reaction", "message.edited", "message.revoked")


def _status_time(event: Document, request: InboundRequest) -> int | None:
    """A time far ahead is not believed, as it would make every later status look old."""
    at_ms = event.get("timestamp")
    latest_ms = ids.milliseconds_of(request.id) + _MAX_CLOCK_LEAD_MS
    return at_ms if type(at_ms) is int and 0 <= at_ms <= latest_ms else None


def _keyed_by_message(translation: Translation, key_of: Callable[[str], object]) -> Translation:
    """Gives it one key however its message's id is spelled. The key that it had is the first release's."""
    if not (parsed := waha_ids.parse(identifier(translation.fields["message_id"]))):
        return translation
    twins = parsed.twin_keys(key_of)
    other_keys = replace(twins, checked=(*twins.checked, translation.key))
    return replace(translation, key=key_of(str(parsed)), other_keys=other_keys)


def _message(payload: object, key: object) -> Translation:
    fields = waha_facts.of_message(payload)
    translation = values.message(fields, payload, is_ours=at(payload, "fromMe") is True, key_without_id=key)
    return _keyed_by_message(translation, lambda message_id: ("message", message_id))


def _status(name: str, payload: object, status: str, key: object) -> Translation:
    fields = waha_facts.of_receipt(payload, status)
    message_id, member = fields["message_id"], fields.get("participant_id")
    translation = Translation(
        "message.status",
        fields,
        ("status", message_id, status, at(payload, "participant")) if message_id else key,
    )
    translation = _keyed_by_message(translation, lambda message_id: ("status", message_id, status, member))
    if name == "message.ack":
        return translation
    # The first release kept a group's receipt under the key of any other event.
    checked = (*translation.other_keys.checked, key)
    return replace(translation, other_keys=replace(translation.other_keys, checked=checked))


def _other(name: str, payload: object, key: object) -> Translation:
    message = waha_facts.message_in(payload)
    other_keys = OtherKeys()
    if name in _ABOUT_A_MESSAGE and (parsed := waha_ids.parse(identifier(at(message, "id")))):
        # Some engines give each edit of a message the same id.
        said = (at(payload, "body"), at(payload, "reaction", "text"))
        other_keys = parsed.twin_keys(lambda message_id: (name, message_id, said))
    *earlier, last = waha_facts.of_other(name, payload)
    return Translation(values.event_type("waha", name), last, key, other_keys=other_keys, preceded_by=earlier)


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
        event_id = identifier(event.get("id"))
        key: object = (name, event_id) if event_id else (event, request.request_id)

        if name == "session.status" and (state := _STATES.get(identifier(at(payload, "status")) or "")):
            # A session that pairs again sends the very same bodies, so a body alone does not show a resend.
            key = key if event_id or request.request_id else request.id
            return Translation(
                f"pairing.{state}", {}, key, pairing=Pairing(state, _status_time(event, request))
            )

        if name in ("message", "message.any"):
            return _message(payload, key)

        ack = identifier(at(payload, "ack"), at(payload, "ackName"))
        if name in waha_facts.RECEIPTS and (status := _STATUSES.get(ack or "")):
            return _status(name, payload, status, key)

        return _other(name, payload, key)
