"""The webhook destination. `Sender.attempt` signs a request, sends it, and says what became of it."""

import re
import ssl
import time
from collections.abc import Sequence
from functools import cached_property, lru_cache
from urllib.parse import quote

import httpx
import msgspec

from pombo.destinations.batch import REFUSALS, Batch
from pombo.destinations.guard import BlockedError, Guard, Guards, parse_url
from pombo.destinations.interface import Change, Endpoint
from pombo.destinations.webhook.answer import retry_after_seconds
from pombo.destinations.webhook.pool import TransportPool
from pombo.destinations.webhook.proxy import ProxyError, proxy_of
from pombo.destinations.webhook.spec import ListedWebhook, NewWebhook
from pombo.destinations.webhook.transport import WebhookTransport, opening
from pombo.model.signing import Signer, batch_id
from pombo.model.validation import InputWarning
from pombo.queue.messages import LOGGED_REPLY_BYTES, Attempt, Message
from pombo.settings import Settings

_PRINTABLE_ASCII = bytes(range(0x21, 0x7F))
_PLAIN_URL = re.compile(r"(https?://[A-Za-z0-9.:-]+)((?:/[A-Za-z0-9_-]+)+/?)")
_MAX_ORIGINS = 4096

_origin = lru_cache(_MAX_ORIGINS)(parse_url)


def _split(text: str) -> tuple[httpx.URL, bytes]:
    """Where to connect, and the request's target."""
    if plain := _PLAIN_URL.fullmatch(text):  # parsing costs as much as sending does
        return _origin(plain[1]), plain[2].encode()
    url = parse_url(text)
    # Taken from the text as given, because httpx would encode some characters of a query.
    query = "".join(text.partition("#")[0].partition("?")[1:])
    return url, url.raw_path.partition(b"?")[0] + quote(query, safe=_PRINTABLE_ASCII).encode()


class Sender:
    """Everything about a subscription's requests that can be worked out once."""

    def __init__(self, endpoint: Endpoint, transport: WebhookTransport | TransportPool) -> None:
        assert isinstance(endpoint.delivery, ListedWebhook) and endpoint.secret
        self.delivery = endpoint.delivery
        self._transport = transport
        self._is_batched = isinstance(self.delivery.batch, Batch)
        self._url, target = _split(self.delivery.url)
        custom = {name.lower().encode(): value.encode() for name, value in endpoint.credentials.items()}
        fixed = {b"host": self._url.netloc, b"user-agent": b"Pombo", b"content-type": b"application/json"}
        self._opening = opening(target, fixed | custom)
        self._has_own_traceparent = b"traceparent" in custom
        self._signer = Signer(endpoint.secret)
        self._previous = Signer(endpoint.previous_secret) if endpoint.previous_secret else None
        self._previous_until = endpoint.previous_until

    def _request(self, messages: Sequence[Message], now: float) -> httpx.Request:
        if self._is_batched:
            body = b'{"events":[%b]}' % b",".join([each.envelope for each in messages])
            id = batch_id([each.id for each in messages])
            headers = [(b"x-event-count", b"%d" % len(messages))]
        else:
            (message,) = messages
            body, id = message.envelope, b"evt_" + message.id.encode()
            headers = [(b"x-event-id", id), (b"x-event-type", message.type)]
            if message.traceparent and not self._has_own_traceparent:
                headers.append((b"traceparent", message.traceparent.encode()))
        timestamp = b"%d" % now
        standard = self._signer.standard(id, timestamp, body)
        if self._previous and now < self._previous_until:
            standard += b" " + self._previous.standard(id, timestamp, body)
            headers.append((b"x-event-signature-previous", self._previous.own(timestamp, body)))
        headers += (
            (b"content-length", b"%d" % len(body)),
            (b"x-event-timestamp", timestamp),
            (b"x-event-signature", self._signer.own(timestamp, body)),
            (b"webhook-id", id),
            (b"webhook-timestamp", timestamp),
            (b"webhook-signature", standard),
        )
        deadline = time.monotonic() + self.delivery.timeout_seconds
        return httpx.Request(
            "POST",
            self._url,
            headers=headers,
            stream=httpx.ByteStream(body),
            extensions={"opening": self._opening, "deadline": deadline},
        )

    async def attempt(self, *messages: Message) -> Attempt:
        """One request, as its first message's attempt. Never raises for what a receiver or the network can do."""
        began = time.time()
        attempt = Attempt(messages[0], int(began * 1000))
        try:
            response = await self._transport.handle_async_request(self._request(messages, began))
        except BlockedError:
            attempt.error = "url_destination_blocked"
        except ProxyError as error:
            attempt.error = str(error)
        except TimeoutError:
            attempt.error = "webhook_timeout"
        except ssl.SSLError:
            attempt.error = "webhook_tls_failed"
        except OSError:
            attempt.error = "webhook_connection_failed"
        else:
            attempt.status = response.status_code
            reply = b"".join(response.stream)[:LOGGED_REPLY_BYTES]  # type: ignore[arg-type]
            attempt.response = reply.decode(errors="replace").replace("\0", "\ufffd")
            if not 200 <= attempt.status < 300:
                attempt.error = f"webhook_status_{attempt.status}"
                attempt.blames_event = attempt.status in REFUSALS
            if attempt.status in (429, 503):
                attempt.retry_after_seconds = retry_after_seconds(response.extensions["head"])
        attempt.duration_ms = int((time.time() - began) * 1000)
        return attempt

    async def send(self, messages: list[Message]) -> list[Attempt]:
        first = await self.attempt(*messages)
        if len(messages) == 1:
            return [first]
        outcome = msgspec.structs.astuple(msgspec.structs.replace(first, leads_request=False))[1:]
        return [first, *[Attempt(each, *outcome) for each in messages[1:]]]

    def close_idle(self) -> None:
        self._transport.close_idle()

    def close(self) -> None:
        self._transport.close()


class Webhooks:
    """The `DestinationKind` of the mode `webhook`."""

    def __init__(self, settings: Settings) -> None:
        self._guards = Guards(settings)
        self._proxy = proxy_of(settings)
        self._pools: dict[Guard, TransportPool] = {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Loading the authorities is slow, and a process that only checks URLs needs none."""
        return ssl.create_default_context()

    async def prepare(self, delivery: NewWebhook, change: Change) -> list[InputWarning]:
        if "url" in change.fields:
            await self._guards.of(change.customer).check(delivery.url)
        return []

    def open(self, endpoint: Endpoint) -> Sender:
        return Sender(endpoint, WebhookTransport(self._guards.of(endpoint.customer), self._tls, self._proxy))

    async def send_one(self, endpoint: Endpoint, message: Message) -> Attempt:
        """For an endpoint that is seldom used: on connections that many share."""
        if (guard := self._guards.of(endpoint.customer)) not in self._pools:
            self._pools[guard] = TransportPool(guard, self._tls, self._proxy)
        return await Sender(endpoint, self._pools[guard]).attempt(message)

    def close_idle(self) -> None:
        """Called every second, for those connections."""
        for pool in self._pools.values():
            pool.close_idle()
