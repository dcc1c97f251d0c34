"""Pull: lease messages, then ack, nack, extend or release them."""

from typing import Annotated

import msgspec
from fastapi import Response
from msgspec import Meta

from pombo.model import validation
from pombo.model.events import Envelope
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.runtime import http
from pombo.runtime.tasks import background
from pombo.subscriptions.specs import LeaseSeconds
from pombo_api.consume.pull import Leases
from pombo_api.operations import SUBSCRIPTION, Call, Router

route = Router("pull")

_Names = Annotated[list[str], Meta(min_length=1, max_length=1000)]
_MAX_REASON_BYTES = 1024
_LIMITS = dict.fromkeys(("max", "lease_seconds", "wait_seconds", "delay_seconds"), "invalid_limit")
_ERRORS = "wrong_delivery_mode invalid_id"  # of the calls that name messages


class Ack(validation.Strict):
    """Either `ids` or `receipts`."""

    ids: _Names | None = None
    receipts: _Names | None = None

    def __post_init__(self) -> None:
        if (self.ids is None) == (self.receipts is None):
            raise ValueError("send either ids or receipts")

    def handles(self) -> Handles:
        return Handles.of_ids(self.ids) if self.ids else Handles.of_receipts(self.receipts or ())


class PullRequest(validation.Strict):
    """`ack` is applied first, before any wait."""

    max: Annotated[int, Meta(ge=1, le=100)] = 10
    lease_seconds: LeaseSeconds | None = None
    wait_seconds: Annotated[float, Meta(ge=0, le=20)] = 0
    ack: Ack | None = None


class Nack(Ack):
    delay_seconds: Annotated[float, Meta(ge=0, le=30 * 86_400)] = 0
    reason: Annotated[str, Meta(description="Up to 1 KiB, shown as the attempt's `response`.")] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reason and len(self.reason.encode()) > _MAX_REASON_BYTES:
            raise ValueError(f"reason may have at most {_MAX_REASON_BYTES} bytes")


class Extend(Ack):
    lease_seconds: LeaseSeconds | None = None


class PulledMessage(Envelope, kw_only=True):
    delivery_count: int
    receipt: str
    traceparent: (
        Annotated[str, Meta(description="That of its publish call, if it had one.")] | msgspec.UnsetType
    ) = msgspec.UNSET


class Pulled(msgspec.Struct):
    """With any messages come the length of their leases, and the subscription's limit of attempts.

    `acked` is there if the pull had an `ack`.
    """

    messages: list[PulledMessage]
    lease_seconds: int | msgspec.UnsetType = msgspec.UNSET
    max_attempts: int | msgspec.UnsetType | None = msgspec.UNSET
    acked: int | msgspec.UnsetType = msgspec.UNSET


class Acked(msgspec.Struct):
    acked: int


class Nacked(msgspec.Struct):
    nacked: int


class Extended(msgspec.Struct):
    extended: int


class Released(msgspec.Struct):
    released: int


def _pulled(leases: Leases, acked: int | None) -> bytes:
    """`Pulled`, spliced from the stored bytes."""
    end = b"}" if acked is None else b',"acked":%d}' % acked
    if not leases.messages:
        return b'{"messages":[]' + end
    spliced = b",".join(
        [
            b'%b,"delivery_count":%d,"receipt":"%b"}'
            % (
                (each.for_consumer() if each.traceparent else each.envelope)[:-1],
                each.count,
                each.receipt.encode(),
            )
            for each in leases.messages
        ]
    )
    limit = msgspec.json.encode(leases.max_attempts)
    return b'{"messages":[%b],"lease_seconds":%d,"max_attempts":%b%b' % (spliced, leases.seconds, limit, end)


@route(
    "POST",
    SUBSCRIPTION + "/pull",
    "subscription.consume",
    body=PullRequest,
    answer=Pulled,
    errors=_ERRORS + " invalid_limit",
    for_customers=True,
    waits=True,
)
async def pull(call: Call) -> Response:
    """Lease the oldest available messages, waiting for one if asked to. It can first acknowledge others."""
    consumers = call.services.consumers
    consumer = await consumers.find(call.workspace, call.subscription)
    wanted = await call.body(PullRequest, **_LIMITS)
    leases = await consumers.lease(
        consumer, wanted.max, wanted.lease_seconds, wanted.ack.handles() if wanted.ack else None
    )
    acked = leases.acked if wanted.ack else None
    # A handler outlives its client, and messages that nobody receives must not use an attempt.
    if not leases.messages and wanted.wait_seconds:
        with call.services.connections.poll(call.caller, call.token) as held:
            async with background(held.end_on_disconnect(call.request.receive)):
                leases = await consumers.wait_for(
                    consumer, wanted.max, wanted.lease_seconds, held, wanted.wait_seconds
                )
    if leases.messages and http.transport_of(call.request.scope).is_closing():
        await consumers.release(consumer, leases.messages)
    return Response(_pulled(leases, acked), media_type="application/json")


@route(
    "POST",
    SUBSCRIPTION + "/ack",
    "subscription.consume",
    body=Ack,
    answer=Acked,
    errors=_ERRORS,
    for_customers=True,
)
async def ack(call: Call) -> Acked:
    """Finish messages that were handed out, also after their lease."""
    consumer = await call.services.consumers.find(call.workspace, call.subscription)
    return Acked(await call.services.consumers.ack(consumer, (await call.body(Ack)).handles()))


@route(
    "POST",
    SUBSCRIPTION + "/nack",
    "subscription.consume",
    body=Nack,
    answer=Nacked,
    errors=_ERRORS + " invalid_limit",
    for_customers=True,
)
async def nack(call: Call) -> Nacked:
    """End leases, and make the messages available after a delay."""
    consumer = await call.services.consumers.find(call.workspace, call.subscription)
    wanted = await call.body(Nack, **_LIMITS)
    reason = wanted.reason and wanted.reason.replace("\0", "\ufffd")  # which Postgres cannot store
    return Nacked(
        await ledger.nack(
            call.db, consumer.subscription, wanted.handles(), wanted.delay_seconds, reason=reason
        )
    )


@route(
    "POST",
    SUBSCRIPTION + "/extend",
    "subscription.consume",
    body=Extend,
    answer=Extended,
    errors=_ERRORS + " invalid_limit",
    for_customers=True,
)
async def extend(call: Call) -> Extended:
    """Move the end of leases to `lease_seconds` from now."""
    consumer = await call.services.consumers.find(call.workspace, call.subscription, afresh=True)
    wanted = await call.body(Extend, **_LIMITS)
    seconds = wanted.lease_seconds or consumer.delivery.lease_seconds
    return Extended(await ledger.extend(call.db, consumer.subscription, wanted.handles(), seconds))


@route(
    "POST",
    SUBSCRIPTION + "/release",
    "subscription.consume",
    body=Ack,
    answer=Released,
    errors=_ERRORS,
    for_customers=True,
)
async def release(call: Call) -> Released:
    """End the leases of messages that were not tried. They keep their place, and no attempt is counted."""
    consumer = await call.services.consumers.find(call.workspace, call.subscription)
    return Released(await ledger.release(call.db, consumer.subscription, (await call.body(Ack)).handles()))
