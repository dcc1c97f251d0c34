"""Dead letters."""

import msgspec

from pombo.errors import PomboError
from pombo.model import ids
from pombo.queue import dead_letters
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("dead")


class ReplayedEvent(msgspec.Struct):
    event_id: str
    subscriptions: list[str]


class Replayed(msgspec.Struct):
    replayed: int


@route("GET", WORKSPACE + "/dead", "dead.read", query=dead_letters.Query, answer=dead_letters.DeadPage)
async def list_dead_letters(call: Call) -> dead_letters.DeadPage:
    """List dead letters, newest first."""
    return await dead_letters.page(call.db, call.workspace, call.query)


@route(
    "POST",
    WORKSPACE + "/dead/replay",
    "dead.replay",
    status=202,
    body=dead_letters.Selection,
    answer=Replayed,
    errors="subscription_not_found",
)
async def replay_dead_letters(call: Call) -> Replayed:
    """Send all matching dead letters again."""
    return Replayed(
        await dead_letters.replay_all(call.db, call.workspace, await call.body(dead_letters.Selection))
    )


@route(
    "POST",
    WORKSPACE + "/dead/{event_id}/replay",
    "dead.replay",
    status=202,
    answer=ReplayedEvent,
    errors="dead_event_not_found",
)
async def replay_event(call: Call) -> ReplayedEvent:
    """Send an event again, to the subscriptions on which it died."""
    ulid = ids.ulid_of(call.path["event_id"])
    if ulid is None:
        raise PomboError("dead_event_not_found", "an event's id is evt_ and a ULID")
    return ReplayedEvent("evt_" + ulid, await dead_letters.replay_event(call.db, call.workspace, ulid))
