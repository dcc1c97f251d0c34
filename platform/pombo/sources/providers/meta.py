"""Meta's WhatsApp Cloud API."""

import hmac
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from pombo.errors import PoisonError, PomboError
from pombo.sources.providers import values
from pombo.sources.providers.interface import (
    MAX_EVENTS_IN_BODY,
    Document,
    GreetingProvider,
    InboundRequest,
    Secrets,
    Translation,
)
from pombo.sources.providers.values import at, identifier

_TOKEN = "WABA_VERIFY_TOKEN"
_SECRET = "WABA_APP_SECRET"
_OBJECT = "whatsapp_business_account"

_LISTS = ("messages", "message_echoes", "statuses", "calls")  # of a change's value; each item is an event
_STATUSES = ("pending", "sent", "delivered", "read", "played", "failed")
_is_kind = re.compile("[a-z_]{1,32}").fullmatch


def _as_list(value: object) -> list[object]:
    """What stands in place of a list is kept, so that the stage can translate it or set it aside."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _events(entry: object, change: object) -> Iterator[Document]:
    """Each holds its own item and a few short fields, so that the events are not much larger than the body."""
    value = at(change, "value")
    phone = at(value, "metadata", "phone_number_id")
    head = {
        "identity": identifier(at(entry, "id") if phone is None else phone),
        "time": values.number(at(entry, "time")),
        "field": identifier(at(change, "field")),
    }
    items: list[tuple[str | None, object]] = [
        (name, item) for name in _LISTS for item in _as_list(at(value, name))
    ]
    for name, item in items or [(None, change)]:
        yield {**head, "list": name, "item": item}


def _message(event: Document) -> Translation:
    item, is_ours = event["item"], event["list"] == "message_echoes"
    party = "to" if is_ours else "from"
    chat = identifier(item.get("group_id"), item.get(party), item.get(f"{party}_user_id"))
    kind = item.get("type") if _is_kind(identifier(item.get("type")) or "") else None
    fields = values.message_fields(identifier(item.get("id")), chat, kind, item.get("timestamp"))
    return values.message(fields, item, is_ours=is_ours, key_without_id=event)


def _status(event: Document) -> Translation:
    item = event["item"]
    message_id, status = identifier(item.get("id")), item["status"]
    chat = identifier(item.get("recipient_id"), item.get("recipient_user_id"))
    member = identifier(item.get("recipient_participant_id"), item.get("recipient_participant_user_id"))
    fields = values.message_fields(message_id, chat, None, item.get("timestamp"))
    key = ("status", message_id, status, chat, member) if message_id else event
    return Translation("message.status", {**fields, "status": status}, key)


class Meta(GreetingProvider):
    name = "meta"
    path = "/webhooks/whatsapp"
    secrets = (_TOKEN, _SECRET)

    def greet(self, secrets: Secrets, query: Mapping[str, str]) -> str | None:
        is_known = hmac.compare_digest(query.get("hub.verify_token", "").encode(), secrets[_TOKEN])
        return query.get("hub.challenge", "") if is_known else None

    def check(self, secrets: Secrets, headers: Mapping[str, str], body: bytes) -> bool:
        signature = headers.get("x-hub-signature-256", "")
        return values.is_signed(signature, secrets[_SECRET], body, "sha256", prefix="sha256=")

    def split(self, body: Document) -> list[Document]:
        if body.get("object", _OBJECT) != _OBJECT or not isinstance(body.get("entry"), list):
            raise PomboError("invalid_body", f"a Meta body has the object {_OBJECT} and the list entry")
        events = (
            event
            for entry in body["entry"]
            for change in _as_list(entry.get("changes") if isinstance(entry, dict) else entry)
            for event in _events(entry, change)
        )
        return list(islice(events, MAX_EVENTS_IN_BODY + 1))  # one too many has the body refused

    def identify(self, event: Document) -> str | None:
        return identifier(event["identity"])

    def translate(self, event: Document, request: InboundRequest) -> Translation:
        item, listed_in = event["item"], event["list"]
        if not isinstance(item, dict):
            raise PoisonError("a change, or an item of one, is not an object")
        if listed_in in ("messages", "message_echoes"):
            return _message(event)
        # A call has statuses too.
        if listed_in == "statuses" and event["field"] != "calls" and item.get("status") in _STATUSES:
            return _status(event)
        subject_id = identifier(item.get("id") if listed_in else at(item, "value", "message_template_id"))
        return Translation(values.event_type("meta", event["field"]), {"id": subject_id}, event)
