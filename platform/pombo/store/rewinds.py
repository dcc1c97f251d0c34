"""Queueing a range of kept events again, a page at a time, from a cursor that survives restarts.

The range is one of ids, but a key's order is that of the sequence. So a rewind first scans the ids for the sequence
numbers between which they lie.
"""

from datetime import timedelta
from functools import partial
from typing import Any

from pombo.errors import subscription_not_found
from pombo.kafka.offsets import ConsumerOffsets
from pombo.model import pagination, times, validation
from pombo.model.events import Event, envelope
from pombo.model.ids import floor_at
from pombo.postgres.pool import Database
from pombo.runtime.rounds import run_round
from pombo.subscriptions import routing, rules

_PAGE = 1000
_SCAN_PAGE = 20_000

_OLDEST_OF_EACH = """
    SELECT DISTINCT ON (subscription) id, subscription, workspace, after_id, before_id, intake_offset,
           CASE WHEN rewind IS NULL THEN after_id ELSE scanned_id END AS scanned_id, after_seq, last_seq
    FROM pombo.rewinds JOIN pombo.queues USING (subscription) LEFT JOIN pombo.rewind_cursors ON rewind = id
    ORDER BY subscription, id"""

# An empty range gets the cursor 0 to 0, whose one page ends the rewind.
_SCAN = """
    INSERT INTO pombo.rewind_cursors AS c (rewind, scanned_id, after_seq, last_seq)
    SELECT r.id, scanned_id, coalesce(first_seq - 1, $6, 0), coalesce(last_seq, 0)
    FROM pombo.rewinds r, pombo.scan_ids($2, $3, $4, $5)
    WHERE r.id = $1 FOR KEY SHARE OF r
    ON CONFLICT (rewind) DO UPDATE
    SET scanned_id = excluded.scanned_id,
        after_seq = CASE WHEN c.last_seq = 0 THEN excluded.after_seq ELSE least(c.after_seq, excluded.after_seq) END,
        last_seq = greatest(c.last_seq, excluded.last_seq)
    WHERE c.scanned_id = $3"""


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
    table = await rules.load_one(db, workspace, subscription)
    if table is None:
        return
    to_seq = min(rewind["after_seq"] + _PAGE, rewind["last_seq"])
    rows = await db.fetch(
        """SELECT seq, id, type, source, CASE WHEN $4 THEN convert_to(payload::text, 'UTF8') ELSE '' END, 0,
                  idempotency_key, seat_id, ordering_key, deliver_at, customer
           FROM pombo.events_after($1, $2, ($3::bigint - $2::bigint)::integer) WHERE seq <= $3 ORDER BY seq""",
        workspace,
        rewind["after_seq"],
        to_seq,
        table.has_filters,  # only a filter reads the data
    )
    rows = [row for row in rows if rewind["after_id"] < row["id"] < rewind["before_id"]]
    events = [Event(*row[1:]) for row in rows]
    verdicts: routing.Verdicts = {}
    envelope_of = partial(envelope, workspace=workspace, organization=table.organization)
    if (judged := await routing.judge(table, events, envelope_of, verdicts)) < len(events):
        to_seq = rows[judged]["seq"] - 1
    routes = routing.routes(table, events[:judged], verdicts)
    await db.fetch(
        "SELECT pombo.rewind_page($1, $2, $3, $4, $5, $6, $7, $8)",
        rewind["id"],
        subscription,
        rewind["after_seq"],
        to_seq,
        *next(((route.ids, route.keys, route.dues, route.filter_error) for route in routes), [None] * 4),
    )


async def _step(db: Database, consumer_offsets: ConsumerOffsets, rewind: Any) -> bool:
    if rewind["intake_offset"] != 0:
        if not await _all_stored(db, consumer_offsets, rewind):
            return False
        await db.fetch("UPDATE pombo.rewinds SET intake_offset = 0 WHERE id = $1", rewind["id"])
    if rewind["scanned_id"] is None:
        await _queue_page(db, rewind)
    else:
        names = "id", "workspace", "scanned_id", "before_id"
        await db.fetch(_SCAN, *(rewind[name] for name in names), _SCAN_PAGE, rewind["after_seq"])
    return True


async def advance(db: Database, consumer_offsets: ConsumerOffsets) -> bool:
    """Scan or queue one page of some subscriptions' oldest rewinds. Returns whether any moved."""
    rewinds = await db.fetch(_OLDEST_OF_EACH)
    return await run_round(
        (each["workspace"], partial(_step, db, consumer_offsets, each)) for each in rewinds
    )
