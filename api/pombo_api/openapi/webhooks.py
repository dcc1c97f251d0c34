"""The request that Pombo sends to a webhook's URL, as the document's `webhooks`."""

from pombo_api.openapi import schemas

_HEADERS = {
    "webhook-id": "The event's id, the same on every attempt.",
    "webhook-timestamp": "Unix seconds of this attempt.",
    "webhook-signature": "As Standard Webhooks defines it. During a rotation's overlap it holds two signatures.",
    "x-event-id": "The event's id. Ignore one that you have handled.",
    "x-event-type": "The event's type.",
    "x-event-timestamp": "Unix seconds of this attempt. Refuse an old one.",
    "x-event-signature": "`v1=` and the hex HMAC-SHA256 of `<timestamp>.<body>`, keyed with the whole secret.",
}
_DURING_ROTATION = {
    "x-event-signature-previous": "The same under the old secret, during a rotation's overlap."
}

WEBHOOKS = {
    "event": {
        "post": {
            "operationId": "receive_event",
            "summary": "Receive event",
            "description": "Sent to a webhook subscription's `url` for each event, at least once. "
            "Check either signature on the raw body, before parsing it.",
            "tags": ["webhooks"],
            "security": [],
            "parameters": [
                {
                    "name": name,
                    "in": "header",
                    "required": name in _HEADERS,
                    "description": description,
                    "schema": {"type": "string"},
                }
                for name, description in (_HEADERS | _DURING_ROTATION).items()
            ],
            "requestBody": {
                "required": True,
                "content": {"application/json": {"schema": schemas.reference("Envelope")}},
            },
            "responses": {
                "2XX": {"description": "The event is delivered."},
                "default": {
                    "description": "The attempt failed, and the event is sent again if it has attempts left. "
                    "`Retry-After` on a 429 or 503 lengthens the wait."
                },
            },
        }
    }
}
