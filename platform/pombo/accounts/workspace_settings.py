"""What a workspace sets for itself."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from pombo.accounts.origins import Origin, as_browsers_send
from pombo.errors import PomboError
from pombo.model import validation
from pombo.postgres.pool import Database

UnknownTypes = Literal["accept", "reject"]
_Color = Annotated[str, validation.text("#([0-9A-Fa-f]{3}){1,2}", "a colour in hex, such as #1a73e8")]


class Portal(msgspec.Struct):
    name: str | None = None
    color: str | None = None
    frame_origins: list[str] = []


class WorkspaceSettings(msgspec.Struct):
    notices: bool = False
    unknown_types: UnknownTypes = "accept"
    event_retention_days: float | None = None
    portal: Portal = msgspec.field(default_factory=Portal)


class PortalPatch(validation.Strict):
    name: validation.Name | UnsetType | None = UNSET
    color: _Color | UnsetType | None = UNSET
    frame_origins: Annotated[list[Origin], msgspec.Meta(max_length=20)] | UnsetType | None = UNSET


class SettingsPatch(validation.Strict):
    """A field that is absent stays as it is, and null gives it its default."""

    notices: bool | UnsetType | None = UNSET
    unknown_types: UnknownTypes | UnsetType | None = UNSET
    event_retention_days: Annotated[float, msgspec.Meta(gt=0)] | UnsetType | None = UNSET
    portal: PortalPatch | UnsetType | None = UNSET


def _settings(row: Any) -> WorkspaceSettings:
    if row is None:
        return WorkspaceSettings()
    return WorkspaceSettings(
        row["notices"], row["unknown_types"], portal=msgspec.json.decode(row["portal"], type=Portal)
    )


async def read(db: Database, workspace: str) -> WorkspaceSettings:
    return _settings(
        await db.row(
            "SELECT notices, unknown_types, portal FROM pombo.workspace_settings WHERE workspace = $1",
            workspace,
        )
    )


def _check_supported(patch: SettingsPatch) -> None:
    if patch.event_retention_days:
        raise PomboError(
            "invalid_body",
            "this Pombo cannot shorten one workspace's retention yet, so event_retention_days must be null",
        )


async def change(db: Database, workspace: str, patch: SettingsPatch) -> WorkspaceSettings:
    """One statement merges the patch, so that changes of different fields do not undo each other."""
    _check_supported(patch)
    portal = msgspec.to_builtins(
        PortalPatch(name=None, color=None, frame_origins=None) if patch.portal is None else patch.portal or {}
    )
    if origins := portal.get("frame_origins"):
        portal["frame_origins"] = list(dict.fromkeys(map(as_browsers_send, origins)))
    row = await db.row(
        """INSERT INTO pombo.workspace_settings AS s (workspace, notices, portal, unknown_types, catalog_changed_at)
           VALUES ($1, coalesce($2, false), jsonb_strip_nulls($3::jsonb), coalesce($4, 'accept'),
                   CASE WHEN $4 = 'reject' THEN clock_timestamp() END)
           ON CONFLICT (workspace) DO UPDATE
           SET notices = coalesce($2, s.notices), portal = jsonb_strip_nulls(s.portal::jsonb || $3::jsonb),
               unknown_types = coalesce($4, s.unknown_types),
               catalog_changed_at = CASE WHEN $4 <> s.unknown_types THEN clock_timestamp() ELSE s.catalog_changed_at END
           RETURNING notices, unknown_types, portal""",
        workspace,
        None if patch.notices is UNSET else bool(patch.notices),
        msgspec.json.encode(portal).decode(),
        None if patch.unknown_types is UNSET else patch.unknown_types or "accept",
    )
    return _settings(row)
