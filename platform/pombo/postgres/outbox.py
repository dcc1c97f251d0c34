"""Draining a table to Kafka: its rows go only once Kafka has them."""

from collections.abc import Awaitable, Callable
from typing import Any

from pombo.postgres.pool import Database

_BATCH = 200
_TIMEOUT_SECONDS = 7

# An outbox swings between empty and huge faster than statistics follow.
_ON_INDEXES = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off"
# Steps from one workspace to the next in the index, and shares the batch among those that have waited longest.
_SHARES = """
    WITH RECURSIVE oldest AS (
        (SELECT workspace, number FROM {table} ORDER BY workspace, number LIMIT 1)
        UNION ALL
        SELECT next.* FROM oldest, LATERAL (
            SELECT workspace, number FROM {table} WHERE workspace > oldest.workspace ORDER BY workspace, number LIMIT 1) next
    ), chosen AS (SELECT workspace, number FROM oldest ORDER BY number LIMIT {batch})
    SELECT its.number FROM chosen, LATERAL (
        SELECT number FROM {table} WHERE (workspace, number) >= (chosen.workspace, chosen.number) AND workspace <= chosen.workspace
        ORDER BY workspace, number LIMIT {batch} / (SELECT greatest(count(*), 1) FROM chosen)) its"""


async def drain(db: Database, table: str, columns: str, send: Callable[[list[Any]], Awaitable[None]]) -> bool:
    """Send each workspace's oldest rows, by the table's column `number`. Returns whether more may wait."""
    if not await db.value(f"SELECT EXISTS (SELECT FROM {table})"):
        return False
    async with db.transaction(_TIMEOUT_SECONDS) as connection:
        # One process at a time, so that rows reach Kafka in the order in which they were written.
        if not await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext($1))", table):
            return False
        await connection.execute(_ON_INDEXES)
        shares = _SHARES.format(table=table, batch=_BATCH)
        rows = await connection.fetch(
            f"""WITH taken AS (DELETE FROM {table} WHERE number = ANY (ARRAY({shares})) RETURNING *)
                SELECT {columns} FROM taken ORDER BY number"""
        )
        await send(rows)
        return bool(rows)
