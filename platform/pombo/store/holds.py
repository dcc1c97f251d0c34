"""Deliveries that were queued while their subscription's filter did not compile are judged once it does."""

import asyncio
from typing import Any

from pombo.errors import MisconfiguredError, PomboError
from pombo.postgres.pool import Database
from pombo.runtime.failures import warn_throttled
from pombo.subscriptions import filters, stored
from pombo.subscriptions.filters import runner

_PAGE = 500
_ASKED = 50  # envelopes that go to the filter at once

_HOLDS = """SELECT subscription, from_id, revision, s.workspace, spec
            FROM pombo.filter_holds JOIN pombo.queues USING (subscription) JOIN pombo.subscriptions s ON s.id = subscription"""

# Null for the last page. A page ends with an id bucket, because chunks may merge within one, but never across.
_PAGE_END = """SELECT pombo.id_bucket(id) || '~' FROM (
                   SELECT unnest(ids) AS id FROM pombo.backlog
                   WHERE subscription = $1 AND first_id >= $2 ORDER BY first_id) held OFFSET $3 LIMIT 1"""

_ENVELOPES = """
    SELECT id, convert_to(pombo.envelope(e), 'UTF8') AS envelope FROM pombo.events_with_ids($1, ARRAY(
        SELECT unnest(ids) FROM pombo.backlog
        WHERE subscription = $2 AND first_id BETWEEN pombo.id_bucket($3) AND coalesce($4, '~')
          AND attempts = 0 AND envelope IS NULL)) e
    WHERE id >= $3"""


async def _refused(workspace: str, expression: str, rows: list[Any]) -> list[str]:
    verdicts: list[runner.Verdict] = []
    while unjudged := rows[len(verdicts) : len(verdicts) + _ASKED]:
        verdicts += await runner.first_verdicts(
            workspace, [(row["envelope"], expression) for row in unjudged]
        )
    return [row["id"] for row, verdict in zip(rows, verdicts, strict=True) if not verdict]


async def _judge_page(db: Database, hold: Any, expression: str) -> None:
    subscription, from_id = hold["subscription"], hold["from_id"]
    before_id = await db.value(_PAGE_END, subscription, from_id, _PAGE)
    rows = await db.fetch(_ENVELOPES, hold["workspace"], subscription, from_id, before_id)
    refused = await _refused(hold["workspace"], expression, rows)
    await db.fetch(
        "SELECT pombo.refilter($1, $2, $3, $4, $5)",
        subscription,
        hold["revision"],
        from_id,
        before_id,
        refused,
    )


async def advance(db: Database) -> bool:
    """Judge one page of each hold whose filter compiles now. Returns whether there was any."""
    moved = False
    for hold in await db.fetch(_HOLDS):
        expression = stored.decode(hold["spec"]).filter or "true"
        try:
            await asyncio.to_thread(filters.program, expression)
        except PomboError:
            warn_throttled(
                MisconfiguredError(f"the filter of {hold['subscription']} no longer compiles: patch it")
            )
        else:
            await _judge_page(db, hold, expression)
            moved = True
    return moved
