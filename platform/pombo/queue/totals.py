"""The figures of a workspace's customers' queues, which triggers keep summed. See `figures.sql`."""

from pombo.postgres.pool import Database

_FIGURES = (
    "depth",
    "scheduled",
    "completed",
    "attempts",
    "retries",
    "dlq_inflow",
    "dead_letters",
    "paused",
    "paused_by_breaker",
    "failing",
)
_SUMS = ", ".join(f"sum({name})::bigint AS {name}" for name in _FIGURES)

# A row for each workspace that has had a customer's subscription.
OF_WORKSPACES = f"""
    SELECT workspace, {_SUMS}, CASE WHEN sum(depth) > 0 THEN pombo.customers_oldest_seconds(workspace) ELSE 0 END AS age
    FROM pombo.customer_totals GROUP BY workspace"""

_FOLD = f"""
    WITH ended AS (
        DELETE FROM pombo.customer_totals WHERE backend NOT IN (SELECT pid FROM pg_stat_activity UNION SELECT 0) RETURNING *)
    INSERT INTO pombo.customer_totals AS t (workspace, backend, {", ".join(_FIGURES)})
    SELECT workspace, 0, {_SUMS} FROM ended GROUP BY workspace ORDER BY workspace
    ON CONFLICT (workspace, backend) DO UPDATE SET {", ".join(f"{name} = t.{name} + excluded.{name}" for name in _FIGURES)}"""


async def fold(db: Database) -> None:
    """Merge the rows of the backends that have ended. The sums stay as they are."""
    await db.fetch(_FOLD)
