"""A workspace's figures, from counters that are written with the changes that they count."""

import msgspec

from pombo.postgres.pool import Database
from pombo.queue import totals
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


_COUNTS = "completed, attempts, retries, dlq_inflow"
_OF_QUEUES = f"SELECT {_COUNTS}, depth, scheduled, {OLDEST_PENDING_AGE} AS age FROM pombo.queues q WHERE workspace = $1"
_SUMS = ", ".join(
    f"coalesce(sum({name}), 0) AS {name}" for name in (*_COUNTS.split(", "), "depth", "scheduled")
)

# `heads` has the counts of deleted subscriptions.
_OF_WORKSPACE = f"""
    SELECT (SELECT last_seq FROM pombo.heads WHERE workspace = $1) AS published, {_SUMS}, max(age) AS age
    FROM ({_OF_QUEUES} AND customer IS NULL
          UNION ALL SELECT {_COUNTS}, depth, scheduled, age FROM ({totals.OF_WORKSPACES}) t WHERE workspace = $1
          UNION ALL SELECT {_COUNTS}, 0, 0, 0 FROM pombo.heads WHERE workspace = $1) parts"""

_OF_CUSTOMER = f"""
    SELECT coalesce((SELECT published FROM pombo.customer_heads WHERE workspace = $1 AND customer = $2), 0) AS published,
           {_SUMS}, coalesce(max(age), 0) AS age
    FROM ({_OF_QUEUES} AND customer = $2) parts"""


async def read(
    db: Database, workspace: str, intake_lag_seconds: float | None, customer: str | None = None
) -> Stats:
    """A customer's figures are those of its events, and of the subscriptions that it has now."""
    row = await (db.row(_OF_CUSTOMER, workspace, customer) if customer else db.row(_OF_WORKSPACE, workspace))
    return Stats(
        **{
            name: int(row[name])
            for name in ("published", "completed", "depth", "retries", "dlq_inflow", "scheduled")
        },
        oldest_pending_age_seconds=round(row["age"], 3),
        retry_rate=float(row["retries"] / row["attempts"]) if row["attempts"] else 0,
        intake_lag_seconds=intake_lag_seconds,
    )
