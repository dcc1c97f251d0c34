"""Customers' tokens: credentials for one customer's subscriptions and events. Only a hash is stored."""

import secrets
from typing import Annotated, NamedTuple

import msgspec

from pombo.accounts.keys import hash_of
from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.times import format_time
from pombo.postgres.pool import Connection, Database

PREFIX = "act_"


class NewToken(validation.Strict):
    ttl_seconds: Annotated[int, msgspec.Meta(ge=1, le=7 * 86_400)] = 3600
    read_only: bool = False


class StoredToken(NamedTuple):
    key_hash: bytes  # of the key that made it
    customer: str
    read_only: bool
    seconds_left: float


def invalid() -> PomboError:
    return PomboError("invalid_credentials", "this token is unknown, expired or revoked: ask for a new one")


async def create(db: Database, workspace: str, customer: str, key_id: str, new: NewToken) -> tuple[str, str]:
    """The token, and when it expires."""
    secret = PREFIX + secrets.token_hex(32)
    expires_at = await db.value(
        """INSERT INTO pombo.customer_tokens (hash, key_id, workspace, customer, read_only, expires_at)
           VALUES ($1, $2, $3, $4, $5, now() + make_interval(secs => $6)) RETURNING expires_at""",
        hash_of(secret),
        key_id,
        workspace,
        customer,
        new.read_only,
        new.ttl_seconds,
    )
    return secret, format_time(expires_at)


async def find(db: Database, hash: bytes) -> StoredToken | None:
    row = await db.row(
        """SELECT k.hash, customer, read_only, extract(epoch FROM expires_at - now())::float8
           FROM pombo.customer_tokens t JOIN pombo.keys k ON k.id = t.key_id
           WHERE t.hash = $1 AND expires_at > now()""",
        hash,
    )
    return StoredToken(*row) if row else None


async def ended_among(db: Database, hashes: list[bytes]) -> set[bytes]:
    """Those that have expired or were revoked."""
    rows = await db.fetch(
        """SELECT given FROM unnest($1::bytea[]) given
           WHERE (SELECT true FROM pombo.customer_tokens WHERE hash = given AND expires_at > now()) IS NULL""",
        hashes,
    )
    return {row[0] for row in rows}


async def revoke_all(db: Database, workspace: str, customer: str) -> None:
    await db.fetch(
        "DELETE FROM pombo.customer_tokens WHERE workspace = $1 AND customer = $2", workspace, customer
    )


async def hold(connection: Connection, hash: bytes) -> None:
    """Make revoking the token wait for this transaction. Raises `invalid_credentials` if it is too late for that."""
    if not await connection.fetchval(
        "SELECT true FROM pombo.customer_tokens WHERE hash = $1 FOR KEY SHARE", hash
    ):
        raise invalid()
