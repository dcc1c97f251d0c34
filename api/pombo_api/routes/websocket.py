"""WebSocket subscriptions: each frame is a leased message, and the client answers with acks."""

import asyncio
import contextlib
import time
from collections import deque
from functools import partial
from typing import NoReturn

from fastapi import WebSocket, WebSocketDisconnect

from pombo.errors import PomboError, UnavailableError
from pombo.model import validation
from pombo.queue.messages import Handles
from pombo.runtime.tasks import background
from pombo.subscriptions import registry, stored
from pombo_api.auth import permissions
from pombo_api.consume.connections import Stream
from pombo_api.consume.pull import Leases, PullConsumer
from pombo_api.operations import SUBSCRIPTION, Call, Router
from pombo_api.services import Services

route = Router("sockets")

SUBPROTOCOL = "inovacc.v1"
MAX_UNACKNOWLEDGED = 100
_MAX_WAITING_ACKS = 200  # frames
_BEARER = "bearer."

_GOING_AWAY, _POLICY_VIOLATION, _TRY_AGAIN_LATER = 1001, 1008, 1013
# The second is uvicorn's, once it has closed the socket itself: for a frame too large, or a missed pong.
_CLOSED = (WebSocketDisconnect, RuntimeError)


class AckFrame(validation.Strict):
    ack: list[str]


async def _find_consumer(call: Call) -> PullConsumer:
    if call.caller.key.kind == "publishable" and await registry.customer_of(
        call.db, call.workspace, call.subscription
    ):
        raise PomboError(
            "publishable_key_not_allowed", "a publishable key is public, and opens no customer's subscription"
        )
    consumer = await call.services.consumers.find(call.workspace, call.subscription, afresh=True)
    if not isinstance(consumer.delivery, stored.ListedWebSocket):
        raise PomboError("wrong_delivery_mode", "only a subscription of the mode websocket can be streamed")
    return consumer


def _upgrade_required() -> PomboError:
    return PomboError(
        "upgrade_required", f"open this route as a WebSocket, with the subprotocol {SUBPROTOCOL}"
    )


@route(
    "GET",
    SUBSCRIPTION + "/stream",
    "subscription.consume",
    status=101,
    for_pages=True,
    errors="publishable_key_not_allowed wrong_delivery_mode upgrade_required too_many_streams",
)
async def open_socket(call: Call) -> NoReturn:
    """A WebSocket with the subprotocol `inovacc.v1`: an envelope a frame, answered with `{"ack": ["evt_…"]}`."""
    await _find_consumer(call)
    raise _upgrade_required()


async def serve(services: Services, socket: WebSocket) -> None:
    call = Call(services, route.operations[0], socket)
    offered: list[str] = socket.scope["subprotocols"]
    secrets = [name.removeprefix(_BEARER) for name in offered if name.startswith(_BEARER)]
    try:
        await call.authorize(permissions.bearer_of(socket) or next(iter(secrets), ""))
        consumer = await _find_consumer(call)
        if offered and SUBPROTOCOL not in offered:
            raise _upgrade_required()
        services.connections.check_room(call.caller)
    except Exception as error:
        response = call.refuse(error)
        call.record(response.status_code)
        return await socket.send_denial_response(response)
    with services.connections.stream(call.caller, socket) as held:
        await socket.accept(SUBPROTOCOL if offered else None, [(b"x-request-id", call.request_id.encode())])
        call.record(101)
        return await _Session(services, consumer, socket, held).run()


class _Session:
    def __init__(self, services: Services, consumer: PullConsumer, socket: WebSocket, held: Stream) -> None:
        self._services, self._consumer, self._socket, self._held = services, consumer, socket, held
        self._lease_ends: dict[str, float] = {}  # of the frames that are not acknowledged
        self._acks: set[asyncio.Future[int]] = set()  # on their way to the ledger
        self._verdict: PomboError | None = None

    async def run(self) -> None:
        async with background(self._read()):
            try:
                await self._send()
            except PomboError as error:
                self._verdict = error
            except _CLOSED:
                pass
            if self._acks:
                await asyncio.wait(self._acks, timeout=2)
        with contextlib.suppress(*_CLOSED):
            self._held.end()
            await self._held.send(self._socket.close(*self._farewell()))

    def _farewell(self) -> tuple[int, str]:
        if self._verdict:
            code = _TRY_AGAIN_LATER if isinstance(self._verdict, UnavailableError) else _POLICY_VIOLATION
            return code, str(self._verdict).encode()[:120].decode(errors="ignore")
        if self._held.caller.revoked:
            return _POLICY_VIOLATION, "invalid_credentials: the key was revoked"
        if self._held.caller.disabled:
            return _TRY_AGAIN_LATER, "events_disabled: the workspace is disabled"
        return _GOING_AWAY, "connect again"

    async def _send(self) -> None:
        while not self._held.ended:
            now = time.monotonic()
            self._lease_ends = {id: end for id, end in self._lease_ends.items() if end > now}
            room = MAX_UNACKNOWLEDGED - len(self._lease_ends)
            if room <= 0:
                await self._held.sleep(min(self._lease_ends.values()) - now)
                continue
            await self._send_all(
                await self._services.consumers.wait_for(self._consumer, room, None, self._held, 300)
            )

    async def _send_all(self, leases: Leases) -> None:
        """Those that the socket's end leaves unsent use no attempt."""
        unsent = deque(leases.messages)
        try:
            while unsent and not self._held.ended:
                self._lease_ends[unsent[0].id] = time.monotonic() + leases.seconds
                await self._held.send(self._socket.send_text(unsent[0].for_consumer().decode()))
                unsent.popleft()
        finally:
            await self._services.consumers.release(self._consumer, list(unsent))

    async def _read(self) -> None:
        try:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                fields = validation.parse_object(frame.get("bytes") or (frame.get("text") or "").encode())
                event_ids = validation.convert(fields, AckFrame, {"": "invalid_body"}).ack
                await self._acknowledge(Handles.of_ids(event_ids))
        except PomboError as error:
            self._verdict = error
        self._held.end()

    async def _acknowledge(self, handles: Handles) -> None:
        """Does not wait for the ledger, so that the frames that arrive during one query share the next."""
        if len(self._acks) >= _MAX_WAITING_ACKS:
            await asyncio.wait(self._acks, return_when=asyncio.FIRST_COMPLETED)
        ack = self._services.consumers.ack(self._consumer, handles)
        self._acks.add(ack)
        ack.add_done_callback(partial(self._acknowledged, handles.ids))

    def _acknowledged(self, ids: list[str], ack: asyncio.Future[int]) -> None:
        self._acks.discard(ack)
        if len(self._lease_ends) >= MAX_UNACKNOWLEDGED:
            self._held.woken.set()
        for id in ids:
            self._lease_ends.pop(id, None)
        try:
            ack.result()
        except PomboError as error:
            self._verdict = error
        finally:
            if ack.exception():
                self._held.end()
