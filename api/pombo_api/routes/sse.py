"""The account stream: a workspace's events as Server-Sent Events, opened with a ticket."""

import contextlib
import re
import time
from collections.abc import AsyncGenerator
from typing import NamedTuple

import msgspec
from fastapi import Response
from starlette.types import Receive, Scope, Send

from pombo.accounts import tickets
from pombo.accounts.cursors import Seal
from pombo.errors import PomboError, UnavailableError
from pombo.model import ids, validation
from pombo.runtime.tasks import background
from pombo.store import reader
from pombo_api.auth import permissions
from pombo_api.consume.connections import HeldConnection
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("account stream")

_KEEP_ALIVE_SECONDS = 15
_RETRY = b"retry: 1000\n"
_ANY_ORIGIN = {"access-control-allow-origin": "*"}
_HEADERS = {**_ANY_ORIGIN, "cache-control": "no-store", "x-accel-buffering": "no"}
_MEDIA_TYPE = "text/event-stream"
_POSITION = re.compile(r"pos_([0-9]{1,18})_(.+)")


class IssuedTicket(msgspec.Struct):
    ticket: str
    expires_at: validation.Time
    url: str


class StreamQuery(validation.Strict):
    ticket: str = ""
    last_event_id: str = ""


@route(
    "POST", WORKSPACE + "/tickets", "ticket.create", status=201, body=tickets.NewTicket, answer=IssuedTicket
)
async def create_ticket(call: Call) -> IssuedTicket:
    """Make a ticket for the account stream, to hand to a page."""
    ticket, expires_at = await tickets.create(
        call.db, call.caller.key.key_id, await call.body(tickets.NewTicket)
    )
    return IssuedTicket(
        ticket, expires_at, f"{call.base_url}accounts/{call.workspace}/events?ticket={ticket}"
    )


@route(
    "GET",
    "/accounts/{workspace}/events",
    "ticket",
    query=StreamQuery,
    errors="too_many_streams",
    media_type=_MEDIA_TYPE,
    headers=_ANY_ORIGIN,
)
async def open_account_stream(call: Call) -> Response:
    """Follow the workspace's events, from now or from just after `Last-Event-ID`."""
    try:
        if not call.query.ticket and (bearer := permissions.bearer_of(call.request)).startswith(
            tickets.PREFIX
        ):
            await call.services.keys.by_secret(bearer)
        if (ticket := await tickets.find(call.db, call.query.ticket)) is None:
            raise PomboError("invalid_credentials", "the ticket is unknown or has expired: ask for a new one")
        call.caller = await call.services.keys.by_hash(ticket.key_hash)
        if call.caller.key.workspace != call.workspace:
            raise PomboError("forbidden", "this ticket belongs to another workspace")
        permissions.check_enabled(call.caller)
        revisions = await reader.revisions(call.db, [call.workspace])
        stream = _Stream(call, ticket, await _start(call, ticket.customer), revisions.get(call.workspace, 0))
    except UnavailableError:
        # `EventSource` gives up for good on any other status.
        return Response(_RETRY + b"\n", headers=_HEADERS, media_type=_MEDIA_TYPE)
    call.services.connections.check_room(call.caller, ticket.customer)
    return Response(headers=_HEADERS, media_type=_MEDIA_TYPE) if call.request.method == "HEAD" else stream


async def _place_of_event(call: Call, ulid: str, customer: str | None) -> int | None:
    seq = await reader.position_of(call.db, call.workspace, ulid)
    if seq is None or customer is None:
        return seq
    found = await reader.read_after(call.db, call.workspace, seq - 1, 1)
    return seq if found and (found[0][1].customer == customer or found[0][1].erased) else None


async def _place_of_position(call: Call, last_id: str, present: int, seal: Seal | None) -> int | None:
    if seal:
        last_id = f"pos_{seal.open(last_id.removeprefix('pos_'))}_{call.workspace}"
    if not (match := _POSITION.fullmatch(last_id)) or match[2] != call.workspace:
        return None
    seq = int(match[1])
    # The event that follows the position must still be kept, or there would be a gap.
    following = await reader.read_after(call.db, call.workspace, seq, 1)
    kept = following and await reader.position_of(call.db, call.workspace, following[0][1].id) == seq + 1
    return seq if kept or seq == present else None


def _notice(name: str, last_id: str) -> bytes:
    """Always with an id and data. Some clients ignore an id without data, or forget it by the next message."""
    # The space after `data:` is optional. Without it, a script that looks for `data: ` passes over a position,
    # and one that splits every line at `: ` finds that in the JSON.
    data = f'data:{{"position": "{last_id}"}}' if name == "position" else "data: {}"
    return f"id: {last_id}\nevent: {name}\n{data}\n\n".encode()


class _Start(NamedTuple):
    present: int  # the workspace's last sequence number
    seq: int  # the stream goes on after this one
    last_id: str  # the same place, as the client knows it
    notice: str = "position"


async def _start(call: Call, customer: str | None) -> _Start:
    present = await reader.last_seq(call.db, call.workspace)
    seal = await call.services.cursors.seal_for(call.workspace, customer) if customer else None
    here = f"pos_{seal.close(str(present))}" if seal else f"pos_{present}_{call.workspace}"
    last_id = call.request.headers.get("last-event-id") or call.query.last_event_id
    if not last_id:
        return _Start(present, present, here)
    if ulid := ids.ulid_of(last_id):
        seq = await _place_of_event(call, ulid, customer)
    else:
        seq = await _place_of_position(call, last_id, present, seal)
    if seq is None:
        return _Start(present, present, here, "reset")
    return _Start(present, seq, last_id)


class _Stream(Response):
    def __init__(self, call: Call, ticket: tickets.Ticket, start: _Start, revision: int) -> None:
        self.status_code, self.media_type = 200, _MEDIA_TYPE
        self.init_headers(_HEADERS)
        self._call, self._ticket, self._start, self._revision = call, ticket, start, revision

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._call.services.connections.stream(
            self._call.caller, self._call.request, self._ticket.customer
        ) as stream:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async with (
                background(stream.end_on_disconnect(receive)),
                contextlib.aclosing(self._chunks(stream)) as chunks,
            ):
                async for chunk in chunks:
                    body = {"type": "http.response.body", "body": chunk, "more_body": bool(chunk)}
                    await stream.send(send(body))

    async def _chunks(self, held: HeldConnection) -> AsyncGenerator[bytes, None]:
        """Ends with an empty one."""
        present, seq, last_id, notice = self._start
        # Every `EventSource` asks for this type. A script that does not may take any data for an event.
        if notice == "position" and _MEDIA_TYPE not in self._call.request.headers.get("accept", ""):
            yield _RETRY + f"id: {last_id}\n\n".encode()
        else:
            yield _RETRY + _notice(notice, last_id)
        ticket, comment_at = self._ticket, time.monotonic() + _KEEP_ALIVE_SECONDS
        with (
            contextlib.suppress(UnavailableError),
            self._call.services.tails.follow(self._call.workspace, present, held, self._revision) as tail,
        ):
            while not held.ended:
                if (now := time.monotonic()) >= ticket.expires_at:
                    yield _notice("expired", last_id)
                    break
                if now >= comment_at:
                    comment_at = now + _KEEP_ALIVE_SECONDS
                    yield b": keep-alive\n\n"
                if entries := await tail.after(seq):
                    seq = entries[-1].seq
                    if shown := [entry for entry in entries if ticket.shows(entry.event)]:
                        last_id = "evt_" + shown[-1].event.id
                        yield b"".join([entry.text for entry in shown])
                else:
                    await held.sleep(min(comment_at, ticket.expires_at) - now)
        yield b""
