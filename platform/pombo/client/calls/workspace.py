"""A workspace's figures and settings."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ..connection import query_string
from ..records import Settings, Stats
from .base import Calls, given


class WorkspaceCalls(Calls):
    async def stats(self, *, customer: str | None = None) -> Stats:
        """The counters, depth and lag of the whole workspace, or of one customer."""
        answer = await self._call("GET", "/stats" + query_string(**given(customer=customer)))
        return msgspec.json.decode(answer, type=Stats)

    async def get_settings(self) -> Settings:
        """The workspace's settings."""
        return msgspec.json.decode(await self._call("GET", "/settings"), type=Settings)

    async def update_settings(self, patch: Mapping[str, Any]) -> Settings:
        """Apply a JSON Merge Patch: None gives a setting its default. It holds everywhere within 5 s."""
        return msgspec.json.decode(await self._call("PATCH", "/settings", patch), type=Settings)
