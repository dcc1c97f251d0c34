"""What a workspace sets for itself."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from pombo.accounts.origins import Origin, as_browsers_send
from pombo.model import validation
from pombo.model.ids import floor_at
from pombo.postgres.pool import Connection, Database

UnknownTypes = Literal["accept", "reject"]
_Color = Annotated[str, validation.text("#([0-9A-Fa-f]{3}){1,2}", "a colour in hex, such as #1a73e8")]


_COLUMNS = """notices, unknown_types, portal,
              (SELECT days FROM pombo.workspace_retention WHERE workspace = $1) AS event_retention_days"""


class Portal(msgspec.Struct):
    name: str | None = None
    color: str | None = None
    frame_origins: list[str] = []


class WorkspaceSettings(msgspec.Struct):
    notices: bool = False
    unknown_types: UnknownTypes = "accept"
    event_retention_days: float | None = None
    portal: Portal = msgspec.field(default_factory=Portal)
    warnings: list[validation.InputWarning] | UnsetType = UNSET


class PortalPatch(validation.Strict):
    name: validation.Name | UnsetType | None = UNSET
    color: _Color | UnsetType | None = UNSET
    frame_origins: Annotated[list[Origin], msgspec.Meta(max_length=20)] | UnsetType | None = UNSET


class SettingsPatch(validation.Strict):
    """A field that is absent stays as it is, and null gives it its default."""

    notices: bool | UnsetType | None = UNSET
    unknown_types: UnknownTypes | UnsetType | None = UNSET
    event_retention_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] | UnsetType | None = UNSET
    portal: PortalPatch | UnsetType | None = UNSET


def _settings(row: Any) -> WorkspaceSettings:
    if row is None:
        return WorkspaceSettings()
    return WorkspaceSettings(
        row["notices"],
        row["unknown_types"],
        row["event_retention_days"],
        msgspec.json.decode(row["portal"], type=Portal),
    )


async def read(db: Database, workspace: str) -> WorkspaceSettings:
    return _settings(
        await db.row(
            f"SELECT {_COLUMNS} FROM pombo.workspace_settings WHERE workspace = $1",
            workspace,
        )
    )


async def _set_retention(connection: Connection, workspace: str, days: float | None) -> None:
    """What it makes expire is hidden at once, and stays so if it is raised again."""
    now: datetime = await connection.fetchval("SELECT now()")
    await connection.execute(
        """INSERT INTO pombo.workspace_retention AS r (workspace, days, horizon) VALUES ($1, $2, $3)
           ON CONFLICT (workspace) DO UPDATE SET days = $2, horizon = greatest(r.horizon, excluded.horizon)""",
        workspace,
        days,
        floor_at(now - timedelta(days)) if days else "",
    )


async def move_horizons(db: Database, now: datetime) -> None:
    """Of the workspaces that have a retention of their own. One that has changed it meanwhile is left alone."""
    if rows := await db.fetch(
        "SELECT workspace, days FROM pombo.workspace_retention WHERE days IS NOT NULL ORDER BY workspace"
    ):
        await db.fetch(
            """UPDATE pombo.workspace_retention r SET horizon = new.horizon
               FROM unnest($1::text[], $2::float8[], $3::text[]) AS new (workspace, days, horizon)
               WHERE r.workspace = new.workspace AND r.days = new.days AND r.horizon < new.horizon""",
            *zip(*((name, days, floor_at(now - timedelta(days))) for name, days in rows), strict=True),
        )


async def change(db: Database, workspace: str, patch: SettingsPatch) -> WorkspaceSettings:
    """One statement merges the patch, so that changes of different fields do not undo each other."""
    portal = msgspec.to_builtins(
        PortalPatch(name=None, color=None, frame_origins=None) if patch.portal is None else patch.portal or {}
    )
    if origins := portal.get("frame_origins"):
        portal["frame_origins"] = list(dict.fromkeys(map(as_browsers_send, origins)))
    async with db.transaction() as connection:
        if patch.event_retention_days is not UNSET:
            await _set_retention(connection, workspace, patch.event_retention_days)
        row = await connection.fetchrow(
            f"""INSERT INTO pombo.workspace_settings AS s (workspace, notices, portal, unknown_types, catalog_changed_at)
               VALUES ($1, coalesce($2, false), jsonb_strip_nulls($3::jsonb), coalesce($4, 'accept'),
                       CASE WHEN $4 = 'reject' THEN clock_timestamp() END)
               ON CONFLICT (workspace) DO UPDATE
               SET notices = coalesce($2, s.notices), portal = jsonb_strip_nulls(s.portal::jsonb || $3::jsonb),
                   unknown_types = coalesce($4, s.unknown_types),
                   catalog_changed_at = CASE WHEN $4 <> s.unknown_types THEN clock_timestamp() ELSE s.catalog_changed_at END
               RETURNING {_COLUMNS}""",
            workspace,
            None if patch.notices is UNSET else bool(patch.notices),
            msgspec.json.encode(portal).decode(),
            None if patch.unknown_types is UNSET else patch.unknown_types or "accept",
        )
    return _settings(row)
