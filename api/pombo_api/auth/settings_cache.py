"""The workspaces' settings, as this process has last read them."""

import re
import time

from cachetools import LRUCache

from pombo.accounts import workspace_settings, workspaces
from pombo.accounts.workspace_settings import WorkspaceSettings
from pombo.postgres.pool import Database

_TRUST_SECONDS = 2
_MAX_WORKSPACES = 10_000


class SettingsCache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: LRUCache[str, tuple[WorkspaceSettings, float]] = LRUCache(_MAX_WORKSPACES)

    async def get(self, workspace: str) -> WorkspaceSettings:
        """Any text that names no workspace has the defaults. Raises `UnavailableError`."""
        if not re.fullmatch(workspaces.ID_PATTERN, workspace):
            return WorkspaceSettings()
        now, known = time.monotonic(), self._known.get(workspace)
        if known is None or now - known[1] >= _TRUST_SECONDS:
            known = self._known[workspace] = await workspace_settings.read(self._db, workspace), now
        return known[0]

    def forget(self, workspace: str) -> None:
        self._known.pop(workspace, None)
