"""A provider's request as records of its topic, and such a record as the event that it stands for."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from pombo.errors import PoisonError, PomboError
from pombo.kafka import topics
from pombo.kafka.producer import Outgoing, Producer
from pombo.kafka.records import Record, decode_record, encode_record
from pombo.model import ids
from pombo.sources import providers
from pombo.sources.providers import values
from pombo.sources.providers.interface import InboundRequest, Pairing, Provider

_TOPIC_FAMILY = "provider."
_MAX_EVENTS_IN_BODY = 50_000
_MAX_REQUEST_ID = 128
# Leaves room for the keys, headers and wrapping of every later hop.
_MAX_CONTENT_BYTES = topics.MAX_RECORD_BYTES - 64 * 1024


class Content(NamedTuple):
    message_id: object
    chat_id: object
    direction: str
    json: bytes


class ProviderEvent(NamedTuple):
    provider: str
    identity: str | None
    digest: bytes  # the same for a resend
    type: str
    data: str  # JSON
    pairing: Pairing | None
    content: Content | None


def provider_of(topic: str) -> Provider:
    return providers.BY_NAME[topic.removeprefix(_TOPIC_FAMILY)]


def records_of(provider: Provider, headers: Mapping[str, str], body: bytes) -> list[Outgoing]:
    document = values.parse(body)
    events = provider.split(document)
    if len(events) > _MAX_EVENTS_IN_BODY:
        raise PomboError("payload_too_large", f"a body may hold at most {_MAX_EVENTS_IN_BODY} events")
    request_id = headers.get(provider.request_id_header or "", "")[:_MAX_REQUEST_ID] or None
    ulid = ids.mint(1)[0]
    records: list[Outgoing] = []
    for event in events:
        text = body if event is document else msgspec.json.encode(event)
        if len(text) > _MAX_CONTENT_BYTES:
            raise PomboError("payload_too_large", "an event of this body is too large once written as UTF-8")
        key = (provider.identify(event) or "").encode()
        records.append((key, encode_record(InboundRequest(ulid, request_id, text)), []))
    return records


async def accept(producer: Producer, provider: Provider, headers: Mapping[str, str], body: bytes) -> None:
    """Write an authentic body's events, keyed by channel so that each channel's stay in order.

    Raises `invalid_body`, `payload_too_large` and `UnavailableError`.
    """
    topic, records = _TOPIC_FAMILY + provider.name, records_of(provider, headers, body)
    if len(records) == 1:
        await producer.send(topic, *records[0])  # shares its batch with the requests beside it
    else:
        await producer.send_many(topic, records)


def _translate(provider: Provider, request: InboundRequest) -> ProviderEvent:
    event = values.parse(request.body)
    identity, translation = provider.identify(event), provider.translate(event, request)
    fields, content = translation.fields, None
    if message := translation.message:
        text = msgspec.json.encode(message.content)
        if len(text) > _MAX_CONTENT_BYTES:
            raise PoisonError("the message is too large for a Kafka record")
        content = Content(fields["message_id"], fields["chat_id"], message.direction, text)
    return ProviderEvent(
        provider.name,
        identity,
        values.digest((provider.name, identity, translation.key)),
        translation.type,
        msgspec.json.encode({"provider": provider.name, "identity": identity, **fields}).decode(),
        translation.pairing,
        content,
    )


def read(record: Record) -> ProviderEvent:
    """Raises `PoisonError`, and nothing else."""
    request = decode_record(record.value, InboundRequest)
    try:
        return _translate(provider_of(record.topic), request)
    except PoisonError:
        raise
    except Exception as error:
        # Translation is pure, so it would fail again. The error's own words could quote the record.
        raise PoisonError(f"the event cannot be translated ({type(error).__name__})") from None
