"""Workspaces and keys, for operator keys."""

import msgspec

from pombo.accounts import keys, workspaces
from pombo.accounts.workspaces import Workspace
from pombo.erasure import deletion
from pombo.erasure.requests import Erasure
from pombo.errors import PomboError
from pombo.model import validation
from pombo_api.operations import Call, Router

route = Router("admin")

_WORKSPACES = "/v1/admin/workspaces"
_KEYS = "/v1/admin/keys"


class WorkspaceList(msgspec.Struct):
    workspaces: list[Workspace]


class KeyList(msgspec.Struct):
    keys: list[keys.Key]


class KeyQuery(validation.Strict):
    workspace: workspaces.WorkspaceId | None = None


def _id(call: Call) -> str:
    if not call.path["id"].isprintable():
        raise PomboError("not_found", "an id has no control characters")
    return call.path["id"]


@route(
    "POST",
    _WORKSPACES,
    "operator",
    status=201,
    body=workspaces.NewWorkspace,
    answer=Workspace,
    errors="workspace_exists",
)
async def create_workspace(call: Call) -> Workspace:
    """Create a workspace."""
    new = await call.body(workspaces.NewWorkspace)
    return await workspaces.create(call.db, new.id, new.organization)


@route("GET", _WORKSPACES, "operator", answer=WorkspaceList)
async def list_workspaces(call: Call) -> WorkspaceList:
    """List workspaces."""
    return WorkspaceList(await workspaces.list_all(call.db))


@route("PATCH", _WORKSPACES + "/{id}", "operator", body=workspaces.WorkspaceChange, answer=Workspace)
async def update_workspace(call: Call) -> Workspace:
    """Limit how many events a second the workspace may publish; null means no limit."""
    workspace = await workspaces.change(call.db, _id(call), await call.fields())
    await call.services.keys.refresh()
    return workspace


async def _set_disabled(call: Call, disabled: bool) -> Workspace:
    workspace = await workspaces.set_disabled(call.db, _id(call), disabled)
    await call.services.keys.refresh()
    return workspace


@route("POST", _WORKSPACES + "/{id}/disable", "operator", answer=Workspace)
async def disable_workspace(call: Call) -> Workspace:
    """Refuse the workspace's calls, and hold its deliveries."""
    return await _set_disabled(call, True)


@route("POST", _WORKSPACES + "/{id}/enable", "operator", answer=Workspace)
async def enable_workspace(call: Call) -> Workspace:
    """Undo a disable."""
    return await _set_disabled(call, False)


@route("DELETE", _WORKSPACES + "/{id}", "operator", status=202, answer=Erasure, errors="workspace_enabled")
async def delete_workspace(call: Call) -> Erasure:
    """Remove a disabled workspace and all that it holds. A repeat answers 202 until that is done, and then 404."""
    erasure = await deletion.request(call.db, call.services.settings, _id(call))
    await call.services.keys.refresh()
    await call.services.source_relay.flush()
    return erasure


@route("POST", _KEYS, "operator", status=201, body=keys.NewKey, answer=keys.CreatedKey, errors="not_found")
async def create_key(call: Call) -> keys.CreatedKey:
    """Create a secret or publishable key. It is shown only here."""
    return await keys.create(call.db, await call.fields())


@route("GET", _KEYS, "operator", query=KeyQuery, answer=KeyList)
async def list_keys(call: Call) -> KeyList:
    """List keys, without their secrets."""
    return KeyList(await keys.list_all(call.db, call.query.workspace))


@route("PATCH", _KEYS + "/{id}", "operator", body=keys.KeyChange, answer=keys.Key)
async def update_key(call: Call) -> keys.Key:
    """Set a key's rate; null means the server's default."""
    change = validation.convert(await call.fields(), keys.KeyChange, {"": "invalid_body"})
    key = await keys.set_rate(call.db, _id(call), change.rate)
    await call.services.keys.refresh()
    return key


@route("DELETE", _KEYS + "/{id}", "operator", status=204)
async def revoke_key(call: Call) -> None:
    """Revoke a key, and with it its tickets and open streams."""
    await keys.revoke(call.db, _id(call))
    await call.services.keys.refresh()
