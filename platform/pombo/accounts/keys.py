"""API keys. Only a hash is stored; a key is 256 random bits, so a fast hash is enough."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import msgspec

from pombo.accounts import workspaces
from pombo.accounts.origins import Origin, as_browsers_send
from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.ids import new_id
from pombo.model.times import format_time
from pombo.postgres.pool import Database

Kind = Literal["secret", "publishable", "operator"]
Permission = Literal[
    "event.publish",
    "event.read",
    "subscription.read",
    "subscription.write",
    "subscription.consume",
    "dead.read",
    "dead.replay",
    "stats.read",
    "activity.read",
    "ticket.create",
    "channel.write",
    "settings.write",
    "customer.write",
    "type.write",
    "source.write",
    "event.erase",
]
PERMISSIONS = tuple(f"events:{name}" for name in get_args(Permission))
DEFAULT_PERMISSIONS = tuple(
    name for name in PERMISSIONS if name not in ("events:channel.write", "events:event.erase")
)
# The defaults that earlier releases do not know, and so leave out of the keys that they make.
_ADDED_DEFAULTS = {f"events:{name}.write" for name in ("settings", "customer", "type", "source")}
_FIRST_DEFAULTS = set(DEFAULT_PERMISSIONS) - _ADDED_DEFAULTS
PREFIXES: dict[Kind, str] = {"secret": "ask_", "publishable": "apb_", "operator": "aop_"}

_COLUMNS = "id, kind, workspace, application, permissions, origins, rate, created_at, revoked_at"

Rate = Annotated[int, msgspec.Meta(ge=0, le=1_000_000_000, description="Calls a minute; 0 means no limit.")]
_PermissionName = Annotated[
    str,
    validation.text(
        f"(events:)?({'|'.join(get_args(Permission))})".replace(".", r"\."),
        f"one of {', '.join(PERMISSIONS)}",
    ),
]


class NewKey(validation.Strict):
    workspace: workspaces.WorkspaceId
    application: validation.Name | None = None
    permissions: list[_PermissionName] | None = None
    rate: Rate | None = None
    publishable: bool | None = None
    origins: Annotated[list[Origin], msgspec.Meta(max_length=100)] | None = None


class KeyChange(validation.Strict):
    rate: Rate | None


class Key(msgspec.Struct):
    key_id: str
    kind: Kind
    workspace: str | None
    application: str | None
    permissions: list[str]
    origins: list[str]
    rate: int | None  # null: the server's default
    created_at: validation.Time
    revoked: bool


class CreatedKey(Key):
    key: str


class Credential(msgspec.Struct):
    """A key that works, with the state of its workspace."""

    key: Key
    disabled: bool
    events_per_second: int | None


def hash_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def _with_added_defaults(stored: list[str]) -> list[str]:
    """A list that names one of the added defaults has left out the others on purpose."""
    if _FIRST_DEFAULTS.issubset(stored) and _ADDED_DEFAULTS.isdisjoint(stored):
        return stored + [name for name in PERMISSIONS if name in _ADDED_DEFAULTS]
    return stored


def _key(row: Any) -> Key:
    return Key(
        key_id=row["id"],
        **{name: row[name] for name in ("kind", "workspace", "application", "origins", "rate")},
        permissions=_with_added_defaults(row["permissions"]),
        created_at=format_time(row["created_at"]),
        revoked=row["revoked_at"] is not None,
    )


async def _insert(db: Database, kind: Kind, *columns: object) -> CreatedKey:
    secret = PREFIXES[kind] + secrets.token_hex(32)
    row = await db.row(
        f"""INSERT INTO pombo.keys (id, hash, kind, workspace, application, permissions, origins, rate)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING {_COLUMNS}""",
        new_id("key"),
        hash_of(secret),
        kind,
        *columns,
    )
    return CreatedKey(**msgspec.structs.asdict(_key(row)), key=secret)


async def create(db: Database, fields: Mapping[str, object]) -> CreatedKey:
    """Make a workspace's key from the fields of `NewKey`."""
    new = validation.convert(fields, NewKey, {"": "invalid_body"})
    if bool(new.publishable) != bool(new.origins):
        raise PomboError("invalid_body", "a publishable key needs origins, and no other key takes them")
    named = {"events:" + name.removeprefix("events:") for name in new.permissions or ()}
    default = ["events:subscription.consume"] if new.publishable else list(DEFAULT_PERMISSIONS)
    await workspaces.require(db, new.workspace)
    return await _insert(
        db,
        "publishable" if new.publishable else "secret",
        new.workspace,
        new.application or "default",
        default if new.permissions is None else [name for name in PERMISSIONS if name in named],
        [as_browsers_send(origin) for origin in new.origins or ()],
        new.rate,
    )


async def create_operator(db: Database, rate: int | None = None) -> CreatedKey:
    return await _insert(db, "operator", None, None, [], [], rate)


async def list_all(db: Database, workspace: str | None = None) -> list[Key]:
    rows = await db.fetch(
        f"SELECT {_COLUMNS} FROM pombo.keys WHERE $1::text IS NULL OR workspace = $1 ORDER BY id", workspace
    )
    return [_key(row) for row in rows]


async def _change(db: Database, key_id: str, assignment: str, *args: object) -> Key:
    row = await db.row(
        f"UPDATE pombo.keys SET {assignment} WHERE id = $1 RETURNING {_COLUMNS}, pg_notify('pombo_credentials', '')",
        key_id,
        *args,
    )
    if row is None:
        raise PomboError("not_found", f"no key has the id {key_id[:40]!a}")
    return _key(row)


async def set_rate(db: Database, key_id: str, rate: int | None) -> Key:
    change = validation.convert({"rate": rate}, KeyChange, {"": "invalid_body"})
    return await _change(db, key_id, "rate = $2", change.rate)


async def revoke(db: Database, key_id: str) -> Key:
    return await _change(db, key_id, "revoked_at = coalesce(revoked_at, now())")


async def newest_hashes(db: Database, most: int) -> list[bytes]:
    sql = "SELECT hash FROM pombo.keys WHERE revoked_at IS NULL AND kind = 'secret' ORDER BY created_at DESC LIMIT $1"
    return [row[0] for row in await db.fetch(sql, most)]


async def credentials(db: Database, hashes: list[bytes]) -> dict[bytes, Credential]:
    """Those of the keys that exist and are not revoked."""
    rows = await db.fetch(
        f"""SELECT {_COLUMNS}, hash, (SELECT disabled FROM pombo.workspaces w WHERE w.id = k.workspace) IS TRUE AS disabled,
                  (SELECT events_per_second FROM pombo.workspace_limits l WHERE l.workspace = k.workspace)
           FROM pombo.keys k WHERE hash = ANY ($1) AND revoked_at IS NULL""",
        hashes,
    )
    return {row["hash"]: Credential(_key(row), row["disabled"], row["events_per_second"]) for row in rows}
