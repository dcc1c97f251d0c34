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
    SELECT number FROM (
        -- By turns, so that one workspace's large rows do not crowd out the others' first.
        SELECT number, sum(bytes) OVER (ORDER BY turn, number) - bytes AS bytes_before FROM chosen AS c (workspace, first), LATERAL (
            SELECT number, {bytes} AS bytes, row_number() OVER (ORDER BY workspace, number ROWS UNBOUNDED PRECEDING) AS turn
            FROM {table} WHERE (workspace, number) >= (c.workspace, c.first) AND workspace <= c.workspace
            ORDER BY workspace, number LIMIT {batch} / (SELECT greatest(count(*), 1) FROM chosen)) its) counted
    WHERE bytes_before < pombo.read_bytes()"""


async def drain(
    db: Database, table: str, columns: str, send: Callable[[list[Any]], Awaitable[None]], row_bytes: str = "0"
) -> bool:
    """Send each workspace's oldest rows, by the table's column `number`. Returns whether more may wait.

    `row_bytes` is SQL for a row's size, in a table whose rows can be large.
    """
    if not await db.value(f"SELECT EXISTS (SELECT FROM {table})"):
        return False
    async with db.transaction(_TIMEOUT_SECONDS) as connection:
        # One process at a time, so that rows reach Kafka in the order in which they were written.
        if not await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext($1))", table):
            return False
        await connection.execute(_ON_INDEXES)
        shares = _SHARES.format(table=table, batch=_BATCH, bytes=row_bytes)
        rows = await connection.fetch(
            f"""WITH taken AS (DELETE FROM {table} WHERE number = ANY (ARRAY({shares})) RETURNING *)
                SELECT {columns} FROM taken ORDER BY number"""
        )
        await send(rows)
        return bool(rows)
