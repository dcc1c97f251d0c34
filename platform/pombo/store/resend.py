"""Sending a few kept events to one subscription again."""

import time
from functools import partial
from typing import Annotated

import msgspec

from pombo.errors import BusyError, subscription_not_found
from pombo.model import validation
from pombo.model.events import Event
from pombo.model.ids import parse_event_id
from pombo.postgres.pool import Database
from pombo.store import matching
from pombo.subscriptions import routing, rules
from pombo.subscriptions.filters import runner

_JUDGE_SECONDS = 10


class Resend(validation.Strict):
    ids: Annotated[list[str], msgspec.Meta(min_length=1, max_length=100, description="Events' ids.")]


class Resent(msgspec.Struct):
    """Counts no event that is unknown, has expired, does not match the subscription, or is pending on it already."""

    queued: int


async def resend(db: Database, workspace: str, subscription: str, request: Resend) -> Resent:
    """Queues all or nothing, in the order in which the events were stored."""
    ulids = list(set(map(parse_event_id, request.ids)))
    table = await rules.load_one(db, workspace, subscription)
    if table is None or not (table.rules or table.customers):
        raise subscription_not_found()
    customer = next(iter(table.customers), None)
    rows = await db.fetch(
        f"""SELECT {matching.columns(table)} FROM pombo.events_with_ids($1, $2)
            WHERE $3::text IS NULL OR customer = $3 ORDER BY seq""",
        workspace,
        ulids,
        customer,
    )
    events = [Event(*row) for row in rows]
    verdicts: routing.Verdicts = {}
    ask, deadline = partial(runner.verdicts_for_call, workspace, customer), time.monotonic() + _JUDGE_SECONDS
    while await matching.judge(table, events, verdicts, ask) < len(events):
        if time.monotonic() > deadline:
            raise BusyError(
                "the subscription's filter takes too long over these events; send fewer ids at a time"
            )
    queued = await db.value(
        "SELECT pombo.resend($1, $2, $3, $4, $5)", subscription, *matching.among(table, events, verdicts)
    )
    if queued is None:
        raise subscription_not_found()
    return Resent(queued)
