"""What the calls of every resource share."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from .. import jsontext
from ..connection import Connection, query_string, segment

T = TypeVar("T")
Time = datetime | str  # with a zone; as text, RFC 3339

_PAGE_SIZE = 100


def given(**fields: object) -> dict[str, Any]:
    """Without those that are None, so that a server is sent no field that the caller does not use."""
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None
    }


def as_list(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def subscription_path(subscription_id: str, action: str = "") -> str:
    return f"/subscriptions/{segment(subscription_id)}{action}"


class Calls:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._call = connection.call

    async def _pages(
        self, path: str, query: Mapping[str, Any], field: str, parse: Callable[[bytes], T]
    ) -> AsyncGenerator[T, None]:
        """Only a missing cursor ends the list: a search's page may be short, or empty."""
        query = {**query, "limit": _PAGE_SIZE}
        while True:
            page = jsontext.members(await self._call("GET", path + query_string(**query)))
            for text in jsontext.items(page[field]):
                yield parse(text)
            query["cursor"] = jsontext.decode(page["next_cursor"])
            if query["cursor"] is None:
                return
