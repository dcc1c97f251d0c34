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
    """Change settings with a JSON Merge Patch. The change holds everywhere within 5 s. Changing the retention also needs `event.erase`."""
    fields = await call.fields()
    if "event_retention_days" in fields:
        # So that any key can send back the settings that it has read.
        present = (await workspace_settings.read(call.db, call.workspace)).event_retention_days
        if fields["event_retention_days"] == present and not isinstance(fields["event_retention_days"], bool):
            del fields["event_retention_days"]
        else:
            permissions.check_permission(call.caller, "event.erase")
    patch = validation.convert(fields, SettingsPatch, {"": "invalid_body"})
    settings = await workspace_settings.change(call.db, call.workspace, patch)
    call.services.workspace_settings.forget(call.workspace)
    if "unknown_types" in fields:
        await call.services.catalog.notice_change(call.workspace)
    operators_days = call.services.settings.event_retention_days
    if operators_days and (patch.event_retention_days or 0) > operators_days:
        message = (
            f"the operator keeps events for {operators_days:g} days, and a workspace can only shorten that"
        )
        settings.warnings = [validation.InputWarning("retention_not_shorter", message)]
    return settings
