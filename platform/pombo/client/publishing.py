"""Publishing any number of events, in order, in calls that the API takes."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from pombo.client import jsontext
from pombo.client.connection import Connection
from pombo.client.records import Receipt, Rejected
from pombo.errors import PomboError

_MAX_EVENTS = 100
MAX_EVENT_BYTES = 50_000  # above every tier's limit, and a hundred of them fit in a body


class _Draft(NamedTuple):
    place: int
    text: bytes
    has_own_key: bool


def _encode(event: Mapping[str, Any], add_key: bool) -> bytes:
    """Rejects here whatever would make the API refuse the whole call."""
    if "source" in event or "tenant" in event:
        raise PomboError("unknown_field", "leave out source and tenant: they come from the key")
    try:
        members = {name: jsontext.text_of(value) for name, value in event.items()}
    except (ValueError, TypeError, RecursionError) as error:
        raise PomboError("invalid_event", f"the event cannot be sent as JSON: {error}") from None
    if add_key:
        members["idempotency_key"] = b'"%b"' % secrets.token_urlsafe(16).encode()
    text = jsontext.join(members)
    if len(text) > MAX_EVENT_BYTES:
        raise PomboError("payload_too_large", f"the event is {len(text)} bytes, more than any tier takes")
    return text


def _batches(
    events: Iterable[Mapping[str, Any]], add_keys: bool, rejected: list[Rejected]
) -> Iterator[list[_Draft]]:
    batch = []
    for place, event in enumerate(events):
        try:
            if not isinstance(event, Mapping):
                raise PomboError("invalid_event", "an event must be a mapping, with type and data")
            has_own_key = event.get("idempotency_key") not in (None, b"null")
            batch.append(_Draft(place, _encode(event, add_keys and not has_own_key), has_own_key))
        except PomboError as error:
            rejected.append(Rejected(place, error.code, error.message))
        if len(batch) == _MAX_EVENTS:
            yield batch
            batch = []
    if batch:
        yield batch


async def publish(connection: Connection, events: Iterable[Mapping[str, Any]], add_keys: bool) -> Receipt:
    whole = Receipt([], [])
    for batch in _batches(events, add_keys, whole.rejected):
        body = b'{"events":[%b]}' % b",".join([new.text for new in batch])
        keyed = add_keys or all(new.has_own_key for new in batch)
        try:
            answer = await connection.call("POST", "/events", body, repeatable=keyed)
        except PomboError as error:
            if whole.accepted:
                error.add_note(f"Events before index {batch[0].place} were already accepted or rejected.")
            raise
        receipt = msgspec.json.decode(answer, type=Receipt)
        for accepted in receipt.accepted:
            # A repeat of a key that was added here is this call's own retry.
            accepted.duplicate &= batch[accepted.index].has_own_key
            accepted.index = batch[accepted.index].place
        for rejected in receipt.rejected:
            rejected.index = batch[rejected.index].place
        whole.accepted += receipt.accepted
        whole.rejected += receipt.rejected
    whole.rejected.sort(key=lambda rejected: rejected.index)
    return whole
