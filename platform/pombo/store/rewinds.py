"""Queueing a range of kept events again, a page at a time, from a cursor that survives restarts.

The range is one of ids, but a key's order is that of the sequence. So a rewind first scans the ids for the sequence
numbers between which they lie. A customer's events have an index by sequence, so its rewind needs no scan.
"""

from datetime import timedelta
from functools import partial
from typing import Any

from pombo.errors import PomboError, subscription_not_found
from pombo.kafka.offsets import ConsumerOffsets
from pombo.model import pagination, times, validation
from pombo.model.events import Event
from pombo.model.ids import floor_at
from pombo.postgres.pool import Database
from pombo.runtime.rounds import run_round
from pombo.store import matching
from pombo.subscriptions import routing, rules
from pombo.subscriptions.filters import runner

_PAGE = 1000
_CUSTOMER_FILTER_PAGE = 100  # a costly filter judges few events of a page, and the rest are read again
_SCAN_PAGE = 20_000
MAX_CUSTOMER_REWINDS = 20

# A customer has one turn in a round, however many of its subscriptions are rewinding.
_NEXT_IN_TURN = """
    SELECT DISTINCT ON (workspace, customer, CASE WHEN customer IS NULL THEN subscription END) * FROM (
        SELECT DISTINCT ON (subscription) id, subscription, workspace, customer, after_id, before_id, intake_offset,
               CASE WHEN rewind IS NULL THEN after_id ELSE scanned_id END AS scanned_id, after_seq, last_seq
        FROM pombo.rewinds LEFT JOIN pombo.rewind_cursors ON rewind = id, LATERAL (
            SELECT workspace, customer FROM pombo.queues q WHERE q.subscription = rewinds.subscription OFFSET 0) queue
        ORDER BY subscription, id) oldest
    ORDER BY workspace, customer, CASE WHEN customer IS NULL THEN subscription END, random()"""

_PENDING_OF_CUSTOMER = """
    SELECT count(*) FROM pombo.queues JOIN pombo.rewinds USING (subscription) WHERE workspace = $1 AND customer = $2"""

# An earlier release may have begun to scan.
_SKIP_SCAN = """
    INSERT INTO pombo.rewind_cursors AS c (rewind, scanned_id, after_seq, last_seq)
    SELECT r.id, NULL, 0, h.last_seq FROM pombo.rewinds r, pombo.heads h WHERE r.id = $1 AND h.workspace = $2 FOR KEY SHARE OF r
    ON CONFLICT (rewind) DO UPDATE SET scanned_id = NULL, after_seq = 0, last_seq = excluded.last_seq
    WHERE c.scanned_id IS NOT NULL"""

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
    """Raises `rate_limited` if the subscription's customer has too many rewinds pending."""
    since, until = span.bounds()
    async with db.transaction() as connection:
        made = await connection.fetchrow(
            """INSERT INTO pombo.rewinds (subscription, after_id, before_id)
               SELECT id, $3, $4 FROM pombo.subscriptions WHERE workspace = $1 AND id = $2 FOR KEY SHARE
               RETURNING (SELECT customer FROM pombo.queues WHERE subscription = $2)""",
            workspace,
            subscription,
            floor_at(since),
            floor_at(min(until, times.now() + timedelta(microseconds=1))),
        )
        if made is None:
            raise subscription_not_found()
        if customer := made[0]:
            await connection.execute(
                "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
                f"pombo.rewinds {workspace} {customer}",
            )
            if await connection.fetchval(_PENDING_OF_CUSTOMER, workspace, customer) > MAX_CUSTOMER_REWINDS:
                raise PomboError(
                    "rate_limited",
                    f"a customer may have {MAX_CUSTOMER_REWINDS} rewinds pending; wait for one to end",
                )


async def _all_stored(db: Database, consumer_offsets: ConsumerOffsets, rewind: Any) -> bool:
    """Whether every event accepted before the rewind was asked for is in the table."""
    offset = rewind["intake_offset"]
    if offset is None:
        if await db.value(
            """SELECT true FROM (SELECT workspace, id FROM pombo.outbox UNION ALL SELECT workspace, id FROM pombo.outbox_v2) waiting
               WHERE workspace = $1 AND id < $2 COLLATE "C" LIMIT 1""",
            rewind["workspace"],
            rewind["before_id"],
        ):
            return False
        offset = await consumer_offsets.intake_end(rewind["workspace"])
        await db.fetch("UPDATE pombo.rewinds SET intake_offset = $2 WHERE id = $1", rewind["id"], offset)
    return await consumer_offsets.intake_stored(rewind["workspace"]) >= int(offset)


async def _page(db: Database, rewind: Any, columns: str) -> tuple[list[Any], int]:
    """The next events, each after its sequence number, and the number up to which they are all there are."""
    to_seq = min(rewind["after_seq"] + _PAGE, rewind["last_seq"])
    rows = await db.fetch(
        f"""SELECT seq, {columns} FROM pombo.events_following($1, $2, ($3::bigint - $2::bigint)::integer)
            WHERE seq <= $3 ORDER BY seq""",
        rewind["workspace"],
        rewind["after_seq"],
        to_seq,
    )
    return [row for row in rows if rewind["after_id"] < row["id"] < rewind["before_id"]], to_seq


async def _customer_page(db: Database, rewind: Any, columns: str, most: int) -> tuple[list[Any], int]:
    rows = await db.fetch(
        f"""SELECT seq, {columns} FROM pombo.customer_events_after($1, $2, $3, $7, $5, $6)
            WHERE seq <= $4 ORDER BY seq LIMIT $7""",
        *(
            rewind[name]
            for name in ("workspace", "customer", "after_seq", "last_seq", "after_id", "before_id")
        ),
        most,
    )
    return rows, rows[-1]["seq"] if len(rows) == most else rewind["last_seq"]


async def _queue_page(db: Database, rewind: Any) -> None:
    workspace, subscription, customer = rewind["workspace"], rewind["subscription"], rewind["customer"]
    table = await rules.load_one(db, workspace, subscription)
    if table is None:
        return
    if customer:
        most = _CUSTOMER_FILTER_PAGE if table.has_filters else _PAGE
        rows, to_seq = await _customer_page(db, rewind, matching.columns(table), most)
        ask = partial(runner.verdicts_aside, workspace, customer)
    else:
        rows, to_seq = await _page(db, rewind, matching.columns(table))
        ask = partial(runner.first_verdicts, workspace)
    events = [Event(*row[1:]) for row in rows]
    verdicts: routing.Verdicts = {}
    if (judged := await matching.judge(table, events, verdicts, ask)) < len(events):
        to_seq = rows[judged]["seq"] - 1
    await db.fetch(
        "SELECT pombo.rewind_page($1, $2, $3, $4, $5, $6, $7, $8)",
        rewind["id"],
        subscription,
        rewind["after_seq"],
        to_seq,
        *matching.among(table, events[:judged], verdicts),
    )


async def _step(db: Database, consumer_offsets: ConsumerOffsets, rewind: Any) -> bool:
    if rewind["intake_offset"] != 0:
        if not await _all_stored(db, consumer_offsets, rewind):
            return False
        await db.fetch("UPDATE pombo.rewinds SET intake_offset = 0 WHERE id = $1", rewind["id"])
    if rewind["scanned_id"] is None:
        await _queue_page(db, rewind)
    elif rewind["customer"]:
        await db.fetch(_SKIP_SCAN, rewind["id"], rewind["workspace"])
    else:
        names = "id", "workspace", "scanned_id", "before_id"
        await db.fetch(_SCAN, *(rewind[name] for name in names), _SCAN_PAGE, rewind["after_seq"])
    return True


async def advance(db: Database, consumer_offsets: ConsumerOffsets) -> bool:
    """Scan or queue one page of some subscriptions' oldest rewinds. Returns whether any moved."""
    rewinds = await db.fetch(_NEXT_IN_TURN)
    return await run_round(
        (each["workspace"], partial(_step, db, consumer_offsets, each)) for each in rewinds
    )
