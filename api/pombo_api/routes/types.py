"""The catalogue of types."""

import re
from typing import Annotated, Any

import msgspec

from pombo.catalog import declarations, exports, listing
from pombo.catalog.declarations import MAX_SCHEMA_DEPTH, Declaration
from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.events import TYPE_PATTERN
from pombo.publish import jsontext
from pombo.publish.validation import MAX_DATA_BYTES, MAX_DEPTH, one_line
from pombo_api.http import wire
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("types")

_TYPE = WORKSPACE + "/types/{type}"
_MAX_BODY_BYTES = 512 * 1024
_MAX_COMMAS = 50_000  # each example becomes an object before they are counted


class PutQuery(validation.Strict):
    force: Annotated[bool, msgspec.Meta(description="The same as `force` in the body.")] = False


class CatalogQuery(validation.Strict):
    format: Annotated[exports.Format, msgspec.Meta(description="OpenAPI 3.1, or AsyncAPI 3.")] = "openapi"


def _type(call: Call) -> str:
    if len(type := call.path["type"]) > 128 or not re.fullmatch(TYPE_PATTERN, type):
        raise PomboError(
            "invalid_id", "a type is words of a-z, 0-9, _ and - joined by single dots, at most 128 bytes"
        )
    return type


def _example(raw: msgspec.Raw) -> msgspec.Raw:
    data, max_bytes = one_line(bytes(raw)), MAX_DATA_BYTES["advanced"]
    if len(data) > max_bytes or jsontext.is_deeper(data, MAX_DEPTH):
        raise PomboError(
            "invalid_body", f"each of examples may have {max_bytes} bytes, and {MAX_DEPTH} levels"
        )
    return msgspec.Raw(data)


def _declaration(body: bytes) -> Declaration:
    if len(body) > _MAX_BODY_BYTES or body.count(b",") > _MAX_COMMAS:
        raise PomboError(
            "invalid_body",
            f"a type's body may have {_MAX_BODY_BYTES} bytes and {_MAX_COMMAS} commas, "
            f"and its schema {declarations.MAX_SCHEMA_BYTES} bytes",
        )
    try:
        declaration = msgspec.json.decode(validation.utf8(body).strip() or b"{}", type=Declaration)
    except RecursionError:
        raise PomboError("invalid_body", "the body is nested too deep") from None
    except msgspec.DecodeError as error:
        fields = validation.parse_object(body)  # which says better what is wrong with the JSON itself
        if "schema" not in fields and fields.keys() & {"$schema", "properties", "required"}:
            raise PomboError("invalid_body", 'this is a schema itself: send it as {"schema": …}') from None
        raise PomboError("invalid_body", str(error)[:300]) from None
    if jsontext.is_deeper(bytes(declaration.schema), MAX_SCHEMA_DEPTH):
        raise PomboError("invalid_schema", f"schema must be nested at most {MAX_SCHEMA_DEPTH} deep")
    declaration.examples = list(map(_example, declaration.examples or ()))
    return declaration


@route(
    "PUT",
    _TYPE,
    "type.write",
    body=Declaration,
    query=PutQuery,
    answer=listing.EventType,
    errors="invalid_id invalid_schema incompatible_schema too_many_types",
)
async def put_type(call: Call) -> listing.EventType:
    """Declare a type, or replace its declaration. A changed schema is a new version, and holds everywhere within 5 s."""
    type, declaration = _type(call), _declaration(await wire.read_body(call.request))
    declaration.force = declaration.force or call.query.force
    declared = await declarations.put(call.db, call.workspace, type, declaration)
    await call.services.catalog.notice_change(call.workspace)
    return declared


@route(
    "GET",
    WORKSPACE + "/types",
    "event.read",
    query=listing.TypeQuery,
    answer=listing.TypePage,
    for_customers=True,
)
async def list_types(call: Call) -> listing.TypePage:
    """List the types that are declared or have been published, by name. A customer's token gets the declared ones."""
    return await listing.page(call.db, call.workspace, call.query, bool(call.customer))


@route(
    "GET",
    _TYPE,
    "event.read",
    answer=listing.TypeHistory,
    errors="invalid_id type_not_found",
    for_customers=True,
)
async def get_type(call: Call) -> listing.TypeHistory:
    """A type, with its versions."""
    return await listing.history(call.db, call.workspace, _type(call), bool(call.customer))


@route("DELETE", _TYPE, "type.write", status=204, errors="invalid_id type_not_found")
async def delete_type(call: Call) -> None:
    """Delete a type's declaration and versions. Its events stay."""
    await declarations.delete(call.db, call.workspace, _type(call))
    await call.services.catalog.notice_change(call.workspace)


@route(
    "GET", WORKSPACE + "/catalog", "event.read", query=CatalogQuery, answer=dict[str, Any], for_customers=True
)
async def export_catalog(call: Call) -> dict[str, Any]:
    """The declared types, as an OpenAPI document's `webhooks` or as an AsyncAPI document."""
    return await exports.document(call.db, call.workspace, call.query.format)
