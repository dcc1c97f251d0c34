"""Why nothing is pushed under old settings once a pause, a patch or a delete has answered.

Postgres grants a worker leave to start attempts, as of the moment at which it asked. A grant lapses after
`START_SECONDS`, and a change that commits while deliveries are leased waits that long before it answers.
"""

import asyncio
import contextlib
import time
from typing import NamedTuple

from pombo.errors import UnavailableError
from pombo.postgres.pool import Database

START_SECONDS = 0.5
RENEWABLE_SECONDS = 2  # a lease that is answered later than this might not outlast its attempts


class Grant(NamedTuple):
    revision: int  # of the subscription
    asked_at: float  # monotonic

    @property
    def lapses_at(self) -> float:
        return self.asked_at + START_SECONDS


def may_start(grant: Grant, revision: int | None, now: float) -> bool:
    """The one test on every path to an attempt. `revision` is that of the settings which the attempt would use."""
    return grant.revision == revision and now < grant.lapses_at


async def renew(db: Database, subscription: str, grant: Grant) -> Grant:
    """For a lease that was answered late. It takes no lock, so a Postgres that is slow to lease still lets attempts go.

    Returns the same grant if the subscription has changed, or Postgres does not say.
    """
    with contextlib.suppress(UnavailableError):
        async with db.connection() as connection:
            asked_at = time.monotonic()
            sql = "SELECT pombo.may_lease(q, $2) FROM pombo.queues q WHERE subscription = $1"
            if await connection.fetchval(sql, subscription, grant.revision):
                return Grant(grant.revision, asked_at)
    return grant


async def renew_many(db: Database, subscriptions: list[str]) -> dict[str, Grant]:
    """The same for many. It leaves out those that may not be leased now, and all if Postgres does not say."""
    with contextlib.suppress(UnavailableError):
        async with db.connection() as connection:
            asked_at = time.monotonic()
            sql = """SELECT subscription, revision FROM pombo.queues q
                     WHERE subscription = ANY ($1) AND pombo.may_lease(q, NULL)"""
            return {
                id: Grant(revision, asked_at) for id, revision in await connection.fetch(sql, subscriptions)
            }
    return {}


async def outwait(db: Database, subscription: str) -> None:
    """After a change has committed: return when no grant from before it holds."""
    any_leased = """SELECT true FROM pombo.queues JOIN pombo.backlog USING (subscription)
                    WHERE subscription = $1 AND webhook AND state = 'leased'
                      AND due_at BETWEEN now() AND now() + interval '1 minute' LIMIT 1"""
    with contextlib.suppress(UnavailableError):  # the change is made, and must not be reported as failed
        if not await db.value(any_leased, subscription):
            return
    await asyncio.sleep(START_SECONDS)
