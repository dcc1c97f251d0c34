"""WebSocket subscriptions: each frame is a leased message, and the client answers with acks."""

import asyncio
import contextlib
import time
from typing import NoReturn

from fastapi import WebSocket, WebSocketDisconnect

from pombo.errors import PomboError, UnavailableError
from pombo.model import validation as bodies
from pombo.queue.messages import Handles
from pombo.runtime.tasks import beside
from pombo.subscriptions import stored
from pombo_api.auth import permissions as access
from pombo_api.consume.connections import Stream
from pombo_api.consume.pull import Inbox
from pombo_api.operations import SUBSCRIPTION, Call, Router
from pombo_api.services import Edge

route = Router("sockets")

SUBPROTOCOL = "inovacc.v1"
MAX_UNACKNOWLEDGED = 100
_MAX_WAITING_ACKS = 5000
_BEARER = "bearer."

_GOING_AWAY, _POLICY_VIOLATION, _TRY_AGAIN_LATER = 1001, 1008, 1013
# The second is uvicorn's, once it has closed the socket itself: for a frame too large, or a missed pong.
_CLOSED = (WebSocketDisconnect, RuntimeError)


class AckFrame(bodies.Strict):
    ack: list[str]


async def _find_inbox(call: Call) -> Inbox:
    inbox = await call.edge.inboxes.find(call.workspace, call.subscription, afresh=True)
    if not isinstance(inbox.delivery, stored.ListedWebSocket):
        raise PomboError("wrong_delivery_mode", "only a subscription of the mode websocket can be streamed")
    return inbox


def _upgrade_required() -> PomboError:
    return PomboError(
        "upgrade_required", f"open this route as a WebSocket, with the subprotocol {SUBPROTOCOL}"
    )


@route("GET", SUBSCRIPTION + "/stream", "subscription.consume", status=101, for_pages=True)
async def open_socket(call: Call) -> NoReturn:
    """A WebSocket with the subprotocol `inovacc.v1`: an envelope a frame, answered with `{"ack": ["evt_…"]}`."""
    await _find_inbox(call)
    raise _upgrade_required()


async def serve(edge: Edge, socket: WebSocket) -> None:
    call = Call(edge, route.operations[0], socket)
    offered: list[str] = socket.scope["subprotocols"]
    secrets = [name.removeprefix(_BEARER) for name in offered if name.startswith(_BEARER)]
    try:
        await call.admit(access.bearer_of(socket) or next(iter(secrets), ""))
        inbox = await _find_inbox(call)
        if offered and SUBPROTOCOL not in offered:
            raise _upgrade_required()
        edge.waiters.check_room(call.caller)
    except Exception as error:
        refusal = call.refuse(error)
        call.record(refusal.status_code)
        return await socket.send_denial_response(refusal)
    with edge.waiters.stream(call.caller, socket) as waiter:
        await socket.accept(SUBPROTOCOL if offered else None, [(b"x-request-id", call.request_id.encode())])
        call.record(101)
        return await _Session(edge, inbox, socket, waiter).run()


class _Session:
    def __init__(self, edge: Edge, inbox: Inbox, socket: WebSocket, waiter: Stream) -> None:
        self._edge, self._inbox, self._socket, self._waiter = edge, inbox, socket, waiter
        self._lease_ends: dict[str, float] = {}  # of the frames that are not acknowledged
        self._acks: asyncio.Queue[str] = asyncio.Queue(_MAX_WAITING_ACKS)
        self._verdict: PomboError | None = None

    async def run(self) -> None:
        async with beside(self._read(), self._acknowledge()):
            try:
                await self._send()
            except PomboError as error:
                self._verdict = error
            except _CLOSED:
                pass
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._acks.join(), 2)
        with contextlib.suppress(*_CLOSED):
            self._waiter.end()
            await self._waiter.send(self._socket.close(*self._farewell()))

    def _farewell(self) -> tuple[int, str]:
        if self._verdict:
            code = _TRY_AGAIN_LATER if isinstance(self._verdict, UnavailableError) else _POLICY_VIOLATION
            return code, str(self._verdict).encode()[:120].decode(errors="ignore")
        if self._waiter.caller.revoked:
            return _POLICY_VIOLATION, "invalid_credentials: the key was revoked"
        if self._waiter.caller.disabled:
            return _TRY_AGAIN_LATER, "events_disabled: the workspace is disabled"
        return _GOING_AWAY, "connect again"

    async def _send(self) -> None:
        while not self._waiter.ended:
            now = time.monotonic()
            self._lease_ends = {id: end for id, end in self._lease_ends.items() if end > now}
            room = MAX_UNACKNOWLEDGED - len(self._lease_ends)
            if room <= 0:
                await self._waiter.sleep(min(self._lease_ends.values()) - now)
                continue
            messages = await self._edge.inboxes.wait_for(self._inbox, room, None, self._waiter, 300)
            inbox = await self._edge.inboxes.find(self._inbox.workspace, self._inbox.subscription)
            for message in messages:
                self._lease_ends[message.id] = time.monotonic() + inbox.delivery.lease_seconds
                await self._waiter.send(self._socket.send_text(message.envelope.decode()))

    async def _read(self) -> None:
        try:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                fields = bodies.parse_object(frame.get("bytes") or (frame.get("text") or "").encode())
                event_ids = bodies.convert(fields, AckFrame, {"": "invalid_body"}).ack
                for id in Handles.of_ids(event_ids).ids:
                    await self._acks.put(id)
        except PomboError as error:
            self._verdict = error
        self._waiter.end()

    async def _acknowledge(self) -> None:
        """Acks that arrive during one call to the ledger share the next."""
        while True:
            ids = [await self._acks.get(), *(self._acks.get_nowait() for _ in range(self._acks.qsize()))]
            try:
                await self._edge.inboxes.ack(self._inbox, Handles(ids))
            except PomboError as error:
                self._verdict = error
                self._waiter.end()
            if len(self._lease_ends) >= MAX_UNACKNOWLEDGED:
                self._waiter.woken.set()
            for id in ids:
                self._lease_ends.pop(id, None)
                self._acks.task_done()
