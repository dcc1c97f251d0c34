"""The OpenAPI document, from the routes' declarations."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from pombo.errors import STATUS_OF_CODE
from pombo_api.operations import Operation

_REFERENCE = "#/components/schemas/{name}"


class ErrorDetail(msgspec.Struct):
    code: str
    message: str
    request_id: str


class Error(msgspec.Struct):
    error: ErrorDetail


def _describe(operation: Operation, schemas: dict[Any, Any]) -> dict[str, Any]:
    described: dict[str, Any] = {
        "operationId": operation.handler.__name__,
        "description": operation.handler.__doc__,
        "x-needs": operation.needs,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", operation.path)
        ],
        "responses": {str(operation.status): {"description": "Success"}},
    }
    if operation.answer:
        content = {operation.media_type: {"schema": schemas[operation.answer]}}
        described["responses"][str(operation.status)]["content"] = content
    if operation.body:
        described["requestBody"] = {"content": {"application/json": {"schema": schemas[operation.body]}}}
    for status in sorted(set(STATUS_OF_CODE.values())):
        described["responses"][str(status)] = {
            "description": ", ".join(code for code, its in STATUS_OF_CODE.items() if its == status),
            "content": {"application/json": {"schema": schemas[Error]}},
        }
    return described


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    shapes = list(
        dict.fromkeys([Error, *(shape for each in operations for shape in (each.body, each.answer) if shape)])
    )
    references, components = msgspec.json.schema_components(shapes, ref_template=_REFERENCE)
    schemas = dict(zip(shapes, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Pombo", "version": version("pombo")},
        "paths": paths,
        "components": {"schemas": components},
    }
