"""The faults, and their seeded order. Each leaves the cluster whole, and none helps Pombo to recover."""

import asyncio
import signal
import time
from functools import partial

import httpx
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from pombo.kafka import topics
from pombo.kafka.records import VERSION, EventBatch, encode_record
from tests.faults.cluster import PARTITIONS, start_brokers
from tests.faults.history import Fault
from tests.support.stack import eventually

_FREEZE_SECONDS = 8  # longer than the workload's leases and a stage's Kafka session
_RELAY_FREEZE_SECONDS = 10  # longer than its session, so that the other relay takes over
_OUTAGE_SECONDS = 5  # longer than a call's deadline
_STALLED_SECONDS = 90
_SETTLE_SECONDS = 1
_INTERNAL_TOPICS = (topics.INTAKE, topics.DELIVERIES, topics.RETRIES, *topics.FROM_GATEWAY)


class Injection:
    """One fault. Its method may call `recovery` itself, to time it before the cluster is whole again."""

    def __init__(self, name, cluster, workload, history, random):
        self._cluster = cluster
        self._workload = workload
        self._history = history
        self._random = random
        self._sent_before = len(history.sent)
        self.fault = Fault(name, time.monotonic())

    async def run(self):
        self._history.faults.append(self.fault)
        await FAULTS[self.fault.name](self)
        if self.fault.ended is None:
            await self._recovery()
        self.fault.over = time.monotonic()
        if self.fault.graceful:  # so that what the next fault repeats is not laid to this one
            await asyncio.sleep(_SETTLE_SECONDS)

    async def _recovery(self):
        """Recovered: every consumer gets events from after the fault's start. Caught up: from after its end."""
        self.fault.ended = time.monotonic()
        catching_up = asyncio.create_task(self._workload.flowing(_STALLED_SECONDS))
        if not await self._workload.flowing(_STALLED_SECONDS, self._sent_before):
            self.fault.recovered = time.monotonic()
        if silent := await catching_up:
            self._history.troubles.append(f"after {self.fault.name}, nothing new reached {', '.join(silent)}")
        self.fault.caught_up = time.monotonic()

    def _role(self, name):
        return self._random.choice(self._cluster.roles[name])

    async def _victim(self, name):
        """Of the relays, the one that works: the other has nothing under way."""
        if name != "relay":
            return self._role(name)

        async def working():
            async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:
                for relay in self._cluster.roles[name]:
                    if "\npombo_relay_active 1" in (await http.get(f"{relay.url}/metrics")).text:
                        return relay
            return None

        return await eventually(working)

    async def _stop(self, role):
        await role.stop()
        if role.returncode:
            self._history.troubles.append(f"on SIGTERM, {role.describe_exit()}")

    async def _outage(self, server):
        """Let it last, and ask `/health` meanwhile."""
        self.fault.outage = server
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:
            until = time.monotonic() + _OUTAGE_SECONDS
            await asyncio.sleep(1)
            self.fault.health = (await http.get(f"{self._role('api').url}/health")).json()
            await asyncio.sleep(until - time.monotonic())

    async def kill(self, name):
        role = await self._victim(name)
        await role.kill()
        if len(self._cluster.roles[name]) > 1:
            await self._recovery()
        await role.start()

    async def restart(self, name):
        """Each in turn, by SIGTERM."""
        self.fault.graceful = True
        roles = self._cluster.roles[name]
        for role in self._random.sample(roles, len(roles)):
            await self._stop(role)
            await role.start()

    async def freeze(self, name):
        seconds = _RELAY_FREEZE_SECONDS if name == "relay" else _FREEZE_SECONDS
        await self._freeze(await self._victim(name), seconds)

    async def _freeze(self, child, seconds=_FREEZE_SECONDS):
        child.send_signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        child.send_signal(signal.SIGCONT)

    async def join_and_leave(self):
        self.fault.graceful = True
        role = self._cluster.add("process")
        await role.start()
        await asyncio.sleep(self._random.uniform(0, 1.5))
        await self._stop(role)

    async def _broker(self, *, leading):
        """Of one intake partition, once all its replicas are in step: a second loss would be another fault."""

        async def in_step():
            try:
                partitions = await self._cluster.intake_partitions()
            except KafkaError:
                return None
            return all(len(each["isr"]) == 3 for each in partitions) and partitions

        partition = (await eventually(in_step, 60, interval=0.5))[self._random.randrange(PARTITIONS)]
        nodes = [node for node in sorted(partition["replicas"]) if (node == partition["leader"]) == leading]
        return self._cluster.brokers[self._random.choice(nodes) - 1]

    async def kill_broker(self, *, leading):
        broker = await self._broker(leading=leading)
        await broker.kill()
        await self._recovery()
        await start_brokers(broker)

    async def freeze_leader(self):
        await self._freeze(await self._broker(leading=True))

    async def kill_kafka(self):
        await asyncio.gather(*(broker.kill() for broker in self._cluster.brokers))
        await self._outage("kafka")
        await start_brokers(*self._cluster.brokers)

    async def crash_postgres(self):
        await self._cluster.postgres.kill()
        await self._outage("postgres")
        await self._cluster.postgres.start()

    async def leave_without_postgres(self):
        """A rebalance while batches can neither finish nor take more."""
        role = self._role("process")
        await self._cluster.postgres.kill()
        await self._outage("postgres")
        await role.kill()
        await asyncio.sleep(_FREEZE_SECONDS)
        await self._cluster.postgres.start()
        await self._recovery()
        await role.start()

    async def terminate_connections(self):
        for _ in range(3):
            await asyncio.sleep(self._random.uniform(0, 0.5))
            await self._cluster.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'pombo%'"
            )

    async def refuse_writes(self):
        setting, reload = "ALTER SYSTEM SET default_transaction_read_only", "SELECT pg_reload_conf()"
        await self._cluster.sql(f"{setting} = on", reload)
        await self._outage("postgres")
        await self._cluster.sql(f"{setting} = off", reload)

    async def cut_postgres(self):
        self._cluster.proxy.cut()
        await self._outage("postgres")
        self._cluster.proxy.mend()

    async def garbage(self):
        values = {
            "garbage": VERSION + self._random.randbytes(200),
            "empty": b"",
            "null": None,
            "unknown version": b"\x7f" + encode_record(EventBatch("w0", []))[1:],
        }
        options = {"bootstrap_servers": self._cluster.kafka, "acks": "all"}
        async with AIOKafkaProducer(**options) as producer:
            for topic in _INTERNAL_TOPICS:
                for kind, value in values.items():
                    key = f"{kind} on {topic} in fault {len(self._history.faults)}"
                    name, partition = (
                        self._cluster.deployment.topic(topic),
                        self._random.randrange(PARTITIONS),
                    )
                    await producer.send_and_wait(name, value, key.encode(), partition)
                    self._history.garbage.add(key)


FAULTS = {
    **{
        f"{action.__name__}-{label}": partial(action, name=name)
        for action in (Injection.kill, Injection.restart, Injection.freeze)
        for label, name in (
            ("api", "api"),
            ("gateway", "gateway"),
            ("processor", "process"),
            ("relay", "relay"),
        )
    },
    "join-and-leave": Injection.join_and_leave,
    "kill-follower": partial(Injection.kill_broker, leading=False),
    "kill-leader": partial(Injection.kill_broker, leading=True),
    "freeze-leader": Injection.freeze_leader,
    "kill-kafka": Injection.kill_kafka,
    "crash-postgres": Injection.crash_postgres,
    "leave-without-postgres": Injection.leave_without_postgres,
    "terminate-connections": Injection.terminate_connections,
    "refuse-writes": Injection.refuse_writes,
    "cut-postgres": Injection.cut_postgres,
    "garbage": Injection.garbage,
}


def deal(random, names, count):
    """As from a deck: every fault comes once before any comes again."""
    dealt = []
    while len(dealt) < count:
        dealt += random.sample(names, len(names))
    return dealt[:count]
