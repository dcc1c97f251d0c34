"""Dead letters."""

import msgspec

from pombo.errors import PomboError
from pombo.model import ids, pagination, validation
from pombo.queue import dead_letters
from pombo_api.http import wire
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("dead")


class ReplayTarget(msgspec.Struct):
    """Without `subscription_id`, every subscription on which the event died."""

    subscription_id: dead_letters.SubscriptionId | None = None


class ReplayedEvent(msgspec.Struct):
    event_id: str
    subscriptions: list[str]
    warnings: list[validation.InputWarning] | msgspec.UnsetType = msgspec.UNSET


class Replayed(msgspec.Struct):
    replayed: int


class Discarded(msgspec.Struct):
    discarded: int


@route(
    "GET",
    WORKSPACE + "/dead",
    "dead.read",
    query=dead_letters.Query,
    answer=dead_letters.DeadPage,
    for_customers=True,
)
async def list_dead_letters(call: Call) -> dead_letters.DeadPage:
    """List dead letters, newest first."""
    query = call.query
    query.customer = call.customer_for(query.customer)
    if not call.customer:
        return await dead_letters.page(call.db, call.workspace, query)
    seal = await call.services.cursors.seal_for(call.workspace, call.customer)
    if query.cursor:
        query.cursor = seal.open(query.cursor)
        if query.cursor is None:
            raise PomboError("invalid_query", f"cursor must be {pagination.CURSOR_RULE}")
    page = await dead_letters.page(call.db, call.workspace, query)
    page.next_cursor = page.next_cursor and seal.close(page.next_cursor)
    return page


@route(
    "POST",
    WORKSPACE + "/dead/replay",
    "dead.replay",
    status=202,
    body=dead_letters.Selection,
    answer=Replayed,
    errors="subscription_not_found",
    for_customers=True,
)
async def replay_dead_letters(call: Call) -> Replayed:
    """Send all matching dead letters again."""
    selection = await call.body(dead_letters.Selection)
    selection.customer = call.customer_to_change(selection.customer)
    return Replayed(await dead_letters.replay_all(call.db, call.workspace, selection))


@route(
    "POST",
    WORKSPACE + "/dead/discard",
    "dead.replay",
    body=dead_letters.Discard,
    answer=Discarded,
    errors="subscription_not_found invalid_id",
    for_customers=True,
)
async def discard_dead_letters(call: Call) -> Discarded:
    """Delete all matching dead letters. Their events stay."""
    selection = await call.body(dead_letters.Discard)
    selection.customer = call.customer_to_change(selection.customer)
    return Discarded(await dead_letters.discard(call.db, call.workspace, selection))


async def _target(call: Call) -> tuple[ReplayTarget, bool]:
    """And whether the body says more. This route has always taken any body, so the rest of one is no error."""
    body = await wire.read_body(call.request)
    try:
        fields = validation.parse_object(body)
    except PomboError:
        return ReplayTarget(), True
    return validation.convert(fields, ReplayTarget, {"": "invalid_body"}), bool(
        fields.keys() - {"subscription_id"}
    )


@route(
    "POST",
    WORKSPACE + "/dead/{event_id}/replay",
    "dead.replay",
    status=202,
    body=ReplayTarget,
    answer=ReplayedEvent,
    errors="dead_event_not_found subscription_not_found",
    for_customers=True,
)
async def replay_event(call: Call) -> ReplayedEvent:
    """Send an event again, to the subscriptions on which it died, or to one of them."""
    ulid = ids.ulid_of(call.path["event_id"])
    if ulid is None:
        raise PomboError("dead_event_not_found", "an event's id is evt_ and a ULID")
    target, says_more = await _target(call)
    selection = dead_letters.Selection(subscription_id=target.subscription_id, customer=call.customer)
    replayed = ReplayedEvent(
        "evt_" + ulid, await dead_letters.replay_event(call.db, call.workspace, ulid, selection)
    )
    if says_more:
        message = (
            'all of the body but "subscription_id" was ignored: send a JSON object with only that, or no body'
        )
        replayed.warnings = [validation.InputWarning("body_ignored", message)]
    return replayed
