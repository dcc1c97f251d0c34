"""Workspaces: the tenants."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.times import format_time
from pombo.postgres.pool import Database

_COLUMNS = """id, organization, disabled, created_at,
              (SELECT events_per_second FROM pombo.workspace_limits WHERE workspace = id) AS events_per_second"""
_EXISTS = "NOT pombo.is_deleted(id)"

ID_PATTERN = r"[a-z0-9][a-z0-9_-]{0,62}"
WorkspaceId = Annotated[
    str, validation.text(ID_PATTERN, "1 to 63 of a-z, 0-9, _ and -, starting with a letter or digit")
]


class NewWorkspace(validation.Strict):
    id: WorkspaceId
    organization: validation.Name | None = None


class WorkspaceChange(validation.Strict):
    """`events_per_second` is counted by each API process for itself; null means no limit."""

    events_per_second: Annotated[int, msgspec.Meta(ge=1, le=1_000_000_000)] | msgspec.UnsetType | None = (
        msgspec.UNSET
    )


class Workspace(msgspec.Struct):
    id: str
    organization: str
    disabled: bool
    created_at: validation.Time
    events_per_second: int | None


def _workspace(row: Any) -> Workspace:
    created_at = format_time(row["created_at"])
    return Workspace(row["id"], row["organization"], row["disabled"], created_at, row["events_per_second"])


def not_found(workspace: str) -> PomboError:
    return PomboError("not_found", f"no workspace has the id {workspace[:64]!a}")


async def require(db: Database, id: str) -> None:
    """Raises `not_found`."""
    if not await db.value(f"SELECT true FROM pombo.workspaces WHERE id = $1 AND {_EXISTS}", id):
        raise not_found(id)


async def is_deleted(db: Database, id: str) -> bool:
    return bool(await db.value("SELECT pombo.is_deleted($1)", id))


async def organization_of(db: Database, id: str) -> str:
    return str(await db.value("SELECT organization FROM pombo.workspaces WHERE id = $1", id))


async def create(db: Database, id: str, organization: str | None = None) -> Workspace:
    """The organization is named after the workspace unless given."""
    new = validation.convert({"id": id, "organization": organization}, NewWorkspace, {"": "invalid_body"})
    row = await db.row(
        f"""WITH made AS (INSERT INTO pombo.workspaces (id, organization) SELECT $1::text, $2 WHERE NOT pombo.is_deleted($1)
                         ON CONFLICT DO NOTHING RETURNING id, organization, disabled, created_at),
                head AS (INSERT INTO pombo.heads (workspace) SELECT id FROM made)
           SELECT {_COLUMNS} FROM made""",
        new.id,
        new.organization or new.id,
    )
    if row is None:
        cause = (
            "was deleted, and its id is never used again" if await is_deleted(db, id) else "exists already"
        )
        raise PomboError("workspace_exists", f"the workspace {id} {cause}: choose another id")
    return _workspace(row)


async def list_all(db: Database) -> list[Workspace]:
    return [
        _workspace(row)
        for row in await db.fetch(f"SELECT {_COLUMNS} FROM pombo.workspaces WHERE {_EXISTS} ORDER BY id")
    ]


async def change(db: Database, id: str, fields: Mapping[str, object]) -> Workspace:
    """Apply the fields of `WorkspaceChange`; one that is absent stays as it is."""
    wanted = validation.convert(fields, WorkspaceChange, {"": "invalid_body"})
    if wanted.events_per_second is not msgspec.UNSET:
        await db.fetch(
            """INSERT INTO pombo.workspace_limits (workspace, events_per_second)
               SELECT id, $2 FROM pombo.workspaces WHERE id = $1
               ON CONFLICT (workspace) DO UPDATE SET events_per_second = $2
               RETURNING pg_notify('pombo_credentials', '')""",
            id,
            wanted.events_per_second,
        )
    row = await db.row(f"SELECT {_COLUMNS} FROM pombo.workspaces WHERE id = $1 AND {_EXISTS}", id)
    if row is None:
        raise not_found(id)
    return _workspace(row)


async def set_disabled(db: Database, id: str, disabled: bool) -> Workspace:
    row = await db.row(
        f"UPDATE pombo.workspaces SET disabled = $2 WHERE id = $1 AND {_EXISTS} RETURNING {_COLUMNS}, pg_notify('pombo_credentials', '')",
        id,
        disabled,
    )
    if row is None:
        raise not_found(id)
    return _workspace(row)
