"""Holding events to their workspace's declared types, at the ways in that can reject."""

import asyncio
import time
from collections.abc import Sequence

from pombo.catalog import checking
from pombo.catalog.cache import Catalog
from pombo.catalog.checking import NOT_CHECKED, Finding
from pombo.errors import BusyError, UnavailableError
from pombo.model.events import Event
from pombo.postgres.pool import Database

_CHECK_SECONDS = 2  # of a call's 4
_DAY_SECONDS = 86_400
_UNREAD = Finding(
    NOT_CHECKED, "the workspace's types could not be read from Postgres, so this was not checked", False
)

_TAKEN = """
    SELECT key FROM pombo.idempotency_keys
    WHERE account_number = (SELECT number FROM pombo.workspaces WHERE id = $1) AND key = ANY ($2)
      AND claimed_at >= now() - (SELECT idempotency_window FROM pombo.policy)
    UNION ALL
    SELECT its_key FROM pombo.erased_claims($1, (SELECT number FROM pombo.workspaces WHERE id = $1), $2)"""


async def screen(
    catalog: Catalog, db: Database, workspace: str, events: Sequence[Event]
) -> dict[int, Finding]:
    """What is wrong, by the events' positions, however long that takes. Raises `UnavailableError`."""
    await catalog.keep_fresh()
    if (rules := await catalog.rules_of(workspace)) is None:
        return {}
    findings = await checking.check(workspace, rules, events, time.monotonic() + _DAY_SECONDS)
    return await _settle(db, workspace, events, findings)


async def screen_call(
    catalog: Catalog, db: Database, workspace: str, events: Sequence[Event], deadline: float
) -> dict[int, Finding]:
    """The same by a monotonic `deadline`. Events that have no idempotency key never depend on Postgres."""
    try:
        if (rules := await catalog.rules_of(workspace)) is None:
            return {}
    except UnavailableError:
        return dict.fromkeys(range(len(events)), _UNREAD)
    if not (findings := await checking.check(workspace, rules, events, time.monotonic() + _CHECK_SECONDS)):
        return findings
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await _settle(db, workspace, events, findings)
    except TimeoutError:
        raise UnavailableError("Postgres did not answer in time; try again") from None


async def _settle(
    db: Database, workspace: str, events: Sequence[Event], findings: dict[int, Finding]
) -> dict[int, Finding]:
    """A repeat is never rejected: its sender would take an event that was accepted for one that was not."""
    rejected = {position for position, finding in findings.items() if finding.rejects}
    if keys := {events[position].idempotency_key for position in rejected} - {None}:
        taken = {row["key"] for row in await db.fetch(_TAKEN, workspace, list(keys))}
        for position, event in enumerate(events):
            if position not in rejected:
                taken.add(event.idempotency_key or "")
            elif event.idempotency_key in taken:
                rejected.remove(position)
                findings[position] = findings[position]._replace(rejects=False)
    if any(findings[position].code == NOT_CHECKED for position in rejected):
        raise BusyError(
            "these events could not be checked against their schemas in time; try again with fewer"
        )
    if rejected:
        checking.VIOLATIONS.labels(workspace, "rejected").inc(len(rejected))
    return findings
