"""Publishing, and what has been published."""

import contextlib
import time
from functools import partial

from pombo import stats
from pombo.accounts import activity
from pombo.errors import PomboError, UnavailableError
from pombo.model import ids, pagination, validation
from pombo.publish.publisher import PublishResult
from pombo.publish.validation import PublishRequest
from pombo.runtime import tracing
from pombo.store import history, search
from pombo_api.http import wire
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("events")


@route("POST", WORKSPACE + "/events", "event.publish", status=202, body=PublishRequest, answer=PublishResult)
async def publish(call: Call) -> PublishResult:
    """Publish 1 to 100 events. The answer comes once Kafka holds them."""
    traceparent = wire.traceparent(call.request)
    if not (traceparent and (spans := tracing.spans)):
        return await _accept(call, traceparent)
    record = partial(spans.record, "accept", traceparent, call.workspace, time.time())
    request: dict[str, str | int] = {"pombo.request_id": call.request_id}
    try:
        result = await _accept(call, traceparent)
    except Exception as error:
        record(request, error.code if isinstance(error, PomboError) else "internal_error")
        raise
    record(request | {"pombo.events": len(result.accepted), "pombo.rejected": len(result.rejected)})
    return result


async def _accept(call: Call, traceparent: str | None) -> PublishResult:
    body = await wire.read_body(call.request)
    limit = call.caller.events_per_second
    spend = (
        partial(call.services.event_budgets.spend, call.workspace, limit, time.monotonic()) if limit else None
    )
    return await call.services.publisher.publish(
        call.workspace, call.caller.key.application or "", body, spend, traceparent
    )


@route(
    "GET",
    WORKSPACE + "/events",
    "event.read",
    query=search.EventQuery,
    answer=search.EventPage,
    for_customers=True,
)
async def list_events(call: Call) -> search.EventPage:
    """List or search events, newest first."""
    call.query.customer = call.customer_for(call.query.customer)
    return await search.events(call.db, call.workspace, call.query, call.customer)


@route(
    "GET",
    WORKSPACE + "/events/{event_id}",
    "event.read",
    answer=history.EventHistory,
    errors="event_not_found",
    for_customers=True,
)
async def get_event(call: Call) -> history.EventHistory:
    """An event, with each of its deliveries and their attempts."""
    ulid = ids.ulid_of(call.path["event_id"])
    if ulid is None:
        raise PomboError("event_not_found", "an event's id is evt_ and a ULID")
    return await history.event(
        call.db, call.workspace, ulid, call.services.settings.log_retention_days, call.customer
    )


class StatsQuery(validation.Strict):
    customer: validation.Customer | None = None


@route("GET", WORKSPACE + "/stats", "stats.read", query=StatsQuery, answer=stats.Stats, for_customers=True)
async def get_stats(call: Call) -> stats.Stats:
    """The counters, depth and lag of the workspace, or of one customer."""
    lag_seconds = None
    with contextlib.suppress(UnavailableError):
        lag_seconds = (await call.services.consumer_offsets.intake_lags())(call.workspace)
    return await stats.read(call.db, call.workspace, lag_seconds, call.customer_for(call.query.customer))


@route("GET", WORKSPACE + "/usage", "stats.read", query=pagination.Span, answer=history.Usage)
async def get_usage(call: Call) -> history.Usage:
    """Completed deliveries, by UTC day."""
    return await history.usage(call.db, call.workspace, call.query)


@route(
    "GET",
    WORKSPACE + "/activity",
    "activity.read",
    query=activity.ActivityQuery,
    answer=activity.ActivityPage,
)
async def list_activity(call: Call) -> activity.ActivityPage:
    """List the calls of the workspace's keys, newest first."""
    await call.services.activity.flush()
    return await activity.page(call.db, call.workspace, call.query, call.services.settings.log_retention_days)
