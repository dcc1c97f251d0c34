"""Indexes that partitioned tables gain while they are written to.

Each is declared on the table alone, which gives it to every partition that is made or attached from then on. The
partitions that exist get theirs one by one. What is done is read from the catalogue, so any step may be interrupted.
"""

import contextlib
from typing import NamedTuple

import asyncpg

from pombo.postgres.pool import Connection

# A build waits for older transactions, but makes no writer wait meanwhile.
_BUILD_LOCK_TIMEOUT = "10s"

# Days that retention has detached count too: attaching one again would otherwise build the index under its lock.
_LACKING = """
    SELECT c.relname FROM pg_class c
    WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ ('^' || $1 || '_[0-9]{8}$')
      AND c.oid NOT IN (SELECT indrelid FROM pg_inherits JOIN pg_index ON indexrelid = inhrelid
                        WHERE inhparent = to_regclass($2))
    ORDER BY relname DESC"""
_IS_VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass($1)"
_IS_ATTACHED = "SELECT NOT inhdetachpending FROM pg_inherits WHERE inhrelid = to_regclass($1)"
# Whatever its name: a partition that was made with the index, and then detached, keeps it.
_HAS_EQUAL = """
    SELECT true FROM pg_index WHERE indrelid = to_regclass($1) AND indisvalid
    AND split_part(pg_get_indexdef(indexrelid), ' USING ', 2) = split_part(pg_get_indexdef(to_regclass($2)), ' USING ', 2)"""


class Index(NamedTuple):
    table: str
    suffix: str
    definition: str

    @property
    def name(self) -> str:
        return f"pombo.{self.table}_{self.suffix}"


def _by_hash(suffix: str, column: str, order: str = "") -> Index:
    """An entry has the same few bytes for any key, and an event without the key has none."""
    columns = ", ".join(filter(None, [f"hashtextextended({column}, account_number)", order]))
    return Index("events", suffix, f"({columns}) WHERE {column} IS NOT NULL")


INDEXES = (
    _by_hash("by_idempotency_key", "idempotency_key"),
    _by_hash("by_ordering_key", "ordering_key", "occurred_at"),
    _by_hash("by_customer", "customer", "occurred_at"),
    _by_hash("by_customer_seq", "customer", "seq"),
    # Failures hash apart from successes, so that a few are found among any number of those.
    Index(
        "attempts",
        "by_subscription",
        "(hashtextextended(subscription, (error IS NULL)::integer), pombo.latest(times_ms), pombo.earliest(times_ms))",
    ),
)


async def declare(connection: Connection, index: Index) -> None:
    # `IF NOT EXISTS` would take the table's lock before it looked.
    if await connection.fetchval(_IS_VALID, index.name) is None:
        await connection.execute(
            f"CREATE INDEX {index.table}_{index.suffix} ON ONLY pombo.{index.table} {index.definition}"
        )


async def partitions_lacking(connection: Connection, index: Index) -> list[str]:
    """Newest first, as those are searched most."""
    return [row[0] for row in await connection.fetch(_LACKING, index.table, index.name)]


async def _build(connection: Connection, index: Index, partition: str) -> None:
    name = f"{partition}_{index.suffix}"
    usual_timeout = await connection.fetchval("SHOW lock_timeout")
    await connection.execute(f"SET lock_timeout = '{_BUILD_LOCK_TIMEOUT}'")
    try:
        await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS pombo.{name}")  # of an interrupted build
        await connection.execute(f"CREATE INDEX CONCURRENTLY {name} ON pombo.{partition} {index.definition}")
    finally:
        await connection.execute(f"SET lock_timeout = '{usual_timeout}'")


async def add_to(connection: Connection, index: Index, partition: str) -> None:
    """Raises asyncpg's errors for a lock, after which it may be called again."""
    table, its_index = f"pombo.{partition}", f"pombo.{partition}_{index.suffix}"
    with contextlib.suppress(asyncpg.UndefinedTableError):  # retention has dropped the day
        if not await connection.fetchval(_HAS_EQUAL, table, index.name):
            await _build(connection, index, partition)
        if await connection.fetchval(_IS_ATTACHED, table) and await connection.fetchval(_IS_VALID, its_index):
            # Retention may detach the day just now; attaching it again would take this index along.
            with contextlib.suppress(asyncpg.ObjectNotInPrerequisiteStateError):
                await connection.execute(f"ALTER INDEX {index.name} ATTACH PARTITION {its_index}")
