"""Queueing a range of kept events again, a page at a time, from a cursor that survives restarts."""

from datetime import timedelta
from typing import Any

from pombo.errors import subscription_not_found
from pombo.kafka.offsets import ConsumerOffsets
from pombo.model import pagination, times, validation
from pombo.model.events import Event, envelope
from pombo.model.ids import floor_at
from pombo.postgres.pool import Database
from pombo.subscriptions import routing

_PAGE = 1000


class Range(pagination.Span, kw_only=True):
    since: validation.Time


async def request(db: Database, workspace: str, subscription: str, span: Range) -> None:
    since, until = span.bounds()
    made = await db.value(
        """INSERT INTO pombo.rewinds (subscription, after_id, before_id)
           SELECT id, $3, $4 FROM pombo.subscriptions WHERE workspace = $1 AND id = $2 FOR KEY SHARE RETURNING id""",
        workspace,
        subscription,
        floor_at(since),
        floor_at(min(until, times.now() + timedelta(microseconds=1))),
    )
    if made is None:
        raise subscription_not_found()


async def _all_stored(db: Database, consumer_offsets: ConsumerOffsets, rewind: Any) -> bool:
    """Whether every event accepted before the rewind was asked for is in the table."""
    offset = rewind["intake_offset"]
    if offset is None:
        if await db.value(
            'SELECT true FROM pombo.outbox WHERE workspace = $1 AND id < $2 COLLATE "C" LIMIT 1',
            rewind["workspace"],
            rewind["before_id"],
        ):
            return False
        offset = await consumer_offsets.intake_end(rewind["workspace"])
        await db.fetch("UPDATE pombo.rewinds SET intake_offset = $2 WHERE id = $1", rewind["id"], offset)
    return await consumer_offsets.intake_stored(rewind["workspace"]) >= int(offset)


async def _queue_page(db: Database, rewind: Any) -> None:
    workspace, subscription = rewind["workspace"], rewind["subscription"]
    table = await routing.load(db, workspace)
    if table is None:
        return
    rules = [rule._replace(created_us=0) for rule in table.rules if rule.subscription == subscription]
    rows = await db.fetch(
        """SELECT seq, id, type, source, CASE WHEN $4 THEN convert_to(payload::text, 'UTF8') ELSE '' END, 0,
                  idempotency_key, seat_id, ordering_key, deliver_at
           FROM pombo.events WHERE account_id = $1 AND id > $2 AND id < $3 ORDER BY id LIMIT $5""",
        workspace,
        rewind["after_id"],
        rewind["before_id"],
        any(rule.spec.filter for rule in rules),  # only a filter reads the data
        _PAGE,
    )
    events = [Event(*row[1:]) for row in sorted(rows, key=lambda row: row["seq"])]
    its_own = routing.Table(table.version, table.organization, rules)
    routes = await routing.route(
        its_own, events, lambda event: envelope(event, workspace, table.organization)
    )
    await db.fetch(
        "SELECT pombo.rewind_step($1, $2, $3, $4, $5, $6, $7)",
        rewind["id"],
        subscription,
        rewind["after_id"],
        rows[-1]["id"] if len(rows) == _PAGE else None,
        *((routes[0].ids, routes[0].keys, routes[0].dues) if routes else (None, None, None)),
    )


async def advance(db: Database, consumer_offsets: ConsumerOffsets) -> bool:
    """Queue one page of each subscription's oldest rewind. Returns whether any moved."""
    moved = False
    for rewind in await db.fetch(
        """SELECT DISTINCT ON (subscription) id, subscription, after_id, before_id, intake_offset, workspace
           FROM pombo.rewinds JOIN pombo.queues USING (subscription)
           ORDER BY subscription, id"""
    ):
        if rewind["intake_offset"] == 0 or await _all_stored(db, consumer_offsets, rewind):
            await db.fetch(
                "UPDATE pombo.rewinds SET intake_offset = 0 WHERE id = $1 AND intake_offset > 0", rewind["id"]
            )
            await _queue_page(db, rewind)
            moved = True
    return moved
