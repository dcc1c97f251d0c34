"""Draining a table to Kafka: its rows go only once Kafka has them."""

from collections.abc import Awaitable, Callable
from typing import Any

from pombo.postgres.pool import Database

_BATCH = 200
_TIMEOUT_SECONDS = 7


async def drain(db: Database, table: str, columns: str, send: Callable[[list[Any]], Awaitable[None]]) -> bool:
    """Send the oldest rows, by the table's column `number`. Returns whether more may wait."""
    if not await db.value(f"SELECT EXISTS (SELECT FROM {table})"):
        return False
    async with db.transaction(_TIMEOUT_SECONDS) as connection:
        # One process at a time, so that rows reach Kafka in the order in which they were written.
        if not await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext($1))", table):
            return False
        rows = await connection.fetch(
            f"""WITH taken AS (DELETE FROM {table} WHERE number = ANY (ARRAY(
                    SELECT number FROM {table} ORDER BY number LIMIT {_BATCH})) RETURNING *)
                SELECT {columns} FROM taken ORDER BY number"""
        )
        await send(rows)
        return len(rows) == _BATCH
