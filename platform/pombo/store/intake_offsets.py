"""After a restore the store reads `intake` from its start. It knows a repeat by its row, unless retention has removed
that; then it goes by how far it had come.
"""

from typing import Any

from cachetools import LRUCache

from pombo.kafka.records import Record
from pombo.model.events import Event
from pombo.postgres.pool import Database

_MAX_WORKSPACES = 10_000

_SELECT = """SELECT partition, last_offset, least(pombo.horizon_of($1), highest_id || '~') AS gone_before
             FROM pombo.intake_offsets JOIN pombo.heads USING (workspace) WHERE workspace = $1"""
_SAVE = """
    INSERT INTO pombo.intake_offsets AS o (workspace, partition, last_offset)
    SELECT * FROM unnest($1::text[], $2::integer[], $3::bigint[]) AS new (name) WHERE NOT pombo.is_deleted(name) ORDER BY 1
    ON CONFLICT (workspace) DO UPDATE SET partition = excluded.partition, last_offset = excluded.last_offset
    WHERE o.partition <> excluded.partition OR o.last_offset < excluded.last_offset"""


def _has_passed(saved: Any, record: Record) -> bool:
    return bool(saved and saved["partition"] == record.partition and record.offset <= saved["last_offset"])


class IntakeOffsets:
    """Methods raise `UnavailableError`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._at_start: LRUCache[str, Any] = LRUCache(_MAX_WORKSPACES)
        self._unsaved: dict[str, tuple[int, int]] = {}

    async def without_expired_repeats(
        self, workspace: str, record: Record, events: list[Event]
    ) -> list[Event]:
        """An expired event in a record that is new stays: it is late, and becomes a dead letter."""
        if workspace not in self._at_start:
            self._at_start[workspace] = await self._db.row(_SELECT, workspace)
        if not _has_passed(self._at_start[workspace], record):
            return events
        saved = await self._db.row(_SELECT, workspace)  # none once the workspace is deleted
        return [event for event in events if saved and event.id >= saved["gone_before"]]

    def note(self, workspace: str, record: Record) -> None:
        self._unsaved[workspace] = record.partition, record.offset

    async def save(self) -> None:
        if saving := self._unsaved.copy():
            await self._db.fetch(_SAVE, list(saving), *zip(*saving.values(), strict=True))
            self._unsaved = dict(self._unsaved.items() - saving.items())
