"""A receiver that wants a token, and knows only some paths."""

import contextlib
import secrets

from tests.support.destinations.server import MAX_MESSAGE_BYTES, Gate, Server, Target
from tests.support.receiver import Receiver

_TOKEN = "Bearer webhook-test-token"
_STATUSES = {"credentials_refused": 401, "not_found": 404, "message_too_large": 413}


class WebhookServer(Server):
    mode = "webhook"
    secrets = (_TOKEN,)

    @contextlib.asynccontextmanager
    async def running(self):
        self._bodies = {}
        async with Receiver(answer=self._answer) as receiver, Gate(receiver.port) as self.gate:
            yield self

    def _answer(self, request):
        if request.headers.get("authorization") != _TOKEN:
            return 401
        if request.target not in self._bodies:
            return 404
        if len(request.body) > MAX_MESSAGE_BYTES:
            return 413
        self._bodies[request.target].append(request.body)
        return 200

    async def new_target(self):
        bodies = self._bodies[path := f"/{secrets.token_hex(6)}"] = []

        async def read():
            return list(bodies)

        url = f"http://127.0.0.1:{self.gate.port}{path}"
        return Target({"mode": "webhook", "url": url, "headers": {"authorization": _TOKEN}}, read)

    def with_wrong_credentials(self, target):
        return {"headers": {"authorization": "Bearer wrong"}}

    def with_missing_target(self, target):
        return {"url": target.delivery["url"] + "-missing"}

    def error(self, cause):
        return f"webhook_status_{_STATUSES[cause]}" if cause in _STATUSES else super().error(cause)
