"""Summarizes the keys of days that have ended, so that a search by key or customer visits only the days that have it."""

from pombo.postgres.pool import Database

_MAX_DAYS = 500  # of one call
_MAX_EVENTS = 5_000_000  # of one workspace's day; a larger one is always visited
_TIMEOUT_SECONDS = 120

# A late event changes its day's `last_seq`, and the day is then summarized again.
_WANTED = f"""
    SELECT account_number, day FROM pombo.event_days d
    WHERE day < current_date AND last_seq - first_seq < {_MAX_EVENTS} AND NOT EXISTS (
        SELECT FROM pombo.event_key_days k
        WHERE (k.account_number, k.day, k.last_seq) = (d.account_number, d.day, d.last_seq))
    ORDER BY last_seq - first_seq LIMIT {_MAX_DAYS}"""


async def summarize(db: Database) -> bool:
    """Small days first. Searches are right without it, only slower. Returns whether more may wait."""
    wanted = await db.fetch(_WANTED, timeout_seconds=_TIMEOUT_SECONDS)
    for account, day in wanted:
        await db.fetch("SELECT pombo.summarize_keys($1, $2)", account, day, timeout_seconds=_TIMEOUT_SECONDS)
    return len(wanted) == _MAX_DAYS
