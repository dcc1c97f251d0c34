"""How far each partition has been read. A range of records is claimed, sent to `intake`, and then settled.

A claim fixes what the records become. Whoever finds one that is not settled sends the same events again, before any
later ones, and the store drops the repeats. So readers may die or overlap at any moment, and each record is counted once.
Functions raise `UnavailableError`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pombo.model.events import Event
from pombo.postgres.pool import Connection, Database
from pombo.sources import counts
from pombo.sources.kafka.records import Ids, Source

_ADD = """INSERT INTO pombo.kafka_cursors (workspace, source, topic_id, partition)
          SELECT $1, * FROM unnest($2::text[], $3::bytea[], $4::integer[]) ON CONFLICT DO NOTHING"""
_SELECT = """SELECT topic_id, partition, next_offset, claimed_offset, claimed_ms, refused_offsets
             FROM pombo.kafka_cursors WHERE workspace = $1"""
_CLAIM = """
    UPDATE pombo.kafka_cursors c SET claimed_offset = end_offset, claimed_ms = at_ms, refused_offsets = refused::bigint[]
    FROM unnest($2::bytea[], $3::integer[], $4::bigint[], $5::bigint[], $6::bigint[], $7::text[], $8::text[])
        AS r (topic_id, partition, first_offset, end_offset, at_ms, refused, source_id)
    WHERE (c.workspace, c.topic_id, c.partition) = ($1, r.topic_id, r.partition) AND claimed_offset = first_offset
      AND next_offset = first_offset
      AND EXISTS (SELECT FROM pombo.sources s JOIN pombo.workspaces w ON w.id = s.workspace
                  WHERE s.id = source_id AND NOT w.disabled)"""
_SETTLE = """
    UPDATE pombo.kafka_cursors c SET next_offset = end_offset
    FROM unnest($2::bytea[], $3::integer[], $4::bigint[], $5::bigint[]) AS r (topic_id, partition, first_offset, end_offset)
    WHERE (c.workspace, c.topic_id, c.partition) = ($1, r.topic_id, r.partition) AND next_offset = first_offset"""
_MOVE = """
    UPDATE pombo.kafka_cursors
    SET next_offset = $5, claimed_offset = CASE WHEN $5::bigint < $4 THEN $5 ELSE greatest(claimed_offset, $5) END
    WHERE (workspace, topic_id, partition, next_offset) = ($1, $2, $3, $4)"""


class StaleError(Exception):
    """Another reader has moved a cursor, or a source or its topic has changed. The reader must start again."""


@dataclass(eq=False)
class Cursor:
    """A row of `kafka_cursors`, as this reader last saw it."""

    source: Source
    topic_id: bytes
    partition: int
    next_offset: int
    claimed_offset: int
    claimed_ms: int
    refused_offsets: list[int]

    def __post_init__(self) -> None:
        self.ids = Ids(self.topic_id, self.partition)


@dataclass
class Range:
    """The records of one partition from its cursor to `end_offset`, and what they become."""

    cursor: Cursor
    end_offset: int
    is_claimed: bool  # by an earlier reader
    at_ms: int  # the time of events whose records have none from the broker
    events: dict[int, Event] = field(default_factory=dict)  # by offset
    refused_offsets: list[int] = field(default_factory=list)
    refused: int = 0
    last_refusal: counts.Refused | None = None
    duplicates: int = 0


async def load(db: Database, workspace: str, partitions: Sequence[tuple[Source, bytes, int]]) -> list[Cursor]:
    """For each source, topic's id and partition. One that is new starts at 0."""

    async def read() -> dict[tuple[bytes, int], Any]:
        return {(row["topic_id"], row["partition"]): row for row in await db.fetch(_SELECT, workspace)}

    rows = await read()
    if new := [(source.name, id, at) for source, id, at in partitions if (id, at) not in rows]:
        await db.fetch(_ADD, workspace, *zip(*sorted(new), strict=True))
        rows = await read()
    try:
        return [Cursor(source, *rows[id, at]) for source, id, at in partitions]
    except KeyError:
        raise StaleError from None


async def _update(
    connection: Connection, sql: str, workspace: str, ranges: Sequence[Range], *more: object
) -> None:
    steps = [
        (each.cursor.topic_id, each.cursor.partition, each.cursor.next_offset, each.end_offset)
        for each in ranges
    ]
    if await connection.execute(sql, workspace, *zip(*steps, strict=True), *more) != f"UPDATE {len(steps)}":
        raise StaleError


def _by_source(ranges: Iterable[Range]) -> list[tuple[str, list[Range]]]:
    grouped = defaultdict(list)
    for each in ranges:
        grouped[each.cursor.source.id].append(each)
    return sorted(grouped.items())


async def claim(db: Database, workspace: str, ranges: Sequence[Range]) -> None:
    """Also counts their refusals. Raises `StaleError`, and then changes nothing."""
    if not (new := [each for each in ranges if not each.is_claimed]):
        return
    refused = ["{" + ",".join(map(str, each.refused_offsets)) + "}" for each in new]
    sources = [each.cursor.source.id for each in new]
    async with db.transaction() as connection:
        await _update(connection, _CLAIM, workspace, new, [each.at_ms for each in new], refused, sources)
        for source, its in _by_source(each for each in new if each.refused):
            last = max(each.last_refusal for each in its if each.last_refusal)
            await counts.add(connection, source, refused=sum(each.refused for each in its), last=last)
    for each in new:
        each.cursor.claimed_offset, each.cursor.claimed_ms = each.end_offset, each.at_ms


async def settle(db: Database, workspace: str, ranges: Sequence[Range]) -> None:
    """Once `intake` has their events, which it counts. Raises `StaleError`, and then changes nothing."""
    async with db.transaction() as connection:
        await connection.execute(
            "SET LOCAL synchronous_commit = off"
        )  # if it is lost, the claim is sent again
        await _update(connection, _SETTLE, workspace, ranges)
        for source, its in _by_source(each for each in ranges if each.events):
            duplicates = sum(each.duplicates for each in its)
            await counts.add(
                connection, source, sum(len(each.events) for each in its) - duplicates, duplicates
            )
    for each in ranges:
        each.cursor.next_offset = each.end_offset


async def move(
    db: Database, workspace: str, cursor: Cursor, offset: int, lost: counts.Refused | None
) -> None:
    """To where a partition now starts. `lost` is for the records that this passes. The cursor must then be loaded anew."""
    async with db.transaction() as connection:
        status = await connection.execute(
            _MOVE, workspace, cursor.topic_id, cursor.partition, cursor.next_offset, offset
        )
        if status == "UPDATE 1" and lost:
            await counts.add(connection, cursor.source.id, refused=offset - cursor.next_offset, last=lost)
