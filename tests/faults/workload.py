"""A workspace on each intake partition, each with producers and a consumer of every kind."""

import asyncio
import contextlib
import itertools
import json
import time
from functools import partial
from random import Random
from typing import NamedTuple

from pombo.kafka.partitioner import partition_of
from tests.faults import consumers, producers
from tests.faults.cluster import PARTITIONS
from tests.faults.history import Consumer, Row, answers_to, records_of
from tests.faults.producers import Caller
from tests.support.producers import KafkaSource
from tests.support.receiver import Receiver
from tests.support.sources import Source
from tests.support.stack import eventually, read_topic
from tests.support.tenant import expect

_MAX_UNPULLED, _MAX_UNSTREAMED = 5000, 20_000  # of a workspace's events
_API_PRODUCERS = ("keyed", "unkeyed")
_DRAIN_SECONDS = 90


class Flow(NamedTuple):
    silent: list[str]  # the consumers that got nothing in time
    slowest: str


def _workspace_on(partition):
    names = (f"w{number}" for number in itertools.count())
    return next(name for name in names if partition_of(name.encode(), PARTITIONS) == partition)


def _describe(waiting):
    consumer, way = waiting
    return f"{consumer} (by {way})"


class Workload:
    def __init__(self, cluster, history, seed, events_per_second):
        self._cluster = cluster
        self._history = history
        self._seed = seed
        self._share = int(events_per_second * producers.PAUSE_SECONDS / PARTITIONS / len(_API_PRODUCERS))
        self._tenants = []
        self._sources = {}  # by workspace and way
        self._ways = set()  # each workspace with each of its ways in
        self._producing = []
        self._consuming = []
        self._stop = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self):
        async with contextlib.AsyncExitStack() as self._exits, asyncio.TaskGroup() as self._tasks:
            await asyncio.gather(*(self._join(_workspace_on(number)) for number in range(PARTITIONS)))
            topic = self._cluster.deployment.topic("events")
            announced = {
                each.workspace: self._arrivals(each.workspace, "topic", "topic", None, True)
                for each in self._tenants
            }
            self._consume(consumers.topics(self._cluster.kafka, [topic], PARTITIONS, announced))
            written = {
                each.workspace: got for each, got in self._history.arrivals.items() if each.kind == "kafka"
            }
            names = [self._cluster.deployment.topic(f"out.{workspace}.own") for workspace in written]
            self._consume(consumers.topics(self._cluster.kafka, names, min(PARTITIONS, 3), written))
            await self._start_relays(min(self._tenants, key=lambda tenant: tenant.workspace))
            try:
                yield self
            finally:
                self._stop.set()  # for a producer whose client swallows its cancellation
            for task in (*self._producing, *self._consuming):
                task.cancel()

    def _arrivals(self, *consumer):
        return self._history.arrivals.setdefault(Consumer(*consumer), [])

    def _consume(self, work):
        self._consuming.append(self._tasks.create_task(work))

    def _caller(self, tenant):
        urls = [f"{api.url}/v1/workspaces/{tenant.workspace}" for api in self._cluster.roles["api"]]
        return Caller(self._history.troubles, urls, {"authorization": f"Bearer {tenant.key}"})

    async def _join(self, workspace):
        tenant = await self._cluster.deployment.new_tenant(workspace)
        self._tenants.append(tenant)
        expect(await tenant.http.put(f"/channels/asaas/{workspace}", json={}), 200)
        expect(await tenant.http.patch("/settings", json={"notices": True}), 200)
        for name, (types, delivery) in consumers.SUBSCRIPTIONS.items():
            await self._subscribe(tenant, name, types, delivery)

        ticket = expect(await tenant.http.post("/tickets", json={"ttl_seconds": 86_400}), 201)["ticket"]
        caller, opened = (
            Caller(self._history.troubles, [api.url for api in self._cluster.roles["api"]], timeout=3),
            asyncio.Event(),
        )
        arrivals = self._arrivals(workspace, "sse", "stream", None, True)
        self._consume(
            consumers.stream(caller, f"/accounts/{workspace}/events?ticket={ticket}", arrivals, opened)
        )
        await opened.wait()

        deployment = self._cluster.deployment
        signed = self._sources[workspace, "source"] = await Source.create(deployment, tenant)
        kafka = self._sources[workspace, "kafka"] = await KafkaSource.create(deployment, tenant)
        pulled = next(
            got for each, got in self._history.arrivals.items() if each[:3] == (workspace, "pull", "pull")
        )
        take_share = partial(self._take_share, workspace, pulled, arrivals)
        for name in _API_PRODUCERS:
            self._produce(
                producers.ApiProducer, take_share, self._caller(tenant), workspace=workspace, name=name
            )
        self._produce(
            producers.Provider, Caller(self._history.troubles, [deployment.gateway_url]), workspace=workspace
        )
        self._produce(
            producers.SignedSender, Caller(self._history.troubles, [signed.url]), workspace=workspace
        )
        self._produce(producers.KafkaProducer, kafka, workspace=workspace)

    def _take_share(self, workspace, pulled, streamed):
        """The types of a producer's plain events. A rate that the machine cannot bear must build no endless queue.

        So while pull is behind, they are of a type that only the streams and the topic get. While those are, there are none.
        """
        sent = self._history.sent_types[workspace]
        count = min(self._share, _MAX_UNSTREAMED + len(streamed) - sent.total())
        for_pull = max(min(count, _MAX_UNPULLED + len(pulled) - sent["pulled"] - sent["both"]), 0)
        return ["pulled"] * for_pull + ["streamed"] * (count - for_pull)

    def _produce(self, kind, *targets, workspace, name=None):
        producer = kind(*targets, self._history, workspace, name or kind.way, self._seed)
        self._ways.add((workspace, kind.way))
        self._producing.append(self._tasks.create_task(producer.run(self._stop)))

    async def _start_relays(self, tenant):
        """One at each API, for one table with two writers."""
        cluster = self._cluster
        database = self._outbox = await self._exits.enter_async_context(cluster.app_database())
        await database.install()
        relays = cluster.roles["relay"] = [
            database.relay(cluster.deployment, tenant, "--calls-per-minute=0", POMBO_URL=api.url)
            for api in cluster.roles["api"]
        ]
        self._exits.callback(cluster.roles.pop, "relay")
        for relay in relays:
            self._exits.push_async_callback(relay.kill)
        await asyncio.gather(*(relay.start() for relay in relays))
        for name in ("relay-a", "relay-b"):
            self._produce(producers.OutboxWriter, database, workspace=tenant.workspace, name=name)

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
        for _ in range((1 if consumer.ordered else 3) if consumer.kind == "pull" else 0):
            self._consume(consumers.pull(self._caller(tenant), tenant.path(subscription), arrivals))

    async def flowing(self, timeout_seconds, known=None):
        """Waits until each consumer gets an event that was first sent after this call.

        With `known`, any event but the first that many will do. It must have come through the API, and each
        workspace's stream must also get one by every other way in.
        """
        sent = self._history.sent
        known = len(sent) if known is None else known
        read = {
            each: len(got)
            for each, got in self._history.arrivals.items()
            if each.name not in consumers.UNSTEADY
        }
        waiting = {(each, "api") for each in read}
        streams = {each.workspace: each for each in read if each.kind == "sse"}
        waiting |= {(streams[workspace], way) for workspace, way in self._ways}
        fresh, deadline = {} if known else sent, time.monotonic() + timeout_seconds
        while waiting and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            slowest = min(map(_describe, waiting))
            fresh.update(itertools.islice(reversed(sent.items()), len(sent) - known - len(fresh)))
            for consumer, start in read.items():
                arrivals = self._history.arrivals[consumer]
                read[consumer] = len(arrivals)
                waiting -= {
                    (consumer, fresh[each.token].way) for each in arrivals[start:] if each.token in fresh
                }
        return Flow(sorted(map(_describe, waiting)), slowest)

    async def finish(self):
        """Stop publishing, let everything arrive, and complete the history."""
        self._stop.set()
        await self._outbox.pool.expire_connections()
        await asyncio.wait(self._producing, timeout=_DRAIN_SECONDS)
        await asyncio.gather(*map(self._read_records, self._tenants))
        try:
            await eventually(self._is_drained, _DRAIN_SECONDS, interval=0.5)
            # Dead letters are told once a minute, and such a notice must not come while the history is read.
            for tenant in self._tenants:
                expect(await tenant.http.patch("/settings", json={"notices": False}), 200)
            await eventually(self._is_drained, _DRAIN_SECONDS, interval=0.5)
        except AssertionError as error:
            self._history.troubles.append(f"the run did not drain: {error}")
            for tenant in self._tenants:  # the check may have failed before it came to these
                self._history.stats[tenant.workspace] = await tenant.stats()
        history, deployment = self._history, self._cluster.deployment
        rows = await self._cluster.sql(
            """SELECT account_id, seq, 'evt_' || id, type, payload ->> 'id', customer, payload ->> 'subscription_id'
               FROM pombo.events"""
        )
        history.rows = [Row(*row) for row in rows if row[0] in history.stats]
        await self._read_unanswered()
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
        assert not await self._outbox.pending(), "the relay's table has rows"
        await self._sources_have_counted()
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
        assert not provided, f"{len(provided)} events are missing, such as {min(provided)}"
        return not await self._cluster.sql(outboxes)

    async def _sources_have_counted(self):
        history = self._history
        for (workspace, way), source in self._sources.items():
            shown = await source.read()
            counts = history.counts[workspace, way] = {
                name: shown[name] for name in ("accepted", "duplicate", "refused")
            }
            if way == "kafka":
                assert sum(counts.values()) >= len(records_of(history, workspace)), shown
            else:
                assert counts["accepted"] + counts["duplicate"] >= answers_to(history, workspace, way), shown

    async def _read_records(self, tenant):
        source = self._sources[tenant.workspace, "kafka"]
        for record in await read_topic(source.kafka, source.topic):
            token = None if record.value == producers.NO_EVENT else json.loads(record.value)["data"]["id"]
            self._history.records.setdefault((tenant.workspace, record.partition), []).append(token)

    async def _read_unanswered(self):
        history = self._history
        attempts = "SELECT subscription, 'evt_' || unnest(ids), error FROM pombo.attempts WHERE status IS NULL AND error > ''"
        for subscription, event_id, error in await self._cluster.sql(attempts):
            history.unanswered.setdefault((history.subscriptions.get(subscription), event_id), []).append(
                error
            )

    async def _read_health(self, tenant):
        for id, consumer in self._history.subscriptions.items():
            if consumer.workspace == tenant.workspace and consumer.kind in ("webhook", "kafka"):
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
