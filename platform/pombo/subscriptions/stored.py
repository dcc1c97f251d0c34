"""A subscription as it is stored and listed: without its secrets, and perhaps written by another release.

So these types have no limits and allow unknown fields. Defaults are left out of the stored text, which makes them
part of its format: they never change.

It is stored as two texts: `spec`, with the fields that the first release knows, and its extensions, with the others.
"""

import contextlib
from collections.abc import Iterator
from functools import reduce
from typing import Any

import msgspec

from pombo.destinations.registry import AnyListed
from pombo.errors import MisconfiguredError

# For a query that has `subscriptions` as `s`.
EXTENSIONS = "(SELECT fields FROM pombo.subscription_extensions WHERE subscription = s.id) AS extensions"

_EXTENSION_PATHS = (("customer",), ("delivery", "batch"), ("delivery", "breaker"))


class AttemptLimit(msgspec.Struct, kw_only=True):
    max_attempts: int | None = None


class ListedPull(msgspec.Struct, kw_only=True, tag_field="mode", tag="pull"):
    ordered: bool = False
    lease_seconds: int = 30
    retry: AttemptLimit = msgspec.field(default_factory=AttemptLimit)


class ListedWebSocket(ListedPull, tag="websocket"):
    pass


class Spec(msgspec.Struct, kw_only=True):
    types: list[str]
    name: str | None = None
    filter: str | None = None
    customer: str | msgspec.UnsetType = msgspec.UNSET
    delivery: AnyListed | ListedPull | ListedWebSocket


class UnknownDelivery(msgspec.Struct):
    """Of a mode that only a newer release delivers. This one still queues its events, and lists it."""

    mode: str
    ordered: bool = False


class _NewerSpec(Spec, kw_only=True):
    delivery: UnknownDelivery  # type: ignore[assignment]


def _merged(fields: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    for name, value in more.items():
        both = isinstance(value, dict) and isinstance(fields.get(name), dict)
        fields[name] = _merged(fields[name], value) if both else value
    return fields


def _whole(text: str, extensions: str | None) -> dict[str, Any]:
    return _merged(msgspec.json.decode(text), msgspec.json.decode(extensions or "{}"))


def decode(text: str, extensions: str | None = None) -> Spec:
    """Raises `MisconfiguredError`: whatever is wrong with a stored subscription, it is no event's fault.

    Routing needs none of the extensions: it reads the customer from `queues`.
    """
    if extensions:
        text = msgspec.json.encode(_whole(text, extensions)).decode()
    for shape in (Spec, _NewerSpec):
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.json.decode(text, type=shape)
    raise needs_newer_release()


def needs_newer_release() -> MisconfiguredError:
    return MisconfiguredError("a subscription was stored by a newer Pombo: upgrade this process")


def _without_defaults(part: msgspec.Struct) -> dict[str, Any]:
    config = part.__struct_config__
    fields: dict[str, Any] = {config.tag_field: config.tag} if config.tag_field else {}
    for field in msgspec.structs.fields(part):
        value = getattr(part, field.name)
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        if value != default:
            fields[field.name] = _without_defaults(value) if isinstance(value, msgspec.Struct) else value
    return fields


def _with_unknown(fields: dict[str, Any], earlier: dict[str, Any], known: msgspec.Struct) -> dict[str, Any]:
    for name, value in earlier.items():
        if name not in known.__struct_fields__:
            fields.setdefault(name, value)
        elif isinstance(part := getattr(known, name), msgspec.Struct) and (
            merged := _with_unknown(fields.get(name, {}), value, part)
        ):
            fields[name] = merged
    return fields


def _unknown_paths(fields: dict[str, Any], known: msgspec.Struct) -> Iterator[tuple[str, ...]]:
    for name, value in fields.items():
        if name not in known.__struct_fields__:
            yield (name,)
        elif isinstance(part := getattr(known, name), msgspec.Struct):
            yield from ((name, *path) for path in _unknown_paths(value, part))


def encode(spec: Spec, replaces: str = "{}", extensions: str | None = None) -> tuple[str, str | None]:
    """The two texts. The fields of the earlier ones that this release does not know are kept, where they were."""
    fields = _with_unknown(_without_defaults(spec), _whole(replaces, extensions), spec)
    earlier = _unknown_paths(msgspec.json.decode(extensions or "{}"), spec)
    moved: dict[str, Any] = {}
    for *parents, name in (*_EXTENSION_PATHS, *earlier):
        holder = reduce(lambda part, parent: part.get(parent, {}), parents, fields)
        if name in holder:
            reduce(lambda part, parent: part.setdefault(parent, {}), parents, moved)[name] = holder.pop(name)
    return msgspec.json.encode(fields).decode(), msgspec.json.encode(moved).decode() if moved else None


def mode_of(spec: Spec) -> str:
    if isinstance(spec, _NewerSpec):
        return spec.delivery.mode
    return str(spec.delivery.__struct_config__.tag)
