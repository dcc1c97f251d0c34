"""The public name of `pombo.sources.providers.values`."""

from pombo.sources.providers.values import (
    at,
    digest,
    event_type,
    identifier,
    is_signed,
    message,
    message_fields,
    number,
    parse,
    time,
)

__all__ = [
    "at",
    "digest",
    "event_type",
    "identifier",
    "is_signed",
    "message",
    "message_fields",
    "number",
    "parse",
    "time",
]
