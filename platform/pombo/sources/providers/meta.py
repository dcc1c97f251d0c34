"""Meta's WhatsApp Cloud API."""

import hmac
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from pombo.errors import PoisonError, PomboError
from pombo.sources.providers import facts, meta_facts, values
from pombo.sources.providers.interface import (
    MAX_EVENTS_IN_BODY,
    Document,
    GreetingProvider,
    InboundRequest,
    OtherKeys,
    Secrets,
    SharedKey,
    Translation,
)
from pombo.sources.providers.values import at, identifier

_TOKEN = "WABA_VERIFY_TOKEN"
_SECRET = "WABA_APP_SECRET"
_OBJECT = "whatsapp_business_account"

_LISTS = ("messages", "message_echoes", "statuses", "calls")  # of a change's value; each item is an event
_STATUSES = ("pending", "sent", "delivered", "read", "played", "failed")
_STAND_IN = "unsupported"  # the kind of a message that Meta could not pass on, and may yet send under its id


def _as_list(value: object) -> list[object]:
    """What stands in place of a list is kept, so that the stage can translate it or set it aside."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _events(entry: object, change: object) -> Iterator[Document]:
    """Each holds its own item and a few short fields, so that the events are not much larger than the body."""
    value = at(change, "value")
    phone = at(value, "metadata", "phone_number_id")
    head: Document = {
        "identity": identifier(at(entry, "id") if phone is None else phone),
        "time": values.number(at(entry, "time")),
        "field": identifier(at(change, "field")),
    }
    if head["field"] == "calls" and (error_code := facts.first(value, facts.integer, "errors.code")):
        head["error_code"] = error_code  # why a call failed stands beside the call
    items: list[tuple[str | None, object]] = [
        (name, item) for name in _LISTS for item in _as_list(at(value, name))
    ]
    for name, item in items or [(None, change)]:
        yield {**head, "list": name, "item": item}


def _message(event: Document) -> Translation:
    item, is_ours = event["item"], event["list"] == "message_echoes"
    fields = meta_facts.of_message(item, is_ours=is_ours)
    translation = values.message(fields, item, is_ours=is_ours, key_without_id=event)
    message_id, key = fields["message_id"], translation.key
    if event["field"] == "history":
        # The media of a message from before the number was connected: nobody has just written.
        fields = {"id": message_id, **fields, "from_me": is_ours}
        return Translation("meta.history", fields, ("history", key), other_keys=OtherKeys(checked=(key,)))
    if not message_id:
        return translation
    if fields["kind"] == _STAND_IN:
        return replace(translation, key=("stand-in", message_id), other_keys=OtherKeys(checked=(key,)))
    return replace(translation, other_keys=OtherKeys(shared=SharedKey(key, f'$.kind == "{_STAND_IN}"')))


def _first_status_key(event: Document, fields: Document) -> SharedKey:
    """The first release overlooked one name for a group's member, and took a payment's status for a message's."""
    item = event["item"]
    member = identifier(item.get("recipient_participant_id"), item.get("recipient_participant_user_id"))
    key = ("status", fields["message_id"], item["status"], fields["chat_id"], member)
    return SharedKey(key, f"$.timestamp != {json.dumps(fields['timestamp'])}")


def _status(event: Document) -> Translation:
    item = event["item"]
    fields = meta_facts.of_status(item)
    message_id, status, member = fields["message_id"], item["status"], meta_facts.member_of(item)
    if item.get("type") == "payment":
        translation = _other(event)
    else:
        key = ("status", message_id, status, fields["chat_id"], member) if message_id else event
        translation = Translation("message.status", fields, key)
    if message_id and (first := _first_status_key(event, fields)).key != translation.key:
        return replace(translation, other_keys=OtherKeys(shared=first))
    return translation


def _other(event: Document) -> Translation:
    item = event["item"]
    payloads = meta_facts.of_item(item) if event["list"] else meta_facts.of_change(item.get("value"))
    of_entry = facts.present(timestamp=values.time(event["time"]), error_code=event.get("error_code"))
    *earlier, last = ({"id": None, **of_entry, **payload} for payload in payloads)
    key = {name: value for name, value in event.items() if name != "error_code"}
    return Translation(values.event_type("meta", event["field"]), last, key, preceded_by=earlier)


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
        return _other(event)
