"""A provider's request as records of its topic, and such a record as the event that it stands for."""

import pickle
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from pombo.errors import PoisonError, PomboError
from pombo.kafka import topics
from pombo.kafka.producer import Outgoing, Producer
from pombo.kafka.records import Record, decode_record, encode_record
from pombo.model import ids
from pombo.sources import offload, providers
from pombo.sources.providers import values
from pombo.sources.providers.interface import MAX_EVENTS_IN_BODY, InboundRequest, Pairing, Provider

_TOPIC_FAMILY = "provider."
_MAX_REQUEST_ID = 128
# Leaves room for the keys, headers and wrapping of every later hop.
_MAX_CONTENT_BYTES = topics.MAX_RECORD_BYTES - 64 * 1024
# A body within both limits is read on the event loop, which the worst of them holds for about 0.2 s.
_MAX_INLINE_BYTES = 512 * 1024
_MAX_INLINE_VALUES = 5_000
_WRITE_BYTES = 256 * 1024  # of records handed to the producer between two turns of the loop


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
    pairing: Pairing | None = None
    content: Content | None = None
    checked_digests: tuple[bytes, ...] = ()  # these four are `interface.OtherKeys`
    stored_digests: tuple[bytes, ...] = ()
    shared_digest: bytes | None = None
    shared_unless: str | None = None
    preceded_by: tuple["ProviderEvent", ...] = ()  # the other events of its record
    request_id: str = "~"  # the ULID under which the gateway accepted it


def provider_of(topic: str) -> Provider:
    return providers.BY_NAME[topic.removeprefix(_TOPIC_FAMILY)]


def records_of(provider: Provider, headers: Mapping[str, str], body: bytes) -> list[Outgoing]:
    document = values.parse(body)
    events = provider.split(document)
    if len(events) > MAX_EVENTS_IN_BODY:
        raise PomboError("payload_too_large", f"a body may hold at most {MAX_EVENTS_IN_BODY} events")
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


def _writes(records: list[Outgoing]) -> Iterator[list[Outgoing]]:
    start = size = 0
    for end, (_, value, _) in enumerate(records, 1):
        size += len(value)
        if size >= _WRITE_BYTES or end == len(records):
            yield records[start:end]
            start, size = end, 0


def _packed_writes(provider: Provider, headers: Mapping[str, str], body: bytes) -> list[bytes]:
    """Compressed, because records that each repeat a long identity can be many times the size of their body."""
    return [zlib.compress(pickle.dumps(write), 1) for write in _writes(records_of(provider, headers, body))]


def _is_light(body: bytes) -> bool:
    return len(body) <= _MAX_INLINE_BYTES and sum(map(body.count, b",[{")) <= _MAX_INLINE_VALUES


async def accept(producer: Producer, provider: Provider, headers: Mapping[str, str], body: bytes) -> None:
    """Write an authentic body's events, keyed by channel so that each channel's stay in order.

    Raises `invalid_body`, `payload_too_large` and `UnavailableError`.
    """
    if _is_light(body):
        writes = _writes(records_of(provider, headers, body))
    else:
        packed = await offload.run(partial(_packed_writes, provider, dict(headers), body))
        writes = (pickle.loads(zlib.decompress(each)) for each in packed)
    topic = _TOPIC_FAMILY + provider.name
    for records in writes:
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

    def digest_of(key: object) -> bytes:
        return values.digest((provider.name, identity, key))

    def data_of(payload: Mapping[str, object]) -> str:
        return msgspec.json.encode({"provider": provider.name, "identity": identity, **payload}).decode()

    digest, others = digest_of(translation.key), translation.other_keys
    last = ProviderEvent(
        provider.name,
        identity,
        digest,
        translation.type,
        data_of(fields),
        translation.pairing,
        content,
        checked_digests=tuple(digest_of(key) for key in others.checked if key != translation.key),
        stored_digests=tuple(map(digest_of, others.stored)),
        shared_digest=digest_of(others.shared.key) if others.shared else None,
        shared_unless=others.shared.unless if others.shared else None,
        request_id=request.id,
    )
    # The last event stores the record's own key, which therefore says that all of them have been recorded.
    earlier = tuple(
        ProviderEvent(
            provider.name,
            identity,
            digest_of([digest.hex(), n]),
            last.type,
            data_of(each),
            checked_digests=(digest,),
        )
        for n, each in enumerate(translation.preceded_by)
    )
    return last._replace(preceded_by=earlier) if earlier else last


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
