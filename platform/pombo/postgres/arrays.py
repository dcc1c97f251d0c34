"""Columns as text, for statements over many rows."""

from collections.abc import Iterable

from pombo.errors import PoisonError


def text_column(column: list[str] | list[bytes]) -> bytes | None:
    """A column for the SQL function of this name: asyncpg takes several times as long for an array. Raises `PoisonError`."""
    if not any(column):
        return None
    joined = "\n".join(column).encode() if isinstance(column[0], str) else b"\n".join(column)
    if joined.count(b"\n") >= len(column):
        raise PoisonError("a field holds a line break")
    return joined


def array_text(items: Iterable[object] | None) -> str | None:
    """Of ids or numbers, as text: asyncpg takes several times as long for an array."""
    return None if items is None else "{" + ",".join(map(str, items)) + "}"
