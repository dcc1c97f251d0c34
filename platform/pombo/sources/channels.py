"""Channels: which workspace and seat a provider's identity belongs to."""

from typing import Any

import msgspec

from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.times import format_time
from pombo.postgres.pool import Database
from pombo.sources import providers
from pombo.sources.providers.values import identifier

_COLUMNS = "provider, identity, workspace, seat, state, created_at"


class Assignment(validation.Strict):
    seat: validation.Seat | None = None


class Channel(msgspec.Struct):
    provider: str
    identity: str
    workspace: str
    seat: str | None
    state: str | None
    created_at: validation.Time


def _channel(row: Any) -> Channel:
    created_at = format_time(row["created_at"])
    return Channel(row["provider"], row["identity"], row["workspace"], row["seat"], row["state"], created_at)


async def put(db: Database, workspace: str, provider: str, identity: str, seat: str | None) -> Channel:
    """Create the channel, or change its seat and keep its state."""
    if provider not in providers.BY_NAME:
        raise PomboError("not_found", f"no such provider: use one of {', '.join(providers.BY_NAME)}")
    if not identifier(identity):
        raise PomboError(
            "invalid_id", "an identity is 1 to 512 characters of UTF-8, without control characters"
        )
    row = await db.row(
        f"""INSERT INTO pombo.channels AS c (workspace, provider, identity, seat) VALUES ($1, $2, $3, $4)
           ON CONFLICT (provider, identity) DO UPDATE SET seat = $4 WHERE c.workspace = $1 RETURNING {_COLUMNS}""",
        workspace,
        provider,
        identity,
        seat,
    )
    if row is None:
        raise PomboError("channel_taken", "another workspace holds this identity, and must delete it first")
    return _channel(row)


async def _one(db: Database, sql: str, workspace: str, provider: str, identity: str) -> Channel:
    can_exist = provider in providers.BY_NAME and identifier(identity)
    row = await db.row(sql, workspace, provider, identity) if can_exist else None
    if row is None:
        raise PomboError("channel_not_found", "this workspace has no such channel: GET /channels lists them")
    return _channel(row)


async def get(db: Database, workspace: str, provider: str, identity: str) -> Channel:
    sql = f"SELECT {_COLUMNS} FROM pombo.channels WHERE workspace = $1 AND provider = $2 AND identity = $3"
    return await _one(db, sql, workspace, provider, identity)


async def delete(db: Database, workspace: str, provider: str, identity: str) -> None:
    sql = f"DELETE FROM pombo.channels WHERE workspace = $1 AND provider = $2 AND identity = $3 RETURNING {_COLUMNS}"
    await _one(db, sql, workspace, provider, identity)


async def list_all(db: Database, workspace: str) -> list[Channel]:
    sql = f"SELECT {_COLUMNS} FROM pombo.channels WHERE workspace = $1 ORDER BY provider, identity"
    return [_channel(row) for row in await db.fetch(sql, workspace)]
