"""Creating and steering subscriptions."""

from typing import Annotated, Any

import msgspec

from pombo.model import validation
from pombo.store import rewinds
from pombo.subscriptions import registry, secrets, specs
from pombo.subscriptions.registry import Subscription
from pombo_api.operations import SUBSCRIPTION, WORKSPACE, Call, Router

route = Router("subscriptions")

_SPEC_ERRORS = (
    "invalid_subscription invalid_delivery invalid_url url_not_https url_has_credentials url_port_not_allowed "
    "url_destination_blocked signing_unavailable"
)


class SubscriptionList(msgspec.Struct):
    subscriptions: list[Subscription]


class Rotation(validation.Strict):
    overlap_seconds: Annotated[int, msgspec.Meta(ge=0, le=30 * 86_400)] = 86_400


class NewSecret(msgspec.Struct):
    subscription_id: str
    signing_secret: str


@route(
    "POST",
    WORKSPACE + "/subscriptions",
    "subscription.write",
    status=201,
    body=specs.NewSpec,
    answer=Subscription,
    errors=_SPEC_ERRORS + " too_many_subscriptions",
)
async def create_subscription(call: Call) -> Subscription:
    """Subscribe to the events published from now on. A webhook's signing secret is shown only here."""
    services, settings, fields = call.services, call.services.settings, await call.fields()
    limit = settings.max_customer_subscriptions if fields.get("customer") else settings.max_subscriptions
    return await registry.create(
        call.db, services.cipher, services.destinations, call.workspace, fields, limit
    )


@route("GET", WORKSPACE + "/subscriptions", "subscription.read", answer=SubscriptionList)
async def list_subscriptions(call: Call) -> SubscriptionList:
    """List subscriptions, oldest first."""
    return SubscriptionList(await registry.list_all(call.db, call.workspace))


@route("GET", SUBSCRIPTION, "subscription.read", answer=Subscription)
async def get_subscription(call: Call) -> Subscription:
    """A subscription, with its depth."""
    return await registry.get(call.db, call.workspace, call.subscription)


@route(
    "PATCH", SUBSCRIPTION, "subscription.write", body=dict[str, Any], answer=Subscription, errors=_SPEC_ERRORS
)
async def patch_subscription(call: Call) -> Subscription:
    """Change `name`, `types`, `filter` or `delivery` with a JSON Merge Patch."""
    return await registry.patch(
        call.db,
        call.services.cipher,
        call.services.destinations,
        call.workspace,
        call.subscription,
        await call.fields(),
    )


@route("DELETE", SUBSCRIPTION, "subscription.write", status=204)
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
)
async def rotate_secret(call: Call) -> NewSecret:
    """Make a new signing secret. During the overlap, requests are signed with both."""
    overlap_seconds = (await call.body(Rotation)).overlap_seconds
    id = call.subscription
    return NewSecret(
        id, await secrets.rotate_secret(call.db, call.services.cipher, call.workspace, id, overlap_seconds)
    )


@route("POST", SUBSCRIPTION + "/pause", "subscription.write", answer=Subscription)
async def pause(call: Call) -> Subscription:
    """Start no attempt or lease. Events keep queueing."""
    return await registry.set_paused(call.db, call.workspace, call.subscription, True)


@route("POST", SUBSCRIPTION + "/resume", "subscription.write", answer=Subscription)
async def resume(call: Call) -> Subscription:
    """Go on after a pause."""
    return await registry.set_paused(call.db, call.workspace, call.subscription, False)


@route(
    "POST",
    SUBSCRIPTION + "/rewind",
    "subscription.write",
    status=202,
    body=rewinds.Range,
    answer=Subscription,
)
async def rewind(call: Call) -> Subscription:
    """Queue again every kept event of a range of time that matches now."""
    await rewinds.request(call.db, call.workspace, call.subscription, await call.body(rewinds.Range))
    return await registry.get(call.db, call.workspace, call.subscription)
