"""Checking a receiver: a test request, and retries now."""

import time
from contextlib import closing

import msgspec

from pombo.accounts import workspaces
from pombo.catalog import listing
from pombo.errors import PomboError
from pombo.model import events, ids, validation
from pombo.publish.validation import NewEvent, validate
from pombo.queue import health
from pombo.queue.messages import Message
from pombo.subscriptions import registry, secrets
from pombo_api.auth import permissions
from pombo_api.http import wire
from pombo_api.operations import SUBSCRIPTION, Call, Router

route = Router("subscriptions")

_SOURCE = "pombo"
_DEFAULT_TYPE = "pombo.test"
_DEFAULT_DATA = msgspec.Raw(b'{"test":true}')


class Due(msgspec.Struct):
    due: int


class TestEvent(validation.Strict):
    """`data` needs the permission `event.publish`, or a customer's token. Its default is the type's first example."""

    type: str | None = None
    data: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)


class TestResult(msgspec.Struct):
    """`error` is null if the receiver answered with a 2xx, or the broker confirmed the message."""

    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


@route("POST", SUBSCRIPTION + "/retry", "subscription.write", status=202, answer=Due, for_customers=True)
async def retry(call: Call) -> Due:
    """Make each waiting retry, or the breaker's next probe, due now."""
    await registry.customer_of(
        call.db, call.workspace, call.subscription
    )  # which refuses another workspace's
    return Due(await health.retry_now(call.db, call.subscription))


async def _test_event(call: Call) -> events.Event:
    body = await wire.read_body(call.request)
    validation.parse_object(body)  # for its errors, and its bounds on what is slow to read
    try:
        wanted = msgspec.json.decode(validation.utf8(body).strip() or b"{}", type=TestEvent)
    except msgspec.DecodeError as error:
        raise PomboError("invalid_body", str(error)[:300]) from None
    # Signed data of the caller's choice is as good as a published event. A customer can read their secret anyway.
    if wanted.data and not call.customer:
        permissions.check_permission(call.caller, "event.publish")
    new = NewEvent(_DEFAULT_TYPE if wanted.type is None else wanted.type, wanted.data or _DEFAULT_DATA)
    try:
        event = validate(new, "advanced", ids.mint(1)[0], _SOURCE, time.time_ns() // 1000)
    except PomboError as error:
        raise PomboError("invalid_body", error.message) from None
    if not wanted.data and (example := await listing.first_example(call.db, call.workspace, event.type)):
        event.data = bytes(example)
    return event


@route(
    "POST",
    SUBSCRIPTION + "/test",
    "subscription.write",
    body=TestEvent,
    answer=TestResult,
    errors="wrong_delivery_mode signing_unavailable",
    for_customers=True,
    waits=True,
)
async def send_test(call: Call) -> TestResult:
    """Send one signed request, or one message, now, and answer with its outcome. Nothing is stored, retried or counted."""
    services, id = call.services, call.subscription
    customer = await registry.customer_of(call.db, call.workspace, id)
    event = await _test_event(call)
    event.customer = customer
    if (endpoint := await secrets.endpoint(call.db, services.cipher, id)) is None:
        raise PomboError(
            "wrong_delivery_mode",
            "only a subscription that Pombo pushes can be tested: to try this one, publish an event",
        )
    if call.token:
        permissions.check_customers_mode(endpoint.delivery.__struct_config__.tag)
    with services.trial_limits.admit(call.workspace, call.customer, id):
        envelope = events.envelope(
            event, call.workspace, await workspaces.organization_of(call.db, call.workspace)
        )
        with closing(services.destinations.open(endpoint)) as destination:
            [attempt] = await destination.send([Message(event.id, 1, 0, 0, envelope, event.type.encode())])
    return TestResult(attempt.status, attempt.error, attempt.duration_ms, attempt.response)
