"""A workspace's customers, who exist as the owners of subscriptions."""

import asyncio
from typing import Literal

import msgspec

from pombo.errors import PomboError, subscription_not_found
from pombo.model import pagination, validation
from pombo.postgres.pool import Database
from pombo.subscriptions import registry

MAX_REWINDS = 20


class CustomerQuery(validation.Strict):
    health: Literal["failing"] | None = None
    limit: pagination.Limit = 50
    cursor: validation.Customer | None = None


class Customer(msgspec.Struct):
    """`health` is `failing` if one of the subscriptions is, or was paused by its breaker."""

    customer: str
    subscriptions: int
    depth: int
    health: Literal["healthy", "failing"]


class CustomerPage(msgspec.Struct):
    customers: list[Customer]
    next_cursor: str | None


async def page(db: Database, workspace: str, query: CustomerQuery) -> CustomerPage:
    rows = await db.fetch(
        "SELECT name, subscriptions, pending, failing FROM pombo.customers_after($1, $2, $3, $4)",
        workspace,
        query.cursor or "",
        query.health == "failing",
        query.limit + 1,
    )
    shown = [
        Customer(name, subscriptions, depth, "failing" if failing else "healthy")
        for name, subscriptions, depth, failing in rows[: query.limit]
    ]
    return CustomerPage(shown, shown[-1].customer if len(rows) > query.limit else None)


async def require_own(db: Database, workspace: str, customer: str, subscription: str) -> None:
    """Raises the same error for someone else's subscription as for none."""
    if await registry.customer_of(db, workspace, subscription) != customer:
        raise subscription_not_found()


async def check_room_for_rewind(db: Database, workspace: str, customer: str) -> None:
    """Raises `rate_limited`. A rewind reads through everyone's events, and each waiting one slows their rounds."""
    waiting = await db.value(
        """SELECT count(*) FROM pombo.queues JOIN pombo.rewinds USING (subscription)
           WHERE workspace = $1 AND customer = $2""",
        workspace,
        customer,
    )
    if waiting >= MAX_REWINDS:
        raise PomboError(
            "rate_limited", f"a customer may have {MAX_REWINDS} rewinds under way: let them end first"
        )


async def _delete_if_there(db: Database, workspace: str, id: str) -> None:
    try:
        await registry.delete(db, workspace, id)
    except PomboError as error:
        if error.code != "subscription_not_found":
            raise


async def delete_subscriptions(db: Database, workspace: str, customer: str) -> None:
    """All at once, as each may have to outwait its attempts. After an `UnavailableError`, some may be left."""
    rows = await db.fetch(
        "SELECT subscription FROM pombo.queues WHERE workspace = $1 AND customer = $2", workspace, customer
    )
    await asyncio.gather(*(_delete_if_there(db, workspace, id) for (id,) in rows))
