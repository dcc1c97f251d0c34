"""The requests that Pombo sends to a webhook's URL, as the document's `webhooks`."""

from pombo.destinations.batch import REFUSALS
from pombo_api.openapi import schemas

_OF_AN_EVENT = {
    "webhook-id": "The event's id, the same on every attempt.",
    "x-event-id": "The event's id. Ignore one that you have handled.",
    "x-event-type": "The event's type.",
    "traceparent": "That of the event's publish call, if it had one.",
}
_OF_A_BATCH = {
    "webhook-id": "Derived from the events' ids. A retry may group them otherwise, so spot repeats by `event_id`.",
    "x-event-count": "How many events the body holds.",
}
_SIGNED = {
    "webhook-timestamp": "Unix seconds of this attempt.",
    "webhook-signature": "As Standard Webhooks defines it. During a rotation's overlap it holds two signatures.",
    "x-event-timestamp": "Unix seconds of this attempt. Refuse an old one.",
    "x-event-signature": "`v1=` and the hex HMAC-SHA256 of `<timestamp>.<body>`, keyed with the whole secret.",
}
_DURING_ROTATION = {
    "x-event-signature-previous": "The same under the old secret, during a rotation's overlap."
}
_OPTIONAL = {"traceparent", *_DURING_ROTATION}

_EVENTS = {"type": "array", "items": schemas.reference("Envelope"), "minItems": 1, "maxItems": 1000}
_RETRY_AFTER = "`Retry-After` on a 429 or 503 lengthens the wait."


def _post(
    name: str, when: str, headers: dict[str, str], body: schemas.Schema, answers: dict[str, str]
) -> schemas.Schema:
    return {
        "post": {
            "operationId": f"receive_{name}",
            "summary": f"Receive {name}",
            "description": f"{when} Check either signature on the raw body, before parsing it.",
            "tags": ["webhooks"],
            "security": [],
            "parameters": [
                {
                    "name": header,
                    "in": "header",
                    "required": header not in _OPTIONAL,
                    "description": description,
                    "schema": {"type": "string"},
                }
                for header, description in (headers | _SIGNED | _DURING_ROTATION).items()
            ],
            "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
            "responses": {status: {"description": meaning} for status, meaning in answers.items()},
        }
    }


WEBHOOKS = {
    "event": _post(
        "event",
        "Sent to a webhook subscription's `url` for each event, at least once.",
        _OF_AN_EVENT,
        schemas.reference("Envelope"),
        {
            "2XX": "The event is delivered.",
            "default": f"The attempt failed, and the event is sent again if it has attempts left. {_RETRY_AFTER}",
        },
    ),
    "batch": _post(
        "batch",
        "Sent instead of single events if the subscription has `delivery.batch`.",
        _OF_A_BATCH,
        {"type": "object", "required": ["events"], "properties": {"events": _EVENTS}},
        {
            "2XX": "All of the events are delivered.",
            **dict.fromkeys(
                map(str, sorted(REFUSALS)),
                "The batch is sent again in halves. Only an event that is refused alone uses an attempt.",
            ),
            "default": f"The attempt failed for each of the events. {_RETRY_AFTER}",
        },
    ),
}
