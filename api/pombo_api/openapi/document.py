"""The OpenAPI document, from the routes' declarations."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pombo.accounts import workspaces
from pombo.model.events import SEAT_PATTERN, TYPE_PATTERN
from pombo.model.ids import ULID_PATTERN
from pombo.sources import providers, registry
from pombo_api.openapi import error_codes, examples, schemas
from pombo_api.openapi.schemas import Schema
from pombo_api.openapi.webhooks import WEBHOOKS
from pombo_api.operations import Operation

_JSON = "application/json"
_WORKSPACE = schemas.text(workspaces.ID_PATTERN, description="A workspace's id.")
_PATH_PARAMETERS = {
    "workspace": _WORKSPACE,
    "subscription_id": schemas.text("sub_" + ULID_PATTERN, description="A subscription's id."),
    "event_id": schemas.EVENT_ID | {"description": "An event's id."},
    "erasure_id": schemas.text("ers_" + ULID_PATTERN, description="An erasure's id."),
    "customer": schemas.text(SEAT_PATTERN, description="The workspace's own id for a customer."),
    "type": schemas.text(TYPE_PATTERN, maxLength=128, description="An event's type."),
    "id": {"type": "string", "minLength": 1, "description": "The id of the workspace or the key."},
    "name": schemas.text(registry.NAME_PATTERN, description="A source's name."),
    "provider": {"type": "string", "enum": list(providers.BY_NAME), "description": "A provider's name."},
    "identity": {
        "type": "string",
        "minLength": 1,
        "maxLength": 512,
        "description": "The session, phone number id or account by which the provider knows the channel.",
    },
}
_QUERY_PARAMETERS = {
    "since": "From this time on, in RFC 3339.",
    "until": "Before this time, in RFC 3339.",
    "limit": "Items of a page, at most.",
    "cursor": "The `next_cursor` of the page before.",
    "type": "`*`, a type, or a prefix ending in `.*`.",
    "seat": "Only this seat's.",
    "customer": "Only this customer's. A customer's token always gets its own.",
    "health": "Only those with a subscription that is failing, or that its breaker has paused.",
    "idempotency_key": "Only those published with this idempotency key.",
    "ordering_key": "Only those with this ordering key.",
    "filter": "A CEL expression over the envelope, named `event`. A page may then be short, and not the last.",
    "outcome": "Only the attempts that ended so.",
    "subscription_id": "Only this subscription's.",
    "workspace": "Only this workspace's.",
    "last_event_id": "Start just after this `id:` of an earlier stream. The header `Last-Event-ID` wins.",
}
_HEADERS = {
    "publish": {
        "traceparent": "W3C Trace Context. It travels beside the events. A malformed one is ignored."
    },
    "open_account_stream": {"Last-Event-ID": "Start just after this `id:` of an earlier stream."},
    "create_subscription": {
        "Idempotency-Key": "For a day, the same key and body from the same credential get the same answer."
    },
}
_SECURITY_SCHEMES = {
    "key": {
        "type": "http",
        "scheme": "bearer",
        "description": "A workspace's secret key, `ask_…`, with the permission `events:` and the route's `x-needs`.",
    },
    "publishable": {
        "type": "apiKey",
        "in": "header",
        "name": "Sec-WebSocket-Protocol",
        "description": "`inovacc.v1, bearer.apb_…`, sent from one of the key's origins.",
    },
    "customer": {
        "type": "http",
        "scheme": "bearer",
        "description": "A customer's token, `act_…`, from any origin. It reaches only what is that customer's.",
    },
    "operator": {"type": "http", "scheme": "bearer", "description": "An operator key, `aop_…`."},
    "ticket": {"type": "apiKey", "in": "query", "name": "ticket", "description": "From `POST …/tickets`."},
    "metrics": {"type": "http", "scheme": "bearer", "description": "`POMBO_METRICS_TOKEN`, if that is set."},
}
_SERVERS = [
    {"url": "/", "description": "The Pombo that served this document."},
    {
        "url": "{scheme}://{host}",
        "description": "Any Pombo, for a saved copy of this document. The defaults are those of `pombo up`.",
        "variables": {
            "scheme": {"default": "http", "enum": ["http", "https"]},
            "host": {"default": "127.0.0.1:8080"},
        },
    },
]
_REQUEST_ID = {
    "X-Request-Id": {"description": "Names the call in logs and activity.", "schema": {"type": "string"}}
}
_RETRY_AFTER = {
    "Retry-After": {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}
}
_STREAM = (
    "Server-Sent Events. The `data` of an `event` is JSON with `id`, `type`, `seatUid`, `source`, `payload` and "
    "`occurredAt`. A stream opens with `position`, whose id says where it starts, or with `reset` if the position "
    "asked for is not kept. `expired` says that the ticket has ended."
)


def _security(operation: Operation) -> list[dict[str, list[str]]]:
    if operation.needs == "nothing":
        return [{}, {"metrics": []}] if operation.path == "/metrics" else []
    if operation.needs in ("operator", "ticket"):
        return [{operation.needs: []}]
    accepted = {"key": True, "publishable": operation.for_pages, "customer": operation.for_customers}
    return [{scheme: []} for scheme, is_accepted in accepted.items() if is_accepted]


def _parameters(operation: Operation) -> list[Schema]:
    parameters = []
    for name in re.findall(r"\{(\w+)", operation.path):
        schema = _PATH_PARAMETERS[name]
        parameters.append(
            {
                "name": name,
                "in": "path",
                "required": True,
                "description": schema["description"],
                "schema": schema,
            }
            | ({"example": examples.WORKSPACE} if name == "workspace" else {})
        )
    for name, schema in (schemas.fields_of(operation.query) if operation.query else {}).items():
        if name != "ticket":  # a security scheme
            description = _QUERY_PARAMETERS.get(name, schema.get("description", ""))
            parameters.append({"name": name, "in": "query", "description": description, "schema": schema})
    for name, description in _HEADERS.get(operation.handler.__name__, {}).items():
        parameters.append(
            {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
        )
    return parameters


def _request_body(operation: Operation, named: dict[str, Schema]) -> Schema:
    """An empty body counts as `{}`, so a body is required when `{}` would not do."""
    name, media_types = schemas.name_of(operation.body), [_JSON]
    if operation.handler.__name__ == "patch_subscription":
        name = "SubscriptionPatch"
    if name in ("SubscriptionPatch", "SettingsPatch"):
        media_types = ["application/merge-patch+json", _JSON]
    content = {"schema": schemas.reference(name), "example": examples.EXAMPLES[name]}
    required = bool(named[name].get("required") or named[name].keys() & {"oneOf", "anyOf"})
    return {"required": required, "content": dict.fromkeys(media_types, content)}


def _error_response(status: int, codes: list[str]) -> Schema:
    code = {"properties": {"error": {"properties": {"code": {"enum": codes}}}}}
    return {
        "description": ", ".join(f"`{code}`" for code in codes),
        "headers": _REQUEST_ID | (_RETRY_AFTER if status in (429, 503) else {}),
        "content": {_JSON: {"schema": {"allOf": [schemas.reference("Error"), code]}}},
    }


def _responses(operation: Operation, of_type: dict[Any, Schema]) -> Schema:
    success: Schema = {"description": HTTPStatus(operation.status).phrase, "headers": _REQUEST_ID}
    if operation.answer:
        success["content"] = {operation.media_type: {"schema": of_type[operation.answer]}}
    elif operation.media_type != _JSON:
        success["content"] = {operation.media_type: {"schema": {"type": "string"}}}
    if operation.needs == "ticket":
        success["description"] = _STREAM
    responses = {operation.status: success}
    responses |= {
        status: _error_response(status, codes)
        for status, codes in error_codes.codes_by_status(operation).items()
    }
    if operation.path == "/health":
        responses[503] = success | {"description": "Kafka or Postgres is down."}
    return {str(status): response for status, response in responses.items()}


def _describe(operation: Operation, of_type: dict[Any, Schema], named: dict[str, Schema]) -> Schema:
    described = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__name__.replace("_", " ").capitalize(),
        "description": inspect.getdoc(operation.handler) or "",
        "tags": [operation.tag],
        "x-needs": operation.needs,
        "security": _security(operation),
        "parameters": _parameters(operation),
        "responses": _responses(operation, of_type),
    }
    if operation.body:
        described["requestBody"] = _request_body(operation, named)
    return described


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    of_type, named = schemas.build(
        [each.body for each in operations if each.body], [each.answer for each in operations if each.answer]
    )
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        path = operation.path.replace(":path}", "}")
        paths.setdefault(path, {})[operation.method.lower()] = _describe(operation, of_type, named)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Pombo",
            "version": version("pombo"),
            "description": "Publish an event once, and each subscription gets it at least once. "
            "A body is at most 5 MiB. Later releases may add fields to any answer.",
        },
        "servers": _SERVERS,
        "paths": paths,
        "webhooks": WEBHOOKS,
        "components": {"schemas": named, "securitySchemes": _SECURITY_SCHEMES},
    }
