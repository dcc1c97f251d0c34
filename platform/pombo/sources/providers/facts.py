"""The optional fields of a payload, read from a provider's object by a table of where each may stand.

The readers are narrow on purpose: prose that turns up where a code or an id should be must not reach an event.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice

from pombo.sources.providers import values
from pombo.sources.providers.interface import MAX_EVENTS_IN_BODY, Document

Reader = Callable[[object], object]  # gives None for what does not fit
Table = Mapping[str, tuple[Reader, str]]  # by field: its reader, and dotted paths with spaces between them

_MEMBERS_IN_EVENT = 100


def _matching(pattern: str) -> Callable[[object], str | None]:
    fits = re.compile(pattern, re.ASCII).fullmatch
    return lambda value: text if (text := values.identifier(value)) and fits(text) else None


code = _matching(
    r"[A-Z0-9_]{1,80}|[A-Za-z_.:-]{1,80}"
)  # one of the provider's names, such as ACCOUNT_DELETED
reference = _matching(r"[!-~]{1,256}")  # an id or an address
date = _matching(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?")


def flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def integer(value: object) -> int | None:
    """Also from text, so that a filter need not know which of the two the provider sent."""
    text = values.identifier(value) or ""
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


@cache
def _split(paths: str) -> list[list[str]]:
    return [path.split(".") for path in paths.split()]


def first(source: object, reader: Reader, paths: str) -> object:
    """The first value at one of the paths that the reader takes. A list on the way stands for its first item."""
    for path in _split(paths):
        if not isinstance(source, dict) or path[0] not in source:
            continue
        value: object = source
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
            value = value[0] if isinstance(value, list) and value else value
        if value is not None and (found := reader(value)) is not None:
            return found
    return None


def present(**fields: object) -> Document:
    return {name: value for name, value in fields.items() if value is not None}


def read(source: object, table: Table) -> Document:
    """Only the fields that the source has."""
    return {name: found for name, where in table.items() if (found := first(source, *where)) is not None}


def read_each(sources: object, table: Table, limit: int = MAX_EVENTS_IN_BODY) -> list[Document]:
    listed = islice(sources, limit) if isinstance(sources, list) else ()
    return [fields for source in listed if (fields := read(source, table))]


def paged(fields: Document, participants: list[Document]) -> list[Document]:
    """One payload, or several if a single event would be too large for the participants."""
    starts = range(0, len(participants), _MEMBERS_IN_EVENT)
    return [{**fields, "participants": participants[at : at + _MEMBERS_IN_EVENT]} for at in starts] or [
        fields
    ]
