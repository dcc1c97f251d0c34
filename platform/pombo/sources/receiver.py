"""The gateway's part in sources: from a request at a source's URL to a record in Kafka."""

import asyncio
import hashlib
import time
from collections.abc import Mapping

import msgspec
from cachetools import LRUCache
from prometheus_client import Counter

from pombo.errors import PoisonError, PomboError, UnavailableError
from pombo.kafka import compacted, topics
from pombo.kafka.producer import Producer
from pombo.kafka.records import decode_record
from pombo.model import ids
from pombo.model.events import Event
from pombo.runtime.failures import warn_throttled
from pombo.settings import Settings
from pombo.sources import requests, signatures, verifier
from pombo.sources.directory import Entry
from pombo.sources.places import Request
from pombo.sources.providers.values import event_type
from pombo.subscriptions.cipher import Cipher

_MAX_OPENED = 20_000
_RELOAD_SECONDS = 600  # a topic that was made anew has no tombstones for what the old one held
_RETRY_SECONDS = 1
_MAX_NAME_BYTES = 512

_CAUSES = "missing_signature wrong_secret stale_time invalid_body payload_too_large signing_unavailable"
_REFUSALS = Counter("pombo_source_refusals", "Requests that a source refused.", ["cause"])


class _Source:
    """An entry of the directory, ready for use."""

    def __init__(self, record: bytes, cipher: Cipher) -> None:
        self.entry = entry = decode_record(record, Entry)
        self._verifier = (
            msgspec.json.decode(entry.verifier, type=verifier.Verifier)
            if entry.verifier
            else verifier.PRESETS[entry.kind]
        )
        self._check = signatures.Check(entry.kind, self._verifier)
        self._key, self._previous_key = (
            self._open(cipher, entry.secret),
            self._open(cipher, entry.previous_secret),
        )

    def _open(self, cipher: Cipher, encrypted: bytes | None) -> bytes | None:
        try:
            return encrypted and verifier.key_of(self._verifier, cipher.decrypt(encrypted))
        except (PomboError, ValueError):  # the second for a previous secret that the verifier no longer fits
            return None

    def verify(self, request: Request) -> None:
        if self._key is None:
            raise PomboError(
                "signing_unavailable",
                "the gateway cannot read this source's secret: give it the API's POMBO_MASTER_KEY",
            )
        keys = [self._key]
        if self._previous_key and time.time() < (self.entry.previous_secret_until or 0):
            keys.append(self._previous_key)
        self._check.verify(request, keys)

    def _type(self, request: Request) -> str:
        name = request.find(self._verifier.type)[:_MAX_NAME_BYTES]
        if self._verifier.subtype:
            name = b"%b.%b" % (name or b"unknown", request.find(self._verifier.subtype)[:_MAX_NAME_BYTES])
        if self.entry.kind == "shopify":
            name = name.replace(b"/", b".")
        return event_type(self.entry.type_prefix, name.decode(errors="replace"))

    def _digest(self, request: Request) -> bytes | None:
        if not (id := self._verifier.id and request.find(self._verifier.id)):
            return None
        if self.entry.kind == "shopify":  # its id is of what happened, and several topics may tell of that
            id = b"%b\n%b" % (request.find(self._verifier.type), id)
        return hashlib.sha256(self.entry.id.encode() + id).digest()[:16]

    def accept(self, request: Request, data: bytes) -> requests.Accepted:
        entry, now_us = self.entry, time.time_ns() // 1000
        event = Event(
            ids.mint(1)[0], self._type(request), "source:" + entry.name, data, now_us, customer=entry.customer
        )
        return requests.Accepted(entry.id, self._digest(request), event)


class Receiver:
    def __init__(self, settings: Settings, producer: Producer) -> None:
        self._settings = settings
        self._cipher = Cipher(settings)
        self._directory: Mapping[bytes, bytes] = {}
        self._opened: LRUCache[bytes, _Source] = LRUCache(_MAX_OPENED)  # by record, so a change opens it anew
        self.has_directory = asyncio.Event()
        self.writer = requests.Writer(producer)
        for cause in _CAUSES.split():
            _REFUSALS.labels(cause)

    async def follow_directory(self) -> None:
        while True:
            try:
                async with compacted.open_table(self._settings, topics.SOURCE_DIRECTORY) as table:
                    self._directory, reload_at = table.values, time.monotonic() + _RELOAD_SECONDS
                    self.has_directory.set()
                    while time.monotonic() < reload_at:
                        await table.wait_for_changes()
            except UnavailableError as error:
                warn_throttled(error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _find(self, token: str) -> _Source:
        if (record := self._directory.get(token.encode(errors="replace"))) is None:
            if not self.has_directory.is_set():  # some senders give up on a 404
                raise UnavailableError("the gateway has not read its sources yet; try again")
            raise PomboError("not_found", "not found")
        if (source := self._opened.get(record)) is None:
            try:
                source = self._opened[record] = _Source(record, self._cipher)
            except (PoisonError, KeyError, msgspec.DecodeError):
                raise UnavailableError("this gateway is too old for this source; try again") from None
        return source

    async def receive(self, token: str, headers: Mapping[bytes, bytes], query: bytes, body: bytes) -> bytes:
        """Returns the answer's text once Kafka holds the event. Raises the `PomboError` to answer with."""
        source = self._find(token)
        entry = source.entry
        try:
            request = Request(headers, query, body)
            source.verify(request)
            data = request.read_data(may_be_array=entry.kind == "hmac")
        except PomboError as error:
            _REFUSALS.labels(error.code).inc()
            self.writer.count_refusal(entry.workspace, entry.id, error)
            raise
        if entry.kind == "slack" and request.find("body.type") == b"url_verification":
            return request.find("body.challenge")
        await self.writer.write(entry.workspace, source.accept(request, data))
        return b"ok\n"
