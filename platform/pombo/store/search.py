"""Finding a workspace's events, newest first: by type, seat, time, key, customer and content."""

import time
from typing import Annotated, NamedTuple

import msgspec

from pombo.errors import PomboError
from pombo.model import pagination, validation
from pombo.model.ids import floor_at, time_of
from pombo.postgres.large_events import READ_BYTES, count_fitting
from pombo.postgres.pool import Database
from pombo.subscriptions import filters
from pombo.subscriptions.filters import runner

_MAX_KEYED_EVENTS = (
    20_000  # that one statement reads of a key or a customer, in search of the other conditions
)
# A page with a filter ends at whichever of these it reaches first.
MAX_FILTERED_EVENTS = 2000
MAX_FILTERED_BYTES = 4 * 1024 * 1024
_FILTER_SECONDS = 1
_READ_AT_ONCE = 100
_ASKED_BYTES = 256 * 1024
_LARGE_AT_ONCE = 20
_HAS_LARGE = "SELECT pombo.has_large_events($1, $2, $3)"

_Key = Annotated[
    str, validation.text(validation.PRINTABLE + "{1,256}", "1 to 256 characters, without control characters")
]
_Filter = Annotated[
    str,
    msgspec.Meta(
        min_length=1,
        max_length=filters.MAX_BYTES,
        description="A CEL expression over the envelope, named `event`. A page may then be short or empty, and not the last.",
    ),
]


class EventQuery(pagination.Span):
    type: validation.Selector = "*"
    seat: validation.Seat | None = None
    idempotency_key: _Key | None = None
    ordering_key: _Key | None = None
    customer: validation.Customer | None = None
    filter: _Filter | None = None
    limit: pagination.Limit = 50
    cursor: pagination.UlidCursor | None = None


class EventPage(msgspec.Struct):
    events: list[msgspec.Raw]
    next_cursor: str | None
    warnings: list[validation.InputWarning] | msgspec.UnsetType = msgspec.UNSET


class _Found(NamedTuple):
    ids: list[str]
    envelopes: list[bytes]
    next_cursor: str | None


async def _newest_by_count(
    db: Database, workspace: str, query: EventQuery, cursor: str | None, most: int
) -> _Found:
    since, until = map(floor_at, query.bounds())
    until = min(until, cursor or until)
    arguments = workspace, query.type, query.seat, since, until, most + 1
    if any(keys := (query.idempotency_key, query.ordering_key, query.customer)):
        rows = await db.fetch(
            "SELECT ulid, envelope FROM pombo.newest_with_keys($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
            *arguments,
            *keys,
            time_of(since),
            time_of(until),
            _MAX_KEYED_EVENTS,
        )
    else:
        rows = await db.fetch(
            "SELECT ulid, envelope FROM pombo.newest_events($1, $2, $3, $4, $5, $6)", *arguments
        )
    next_cursor = None
    if rows and rows[-1]["envelope"] is None:
        next_cursor = rows.pop()["ulid"]
    elif len(rows) > most:
        rows.pop()
        next_cursor = rows[-1]["ulid"]
    return _Found([row["ulid"] for row in rows], [row["envelope"] for row in rows], next_cursor)


async def _newest(db: Database, workspace: str, query: EventQuery, cursor: str | None, most: int) -> _Found:
    """By all of the query but its filter. Where events may be large, it goes in steps, and stops at `READ_BYTES`."""
    if most <= _LARGE_AT_ONCE or not await db.value(_HAS_LARGE, workspace, *map(floor_at, query.bounds())):
        step = most
    else:
        step = _LARGE_AT_ONCE
    ids: list[str] = []
    envelopes: list[bytes] = []
    while True:
        found = await _newest_by_count(db, workspace, query, cursor, min(step, most - len(ids)))
        ids, envelopes, cursor = ids + found.ids, envelopes + found.envelopes, found.next_cursor
        if (count := count_fitting(map(len, envelopes))) < len(ids):
            return _Found(ids[:count], envelopes[:count], ids[count - 1])
        if cursor is None or len(found.ids) < step or len(ids) == most:
            return _Found(ids, envelopes, cursor)


def _first_questions(envelopes: list[bytes], expression: str) -> list[runner.Question]:
    questions, size_bytes = [], 0
    for envelope in envelopes:
        questions.append((envelope, expression))
        if (size_bytes := size_bytes + len(envelope)) >= _ASKED_BYTES:
            break
    return questions


async def _filtered(
    db: Database, workspace: str, query: EventQuery, expression: str, asker: str | None
) -> EventPage:
    page, kept_bytes = EventPage([], query.cursor), 0
    read, read_bytes, deadline = 0, 0, time.monotonic() + _FILTER_SECONDS
    while read < MAX_FILTERED_EVENTS and read_bytes < MAX_FILTERED_BYTES:
        ids, envelopes, next_cursor = await _newest(db, workspace, query, page.next_cursor, _READ_AT_ONCE)
        read, read_bytes = read + _READ_AT_ONCE, read_bytes + sum(map(len, envelopes))
        while ids:
            for verdict in await runner.verdicts_for_call(
                workspace, asker, _first_questions(envelopes, expression)
            ):
                page.next_cursor, envelope = ids.pop(0), envelopes.pop(0)
                if verdict is True:
                    page.events.append(msgspec.Raw(envelope))
                    kept_bytes += len(envelope)
                if ids and (len(page.events) == query.limit or kept_bytes >= READ_BYTES):
                    return page
            if ids and time.monotonic() > deadline:
                return page
        page.next_cursor = next_cursor
        if next_cursor is None or len(page.events) == query.limit or time.monotonic() > deadline:
            break
    return page


async def events(db: Database, workspace: str, query: EventQuery, asker: str | None = None) -> EventPage:
    """`asker` is the customer who searches, if one does. Raises `invalid_query` for a filter that is refused."""
    if query.filter is None:
        found = await _newest(db, workspace, query, query.cursor, query.limit)
        return EventPage(list(map(msgspec.Raw, found.envelopes)), found.next_cursor)
    review = await runner.review(workspace, asker, query.filter)
    if isinstance(review, str):
        raise PomboError("invalid_query", review)
    page = await _filtered(db, workspace, query, query.filter, asker)
    page.warnings = review or msgspec.UNSET
    return page
