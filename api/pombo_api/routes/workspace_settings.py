"""A workspace's settings."""

from pombo.accounts import workspace_settings
from pombo.accounts.workspace_settings import SettingsPatch, WorkspaceSettings
from pombo.model import validation
from pombo_api.auth import permissions
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("settings")


@route("GET", WORKSPACE + "/settings", "stats.read", answer=WorkspaceSettings)
async def get_settings(call: Call) -> WorkspaceSettings:
    """The workspace's settings."""
    return await workspace_settings.read(call.db, call.workspace)


@route("PATCH", WORKSPACE + "/settings", "settings.write", body=SettingsPatch, answer=WorkspaceSettings)
async def patch_settings(call: Call) -> WorkspaceSettings:
    """Change settings with a JSON Merge Patch. The change holds everywhere within 5 s."""
    fields = await call.fields()
    if fields.get("event_retention_days") is not None:
        permissions.check_permission(call.caller, "event.erase")
    patch = validation.convert(fields, SettingsPatch, {"": "invalid_body"})
    settings = await workspace_settings.change(call.db, call.workspace, patch)
    call.services.workspace_settings.forget(call.workspace)
    if "unknown_types" in fields:
        await call.services.catalog.notice_change(call.workspace)
    return settings
