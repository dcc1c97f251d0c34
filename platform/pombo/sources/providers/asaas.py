"""Asaas, for billing."""

import hmac
from collections.abc import Mapping

from pombo.errors import PomboError
from pombo.sources.providers import values
from pombo.sources.providers.interface import Document, InboundRequest, Provider, Secrets, Translation
from pombo.sources.providers.values import at, identifier

_TOKEN = "ASAAS_WEBHOOK_TOKEN"
_USUAL_OBJECTS = ("payment", "subscription", "invoice", "transfer")


def _object_name(event: Document) -> str | None:
    """The object that the event's name mentions, as ACCOUNT_STATUS_… does `accountStatus`, or a usual one."""
    spelled = event["event"][:128].replace("_", "").lower()
    mentioned = (name for name in event if name != "account" and name.isalpha() and name.lower() in spelled)
    names = (*sorted(mentioned, key=lambda name: (spelled.index(name.lower()), -len(name))), *_USUAL_OBJECTS)
    return next((name for name in names if isinstance(event.get(name), dict)), None)


class Asaas(Provider):
    name = "asaas"
    path = "/webhooks/asaas"
    secrets = (_TOKEN,)

    def check(self, secrets: Secrets, headers: Mapping[str, str], body: bytes) -> bool:
        return hmac.compare_digest(headers.get("asaas-access-token", "").encode("latin-1"), secrets[_TOKEN])

    def split(self, body: Document) -> list[Document]:
        # Refusals pause the sender's whole queue, so nothing more is asked.
        if not isinstance(body.get("event"), str):
            raise PomboError("invalid_body", "an Asaas event has the string event")
        return [body]

    def identify(self, event: Document) -> str | None:
        account = event.get("account")
        account_id = account.get("id") if isinstance(account, dict) else account
        # An id that cannot be read is still some account's, which need not be the holder of `default`.
        return "default" if account_id is None else identifier(account_id)

    def translate(self, event: Document, request: InboundRequest) -> Translation:
        event_id, object_name = identifier(event.get("id")), _object_name(event)
        subject = event[object_name] if object_name else None
        fields = {
            "provider_event_id": event_id,
            "object": object_name,
            "id": identifier(at(subject, "id")),
            "status": identifier(at(subject, "status")),
            "value": values.number(at(subject, "value")),
            "due_date": identifier(at(subject, "dueDate")),
            "external_reference": identifier(at(subject, "externalReference")),
        }
        key = (event["event"], event_id) if event_id else event
        return Translation(values.event_type("billing", event["event"]), fields, key)
