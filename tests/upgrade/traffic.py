"""Users who keep working through an upgrade, and the check that nothing of theirs was lost or changed."""

import asyncio
import contextlib
import itertools
import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
from aiokafka import AIOKafkaProducer
from prometheus_client.parser import text_string_to_metric_families

from pombo.kafka import quarantine
from pombo.model.times import format_time
from tests.support import senders
from tests.support.producers import KafkaSource
from tests.support.sources import Source, github_headers
from tests.support.stack import eventually
from tests.upgrade.schema import connected
from tests.upgrade.site import DATA, envelope_in, event_json, id_of, raw_items

_PAUSE_SECONDS = 0.05


class CallFailedError(Exception):
    """Its arguments are the status, or None without an answer, and a description."""


async def errors_of(tenant, url):
    """By kind, the failures that a process has counted. None for a process of the first release, which counts none."""
    for family in text_string_to_metric_families((await tenant.http.get(f"{url}/metrics")).text):
        if family.name == "pombo_errors":
            return {each.labels["kind"]: each.value for each in family.samples if each.value}
    return None


class Traffic:
    """Each call goes to one of `apis` or `gateways`, which a test may change. None is sent twice."""

    def __init__(self, site, tenant):
        self.site, self.tenant = site, tenant
        self.apis, self.gateways = [site.api], [site.gateway]
        self.failures = []
        self._random = random.Random(0)
        self._numbers = itertools.count()
        self._rounds = Counter()
        self._jobs = {}
        self._accepted = {}  # by id, the data
        self._messages = []  # the `message_id` of each event whose sender is told no id
        self._pulled = set()
        self._refused_once = set()
        self._delivered = defaultdict(list)  # by webhook, the bodies that got a 200

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, site):
        site.operator_key = (await site.command("key", "create", "--operator", "--rate=0"))["key"]
        await site.admin("POST", "/workspaces", 201, id="shop")
        self = cls(site, site.tenant("shop", (await site.new_key("shop", rate=0))["key"]))
        self._channel_key = (await site.new_key("shop", rate=0, permissions=["events:channel.write"]))["key"]
        await self._call("PUT", "/channels/waha/shop", key=self._channel_key, json={})
        site.receiver.answer = self._answer
        retry = {"max_attempts": 100, "initial_seconds": 0.1, "max_seconds": 0.1}
        await self.tenant.subscribe(url=f"{site.receiver.url}/plain", retry=retry)
        await self.tenant.subscribe(url=f"{site.receiver.url}/ordered", retry=retry, ordered=True)
        self._queue = self.tenant.path(await self.tenant.subscribe(lease_seconds=5))
        async with connected(site.deployment) as self._connection:
            jobs = [self._publish, self._record, self._play_provider, self._pull, self._steer, self._read]
            if site.release.version >= 3:
                jobs += await self._open_sources()
            self._jobs = {job: asyncio.create_task(self._repeat(job)) for job in jobs}
            tasks = list(self._jobs.values())
            try:
                await self.goes_on()
                yield self
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _open_sources(self):
        """Returns their users. The type is declared, so that what they and the others send is judged."""
        deployment = self.site.deployment
        await self._call("PUT", "/types/order.paid", json={"schema": {"type": "object"}})
        self._source_path = urlsplit((await Source.create(deployment, self.tenant)).url).path
        self._topic = (await KafkaSource.create(deployment, self.tenant)).topic
        producer = AIOKafkaProducer(bootstrap_servers=deployment.servers.kafka, enable_idempotence=True)
        self._producer = await self.site.exits.enter_async_context(producer)
        return [self._play_github, self._produce]

    async def goes_on(self):
        """Returns once each user has begun and ended a whole round of calls, and both webhooks have had more."""
        rounds, delivered = self._rounds.copy(), self._webhook_counts()

        def has_gone_on():
            for task in self._jobs.values():
                if task.done():
                    raise RuntimeError("a user has stopped") from task.exception()
            behind = [job.__name__ for job in self._jobs if self._rounds[job] < rounds[job] + 2]
            assert behind == [], self.failures[-5:]
            return all(now > before for now, before in zip(self._webhook_counts(), delivered, strict=True))

        await eventually(has_gone_on, timeout=60)

    async def hand_over(self, api, gateway):
        """Move the calls to these two, and then stop the others, as one does behind a load balancer."""
        leaving = {*self.apis, *self.gateways} - {api, gateway}
        self.apis, self.gateways = [api], [gateway]
        await self.goes_on()
        await asyncio.gather(*(role.stop() for role in leaving))

    async def check_nothing_is_lost(self):
        """Ends the traffic. Every accepted event is stored once, and reaches every consumer with the same bytes."""
        await asyncio.gather(*[self._jobs.pop(job) for job in list(self._jobs) if job != self._pull])

        async def all_arrived():
            stored = await self._history()
            assert self._accepted.keys() <= stored.keys()
            for id, data in self._accepted.items():
                assert stored[id].endswith(f'"data":{data}}}')
            messages = Counter(json.loads(each)["data"].get("message_id") for each in stored.values())
            assert {messages[id] for id in self._messages} == {1}
            for got in (self._pulled, self._delivered["plain"], self._delivered["ordered"]):
                assert set(got) == set(stored.values())
            return set(stored.values())

        envelopes = await eventually(all_arrived, timeout=90, interval=0.5)
        by_key = defaultdict(list)
        for event in map(json.loads, self._delivered["ordered"]):
            if "ordering_key" in event and event["event_id"] in self._accepted:
                by_key[event["ordering_key"]].append(event["data"]["number"])
        assert by_key and all(numbers == sorted(numbers) for numbers in by_key.values())
        tapped = await self.site.deployment.read_topic("events", count=len(envelopes))
        assert {record.value.decode() for record in tapped} == envelopes
        assert await quarantine.list_all(self.site.deployment.settings) == []

    async def _repeat(self, job):
        while not self._jobs or job in self._jobs:
            try:
                await job()
                self._rounds[job] += 1
            except CallFailedError as failure:
                self.failures.append(failure.args)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _send(self, method, url, **options):
        try:
            response = await self.tenant.http.request(method, url, **options)
        except httpx.TransportError as error:
            raise CallFailedError(None, f"{method} {url}: {error!r}") from error
        if not response.is_success:
            raise CallFailedError(response.status_code, f"{method} {url}: {response.text}")
        return response

    async def _call(self, method, path, key=None, **options):
        base = self._random.choice(self.apis).url + ("" if path.startswith("/v1/") else "/v1/workspaces/shop")
        headers = {"authorization": f"Bearer {key or self.tenant.key}"}
        return await self._send(method, base + path, headers=headers, **options)

    async def _history(self):
        envelopes, query = [], {"limit": 100}
        while True:
            response = await self._call("GET", "/events", params=query)
            envelopes += raw_items(response, "events")
            if not (cursor := response.json()["next_cursor"]):
                return {id_of(each): each for each in envelopes}
            query["cursor"] = cursor

    def _webhook_counts(self):
        return [len(self._delivered[name]) for name in ("plain", "ordered")]

    def _answer(self, request):
        name, body = request.target.rpartition("/")[2], request.body.decode()
        if request.event_id.endswith("0") and (name, body) not in self._refused_once:
            self._refused_once.add((name, body))
            return 500
        self._delivered[name].append(body)
        return 200

    def _next_data(self):
        return f'{{"number":{next(self._numbers)},"rest":{DATA}}}'

    async def _publish(self):
        data = [self._next_data() for _ in range(3)]
        keyed = self._random.random() < 0.5
        events = [
            event_json(data[0], idempotency_key=str(next(self._numbers)) if keyed else None),
            event_json(data[1], ordering_key=f"key-{self._random.randrange(20)}", seat="ana"),
            event_json(data[2], deliver_at=_from_now(0.3) if self._random.random() < 0.2 else None),
        ]
        answer = await self._call("POST", "/events", content=f'{{"events": [{",".join(events)}]}}')
        self._accepted.update(
            zip((each["event_id"] for each in answer.json()["accepted"]), data, strict=True)
        )

    async def _record(self):
        data, sql = (
            self._next_data(),
            "SELECT pombo.record_event('shop', 'order.paid', $1, 'checkout', NULL, $2)",
        )
        async with self._connection.transaction():
            id = await self._connection.fetchval(sql, data, str(next(self._numbers)))
        self._accepted[id] = data

    async def _play_provider(self):
        body = senders.waha_message("shop")
        content = senders.compact(body)
        for _ in ("sent", "sent again"):
            url = self._random.choice(self.gateways).url + senders.PATHS["waha"]
            await self._send("POST", url, content=content, headers=senders.credentials("waha", content))
        self._messages.append(body["payload"]["id"])

    async def _play_github(self):
        id = f"github-{next(self._numbers)}"
        content = json.dumps({"message_id": id}).encode()
        for _ in ("sent", "sent again"):
            url = self._random.choice(self.gateways).url + self._source_path
            await self._send("POST", url, content=content, headers=github_headers(content, id=id))
        self._messages.append(id)

    async def _produce(self):
        id = f"kafka-{next(self._numbers)}"
        await self._producer.send_and_wait(self._topic, event_json(json.dumps({"message_id": id})).encode())
        self._messages.append(id)

    async def _pull(self):
        response = await self._call("POST", f"{self._queue}/pull", json={"max": 100, "wait_seconds": 1})
        if receipts := [each["receipt"] for each in response.json()["messages"]]:
            envelopes = list(map(envelope_in, raw_items(response, "messages")))
            await self._call("POST", f"{self._queue}/extend", json={"receipts": receipts, "lease_seconds": 5})
            if len(receipts) > 1:
                envelopes.pop()
                await self._call("POST", f"{self._queue}/nack", json={"receipts": [receipts.pop()]})
            self._pulled.update(envelopes)
            await self._call("POST", f"{self._queue}/ack", json={"receipts": receipts})

    async def _steer(self):
        """The lives of a pull subscription and of a webhook."""
        body = {"types": ["order.*"], "delivery": {"mode": "pull", "retry": {"max_attempts": 1}}}
        path = self.tenant.path((await self._call("POST", "/subscriptions", json=body)).json())
        await self._call("PATCH", path, json={"filter": "has(event.data.number)"})
        await self._call("POST", f"{path}/rewind", json={"since": _from_now(-1)})
        for action in ("pause", "resume"):
            await self._call("POST", f"{path}/{action}")
        if messages := (await self._call("POST", f"{path}/pull", json={"wait_seconds": 1})).json()[
            "messages"
        ]:
            await self._call("POST", f"{path}/nack", json={"ids": [each["event_id"] for each in messages]})
            await self._call("GET", "/dead")
            await self._call("POST", f"/dead/{messages[0]['event_id']}/replay")
            await self._call("POST", "/dead/replay", json={})
            await self._call("GET", f"/events/{messages[0]['event_id']}")
        await self._call("DELETE", path)

        delivery = {
            "mode": "webhook",
            "url": f"{self.site.receiver.url}/unused",
            "headers": {"X-Team": "sales"},
        }
        path = self.tenant.path(
            (
                await self._call("POST", "/subscriptions", json={"types": ["none"], "delivery": delivery})
            ).json()
        )
        await self._call("POST", f"{path}/rotate-secret", json={})
        await self._call("PATCH", path, json={"delivery": {"headers": {"X-Region": "south"}}})
        await self._call("DELETE", path)

    async def _read(self):
        for path in (
            "/events?limit=5",
            "/events?limit=5&seat=ana",
            "/subscriptions",
            self._queue,
            "/stats",
            "/usage",
            "/activity?limit=5",
        ):
            await self._call("GET", path)
        await self._call("POST", "/tickets", json={})
        await self._call("PUT", "/channels/waha/shop", key=self._channel_key, json={})
        await self._call("GET", "/channels", key=self._channel_key)
        for path in ("/v1/admin/workspaces", "/v1/admin/keys"):
            await self._call("GET", path, key=self.site.operator_key)


def _from_now(seconds):
    return format_time(datetime.now(UTC) + timedelta(seconds=seconds))
