"""The workspaces' rules as this process knows them, kept fresh."""

import asyncio
import contextlib
import logging
import time
from weakref import WeakValueDictionary

from pombo.catalog import rules
from pombo.catalog.rules import Rules
from pombo.errors import UnavailableError
from pombo.postgres.pool import Database

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_LOAD_SECONDS = 1  # that a caller waits for rules which are not in memory
_MAX_BYTES = 64 * 1024 * 1024
_READ_AHEAD_SECONDS = 1  # of one refresh

_CHANGED = "FROM pombo.workspace_settings WHERE catalog_changed_at IS NOT NULL"


class Catalog:
    """While Postgres is out of reach, what is known stays in force. Rules are read ahead of their use for that reason."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._changed_at: dict[str, object] = {}  # of every workspace that has rules
        self._checksum: object = None  # of those times
        self._rules: dict[str, Rules] = {}
        self._size_bytes = 0
        self._loading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._refreshing = asyncio.Lock()
        self._fresh_until = 0.0
        self._is_away = False

    async def rules_of(self, workspace: str) -> Rules | None:
        """As last read. Raises `UnavailableError` if the workspace may have rules that cannot be read now."""
        if found := self._rules.get(workspace):
            return found
        if self._checksum is not None and workspace not in self._changed_at:
            return None
        if not self._is_away:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOAD_SECONDS), self._lock_of(workspace):
                    return self._rules.get(workspace) or await self._load(workspace)
        raise UnavailableError("the workspace's types cannot be read from Postgres now; try again")

    async def notice_change(self, workspace: str) -> None:
        """So that the process which made a change obeys it at once."""
        with contextlib.suppress(UnavailableError):
            async with self._lock_of(workspace):
                await self._load(workspace)

    async def keep_fresh(self) -> None:
        """For a process that does not `run` this: call it before each use. It seldom asks Postgres, and never raises."""
        if time.monotonic() >= self._fresh_until:
            async with self._refreshing:
                if time.monotonic() >= self._fresh_until:
                    await self._refresh()

    async def run(self) -> None:
        while True:
            await self.keep_fresh()
            await asyncio.sleep(self._fresh_until - time.monotonic())

    async def _refresh(self) -> None:
        try:
            checksum = await self._db.value(
                f"SELECT coalesce(sum(extract(epoch FROM catalog_changed_at)), 0) {_CHANGED}"
            )
            if checksum != self._checksum:
                self._changed_at = dict(
                    await self._db.fetch(f"SELECT workspace, catalog_changed_at {_CHANGED}")
                )
                self._checksum = checksum
            self._is_away = False
            for workspace, known in list(self._rules.items()):
                if known.changed_at != self._changed_at.get(workspace):
                    await self.notice_change(workspace)
            deadline = time.monotonic() + _READ_AHEAD_SECONDS
            for workspace in self._changed_at.keys() - self._rules.keys():
                if self._size_bytes > _MAX_BYTES * 3 // 4 or time.monotonic() > deadline:
                    break
                await self.notice_change(workspace)
        except UnavailableError as error:
            self._is_away = error.kind == "away"
            log.debug("keeping the known types: %s", error)
        self._fresh_until = time.monotonic() + _REFRESH_SECONDS

    def _lock_of(self, workspace: str) -> asyncio.Lock:
        """Or an older answer could overwrite a newer one."""
        return self._loading.setdefault(workspace, asyncio.Lock())

    async def _load(self, workspace: str) -> Rules | None:
        loaded = await rules.load(self._db, workspace, self._rules.get(workspace))
        self._forget(workspace)
        if loaded:
            while self._rules and self._size_bytes + loaded.size_bytes > _MAX_BYTES:
                self._forget(max(self._rules, key=lambda each: self._rules[each].size_bytes))
            self._rules[workspace] = loaded
            self._size_bytes += loaded.size_bytes
        return loaded

    def _forget(self, workspace: str) -> None:
        if known := self._rules.pop(workspace, None):
            self._size_bytes -= known.size_bytes
