"""A workspace's figures, from counters that are written with the changes that they count."""

import msgspec

from pombo.postgres.pool import Database
from pombo.queue.ledger import OLDEST_PENDING_AGE


class Stats(msgspec.Struct):
    published: int
    completed: int
    depth: int
    oldest_pending_age_seconds: float
    retries: int
    retry_rate: float
    dlq_inflow: int
    scheduled: int
    intake_lag_seconds: float | None


async def read(db: Database, workspace: str, intake_lag_seconds: float | None) -> Stats:
    row = await db.row(
        f"""SELECT last_seq AS published,
                   h.completed + coalesce(sum(q.completed), 0) AS completed,
                   h.attempts + coalesce(sum(q.attempts), 0) AS attempts,
                   h.retries + coalesce(sum(q.retries), 0) AS retries,
                   h.dlq_inflow + coalesce(sum(q.dlq_inflow), 0) AS dlq_inflow,
                   coalesce(sum(q.depth), 0) AS depth, coalesce(sum(q.scheduled), 0) AS scheduled,
                   max({OLDEST_PENDING_AGE}) AS age
            FROM pombo.heads h LEFT JOIN pombo.queues q USING (workspace) WHERE workspace = $1 GROUP BY h.workspace""",
        workspace,
    )
    return Stats(
        **{
            name: int(row[name])
            for name in ("published", "completed", "depth", "retries", "dlq_inflow", "scheduled")
        },
        oldest_pending_age_seconds=round(row["age"], 3),
        retry_rate=float(row["retries"] / row["attempts"]) if row["attempts"] else 0,
        intake_lag_seconds=intake_lag_seconds,
    )
