"""In-process publishing, for a service that shares Pombo's database."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import msgspec

from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.ids import parse_event_id
from pombo.publish.validation import parse_request, validate

if TYPE_CHECKING:
    import asyncpg
    from asyncpg.pool import PoolConnectionProxy

# It checks the workspace itself, since an error from the function would abort the caller's transaction.
_RECORD = """
    SELECT disabled, CASE WHEN NOT disabled THEN pombo.record_event($1, $2, $3::text::json, $4, $5, $6) END AS id
    FROM pombo.is_disabled($1) AS disabled"""
# One statement, so that no error can follow the commit and hide that the event exists.
_PUBLISH = f"SELECT disabled, id, pg_notify('pombo_outbox', '') FROM ({_RECORD}) recorded"


class _Origin(msgspec.Struct):
    workspace: validation.Name
    source: validation.Name

    def __post_init__(self) -> None:
        (self.workspace + self.source).encode()  # refuses a lone surrogate


def _checked_data(data: Any, **fields: object) -> str:
    """The data as JSON text, once the event has passed the checks of the HTTP route."""
    try:
        text = msgspec.json.encode(data)
        # msgspec writes NaN and the infinities as null; the standard library refuses them.
        if b"null" in text:
            json.dumps(data, allow_nan=False, skipkeys=True, default=lambda _: None)
        body = b'{"event":%b,"data":%b}}' % (json.dumps(fields)[:-1].encode(), text)
    except (TypeError, ValueError, RecursionError) as error:
        raise PomboError("invalid_event", f"the event cannot be written as JSON: {error}") from None
    (new,), _ = parse_request(body)
    if isinstance(new, PomboError):
        raise new
    return validate(new, None, "", "", 0).data.decode()


async def _record(
    database: asyncpg.Connection | PoolConnectionProxy | asyncpg.Pool,
    sql: str,
    workspace: str,
    type: str,
    data: Any,
    source: str,
    seat: str | None,
    idempotency_key: str | None,
) -> str:
    text = _checked_data(data, type=type, seat=seat, idempotency_key=idempotency_key)
    validation.convert({"workspace": workspace, "source": source}, _Origin, {"": "invalid_event"})
    [row] = await database.fetch(sql, workspace, type, text, source, seat, idempotency_key)
    if row["disabled"] is None:
        raise PomboError("not_found", f"no workspace has the id {workspace!a}")
    if row["disabled"]:
        raise PomboError("events_disabled", f"the workspace {workspace} is disabled")
    return str(row["id"])


async def record_event(
    connection: asyncpg.Connection | PoolConnectionProxy,
    *,
    workspace: str,
    type: str,
    data: Any,
    source: str,
    seat: str | None = None,
    idempotency_key: str | None = None,
) -> str:
    """Record an event in the connection's transaction: it exists exactly if that commits. Returns its id.

    Raises `PomboError` for a bad event or workspace, and leaves the transaction usable.
    """
    return await _record(connection, _RECORD, workspace, type, data, source, seat, idempotency_key)


async def stream_event(pool: asyncpg.Pool, event_id: str) -> None:
    """After the commit, push a recorded event out at once. Without this it still goes, within 2 s."""
    await pool.execute("SELECT pg_notify('pombo_outbox', $1)", parse_event_id(event_id))


async def publish_event(
    pool: asyncpg.Pool,
    *,
    workspace: str,
    type: str,
    data: Any,
    source: str,
    seat: str | None = None,
    idempotency_key: str | None = None,
) -> str:
    """Record an event in a transaction of its own, and stream it. Returns its id."""
    return await _record(pool, _PUBLISH, workspace, type, data, source, seat, idempotency_key)
