"""Asaas, for billing."""

import hmac
import re
from collections.abc import Mapping

from pombo.errors import PomboError
from pombo.sources.providers import facts, values
from pombo.sources.providers.facts import code, date, reference
from pombo.sources.providers.interface import Document, InboundRequest, Provider, Secrets, Translation
from pombo.sources.providers.values import at, identifier

_TOKEN = "ASAAS_WEBHOOK_TOKEN"
_USUAL_OBJECTS = ("payment", "subscription", "invoice", "transfer")
_BESIDE = ("account", "additionalInfo")  # objects that an event is never about
_MAX_REFUNDS = 100

_EVENT_FACTS: facts.Table = {
    "date_created": (date, "dateCreated"),
    "split_id": (reference, "additionalInfo.splitId"),
}
_FACTS: facts.Table = {
    "customer_id": (reference, "customer customerId"),
    "payment_id": (reference, "payment paymentId"),
    "subscription_id": (reference, "subscription"),
    "installment_id": (reference, "installment"),
    "authorization_id": (reference, "authorization.id"),
    "kind": (code, "billingType type"),
    "net_value": (values.number, "netValue"),
    "payment_date": (date, "paymentDate effectiveDate"),
    "next_due_date": (date, "nextDueDate"),
    "reason": (code, "chargeback.reason refusalReason cancellationReason disableReason failReason"),
}
_REFUND: facts.Table = {"status": (code, "status"), "value": (values.number, "value")}


def _object_name(event: Document) -> str | None:
    """The object that the event's name mentions, or else a usual one.

    ACCOUNT_STATUS_… mentions all of `accountStatus`. PHONE_RECHARGE_… has only the last word of
    `mobilePhoneRecharge`, and BALANCE_… that of `balanceData`, where `Data` does not count.
    """
    spelled = event["event"][:128].replace("_", "").lower()
    objects = [name for name, value in event.items() if isinstance(value, dict) and name not in _BESIDE]
    whole = (name for name in objects if name.isalpha() and name.lower() in spelled)
    in_part = (name for name in objects if _last_word(name) in event["event"][:128].split("_"))
    names = (
        *sorted(whole, key=lambda name: (spelled.index(name.lower()), -len(name))),
        *(name for name in _USUAL_OBJECTS if name in objects),
        *sorted(in_part),
    )
    return next(iter(names), None)


def _last_word(name: str) -> str | None:
    words = re.findall("[A-Z]?[a-z]+", name.removesuffix("Data")) if code(name) else None
    return words[-1].upper() if words else None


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
        fields: Document = {
            "provider_event_id": event_id,
            "object": object_name,
            "id": identifier(at(subject, "id")),
            "status": identifier(at(subject, "status"), code(at(subject, "general"))),
            "value": values.number(at(subject, "value")),
            "due_date": identifier(at(subject, "dueDate")),
            "external_reference": identifier(at(subject, "externalReference")),
            **facts.read(event, _EVENT_FACTS),
            **facts.read(subject, _FACTS),
        }
        if refunds := facts.read_each(at(subject, "refunds"), _REFUND, _MAX_REFUNDS):
            fields["refunds"] = refunds
        key = (event["event"], event_id) if event_id else event
        return Translation(values.event_type("billing", event["event"]), fields, key)
