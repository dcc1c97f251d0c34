"""Erasing the stored events, a page at a time. Any number of processors may run it, and any may die."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from pombo.errors import TooSlowError
from pombo.postgres.pool import Database
from pombo.runtime.rounds import run_round

_PAGE = 500
_SEARCH_SECONDS = 60  # it holds no lock

_OLDEST = """SELECT DISTINCT ON (workspace) workspace, id, num_nonnulls(ids, seat, customer) = 0 AS is_deletion FROM pombo.erasures
             WHERE done_at IS NULL AND swept_at IS NULL ORDER BY workspace, id"""
_SWEPT = "UPDATE pombo.erasures SET swept_at = coalesce(swept_at, now()) WHERE id = $1"
_ERASE = """WITH page AS MATERIALIZED (SELECT pombo.erase_events($1, $3, $4) AS erased)
            UPDATE pombo.erasures SET events = events + (SELECT erased FROM page), after_seq = greatest(after_seq, $5)
            WHERE id = $2"""


async def paced(page: Callable[[int], Awaitable[bool]]) -> bool:
    """Run a page of a size that ends in time. Then rest, which leaves a third of the time to the workspace's store."""
    size = _PAGE
    while True:
        began = time.monotonic()
        try:
            return await page(size)
        except TooSlowError:
            if size == 1:
                raise
            size = max(size // 5, 1)
        finally:
            await asyncio.sleep(min((time.monotonic() - began) / 2, 1))


async def _erase_page(db: Database, workspace: str, erasure: str, size: int) -> bool:
    found = await db.row(
        "SELECT page, last_seq, pombo.days_are_unsettled() AS must_wait FROM pombo.next_to_erase($1, $2)",
        erasure,
        size,
        timeout_seconds=_SEARCH_SECONDS,
    )
    if found["must_wait"]:
        return False
    ids, holders = found["page"], None
    if not ids:
        sql = "SELECT array_agg(its_id), array_agg(holder) FROM pombo.copies_to_erase($1, $2)"
        ids, holders = await db.row(sql, erasure, size, timeout_seconds=_SEARCH_SECONDS)
    if ids:
        await db.fetch(_ERASE, workspace, erasure, ids, holders, found["last_seq"])
    else:
        await db.fetch(_SWEPT, erasure)
    return True


async def _empty_page(db: Database, workspace: str, erasure: str, size: int) -> bool:
    if await db.value("SELECT pombo.days_are_unsettled()"):
        return False
    # Its lock holds up nothing: a deleted workspace stores no event.
    if not await db.value(
        "SELECT pombo.empty_workspace($1, $2)", workspace, size, timeout_seconds=_SEARCH_SECONDS
    ):
        await db.fetch(_SWEPT, erasure)
    return True


async def advance(db: Database) -> bool:
    """A page of each workspace's oldest erasure. Returns whether any moved."""
    return await run_round(
        (workspace, partial(paced, partial(_empty_page if is_deletion else _erase_page, db, workspace, id)))
        for workspace, id, is_deletion in await db.fetch(_OLDEST)
    )
