"""A workspace on each intake partition, each with three producers and a consumer of every kind."""

import asyncio
import contextlib
import itertools
import json
import time
from random import Random

from pombo.kafka.partitioner import partition_of
from tests.faults import consumers, producers
from tests.faults.cluster import PARTITIONS
from tests.faults.history import Consumer, Row
from tests.faults.producers import Caller, Producer
from tests.support.receiver import Receiver
from tests.support.stack import eventually
from tests.support.tenant import expect

_PROVIDER_PAUSE_SECONDS = 0.5
_DRAIN_SECONDS = 90


def _workspace_on(partition):
    names = (f"w{number}" for number in itertools.count())
    return next(name for name in names if partition_of(name.encode(), PARTITIONS) == partition)


class Workload:
    def __init__(self, cluster, history, seed, events_per_second):
        self._cluster = cluster
        self._history = history
        self._seed = seed
        self._pause_seconds = producers.BATCH * 2 * PARTITIONS / events_per_second
        self._tenants = []
        self._producing = []
        self._consuming = []
        self._stop = asyncio.Event()
        self.slowest = None  # the consumer for which `flowing` last waited longest

    @contextlib.asynccontextmanager
    async def running(self):
        async with contextlib.AsyncExitStack() as self._exits, asyncio.TaskGroup() as self._tasks:
            await asyncio.gather(*(self._join(_workspace_on(number)) for number in range(PARTITIONS)))
            topic = self._cluster.deployment.topic("events")
            announced = {
                each.workspace: self._arrivals(each.workspace, "topic", "topic", None, True)
                for each in self._tenants
            }
            self._consume(consumers.topic(self._cluster.kafka, topic, announced))
            yield self
            for task in (*self._producing, *self._consuming):
                task.cancel()

    def _arrivals(self, *consumer):
        return self._history.arrivals.setdefault(Consumer(*consumer), [])

    def _consume(self, work):
        self._consuming.append(self._tasks.create_task(work))

    def _caller(self, tenant):
        urls = [f"{api.url}/v1/workspaces/{tenant.workspace}" for api in self._cluster.roles["api"]]
        return Caller(urls, {"authorization": f"Bearer {tenant.key}"})

    async def _join(self, workspace):
        tenant = await self._cluster.deployment.new_tenant(workspace)
        self._tenants.append(tenant)
        expect(await tenant.http.put(f"/channels/asaas/{workspace}", json={}), 200)
        expect(await tenant.http.patch("/settings", json={"notices": True}), 200)
        for name, (types, delivery) in consumers.SUBSCRIPTIONS.items():
            await self._subscribe(tenant, name, types, delivery)

        ticket = expect(await tenant.http.post("/tickets", json={"ttl_seconds": 86_400}), 201)["ticket"]
        caller, opened = Caller([api.url for api in self._cluster.roles["api"]], timeout=3), asyncio.Event()
        arrivals = self._arrivals(workspace, "sse", "stream", None, True)
        self._consume(
            consumers.stream(caller, f"/accounts/{workspace}/events?ticket={ticket}", arrivals, opened)
        )
        await opened.wait()

        gateway = producers.gateway_caller(self._cluster.roles["gateway"][0].url)
        for kind, caller, pause_seconds in (
            ("keyed", self._caller(tenant), self._pause_seconds),
            ("unkeyed", self._caller(tenant), self._pause_seconds),
            ("provider", gateway, _PROVIDER_PAUSE_SECONDS),
        ):
            random = Random(f"{self._seed} {workspace} {kind}")
            producer = Producer(self._history, caller, workspace, kind, random, pause_seconds)
            self._producing.append(self._tasks.create_task(producer.run(self._stop)))

    async def _subscribe(self, tenant, name, types, delivery):
        ordered, customer = delivery.get("ordered", False), consumers.CUSTOMERS.get(name)
        consumer = Consumer(
            tenant.workspace, delivery["mode"], name, types, ordered, customer, "breaker" in delivery
        )
        arrivals = self._arrivals(*consumer)
        if consumer.kind == "webhook":
            receiver = await self._exits.enter_async_context(Receiver(answer=500))
            random = Random(f"{self._seed} {consumer}")
            if name in consumers.WITH_OUTAGES:
                receiver.answer = consumers.webhook_with_outages(receiver, arrivals, random, self._stop)
            elif name != consumers.DOOMED:
                receiver.answer = consumers.webhook(receiver, arrivals, random)
            delivery = {**delivery, "url": receiver.url}
        subscription = await tenant.subscribe(*types, customer=customer, **delivery)
        self._history.subscriptions[subscription["subscription_id"]] = consumer
        # The proxy shares this event loop, so on a busy machine a lone puller's round trips cannot keep up.
        for _ in range((1 if consumer.ordered else 3) if consumer.kind == "pull" else 0):
            self._consume(consumers.pull(self._caller(tenant), tenant.path(subscription), arrivals))

    async def flowing(self, timeout_seconds, known=None):
        """Waits until each consumer gets an event that was first sent after this call; else names the rest.

        With `known`, any event but the first that many will do. Each workspace's stream must also get one that
        came through the gateway.
        """
        sent, known = self._history.sent, known or len(self._history.sent)
        read = {
            each: len(got)
            for each, got in self._history.arrivals.items()
            if each.name not in consumers.UNSTEADY
        }
        waiting = {(each, False) for each in read}
        waiting |= {(each, True) for each in read if each.kind == "sse"}
        fresh, deadline = set(), time.monotonic() + timeout_seconds
        while waiting and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            self.slowest = min(str(each) for each, _ in waiting)
            fresh.update(itertools.islice(reversed(sent), len(sent) - known - len(fresh)))
            for consumer, start in read.items():
                arrivals = self._history.arrivals[consumer]
                read[consumer] = len(arrivals)
                tokens = fresh.intersection(arrival.token for arrival in arrivals[start:])
                waiting -= {(consumer, sent[token].type == producers.PROVIDER_TYPE) for token in tokens}
        return sorted(f"{each}{' (from the gateway)' * provided}" for each, provided in waiting)

    async def finish(self):
        """Stop publishing, let everything arrive, and complete the history."""
        self._stop.set()
        await asyncio.wait(self._producing, timeout=_DRAIN_SECONDS)
        try:
            await eventually(self._is_drained, _DRAIN_SECONDS, interval=0.5)
            # Dead letters are told once a minute, and such a notice must not come while the history is read.
            for tenant in self._tenants:
                expect(await tenant.http.patch("/settings", json={"notices": False}), 200)
            await eventually(self._is_drained, _DRAIN_SECONDS, interval=0.5)
        except AssertionError as error:
            self._history.troubles.append(f"the run did not drain: {error}")
        history, deployment = self._history, self._cluster.deployment
        rows = await self._cluster.sql(
            """SELECT account_id, seq, 'evt_' || id, type, payload ->> 'id', customer, payload ->> 'subscription_id'
               FROM pombo.events"""
        )
        history.rows = [Row(*row) for row in rows if row[0] in history.stats]
        await asyncio.gather(*map(self._read_dead_letters, self._tenants))
        await asyncio.gather(*map(self._read_health, self._tenants))
        topics = await asyncio.gather(*map(deployment.read_topic, ("dead", "aside", "provider.aside")))
        history.dead_announced = {json.loads(record.value)["event_id"] for record in topics[0]}
        history.aside = {record.key.decode() for records in topics[1:] for record in records if record.key}

    async def _is_drained(self):
        outboxes = "SELECT FROM pombo.dead_outbox UNION ALL SELECT FROM pombo.outbox"
        assert not await self._cluster.sql(outboxes), (
            "an outbox has rows"
        )  # before the lag, which they then add to
        provided = {each.token for each in self._history.accepted if each.event_id is None}
        for tenant in self._tenants:
            stats = self._history.stats[tenant.workspace] = await tenant.stats()
            assert (stats["depth"], stats["intake_lag_seconds"]) == (0, 0), f"{tenant.workspace} has {stats}"
        for consumer, arrivals in self._history.arrivals.items():
            if consumer.types is None:
                count = len({arrival.event_id for arrival in arrivals})
                assert count == self._history.stats[consumer.workspace]["published"], (
                    f"{consumer} has {count}"
                )
                provided -= {arrival.token for arrival in arrivals}
        assert not provided, f"{len(provided)} provider events are missing"
        return not await self._cluster.sql(outboxes)

    async def _read_health(self, tenant):
        for id, consumer in self._history.subscriptions.items():
            if (consumer.workspace, consumer.kind) == (tenant.workspace, "webhook"):
                shown = expect(await tenant.http.get(tenant.path(id)), 200)
                if shown["health"]["state"] == "failing":
                    self._history.failing.add(consumer)

    async def _read_dead_letters(self, tenant):
        query = {"limit": 100}
        while query.get("cursor", True):
            page = expect(await tenant.http.get("/dead", params=query), 200)
            for letter in page["dead"]:
                self._history.dead[self._history.subscriptions[letter["subscription_id"]]].add(
                    letter["event_id"]
                )
            query["cursor"] = page["next_cursor"]
