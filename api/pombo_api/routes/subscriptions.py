"""Creating and steering subscriptions."""

import contextlib
from typing import Annotated, Any

import msgspec

from pombo.catalog import listing
from pombo.destinations.kafka.spec import ListedKafka
from pombo.destinations.spec import Pushed
from pombo.errors import UnavailableError
from pombo.kafka.tenant_topics import outbound_name
from pombo.model import times, validation
from pombo.store import rewinds
from pombo.subscriptions import customers, registry, secrets, specs, stored
from pombo.subscriptions.registry import Subscription
from pombo.subscriptions.repeats import Repeats
from pombo_api.auth import permissions
from pombo_api.operations import SUBSCRIPTION, WORKSPACE, Call, Router

route = Router("subscriptions")

_SPEC_ERRORS = (
    "invalid_subscription invalid_delivery invalid_url url_not_https url_has_credentials url_port_not_allowed "
    "url_destination_blocked signing_unavailable too_many_topics"
)


class SubscriptionQuery(validation.Strict):
    customer: validation.Customer | None = None


class SubscriptionList(msgspec.Struct):
    subscriptions: list[Subscription]


class Rotation(validation.Strict):
    overlap_seconds: Annotated[int, msgspec.Meta(ge=0, le=30 * 86_400)] = 86_400


class NewSecret(msgspec.Struct):
    subscription_id: str
    signing_secret: str


def _shown(call: Call, subscription: Subscription) -> Subscription:
    if isinstance(delivery := subscription.delivery, ListedKafka) and not delivery.brokers:
        subscription.topic = outbound_name(call.services.settings, call.workspace, delivery.topic)
    return subscription


async def _with_type_warnings(call: Call, subscription: Subscription) -> Subscription:
    with contextlib.suppress(UnavailableError):  # the change is made, and its answer may hold a secret
        more = await listing.unmatched(call.db, call.workspace, subscription.types, bool(call.customer))
        subscription.add_warnings(*more)
    return subscription


@route(
    "POST",
    WORKSPACE + "/subscriptions",
    "subscription.write",
    status=201,
    body=specs.NewSpec,
    answer=Subscription,
    errors=_SPEC_ERRORS + " too_many_subscriptions idempotency_key_reused",
    for_customers=True,
)
async def create_subscription(call: Call) -> Subscription:
    """Subscribe to the events published from now on. A webhook's signing secret is shown only here."""
    services, settings, fields, token = call.services, call.services.settings, await call.fields(), call.token
    if token:
        fields["customer"] = call.customer_to_change(fields.get("customer"))
        if isinstance(delivery := fields.get("delivery"), dict):
            permissions.check_customers_mode(delivery.get("mode"))
    repeats = None
    if key := call.request.headers.get("idempotency-key"):
        repeats = Repeats(services.cipher, token.hash.hex() if token else call.caller.key.key_id, key, fields)
    limit = settings.max_customer_subscriptions if fields.get("customer") else settings.max_subscriptions
    created = await registry.create(
        call.db,
        services.cipher,
        services.destinations,
        call.workspace,
        fields,
        limit,
        repeats,
        token.hash if token else None,
    )
    return await _with_type_warnings(call, _shown(call, created))


@route(
    "GET",
    WORKSPACE + "/subscriptions",
    "subscription.read",
    query=SubscriptionQuery,
    answer=SubscriptionList,
    for_customers=True,
)
async def list_subscriptions(call: Call) -> SubscriptionList:
    """List the workspace's own subscriptions, or one customer's, oldest first."""
    found = await registry.list_all(call.db, call.workspace, call.customer_for(call.query.customer))
    return SubscriptionList([_shown(call, each) for each in found])


@route("GET", SUBSCRIPTION, "subscription.read", answer=Subscription, for_customers=True)
async def get_subscription(call: Call) -> Subscription:
    """A subscription, with its depth."""
    return _shown(call, await registry.get(call.db, call.workspace, call.subscription))


@route(
    "PATCH",
    SUBSCRIPTION,
    "subscription.write",
    body=dict[str, Any],
    answer=Subscription,
    errors=_SPEC_ERRORS,
    for_customers=True,
)
async def patch_subscription(call: Call) -> Subscription:
    """Change `name`, `types`, `filter` or `delivery` with a JSON Merge Patch."""
    change = await call.fields()
    if call.token and "delivery" in change:
        _, spec = await registry.revised_spec(call.db, call.workspace, call.subscription)
        if isinstance(spec.delivery, Pushed):
            permissions.check_customers_mode(stored.mode_of(spec))
    patched = await registry.patch(
        call.db,
        call.services.cipher,
        call.services.destinations,
        call.workspace,
        call.subscription,
        change,
    )
    patched = _shown(call, patched)
    return await _with_type_warnings(call, patched) if "types" in change else patched


@route("DELETE", SUBSCRIPTION, "subscription.write", status=204, for_customers=True)
async def delete_subscription(call: Call) -> None:
    """Delete a subscription, with its pending deliveries and dead letters."""
    await registry.delete(call.db, call.workspace, call.subscription)


@route(
    "POST",
    SUBSCRIPTION + "/rotate-secret",
    "subscription.write",
    body=Rotation,
    answer=NewSecret,
    errors="wrong_delivery_mode secret_not_managed signing_unavailable",
    for_customers=True,
)
async def rotate_secret(call: Call) -> NewSecret:
    """Make a new signing secret. During the overlap, requests are signed with both."""
    overlap_seconds = (await call.body(Rotation)).overlap_seconds
    id = call.subscription
    return NewSecret(
        id, await secrets.rotate_secret(call.db, call.services.cipher, call.workspace, id, overlap_seconds)
    )


@route("POST", SUBSCRIPTION + "/pause", "subscription.write", answer=Subscription, for_customers=True)
async def pause(call: Call) -> Subscription:
    """Start no attempt or lease. Events keep queueing."""
    return _shown(call, await registry.set_paused(call.db, call.workspace, call.subscription, True))


@route("POST", SUBSCRIPTION + "/resume", "subscription.write", answer=Subscription, for_customers=True)
async def resume(call: Call) -> Subscription:
    """Go on after a pause."""
    return _shown(call, await registry.set_paused(call.db, call.workspace, call.subscription, False))


@route(
    "POST",
    SUBSCRIPTION + "/rewind",
    "subscription.write",
    status=202,
    body=rewinds.Range,
    answer=Subscription,
    for_customers=True,
)
async def rewind(call: Call) -> Subscription:
    """Queue again every kept event of a range of time that matches now."""
    span = await call.body(rewinds.Range)
    if call.customer:
        await customers.check_room_for_rewind(call.db, call.workspace, call.customer)
    await rewinds.request(call.db, call.workspace, call.subscription, span)
    subscription: Subscription = await get_subscription(call)
    if span.bounds()[0] > times.now():
        message = "since is in the future, so no event is queued again: check the time and its zone"
        subscription.add_warnings(validation.InputWarning("rewind_in_future", message))
    return subscription
