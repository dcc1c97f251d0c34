"""A workspace's declared types as an OpenAPI or an AsyncAPI document: what a receiver of its events gets."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Raw

from pombo.catalog.sandbox import runner
from pombo.catalog.schemas.embedding import REFERENCE
from pombo.errors import BusyError
from pombo.postgres.pool import Database

Format = Literal["openapi", "asyncapi"]
_Json = dict[str, Any]

_EXAMPLE_ID, _EXAMPLE_TIME = "evt_01JFZ0V8Q3T5N7W9XK2M4B6C8D", "2025-01-01T00:00:00.000Z"
_TEXT = {"type": "string"}
_TIME = {"type": "string", "format": "date-time"}
_TENANT = ("organization", "account", "application")
_ENVELOPE = {
    "type": "object",
    "required": ["event_id", "type", "source", "time", "tenant", "idempotency_key", "data"],
    "properties": {
        "event_id": _TEXT | {"description": "The same on every attempt: ignore one that you have handled."},
        "type": _TEXT,
        "source": _TEXT,
        "time": _TIME,
        "tenant": {"type": "object", "required": _TENANT, "properties": dict.fromkeys(_TENANT, _TEXT)},
        "idempotency_key": {"type": ["string", "null"]},
        "seat": _TEXT,
        "ordering_key": _TEXT,
        "deliver_at": _TIME,
        "customer": _TEXT,
        "data": {},
    },
}
_SIGNATURE = {
    "webhook-id": "The event's id.",
    "webhook-timestamp": "Unix seconds of this attempt.",
    "webhook-signature": "As Standard Webhooks defines it. Check it on the raw body.",
}


def _payload(row: Any) -> _Json:
    own = {"type": _TEXT | {"const": row["type"]}, "data": {"$ref": REFERENCE + row["type"]}}
    payload = {"allOf": [{"$ref": REFERENCE + "Envelope"}, {"type": "object", "properties": own}]}
    return payload | ({"deprecated": True} if row["deprecated"] else {})


def _examples(workspace: str, row: Any) -> dict[str, _Json]:
    envelope = {
        "event_id": _EXAMPLE_ID,
        "type": row["type"],
        "source": "example",
        "time": _EXAMPLE_TIME,
        "tenant": dict(zip(_TENANT, ("example", workspace, "example"), strict=True)),
        "idempotency_key": None,
    }
    examples = msgspec.json.decode(row["examples"], type=list[Raw])
    return {f"example-{number}": envelope | {"data": data} for number, data in enumerate(examples, 1)}


def _about(row: Any) -> _Json:
    described = {"description": row["description"]} if row["description"] else {}
    return {"summary": row["type"], **described, "x-version": row["version"]}


def _webhook(workspace: str, row: Any) -> _Json:
    examples = {name: {"value": each} for name, each in _examples(workspace, row).items()}
    content = {"schema": _payload(row)} | ({"examples": examples} if examples else {})
    return {
        "post": {
            "operationId": row["type"],
            **_about(row),
            "deprecated": row["deprecated"],
            "parameters": [{"$ref": f"#/components/parameters/{name}"} for name in _SIGNATURE],
            "requestBody": {"required": True, "content": {"application/json": content}},
            "responses": {
                "2XX": {"description": "The event is delivered. After any other answer it may come again."}
            },
        }
    }


def _openapi(workspace: str, rows: list[Any], info: _Json, schemas: _Json) -> _Json:
    parameters = {
        name: {"name": name, "in": "header", "required": True, "description": description, "schema": _TEXT}
        for name, description in _SIGNATURE.items()
    }
    return {
        "openapi": "3.1.0",
        "info": info,
        "webhooks": {row["type"]: _webhook(workspace, row) for row in rows},
        "components": {"schemas": schemas, "parameters": parameters},
    }


def _message(workspace: str, row: Any) -> _Json:
    examples = [{"name": name, "payload": each} for name, each in _examples(workspace, row).items()]
    return {"name": row["type"], **_about(row), "payload": _payload(row)} | (
        {"examples": examples} if examples else {}
    )


def _asyncapi(workspace: str, rows: list[Any], info: _Json, schemas: _Json) -> _Json:
    types = [row["type"] for row in rows]
    return {
        "asyncapi": "3.0.0",
        "info": info,
        "defaultContentType": "application/json",
        "channels": {
            type: {"address": type, "messages": {type: {"$ref": f"#/components/messages/{type}"}}}
            for type in types
        },
        "operations": {type: {"action": "send", "channel": {"$ref": f"#/channels/{type}"}} for type in types},
        "components": {
            "schemas": schemas,
            "messages": {row["type"]: _message(workspace, row) for row in rows},
        },
    }


async def document(db: Database, workspace: str, format: Format) -> _Json:
    rows = await db.fetch(
        """SELECT type, version, description, convert_to(coalesce(schema, 'true'), 'UTF8') AS schema, examples,
                  deprecated, updated_at
           FROM pombo.declared_types WHERE workspace = $1 ORDER BY type""",
        workspace,
    )
    schemas: _Json = {"Envelope": _ENVELOPE}
    calls = [(row["schema"], row["type"], format == "asyncapi") for row in rows]
    for named in await runner.run_all(workspace, "embed", calls):
        if named is runner.OVERRAN:
            raise BusyError("a schema took too long to export; try again")
        schemas |= {name: Raw(text) for name, text in named.items()}
    state = "".join(f"{row['type']} {row['updated_at']}" for row in rows)
    info = {"title": f"Events of {workspace}", "version": hashlib.sha256(state.encode()).hexdigest()[:12]}
    return (_openapi if format == "openapi" else _asyncapi)(workspace, rows, info, schemas)
