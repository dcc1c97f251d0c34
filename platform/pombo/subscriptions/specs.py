"""What a subscription asks for, and the rules that it must meet."""

import re
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from pombo.errors import PomboError
from pombo.model import signing
from pombo.model import validation as bodies
from pombo.subscriptions.stored import ListedWebhook, Spec

_CODES = {"": "invalid_subscription", "delivery": "invalid_delivery"}
_FIXED_IN_DELIVERY = ("mode", "ordered", "secret")
_RESERVED_HEADER = re.compile(
    r"x-event-.*|webhook-(id|timestamp|signature)|content-(type|length|encoding)|host|connection|keep-alive"
    r"|transfer-encoding|te|trailer|upgrade|expect|proxy-.*"
)

MaxAttempts = Annotated[int, Meta(ge=1, le=100)]
LeaseSeconds = Annotated[int, Meta(ge=5, le=300)]
_Backoff = Annotated[float, Meta(ge=0.1, le=86_400)]
_HeaderName = Annotated[str, bodies.text(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}", "an HTTP header name")]
_HeaderValue = Annotated[
    str, bodies.text(bodies.PRINTABLE + "{0,4096}", "at most 4096 characters, without control characters")
]


class _Part(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class WebhookRetry(_Part):
    max_attempts: MaxAttempts = 5
    initial_seconds: _Backoff = 10
    max_seconds: _Backoff = 600


class InboxRetry(_Part):
    max_attempts: MaxAttempts | None = None


class NewWebhook(_Part, tag_field="mode", tag="webhook"):
    url: str
    ordered: bool = False
    timeout_seconds: Annotated[float, Meta(ge=1, le=30)] = 10
    max_in_flight: Annotated[int, Meta(ge=1, le=256)] = 32
    rate_per_second: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None
    retry: WebhookRetry = msgspec.field(default_factory=WebhookRetry)
    secret: str | None = None
    headers: Annotated[dict[_HeaderName, _HeaderValue], Meta(max_length=20)] = {}


class Pull(_Part, tag_field="mode", tag="pull"):
    ordered: bool = False
    lease_seconds: LeaseSeconds = 30
    retry: InboxRetry = msgspec.field(default_factory=InboxRetry)


class WebSocket(Pull, tag="websocket"):
    pass


class NewSpec(_Part, kw_only=True):
    """As sent, with secrets."""

    types: bodies.Selectors
    name: (
        Annotated[str, bodies.text(bodies.PRINTABLE + "{0,64}", "at most 64 printable characters")] | None
    ) = None
    filter: str | None = None
    delivery: NewWebhook | Pull | WebSocket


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


def _is_secret(text: str) -> bool:
    with suppress(ValueError):
        return text.startswith(signing.PREFIX) and 16 <= len(signing.standard_key(text)) <= 128
    return False


def parse(fields: dict[str, Any]) -> NewSpec:
    """Null counts as absent. The URL and the filter take time to check, and are left to the caller."""
    spec = bodies.convert(merge_patch({}, fields), NewSpec, _CODES)
    if isinstance(delivery := spec.delivery, NewWebhook):
        if delivery.secret is not None and not _is_secret(delivery.secret):
            raise PomboError("invalid_delivery", "secret must be whsec_ and the base64 of 16 to 128 bytes")
        names = [name.lower() for name in delivery.headers]
        if reserved := next(filter(_RESERVED_HEADER.fullmatch, names), None):
            raise PomboError("invalid_delivery", f"leave out the header {reserved}: Pombo or HTTP sets it")
        if len(set(names)) < len(names):
            raise PomboError("invalid_delivery", "two headers differ only in case: keep one")
    return spec


def patched(spec: Spec, headers: dict[str, str], patch: dict[str, Any]) -> NewSpec:
    """`headers` are the webhook's present ones, with their values."""
    fields = msgspec.to_builtins(spec)
    change = patch.get("delivery")
    change = change if isinstance(change, dict) else {}
    for name in _FIXED_IN_DELIVERY:
        if name in change and change[name] != fields["delivery"].get(name):
            raise PomboError(
                "invalid_delivery", f"delivery.{name} cannot change: create another subscription"
            )
    if isinstance(spec.delivery, ListedWebhook):
        named = (
            {name.lower() for name in change["headers"]} if isinstance(change.get("headers"), dict) else set()
        )
        fields["delivery"]["headers"] = {
            name: value for name, value in headers.items() if name.lower() not in named
        }
    return parse(merge_patch(fields, patch))


def listed(spec: NewSpec) -> Spec:
    fields = msgspec.to_builtins(spec)
    if isinstance(spec.delivery, NewWebhook):
        del fields["delivery"]["secret"]
        fields["delivery"]["headers"] = list(spec.delivery.headers)
    return msgspec.convert(fields, Spec)
