"""A receiver's health as users see it, and trying again now. `health.sql` keeps it."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from pombo.model import validation
from pombo.model.times import format_time
from pombo.postgres.pool import Database

FAILURES_IN_A_ROW = 3  # make a subscription failing

# These are for a query that has `queues` as `q`.
IS_FAILING = f"q.failures >= {FAILURES_IN_A_ROW}"
IS_IN_TROUBLE = (
    f"({IS_FAILING} OR q.paused_reason IS NOT NULL)"  # or paused by its breaker; an index has these
)
# Null unless the breaker is open. No delivery is tried before then.
PROBE_AT = "CASE WHEN pombo.breaker_is_open(q) THEN greatest(q.probe_at, now()) END"
COLUMNS = f"""q.webhook AS is_pushed, {IS_FAILING} AS is_failing, q.health_since, q.last_error, q.last_success_at,
              CASE WHEN q.paused THEN coalesce(q.paused_reason, 'user') END AS paused_reason,
              CASE WHEN q.webhook AND q.depth > 0 AND NOT q.paused
                   THEN coalesce({PROBE_AT}, pombo.next_retry_at(q)) END AS next_attempt_at"""


class Health(msgspec.Struct):
    """Failing from the third failure in a row until a success. `next_attempt_at` is of the next retry or probe."""

    state: Literal["healthy", "failing"]
    since: validation.Time
    last_error: str | None
    last_success_at: validation.Time | None
    next_attempt_at: validation.Time | None


def of(row: Any, since: datetime) -> Health | msgspec.UnsetType:
    """From `COLUMNS`. `since` is for a state that has never changed."""
    if not row["is_pushed"]:
        return msgspec.UNSET
    return Health(
        "failing" if row["is_failing"] else "healthy",
        format_time(row["health_since"] or since),
        row["last_error"],
        row["last_success_at"] and format_time(row["last_success_at"]),
        row["next_attempt_at"] and format_time(row["next_attempt_at"]),
    )


async def retry_now(db: Database, subscription: str) -> int:
    """Make each waiting retry due now; or the probe, while the breaker is open. Returns how many that is.

    It passes through the backlog once, in batches, so that deliveries go on meanwhile.
    """
    due, after = 0, None
    while True:
        count, after = await db.row(
            "SELECT due, last_id FROM pombo.end_backoffs($1, $2)", subscription, after
        )
        due += count
        if after is None:
            break
    probes: int | None = await db.value("SELECT pombo.probe_now($1)", subscription)
    return due if probes is None else probes
