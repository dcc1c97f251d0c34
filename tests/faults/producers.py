"""Publishers that never give up on a call, and write down each answer."""

import asyncio
import itertools
import time

import httpx
import msgspec

from tests.faults.history import Accepted, Call, Sent
from tests.support.stack import PROVIDER_SECRETS

BATCH = 100
PROVIDER_TYPE = "billing.payment_received"
# By weight. See `consumers.SUBSCRIPTIONS` for who gets which.
_TYPES = {"pulled": 80, "pushed": 7, "both": 4, "line.pulled": 5, "line.pushed": 3.5, "doomed": 0.5}
_CUSTOMERS = (None, "ana", "bia", "caio")  # the last has no subscription
_ORDERING_KEYS = 25
_PADDING = "x" * 200
_RETRY_SECONDS = 0.2


class Caller:
    """Calls one of several servers, and turns to the next after a failure."""

    def __init__(self, urls, headers=None, timeout=6):
        self.http = httpx.AsyncClient(headers=headers, timeout=timeout, trust_env=False, verify=False)
        self._urls = itertools.cycle(urls)
        self.turn()

    def turn(self):
        self.url = next(self._urls)

    async def post(self, path, body):
        """The response, or None if there was none. Any refusal but a 503 is a failure of the run."""
        try:
            response = await self.http.post(self.url + path, content=msgspec.json.encode(body))
        except httpx.TransportError:
            return None
        assert response.is_success or response.status_code == 503, f"{path}: {response.text}"
        return response

    async def insist(self, path, body, note=lambda began, status: None):
        while True:
            began = time.monotonic()
            response = await self.post(path, body)
            note(began, response and response.status_code)
            if response and response.is_success:
                return response
            self.turn()
            await asyncio.sleep(_RETRY_SECONDS)


class Producer:
    """Makes a call every `pause_seconds`, and up to twice as many while it makes up for an outage."""

    def __init__(self, history, caller, workspace, kind, random, pause_seconds):
        self._history = history
        self._caller = caller
        self._workspace = workspace
        self._kind = kind
        self._random = random
        self._pause_seconds = pause_seconds
        self._tokens = (f"{workspace}.{kind}.{number}" for number in itertools.count())

    async def run(self, stop):
        publish = self._notify if self._kind == "provider" else self._publish
        due = time.monotonic() + self._random.random() * self._pause_seconds
        async with self._caller.http:
            while not stop.is_set():
                await asyncio.sleep(max(due - time.monotonic(), self._pause_seconds / 2))
                due += self._pause_seconds
                await publish()

    def _note(self, began, status):
        self._history.calls.append(Call(self._kind, began, time.monotonic(), status))

    def _event(self, type):
        token, keyed = next(self._tokens), self._kind == "keyed"
        line = f"{self._kind}.{self._random.randrange(_ORDERING_KEYS)}" if type.startswith("line.") else None
        customer = self._random.choice(_CUSTOMERS)
        self._history.sent[token] = Sent(self._workspace, type, keyed, line, customer)
        return {
            "type": type,
            "data": {"id": token, "padding": _PADDING},
            "idempotency_key": token if keyed else None,
            "ordering_key": line,
            "customer": customer,
        }

    def _sendings(self):
        """Now and then a call that succeeded is sent again, as by a client that missed the answer."""
        return range(2 if self._kind != "unkeyed" and self._random.random() < 0.1 else 1)

    async def _publish(self):
        types = self._random.choices(list(_TYPES), list(_TYPES.values()), k=BATCH)
        events = [self._event(type) for type in types]
        for _ in self._sendings():
            self._caller.turn()
            answer = (await self._caller.insist("/events", {"events": events}, self._note)).json()
            self._history.accepted += [
                Accepted(event["data"]["id"], accepted["event_id"], time.monotonic())
                for event, accepted in zip(events, answer["accepted"], strict=True)
            ]

    async def _notify(self):
        token = next(self._tokens)
        self._history.sent[token] = Sent(self._workspace, PROVIDER_TYPE, True)
        body = {
            "id": f"evt_{token}",
            "event": "PAYMENT_RECEIVED",
            "account": {"id": self._workspace},
            "payment": {"id": token, "status": "RECEIVED", "value": 10},
        }
        for _ in self._sendings():
            await self._caller.insist("/webhooks/asaas", body, self._note)
            self._history.accepted.append(Accepted(token, None, time.monotonic()))


def gateway_caller(url):
    return Caller([url], {"asaas-access-token": PROVIDER_SECRETS["ASAAS_WEBHOOK_TOKEN"]})
