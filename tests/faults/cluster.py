"""Three brokers, Postgres, two APIs, a gateway and two processors, all on loopback."""

import asyncio
import contextlib
import shutil
import time
from urllib.parse import urlsplit

import asyncpg
from aiokafka.admin import AIOKafkaAdminClient

from pombo.migrate import migrate
from pombo_cli.embedded.kafka import Kafka
from pombo_cli.embedded.ports import HOST, free_port
from pombo_cli.embedded.postgres import Postgres
from tests.faults import machine
from tests.support.outbox import AppDatabase
from tests.support.replica import Replica
from tests.support.stack import Deployment, Servers, eventually
from tests.upgrade.releases import TODAY

PARTITIONS = 4
_ROLES = {"api": 2, "gateway": 1, "process": 2}
_POSTGRES_SETTINGS = {"max_wal_size": "512MB"}  # a replica is a copy of the log too
# As the manual gives them, under "How soon it recovers".
_QUICK_VARIABLES = {"POMBO_KAFKA_SESSION_SECONDS": 3}
_QUICK_BROKERS = {
    "broker.session.timeout.ms": 2000,
    "broker.heartbeat.interval.ms": 400,
    "controller.quorum.fetch.timeout.ms": 1000,
}


async def start_brokers(*brokers):
    await asyncio.gather(*(broker.start() for broker in brokers))


def ports_of(*brokers):
    """The clients' and the controller's."""
    listeners = ",".join(broker.properties["listeners"] for broker in brokers)
    return [int(listener.rpartition(":")[2]) for listener in listeners.split(",")]


class Cluster:
    """Postgres has two ports, and moves to the other in a failover. Every URL names both.

    In namespaces, Postgres and the first broker each have a disk of their own. Where there is a shim, the first
    process of each role has a clock of its own.
    """

    def __init__(self, folder, *, is_quick=False):
        self.folder = folder
        self._variables = _QUICK_VARIABLES if is_quick else {}
        self.brokers = Kafka.cluster(folder / "kafka", 3, _QUICK_BROKERS if is_quick else None)
        self.postgres = Postgres(folder / "postgres/first", settings=_POSTGRES_SETTINGS)
        self.postgres_ports = self.postgres.port, free_port()
        self.kafka = ",".join(broker.address for broker in self.brokers)
        self.network = machine.Network() if machine.NAMESPACES in machine.has() else None
        self.disks, self.clocks = {}, {}  # by server, and by role
        self.release = TODAY
        self.subscribed_at = time.monotonic()
        self._servers = [*self.brokers, self.postgres]
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        try:
            await self._start()
        except BaseException:
            await self._exits.aclose()
            raise
        return self

    async def __aexit__(self, *error):
        await self._exits.aclose()

    async def _start(self):
        if self.network:
            await self._set_servers_apart()
        self._exits.push_async_callback(self._kill_servers)
        await asyncio.gather(start_brokers(*self.brokers), self.postgres.start())
        hosts = ",".join(f"{HOST}:{port}" for port in self.postgres_ports)
        url = self.postgres.url.replace(f"{HOST}:{self.postgres.port}", hosts)
        servers = Servers(self.kafka, f"{url}?target_session_attrs=read-write")
        self.deployment = Deployment(
            servers, self.folder / "roles", POMBO_TOPIC_PARTITIONS=PARTITIONS, **self._variables
        )
        await self._exits.enter_async_context(self.deployment)
        await eventually(self._has_three_brokers)
        await migrate(self.deployment.settings)
        self.roles = {name: [self.add(name) for _ in range(count)] for name, count in _ROLES.items()}
        for name, (first, *_) in self.roles.items() if machine.CLOCK in machine.has() else ():
            self.clocks[name] = machine.Clock(self.folder / f"{name}.clock")
            first.env |= self.clocks[name].variables
        await asyncio.gather(*(role.start() for role in self.all_roles))
        # The first to go, so that the deployment does not wait to tidy servers that are about to end.
        self._exits.push_async_callback(self._kill_servers)

    async def _set_servers_apart(self):
        for broker in self.brokers:
            self.network.join(broker)
        for name, folder in (("kafka", self.brokers[0].folder), ("postgres", self.postgres.folder.parent)):
            self.disks[name] = await self._exits.enter_async_context(machine.Disk(folder))
        self.brokers[0].log, self.postgres.log = self.folder / "kafka/1.log", self.folder / "postgres.log"

    async def _kill_servers(self):
        await asyncio.gather(*(server.kill() for server in self._servers))

    @property
    def all_roles(self):
        return [role for roles in self.roles.values() for role in roles]

    def add(self, name):
        role = self.deployment.add(name, **self.release.variables)
        if self.network:
            self.network.join(role)
        return role

    async def new_replica(self):
        """A synchronous one, at the other port."""
        [port] = set(self.postgres_ports) - {self.postgres.port}
        folder = self.postgres.folder.with_name("first" if port == self.postgres_ports[0] else "second")
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
        replica = Replica(folder, self.postgres, port, _POSTGRES_SETTINGS)
        replica.log = self.postgres.log if self.network else replica.log
        self._servers.append(replica)
        await replica.follow()
        return replica

    async def sql(self, *statements):
        """Runs them on the primary, and returns the last one's rows."""
        connection = await asyncpg.connect(self.postgres.url, database=self.deployment.name)
        try:
            return [await connection.fetch(statement) for statement in statements][-1]
        finally:
            await connection.close()

    @contextlib.asynccontextmanager
    async def app_database(self):
        """A user's own. It is on Pombo's server, and so crashes with it, but no split cuts it off."""
        await self.sql("CREATE DATABASE app")
        url = urlsplit(self.deployment.database_url)._replace(path="/app").geturl()
        async with asyncpg.create_pool(url, min_size=0) as pool:
            yield AppDatabase("app", url, pool)

    @contextlib.asynccontextmanager
    async def _admin(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.kafka, request_timeout_ms=10_000)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    async def _has_three_brokers(self):
        async with self._admin() as admin:
            return len((await admin.describe_cluster())["brokers"]) == 3

    async def partitions(self):
        """Each topic's, with their `leader`, `replicas` and `isr`, as node ids that count from 1."""
        async with self._admin() as admin:
            return {topic["topic"]: topic["partitions"] for topic in await admin.describe_topics()}
