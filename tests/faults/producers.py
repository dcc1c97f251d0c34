"""A producer for each way in. Each writes down what it sends, and what is accepted."""

import asyncio
import itertools
import json
import time
from random import Random

import asyncpg
import httpx
import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from tests.faults.history import Accepted, Call, Sent
from tests.support.sources import github_headers
from tests.support.stack import PROVIDER_SECRETS

PAUSE_SECONDS = 1.5
_BATCH = 100
PROVIDER_TYPE, SOURCE_TYPE = "billing.payment_received", "github.push"
NO_EVENT = b"no event"
_RECORDS, _ROWS = 8, 10  # at a time
_INSERT = "INSERT INTO pombo_outbox (type, data, ordering_key, customer) VALUES ($1, $2, $3, $4)"
# By weight. See `consumers.SUBSCRIPTIONS` for who gets which.
_TYPES = {"pulled": 10, "pushed": 3, "both": 4, "line.pulled": 5, "line.pushed": 4, "doomed": 0.5}
# With these, as a type and a customer, one call reaches every consumer by which a recovery is timed.
_FOR_EVERYONE = (("pushed", "ana"), ("pushed", "bia"), ("line.pulled", None), ("line.pushed", None))
_MIXED = 10  # other events of that call
_CUSTOMERS = (None, "ana", "bia", "caio")  # the last has no subscription
_ORDERING_KEYS = 25
_PADDING = "x" * 200
_RETRY_SECONDS = 0.2
_TIMEOUT_SECONDS = 6


class _Transport(httpx.AsyncHTTPTransport):
    async def handle_async_request(self, request):
        try:
            return await super().handle_async_request(request)
        except AttributeError as error:  # anyio's, under uvloop, for a connection that is reset as it opens
            raise httpx.ConnectError(str(error)) from error


class Caller:
    """Calls one of several servers, and turns to the next after a failure. A wrong answer is added to `troubles`."""

    def __init__(self, troubles, urls, headers=None, timeout=_TIMEOUT_SECONDS):
        self.troubles = troubles
        self.http = httpx.AsyncClient(
            headers=headers, timeout=timeout, trust_env=False, transport=_Transport(verify=False)
        )
        self._urls = itertools.cycle(urls)
        self.turn()

    def turn(self):
        self.url = next(self._urls)

    async def post(self, path, body, headers=None):
        """The response, or None if there was none. Any refusal but a 503 is a failure of the run."""
        try:
            response = await self.http.post(
                self.url + path, content=msgspec.json.encode(body), headers=headers
            )
        except httpx.TransportError:
            return None
        if not (response.is_success or response.status_code == 503):
            self.troubles.append(f"{path} answered {response.status_code}: {response.text}")
        return response

    async def insist(self, path, body, note=lambda began, status: None, headers=None):
        while True:
            began = time.monotonic()
            url, response = self.url, await self.post(path, body, headers)
            note(began, response and response.status_code)
            if response and response.is_success:
                return response
            if url == self.url:  # else another call has turned already
                self.turn()
            await asyncio.sleep(_RETRY_SECONDS)


class Producer:
    """Sends every `PAUSE_SECONDS`.

    A subclass has `_send`, and a `_close` for what it holds. Its tokens are the workspace, its name and a number.
    """

    way = None

    def __init__(self, history, workspace, name, seed):
        self._history = history
        self._workspace = workspace
        self._name = name
        self._random = Random(f"{seed} {workspace} {name}")
        self._tokens = (f"{workspace}.{name}.{number}" for number in itertools.count())

    async def run(self, stop):
        due = time.monotonic() + self._random.random() * PAUSE_SECONDS
        try:
            while not stop.is_set():
                await asyncio.sleep(max(due - time.monotonic(), 0))
                due = time.monotonic() + PAUSE_SECONDS
                await self._send()
        finally:
            await self._close()

    def _events(self, count, *, once):
        types = self._random.choices(list(_TYPES), list(_TYPES.values()), k=count)
        return [self._event(type, self._random.choice(_CUSTOMERS), once) for type in types]

    def _event(self, type, customer, once):
        token = next(self._tokens)
        line = f"{self._name}.{self._random.randrange(_ORDERING_KEYS)}" if type.startswith("line.") else None
        self._history.sent[token] = Sent(self._workspace, type, once, line, customer, self.way)
        self._history.sent_types[self._workspace][type] += 1
        return {
            "type": type,
            "data": {"id": token, "padding": _PADDING},
            "ordering_key": line,
            "customer": customer,
        }

    def _note_accepted(self, events):
        self._history.accepted += [Accepted(each["data"]["id"], None, time.monotonic()) for each in events]


class _HttpProducer(Producer):
    """Never gives up on a call."""

    def __init__(self, caller, *arguments):
        super().__init__(*arguments)
        self._caller = caller

    async def _close(self):
        await self._caller.http.aclose()

    def _note(self, began, status):
        self._history.calls.append(Call(self._name, began, time.monotonic(), status))

    def _sendings(self):
        """Now and then a call that succeeded is sent again, as by a client that missed the answer."""
        return range(2 if self._name != "unkeyed" and self._random.random() < 0.1 else 1)

    async def _notify(self, token, type, path, body, headers):
        self._history.sent[token] = Sent(self._workspace, type, True, way=self.way)
        for _ in self._sendings():
            await self._caller.insist(path, body, self._note, headers)
            self._history.accepted.append(Accepted(token, None, time.monotonic()))


class ApiProducer(_HttpProducer):
    """Its name is `keyed` or `unkeyed`.

    It makes one call with all types. A webhook costs many times what a pulled event does, so the rest of its share
    are plain ones, in further calls at once. `take_share` gives their types.
    """

    way = "api"

    def __init__(self, take_share, *arguments):
        super().__init__(*arguments)
        self._take_share = take_share
        self._is_keyed = self._name == "keyed"

    async def _send(self):
        mixed = [self._event(*each, self._is_keyed) for each in _FOR_EVERYONE]
        mixed += self._events(_MIXED, once=self._is_keyed)
        plain = [self._event(type, None, self._is_keyed) for type in self._take_share()]
        calls = [mixed, *(plain[start : start + _BATCH] for start in range(0, len(plain), _BATCH))]
        self._caller.turn()
        await asyncio.gather(*map(self._publish, calls))

    async def _publish(self, events):
        for event in events:
            event["idempotency_key"] = event["data"]["id"] if self._is_keyed else None
        for _ in self._sendings():
            answer = (await self._caller.insist("/events", {"events": events}, self._note)).json()
            self._history.accepted += [
                Accepted(event["data"]["id"], accepted["event_id"], time.monotonic())
                for event, accepted in zip(events, answer["accepted"], strict=True)
            ]


class Provider(_HttpProducer):
    way = "provider"

    async def _send(self):
        token = next(self._tokens)
        body = {
            "id": f"evt_{token}",
            "event": "PAYMENT_RECEIVED",
            "account": {"id": self._workspace},
            "payment": {"id": token, "status": "RECEIVED", "value": 10},
        }
        headers = {"asaas-access-token": PROVIDER_SECRETS["ASAAS_WEBHOOK_TOKEN"]}
        await self._notify(token, PROVIDER_TYPE, "/webhooks/asaas", body, headers)


class SignedSender(_HttpProducer):
    """Plays GitHub. Its caller's address is the source's whole URL."""

    way = "source"

    async def _send(self):
        token = next(self._tokens)
        body = {"id": token, "padding": _PADDING}
        await self._notify(token, SOURCE_TYPE, "", body, github_headers(msgspec.json.encode(body), id=token))


class KafkaProducer(Producer):
    """Writes to a Kafka source, now and then with a record that is no event. What got no answer is not sent again."""

    way = "kafka"

    def __init__(self, source, *arguments):
        super().__init__(*arguments)
        self._source = source
        self._client = None
        self._stopping = []

    async def _send(self):
        events = self._events(_RECORDS, once=False)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self._produce(events)
        except (KafkaError, TimeoutError):
            self._drop_client()
        else:
            self._note_accepted(events)

    async def _produce(self, events):
        if self._client is None:
            self._client = AIOKafkaProducer(
                bootstrap_servers=self._source.kafka, enable_idempotence=True, request_timeout_ms=3000
            )
            await self._client.start()
        records = [
            (msgspec.json.encode(each | {"ordering_key": None}), each["ordering_key"]) for each in events
        ]
        if self._random.random() < 0.1:
            records.insert(self._random.randrange(len(records)), (NO_EVENT, None))
        topic = self._source.topic
        await asyncio.gather(
            *[await self._client.send(topic, value, key and key.encode()) for value, key in records]
        )

    def _drop_client(self):
        """An idempotent producer can stay broken after a failure, and hang as it stops."""
        if self._client:
            self._stopping.append(asyncio.create_task(self._client.stop()))
        self._client = None

    async def _close(self):
        self._drop_client()
        if self._stopping:
            await asyncio.wait(self._stopping, timeout=1)


class OutboxWriter(Producer):
    """Inserts rows for the relay. It lingers before a commit, so that two writers commit out of the ids' order."""

    way = "relay"

    def __init__(self, database, *arguments):
        super().__init__(*arguments)
        self._url = database.url
        self._connection = None

    async def _send(self):
        try:
            self._connection = self._connection or await asyncpg.connect(self._url, timeout=_TIMEOUT_SECONDS)
            if self._random.random() < 0.1:
                # Nobody has sent these, so the checker takes any event of theirs for a phantom.
                await self._write([{"type": "pulled", "data": {"id": next(self._tokens)}}], "ROLLBACK")
            events = self._events(_ROWS, once=True)
            await self._write(events, "COMMIT")
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            await self._close()  # the commit may have happened, so its rows are not inserted again
        else:
            self._note_accepted(events)

    async def _write(self, events, end):
        rows = [
            (each["type"], json.dumps(each["data"]), each.get("ordering_key"), each.get("customer"))
            for each in events
        ]
        await self._connection.execute("BEGIN")
        await self._connection.executemany(_INSERT, rows)
        await asyncio.sleep(self._random.uniform(0, PAUSE_SECONDS / 2))
        await self._connection.execute(end)

    async def _close(self):
        if self._connection:
            self._connection.terminate()
        self._connection = None
