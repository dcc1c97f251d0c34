"""The catalogue of types."""

import codecs
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import Any, Literal

from .. import jsontext
from ..connection import query_string, segment
from ..errors import PomboError
from ..records import EventType
from .base import Calls, given


def _json(name: str, value: object) -> bytes:
    try:
        return jsontext.text_of(value.removeprefix(codecs.BOM_UTF8) if isinstance(value, bytes) else value)
    except UnicodeDecodeError:
        raise PomboError("invalid_body", f"{name} is not JSON in UTF-8") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise PomboError("invalid_body", f"{name} is not JSON: {error}") from None


class CatalogCalls(Calls):
    async def put_type(
        self,
        type: str,
        *,
        description: str | None = None,
        schema: Mapping[str, Any] | bool | bytes | None = None,
        examples: Iterable[Any] = (),
        deprecated: bool = False,
        validation: Literal["off", "warn", "enforce"] | None = None,
        force: bool = False,
    ) -> EventType:
        """Declare a type, or replace its whole declaration. A schema or an example given as `bytes` is JSON text.

        A schema that could break the type's readers raises `incompatible_schema`, unless `force` is true.
        """
        if isinstance(examples, Mapping | str | bytes):
            raise TypeError("examples must be a list of values of data")
        fields = given(
            description=description, schema=schema, deprecated=deprecated, validation=validation, force=force
        )
        members = {name: _json(f"the {name}", value) for name, value in fields.items()}
        texts = [_json(f"example {number}", each) for number, each in enumerate(examples, 1)]
        members["examples"] = b"[%b]" % b",".join(texts)
        return EventType.parse(await self._call("PUT", f"/types/{segment(type)}", jsontext.join(members)))

    def types(self, *, declared: bool | None = None) -> AsyncGenerator[EventType, None]:
        """The types that are declared or have been published, by name, fetched a page at a time."""
        query = {} if declared is None else {"declared": "true" if declared else "false"}
        return self._pages("/types", query, "types", EventType.parse)

    async def get_type(self, type: str) -> EventType:
        """A type, with its `versions`, oldest first."""
        return EventType.parse(await self._call("GET", f"/types/{segment(type)}"))

    async def delete_type(self, type: str) -> None:
        """Delete a type's declaration and versions. Its events stay."""
        await self._call("DELETE", f"/types/{segment(type)}", repeatable=False)

    async def export_catalog(self, format: Literal["openapi", "asyncapi"] = "openapi") -> dict[str, Any]:
        """The declared types, as an OpenAPI 3.1 or an AsyncAPI 3 document."""
        document: dict[str, Any] = jsontext.decode(
            await self._call("GET", "/catalog" + query_string(format=format))
        )
        return document
