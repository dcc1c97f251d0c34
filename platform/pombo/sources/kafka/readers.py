"""Which processor reads which workspace's Kafka sources. It only divides the work: the cursors keep it exact.

A consumer group would stop every source for each one that is created or deleted. Functions raise `UnavailableError`.
"""

import hashlib
from typing import NamedTuple

from pombo.postgres.pool import Database
from pombo.sources.kafka.records import Source

_SOURCES = """
    SELECT s.id, s.name, s.type_prefix, s.customer, s.workspace, l.events_per_second
    FROM pombo.sources s JOIN pombo.workspaces w ON w.id = s.workspace
         LEFT JOIN pombo.workspace_limits l ON l.workspace = s.workspace
    WHERE s.kind = 'kafka' AND NOT w.disabled ORDER BY s.id"""
_ATTEND = """
    WITH present AS (INSERT INTO pombo.kafka_readers (id, seen_at) VALUES ($1, now())
                     ON CONFLICT (id) DO UPDATE SET seen_at = now()),
         long_gone AS (DELETE FROM pombo.kafka_readers WHERE id <> $1 AND seen_at < now() - interval '1 hour')
    SELECT array_agg(id) FROM pombo.kafka_readers WHERE seen_at > now() - make_interval(secs => $2)"""


class Work(NamedTuple):
    sources: list[Source]
    events_per_second: int | None


def _reader_of(workspace: str, readers: set[str]) -> str:
    """Rendezvous hashing: a reader that comes or goes moves only its own share."""
    return max(readers, key=lambda reader: hashlib.sha256(f"{reader} {workspace}".encode()).digest())


async def share_of(db: Database, reader: str, absent_seconds: float) -> dict[str, Work]:
    """By workspace, among the readers seen within so many seconds. This one is now seen, if there is anything to read."""
    works: dict[str, Work] = {}
    for id, name, type_prefix, customer, workspace, events_per_second in await db.fetch(_SOURCES):
        works.setdefault(workspace, Work([], events_per_second)).sources.append(
            Source(id, name, type_prefix, customer)
        )
    if not works:
        return works
    readers = {reader, *(await db.value(_ATTEND, reader, absent_seconds) or ())}
    return {workspace: work for workspace, work in works.items() if _reader_of(workspace, readers) == reader}


async def leave(db: Database, reader: str) -> None:
    await db.fetch("DELETE FROM pombo.kafka_readers WHERE id = $1", reader, timeout_seconds=1)
