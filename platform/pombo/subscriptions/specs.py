"""What a subscription asks for, and the rules that it must meet."""

from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta

from pombo.destinations.breaker import MIN_ATTEMPTS, NewBreaker
from pombo.destinations.registry import AnyNew
from pombo.destinations.retry import MaxAttempts
from pombo.destinations.spec import Credentials, NewPushed, Pushed
from pombo.errors import PomboError
from pombo.model import validation
from pombo.model.validation import Part
from pombo.subscriptions import stored
from pombo.subscriptions.stored import Spec

_CODES = {"": "invalid_subscription", "delivery": "invalid_delivery"}
_FIXED_IN_DELIVERY = ("mode", "ordered", "secret")

LeaseSeconds = Annotated[int, Meta(ge=5, le=300)]


class InboxRetry(Part):
    max_attempts: MaxAttempts | None = None


class Pull(Part, tag_field="mode", tag="pull"):
    ordered: bool = False
    lease_seconds: LeaseSeconds = 30
    retry: InboxRetry = msgspec.field(default_factory=InboxRetry)


class WebSocket(Pull, tag="websocket"):
    pass


class NewSpec(Part, kw_only=True):
    """As sent, with secrets."""

    types: validation.Selectors
    name: (
        Annotated[str, validation.text(validation.PRINTABLE + "{0,64}", "at most 64 printable characters")]
        | None
    ) = None
    filter: str | None = None
    customer: validation.Customer | None = None
    delivery: AnyNew | Pull | WebSocket


MODES = [each.__struct_config__.tag for each in get_args(NewSpec.__annotations__["delivery"])]


def merge_patch(target: Any, patch: Any, depth: int = 4) -> Any:
    """RFC 7396, down to the depth that a subscription has."""
    if not isinstance(patch, dict) or depth == 0:
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value, depth - 1)
    return merged


def parse(fields: dict[str, Any]) -> NewSpec:
    """Null counts as absent. The URL and the filter take time to check, and are left to the caller."""
    spec = validation.convert(merge_patch({}, fields), NewSpec, _CODES)
    if isinstance(spec.delivery, NewPushed):
        spec.delivery.check_rules()
    return spec


def parse_new(fields: dict[str, Any]) -> NewSpec:
    """With the defaults that only a new subscription gets."""
    spec = parse(fields)
    delivery = spec.delivery
    if isinstance(delivery, NewPushed) and spec.customer and delivery.breaker is None:
        delivery.breaker = delivery.retry.max_attempts >= MIN_ATTEMPTS and NewBreaker()
    return spec


def patched(spec: Spec, credentials: Credentials, patch: dict[str, Any]) -> NewSpec:
    if isinstance(spec.delivery, stored.UnknownDelivery):
        raise stored.needs_newer_release()
    fields = msgspec.to_builtins(spec)
    if "customer" in patch and patch["customer"] != fields.get("customer"):
        raise PomboError("invalid_subscription", "customer cannot change: create another subscription")
    change = patch.get("delivery")
    change = change if isinstance(change, dict) else {}
    for name in _FIXED_IN_DELIVERY:
        if name in change and change[name] != fields["delivery"].get(name):
            raise PomboError(
                "invalid_delivery", f"delivery.{name} cannot change: create another subscription"
            )
    if isinstance(spec.delivery, Pushed):
        # Text that is sent back as it is listed changes nothing, even if the listing leaves credentials out of it.
        shown = {name: value for name, value in fields["delivery"].items() if isinstance(value, str)}
        if repeated := [name for name in shown if change.get(name) == shown[name]]:
            patch = patch | {"delivery": {name: change[name] for name in change if name not in repeated}}
        fields["delivery"] = spec.delivery.sent_fields(credentials, change)
    fields = merge_patch(fields, patch)
    if spec.customer and "breaker" not in change and _has_too_few_attempts(change):
        fields["delivery"].pop(
            "breaker", None
        )  # a customer has it by default, and may never have heard of it
    return parse(fields)


def _has_too_few_attempts(delivery: dict[str, Any]) -> bool:
    retry = delivery.get("retry")
    return isinstance(retry, dict) and retry.get("max_attempts") in range(MIN_ATTEMPTS)


def listed(spec: NewSpec) -> Spec:
    fields = msgspec.to_builtins(spec)
    if spec.customer is None:
        del fields["customer"]
    if isinstance(spec.delivery, NewPushed):
        fields["delivery"] = spec.delivery.listed_fields()
    return msgspec.convert(fields, Spec)
