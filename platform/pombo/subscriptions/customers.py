"""A workspace's customers, who exist as the owners of subscriptions."""

from pombo.errors import subscription_not_found
from pombo.postgres.pool import Database


async def require_own(db: Database, workspace: str, customer: str, subscription: str) -> None:
    """Raises the same error for someone else's subscription as for none."""
    row = await db.row("SELECT workspace, customer FROM pombo.queues WHERE subscription = $1", subscription)
    if row is None or tuple(row) != (workspace, customer):
        raise subscription_not_found()
