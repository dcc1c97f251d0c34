"""Which of some stored events one subscription wants now, for those that queue them outside the store."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from pombo.model.events import Event, envelope
from pombo.subscriptions import routing, rules


class Matches(NamedTuple):
    """The last arguments of the SQL functions that queue them."""

    ids: list[str] | None = None
    keys: list[str | None] | None = None
    dues: list[datetime | None] | None = None
    filter_error: str | None = None


def columns(table: rules.Table) -> str:
    """Those of an `Event`. Only a filter reads the data, and the rule that keeps a notice from its subject."""
    is_read = "true" if table.has_filters else f"source = '{routing.NOTICE_SOURCE}'"
    return f"""id, type, source, CASE WHEN {is_read} THEN convert_to(payload::text, 'UTF8') ELSE '' END, 0,
               idempotency_key, seat_id, ordering_key, deliver_at, customer"""


async def judge(
    table: rules.Table, events: Sequence[Event], verdicts: routing.Verdicts, ask: routing.Ask
) -> int:
    """See `routing.judge`."""
    envelope_of = partial(envelope, workspace=table.workspace, organization=table.organization)
    return await routing.judge(table, events, envelope_of, verdicts, ask)


def among(table: rules.Table, events: Sequence[Event], verdicts: routing.Verdicts) -> Matches:
    """`table` is from `rules.load_one`, and the events have been judged."""
    for route in routing.routes(table, events, verdicts):
        return Matches(route.ids, route.keys, route.dues, route.filter_error)
    return Matches()
