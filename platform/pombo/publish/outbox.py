"""In-process publishing, for a service that shares Pombo's database."""

from __future__ import annotations

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec

from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.events import Event
from pombo.model.ids import parse_event_id
from pombo.publish.validation import parse_request, validate

if TYPE_CHECKING:
    import asyncpg
    from asyncpg.pool import PoolConnectionProxy

# It checks the workspace itself, since an error from the function would abort the caller's transaction.
_RECORD = """
    SELECT disabled, CASE WHEN NOT disabled THEN pombo.record_event($1, $2, $3::text::json, $4, $5, $6) END AS id
    FROM pombo.is_disabled($1) AS disabled"""
# The same. The database's clock may be behind the caller's.
_RECORD_V2 = """
    SELECT disabled, CASE WHEN NOT disabled AND coalesce($8::text::timestamptz <= clock_timestamp() + '720 hours', true)
                     THEN pombo.record_event_v2($1, $2, $3::text::json, $4, $5, $6, $7, $8::text::timestamptz, $9) END AS id
    FROM pombo.is_disabled($1) AS disabled"""
# Null before `pombo migrate`.
_MAY_RECORD_V2 = "SELECT has_function_privilege(to_regproc('pombo.record_event_v2')::oid, 'EXECUTE')"
# One statement, so that no error can follow the commit and hide that the event exists.
_AND_STREAM = "SELECT disabled, id, pg_notify('pombo_outbox', '') FROM ({}) recorded"


class _Origin(msgspec.Struct):
    workspace: validation.Name
    source: validation.Name

    def __post_init__(self) -> None:
        (self.workspace + self.source).encode()  # refuses a lone surrogate


def _checked(data: Any, fields: dict[str, object]) -> Event:
    """The event, once it has passed the checks of the HTTP route."""
    if isinstance(moment := fields["deliver_at"], datetime):
        fields = fields | {"deliver_at": moment.isoformat()}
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
    return validate(new, None, "", "", 0)


async def _check_v2(database: asyncpg.Connection | PoolConnectionProxy | asyncpg.Pool) -> None:
    may = await database.fetchval(_MAY_RECORD_V2)
    if may is None:
        raise PomboError(
            "service_unavailable",
            "ordering_key, deliver_at and customer need a newer schema: run `pombo migrate`",
        )
    if not may:
        raise PomboError(
            "forbidden",
            "for ordering_key, deliver_at and customer, GRANT EXECUTE ON FUNCTION pombo.record_event_v2 to this role",
        )


async def _record(
    database: asyncpg.Connection | PoolConnectionProxy | asyncpg.Pool,
    wrapper: str,
    workspace: str,
    data: Any,
    source: str,
    **fields: object,
) -> str:
    event = _checked(data, fields)
    validation.convert({"workspace": workspace, "source": source}, _Origin, {"": "invalid_event"})
    sql, arguments = (
        _RECORD,
        [workspace, event.type, event.data.decode(), source, event.seat, event.idempotency_key],
    )
    # A call without these must work with the schema and the grants of any release.
    if any(later := [event.ordering_key, event.deliver_at, event.customer]):
        await _check_v2(database)
        sql, arguments = _RECORD_V2, arguments + later
    [row] = await database.fetch(wrapper.format(sql), *arguments)
    if row["disabled"] is None:
        raise PomboError("not_found", f"no workspace has the id {workspace!a}")
    if row["disabled"]:
        raise PomboError("events_disabled", f"the workspace {workspace} is disabled")
    if row["id"] is None:
        raise PomboError("invalid_event", "deliver_at must be at most 30 days ahead of the database's clock")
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
    ordering_key: str | None = None,
    deliver_at: datetime | str | None = None,
    customer: str | None = None,
) -> str:
    """Record an event in the connection's transaction: it exists exactly if that commits. Returns its id.

    Raises `PomboError` for a bad event or workspace, and leaves the transaction usable.
    """
    return await _record(
        connection,
        "{}",
        workspace,
        data,
        source,
        type=type,
        seat=seat,
        idempotency_key=idempotency_key,
        ordering_key=ordering_key,
        deliver_at=deliver_at,
        customer=customer,
    )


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
    ordering_key: str | None = None,
    deliver_at: datetime | str | None = None,
    customer: str | None = None,
) -> str:
    """Record an event in a transaction of its own, and stream it. Returns its id."""
    return await _record(
        pool,
        _AND_STREAM,
        workspace,
        data,
        source,
        type=type,
        seat=seat,
        idempotency_key=idempotency_key,
        ordering_key=ordering_key,
        deliver_at=deliver_at,
        customer=customer,
    )
