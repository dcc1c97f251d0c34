"""Sending a pulled message to a developer's server, as the webhook request that Pombo would make."""

import base64
import hmac
import time
from typing import NamedTuple

import httpx

from pombo.client import Message, jsontext
from pombo.model import signing

_TIMEOUT_SECONDS = 30  # leaves time for a look in a debugger


class Outcome(NamedTuple):
    status: int | None
    error: str | None
    duration_ms: int


def secret_for(api_key: str) -> str:
    """The same on every run, so that the server is set up once. It does not reveal the key."""
    return (
        signing.PREFIX + base64.b64encode(hmac.digest(api_key.encode(), b"pombo listen", "sha256")).decode()
    )


class Forwarder:
    def __init__(self, url: str, secret: str, as_batch: bool) -> None:
        """Raises `ValueError`."""
        self._as_batch = as_batch
        try:
            self.url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ValueError(f"--forward-to is not a URL: {error}") from None
        if self.url.scheme not in ("http", "https") or not self.url.host or (self.url.port or 0) > 65535:
            raise ValueError("--forward-to must be an HTTP address, such as http://localhost:3000/hook")
        try:
            self._signer = signing.Signer(secret)
        except ValueError:
            raise ValueError("--secret must be whsec_ and base64") from None
        self._http = httpx.Client(trust_env=False, timeout=_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._http.close()

    def send(self, message: Message) -> Outcome:
        envelope = jsontext.members(message.json)
        del envelope["delivery_count"], envelope["receipt"]
        body, id, timestamp = jsontext.join(envelope), message.event_id.encode(), b"%d" % time.time()
        headers = {b"x-event-id": id, b"x-event-type": message.type.encode()}
        if self._as_batch:
            body, id = b'{"events":[%b]}' % body, signing.batch_id([message.event_id.removeprefix("evt_")])
            headers = {b"x-event-count": b"1"}
        headers |= {
            b"user-agent": b"Pombo",
            b"content-type": b"application/json",
            b"x-event-timestamp": timestamp,
            b"x-event-signature": self._signer.own(timestamp, body),
            b"webhook-id": id,
            b"webhook-timestamp": timestamp,
            b"webhook-signature": self._signer.standard(id, timestamp, body),
        }
        began, status = time.monotonic(), None
        self._http.cookies.clear()
        try:
            with self._http.stream("POST", self.url, content=body, headers=headers) as response:
                status = response.status_code
            error = None if 200 <= status < 300 else f"webhook_status_{status}"
        except httpx.TimeoutException:
            error = "webhook_timeout"
        except httpx.RequestError:
            error = "webhook_connection_failed"
        return Outcome(status, error, round((time.monotonic() - began) * 1000))
