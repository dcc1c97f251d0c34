"""The JSON Schemas of the OpenAPI document: those of the msgspec types, and the rules that are checked by hand."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, get_args

import msgspec

from pombo.catalog.declarations import MAX_EXAMPLES
from pombo.destinations.registry import AnyNew
from pombo.errors import REJECTION_CODES
from pombo.model import times, validation
from pombo.model.events import SEAT_PATTERN, TYPE_PATTERN, Envelope
from pombo.model.ids import ULID_PATTERN
from pombo.publish.validation import MAX_DATA_BYTES, MAX_DELAY, MAX_DEPTH, MAX_EVENTS
from pombo_api.openapi.examples import EXAMPLES

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"

# Generated clients name their types after the schemas, so these keep names that the classes do not have.
_PUBLISHED_NAMES = {"NewEvent": "Draft", "PublishRequest": "Publication", "PublishResult": "Receipt"}


class ErrorDetail(msgspec.Struct):
    """`code` is stable, and `message` says what to change."""

    code: str
    message: str
    request_id: str


class Error(msgspec.Struct):
    error: ErrorDetail


def reference(name: str) -> Schema:
    return {"$ref": _REFERENCE.format(name=name)}


def text(pattern: str, **more: object) -> Schema:
    return {"type": "string", "pattern": f"^{pattern}$", **more}


def _or_null(schema: Schema) -> Schema:
    return schema if {"type": "null"} in schema.get("anyOf", ()) else {"anyOf": [schema, {"type": "null"}]}


def _either(**fields: Schema) -> list[Schema]:
    """A field that is null counts as absent. Each is given whole, since TypeScript reads a bare `object` as empty."""
    return [
        {"type": "object", "required": [name], "properties": {name: field}} for name, field in fields.items()
    ]


def _nullable(fields: dict[str, Schema]) -> dict[str, Schema]:
    return {name: _or_null(field) for name, field in fields.items()}


EVENT_ID = text("evt_" + ULID_PATTERN)
_TIME = {"type": "string", "format": "date-time", "description": times.RULE}
_KEY = text(validation.PRINTABLE + "{1,256}", description="1 to 256 bytes, without control characters")
_ENVELOPE = {
    "event_id": EVENT_ID,
    "time": _TIME,
    "deliver_at": _or_null(_TIME),
    "data": {"description": "The publisher's JSON value, with its key order, digits and escapes."},
}
_HANDLES = {
    name: {"type": "array", "items": item, "minItems": 1, "maxItems": 1000}
    for name, item in (
        ("ids", EVENT_ID),
        ("receipts", text("rcp_[0-9A-Za-z]+", description="As a pull gave it.")),
    )
}
_EVENTS = {
    "event": reference("Draft"),
    "events": {"type": "array", "items": reference("Draft"), "minItems": 1, "maxItems": MAX_EVENTS},
}
_DISCARDED: dict[str, Schema] = {
    "subscription_id": text("sub_" + ULID_PATTERN),
    "ids": _HANDLES["ids"],
    "since": _TIME,
    "until": _TIME,
}
_ERASED: dict[str, Schema] = {
    "ids": _HANDLES["ids"],
    "seat": text(SEAT_PATTERN),
    "customer": text(SEAT_PATTERN),
}
_NO_BREAKER = {"type": "boolean", "enum": [False]}
_PUSHED = [each.__name__ for each in get_args(AnyNew)]
_FILTER = {
    "type": "string",
    "maxLength": 1024,
    "description": "A CEL expression over the envelope, named `event`.",
}

_JSON_SCHEMA = {"type": ["object", "boolean", "null"], "description": "A JSON Schema for the event's `data`."}
_ANY_JSON = {"type": ["object", "array", "string", "number", "boolean", "null"]}
_EXAMPLES = {
    "type": "array",
    "items": _ANY_JSON,
    "maxItems": MAX_EXAMPLES,
    "description": "Values of `data`.",
}

# By schema and field: what a type cannot say, as it holds raw JSON or is checked event by event.
_FIELDS: dict[str, dict[str, Schema]] = {
    "Envelope": _ENVELOPE,
    "PulledMessage": _ENVELOPE,
    "EventPage": {"events": {"type": "array", "items": reference("Envelope")}},
    "EventHistory": {"event": reference("Envelope")},
    "DeadLetter": {"event_id": EVENT_ID, "event": reference("Envelope")},
    "Publication": _nullable(_EVENTS),
    "Draft": {
        "type": text(TYPE_PATTERN, maxLength=128, examples=["order.paid"]),
        "data": {
            "description": f"Any JSON value, null too, nested at most {MAX_DEPTH} deep. Bytes at most, by tier: "
            + ", ".join(f"{tier} {size}" for tier, size in MAX_DATA_BYTES.items())
        },
        "idempotency_key": _or_null(_KEY),
        "ordering_key": _or_null(_KEY),
        "seat": _or_null(text(SEAT_PATTERN)),
        "customer": _or_null(text(SEAT_PATTERN)),
        "deliver_at": _or_null(_TIME | {"description": f"At most {MAX_DELAY.days} days ahead."}),
    },
    "TestEvent": {
        "type": _or_null(text(TYPE_PATTERN, maxLength=128, description="By default `pombo.test`.")),
        "data": {"description": f"Any JSON value, of at most {MAX_DATA_BYTES['advanced']} bytes."},
    },
    "Discard": _nullable(_DISCARDED),
    "NewErasure": _nullable(_ERASED),
    "Declaration": {"schema": _JSON_SCHEMA, "examples": _or_null(_EXAMPLES)},
    **{name: {"schema": _JSON_SCHEMA, "examples": _EXAMPLES} for name in ("EventType", "TypeHistory")},
    "TypeVersion": {"schema": _JSON_SCHEMA},
    "Accepted": {"event_id": EVENT_ID},
    "Rejected": {"code": {"type": "string", "enum": list(REJECTION_CODES)}},
    **{name: _nullable(_HANDLES) for name in ("Ack", "Nack", "Extend")},
    "Day": {"day": {"type": "string", "format": "date"}},
    "NewSpec": {"filter": _or_null(_FILTER)},
    "NewWebhook": {
        "url": {"type": "string", "description": "Public HTTPS on port 443, without credentials."},
        "secret": _or_null(
            text("whsec_[A-Za-z0-9+/]{22,171}={0,2}", description="By default Pombo makes one.")
        ),
    },
}
_WHOLES: dict[str, Schema] = {
    "Discard": {"anyOf": _either(**_DISCARDED)},
    "NewErasure": {"oneOf": _either(**_ERASED)},
    "Publication": {"oneOf": _either(**_EVENTS)},
    "Draft": {"description": "An event that breaks these rules is listed in `rejected`; the others go on."},
    "NewSpec": {"description": "What to subscribe to, and how it is delivered."},
    **{name: {"oneOf": _either(**_HANDLES)} for name in ("Ack", "Nack", "Extend")},
}


def _patch_of(*schemas: Schema, leave_out: Iterable[str] = (), **replaced: Schema) -> Schema:
    """In a merge patch no field is required, null removes one, and a missing one takes no default."""
    fields = {name: field for schema in schemas for name, field in schema["properties"].items()} | replaced
    properties = {
        name: _or_null({key: value for key, value in field.items() if key != "default"})
        for name, field in fields.items()
        if name not in leave_out
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _subscription_patch(named: dict[str, Schema]) -> Schema:
    headers = named["NewWebhook"]["properties"]["headers"]
    delivery = _patch_of(
        *(named[name] for name in _PUSHED),
        named["Pull"],
        leave_out=("mode", "ordered", "secret"),
        retry=_patch_of(named["WebhookRetry"]),
        batch=_patch_of(named["NewBatch"]),
        breaker={"anyOf": [_patch_of(named["NewBreaker"]), _NO_BREAKER, {"type": "null"}]},
        sasl=_patch_of(named["NewSasl"]),
        url={"type": "string"},
        headers=headers | {"additionalProperties": _or_null(headers["additionalProperties"])},
    )
    return _patch_of(named["NewSpec"], leave_out=("customer",), delivery=delivery)


def _reachable(schema: Any, named: dict[str, Schema]) -> set[str]:
    """The names of the schemas that it refers to, directly or not."""
    names = set(re.findall(_REFERENCE.format(name=r"(\w+)"), json.dumps(schema)))
    return names.union(*(_reachable(named[name], named) for name in names))


def _describe_defaults(schema: Schema) -> None:
    """For fields that may be absent: generators of TypeScript take one with a `default` to be always there."""
    for name, field in schema["properties"].items():
        field = schema["properties"][name] = dict(field)
        if (default := field.pop("default", None)) is not None:
            field["description"] = f"{field.get('description', '')} Default: `{json.dumps(default)}`.".strip()


def _portable(schemas: Any) -> Any:
    """With the published names, and without the look-ahead that only Python's `$` needs and many validators refuse."""
    text = json.dumps(schemas).replace(r"$(?!\\n)", "$")
    for name, published in _PUBLISHED_NAMES.items():
        text = re.sub(rf'(?<=["/]){name}(?=")', published, text)
    return json.loads(text)


def name_of(shape: type) -> str:
    return _PUBLISHED_NAMES.get(shape.__name__, shape.__name__)


def build(bodies: Sequence[Any], answers: Sequence[Any]) -> tuple[dict[Any, Schema], dict[str, Schema]]:
    """The schema of each type, and the named ones to which those refer."""
    every = list(dict.fromkeys([Error, Envelope, *bodies, *answers]))
    schemas, named = _portable(msgspec.json.schema_components(every, ref_template=_REFERENCE))
    for name, fields in _FIELDS.items():
        named[name]["properties"] |= fields
    for name in _PUSHED:
        named[name]["properties"]["breaker"] = {
            "anyOf": [reference("NewBreaker"), _NO_BREAKER, {"type": "null"}]
        }
    for name, rules in _WHOLES.items():
        named[name] |= rules
    named["SubscriptionPatch"] = _subscription_patch(named)
    of_type = dict(zip(every, schemas, strict=True))
    for name in {"Envelope", "PulledMessage"} | _reachable([of_type[body] for body in bodies], named):
        _describe_defaults(named[name])
    for name, example in EXAMPLES.items():
        named[name]["examples"] = [example]
    return of_type, named


def fields_of(shape: Any) -> dict[str, Schema]:
    """A query's parameters. One that is left out is null to Python, but a URL cannot say so."""
    schema = _portable(msgspec.json.schema(shape))["$defs"][shape.__name__]
    return {name: field.get("anyOf", [field])[0] for name, field in schema["properties"].items()}
