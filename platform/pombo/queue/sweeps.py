"""Finding the work that no wake-up told of.

The workspaces' own queues are few, and a sweep reads them all. Customers' may be very many, and an index of those with
work would make every delivery dearer. So each sweep also reads the next page of all queues, and starts again at the end.
"""

from functools import partial
from typing import Any, NamedTuple

from pombo.postgres.pool import Database
from pombo.queue import ledger
from pombo.runtime.rounds import run_round

PAGE = 4000


class Due(NamedTuple):
    workspace: str
    subscription: str
    revision: int
    seconds: float  # from now


class Pages:
    """One loop's place among the customers' queues."""

    def __init__(self) -> None:
        self._after = ""

    @property
    def is_at_start(self) -> bool:
        return not self._after

    async def next(self, db: Database, sql: str, *args: object) -> list[Any]:
        """Run a query on the next page, which lies after the id `$1` and ends with the id `$2`."""
        last = await db.value(
            "SELECT subscription FROM pombo.queues WHERE subscription > $1 ORDER BY subscription OFFSET $2 LIMIT 1",
            self._after,
            PAGE - 1,
        )
        rows = await db.fetch(sql, self._after, last or "~", *args)
        self._after = last or ""
        return rows

    async def next_if_pending(self, db: Database, sql: str, *args: object) -> list[Any]:
        """The same, for a query that finds only queues with deliveries. It reads no page while no customer has any."""
        if await db.value("SELECT sum(depth + scheduled) > 0 FROM pombo.customer_totals"):
            return await self.next(db, sql, *args)
        self._after = ""
        return []


_IN_PAGE = "q.subscription > $1 AND q.subscription <= $2 AND q.customer IS NOT NULL"

_NOTE_OLDEST = f"""
    INSERT INTO pombo.oldest_customer_queues AS known (workspace, subscription)
    SELECT workspace, subscription FROM (
        SELECT DISTINCT ON (workspace) workspace, subscription, {ledger.OLDEST_PENDING_AGE} AS age
        FROM pombo.queues q WHERE {_IN_PAGE} AND depth > 0 ORDER BY workspace, age DESC) oldest
    WHERE age > pombo.oldest_pending_seconds(
        (SELECT subscription FROM pombo.oldest_customer_queues o WHERE o.workspace = oldest.workspace))
    ON CONFLICT (workspace) DO UPDATE SET subscription = excluded.subscription"""


async def promote_overdue(db: Database, pages: Pages | None = None) -> bool:
    """Act on the due times of the workspaces' own queues; or, given `pages`, of the next page of customers'.

    Returns whether there were any.
    """

    async def promote(subscription: str) -> bool:
        await ledger.promote_due(db, subscription)
        return True

    overdue = "SELECT workspace, subscription FROM pombo.queues q WHERE next_due_at <= now() AND "
    rows = await (pages.next(db, overdue + _IN_PAGE) if pages else db.fetch(overdue + "customer IS NULL"))
    return await run_round((workspace, partial(promote, subscription)) for workspace, subscription in rows)


async def note_oldest(db: Database, pages: Pages) -> None:
    """Note which of its customers' queues has a workspace's oldest pending delivery, if the next page has that."""
    await pages.next_if_pending(db, _NOTE_OLDEST)


async def ready_to_push(db: Database) -> dict[str, int]:
    """The workspaces' own pushed subscriptions that have something to send now, each with its revision."""
    rows = await db.fetch(
        """SELECT subscription, revision FROM pombo.queues q JOIN pombo.workspaces w ON w.id = q.workspace
           WHERE customer IS NULL AND webhook AND depth > 0 AND NOT paused AND NOT disabled AND pombo.rests_until(q) IS NULL
             AND subscription NOT IN (SELECT subscription FROM pombo.filter_holds)
             AND (SELECT true FROM pombo.backlog b WHERE b.subscription = q.subscription AND state = 'ready'
                  ORDER BY live DESC, position DESC LIMIT 1)"""
    )
    return {row["subscription"]: row["revision"] for row in rows}


async def customers_due(db: Database, pages: Pages, within_seconds: float) -> list[Due]:
    """The pushed subscriptions of the next page that may have something to send now, or that soon."""
    rows = await pages.next_if_pending(
        db,
        f"""SELECT * FROM (
                SELECT workspace, subscription, revision,
                       CASE WHEN pombo.may_have_work(q) THEN 0 ELSE pombo.seconds_until_due(q) END AS seconds
                FROM pombo.queues q WHERE {_IN_PAGE} AND webhook AND depth + scheduled > 0) due
            WHERE seconds < $3""",
        within_seconds,
    )
    return [Due(*row) for row in rows]
