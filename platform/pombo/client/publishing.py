"""Publishing any number of events, in order, in calls that the API takes."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from . import jsontext
from .connection import Connection, log
from .errors import PomboError
from .records import Accepted, Receipt, Rejected

MAX_EVENTS = 100
MAX_EVENT_BYTES = 50_000  # above every tier's limit, and a hundred of them fit in a body


class Draft(NamedTuple):
    """An event as it will be sent, which a later change to its data does not reach."""

    text: bytes
    has_own_key: bool


def draft(event: Mapping[str, Any]) -> Draft:
    """Raises `PomboError` for whatever would make the API refuse the whole call."""
    if not isinstance(event, Mapping):
        raise PomboError("invalid_event", "an event must be a mapping, with type and data")
    if "source" in event or "tenant" in event:
        raise PomboError("unknown_field", "leave out source and tenant: they come from the key")
    fields = dict(event)
    if not (has_own_key := fields.get("idempotency_key") not in (None, b"null")):
        fields.pop("idempotency_key", None)
    try:
        text = jsontext.object_of(fields)
    except (ValueError, TypeError, RecursionError) as error:
        raise PomboError("invalid_event", f"the event cannot be sent as JSON: {error}") from None
    if len(text) > MAX_EVENT_BYTES:
        raise PomboError("payload_too_large", f"the event is {len(text)} bytes, more than any tier takes")
    return Draft(text, has_own_key)


def with_keys(drafts: Iterable[Draft]) -> list[Draft]:
    """Gives a key to each that has none. The keys share a random start, and so a page of the server's index."""
    start = secrets.token_urlsafe(16).encode()
    return [
        each
        if each.has_own_key or each.text == b"{}"
        else Draft(b'%b,"idempotency_key":"%b%02d"}' % (each.text[:-1], start, number), False)
        for number, each in enumerate(drafts)
    ]


async def send(
    connection: Connection,
    drafts: Sequence[Draft],
    keys_added: bool,
    *,
    patient: bool = False,
    traceparent: str | None = None,
) -> Receipt:
    """One call, with its retries."""
    body = b'{"events":[%b]}' % b",".join([each.text for each in drafts])
    keyed = keys_added or all(each.has_own_key for each in drafts)
    answer = await connection.call(
        "POST", "/events", body, repeatable=keyed, patient=patient, traceparent=traceparent
    )
    receipt = msgspec.json.decode(answer, type=Receipt)
    for accepted in receipt.accepted:
        # A repeat of a key that was added here is this call's own retry.
        accepted.duplicate &= drafts[accepted.index].has_own_key
    return receipt


def log_warnings(accepted: Accepted) -> None:
    for warning in accepted.warnings:
        log.warning("%s was accepted with %s: %r", accepted.event_id, warning.code, warning.message)


def _batches(events: Iterable[Mapping[str, Any]], rejected: list[Rejected]) -> Iterator[dict[int, Draft]]:
    """By each event's place among all."""
    batch = {}
    for place, event in enumerate(events):
        try:
            batch[place] = draft(event)
        except PomboError as error:
            rejected.append(Rejected(place, error.code, error.message))
        if len(batch) == MAX_EVENTS:
            yield batch
            batch = {}
    if batch:
        yield batch


async def publish(
    connection: Connection, events: Iterable[Mapping[str, Any]], add_keys: bool, traceparent: str | None
) -> Receipt:
    whole = Receipt([], [])
    for batch in _batches(events, whole.rejected):
        places, drafts = list(batch), list(batch.values())
        try:
            receipt = await send(
                connection, with_keys(drafts) if add_keys else drafts, add_keys, traceparent=traceparent
            )
        except PomboError as error:
            if whole.accepted:
                error.add_note(f"Events before index {places[0]} were already accepted or rejected.")
            raise
        for accepted in receipt.accepted:
            accepted.index = places[accepted.index]
        for rejected in receipt.rejected:
            rejected.index = places[rejected.index]
        whole.accepted += receipt.accepted
        whole.rejected += receipt.rejected
    whole.rejected.sort(key=lambda rejected: rejected.index)
    return whole
