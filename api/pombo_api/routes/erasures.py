"""Erasing a person's events."""

from pombo.erasure import requests
from pombo.erasure.requests import Erasure, NewErasure
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("erasures")


@route(
    "POST",
    WORKSPACE + "/erasures",
    "event.erase",
    status=202,
    body=NewErasure,
    answer=Erasure,
    errors="invalid_id",
)
async def create_erasure(call: Call) -> Erasure:
    """Erase these events, or all of a seat or a customer that have been accepted so far. It cannot be undone."""
    return await requests.create(call.db, call.services.settings, call.workspace, await call.body(NewErasure))


@route("GET", WORKSPACE + "/erasures/{erasure_id}", "event.erase", answer=Erasure, errors="erasure_not_found")
async def get_erasure(call: Call) -> Erasure:
    """How far an erasure is."""
    return await requests.get(call.db, call.workspace, call.path["erasure_id"])
