"""Three brokers, Postgres behind a proxy, two APIs, a gateway and two processors, all on loopback."""

import asyncio
import contextlib
from urllib.parse import urlsplit

import asyncpg
from aiokafka.admin import AIOKafkaAdminClient

from pombo.migrate import migrate
from pombo_cli.embedded.kafka import Kafka
from pombo_cli.embedded.postgres import Postgres
from tests.faults.proxy import Proxy
from tests.support.outbox import AppDatabase
from tests.support.stack import Deployment, Servers, eventually

PARTITIONS = 4


async def start_brokers(*brokers):
    await asyncio.gather(*(broker.start() for broker in brokers))


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.brokers = Kafka.cluster(folder / "kafka", 3)
        self.postgres = Postgres(folder / "postgres")
        self.kafka = ",".join(broker.address for broker in self.brokers)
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
        self._exits.push_async_callback(self._kill, [*self.brokers, self.postgres])
        await asyncio.gather(start_brokers(*self.brokers), self.postgres.start())
        self.proxy = await self._exits.enter_async_context(Proxy(self.postgres.port))
        self.deployment = deployment = Deployment(
            Servers(self.kafka, self.postgres.url), self.folder / "roles", POMBO_TOPIC_PARTITIONS=PARTITIONS
        )
        await self._exits.enter_async_context(deployment)
        await eventually(self._has_three_brokers)
        await migrate(deployment.settings)
        self._proxied = deployment.database_url.replace(f":{self.postgres.port}/", f":{self.proxy.port}/")
        counts = {"api": 2, "gateway": 1, "process": 2}
        self.roles = {name: [self.add(name) for _ in range(count)] for name, count in counts.items()}
        await asyncio.gather(*(role.start() for role in self.all_roles))
        # The first to go, so that the deployment does not wait to tidy servers that are about to end.
        self._exits.push_async_callback(self._kill, [*self.brokers, self.postgres])

    @staticmethod
    async def _kill(children):
        await asyncio.gather(*(child.kill() for child in children))

    @property
    def all_roles(self):
        return [role for roles in self.roles.values() for role in roles]

    def add(self, name):
        return self.deployment.add(name, POMBO_DATABASE_URL=self._proxied)

    async def sql(self, *statements):
        """Runs them past the proxy, and returns the last one's rows."""
        connection = await asyncpg.connect(self.deployment.database_url)
        try:
            return [await connection.fetch(statement) for statement in statements][-1]
        finally:
            await connection.close()

    @contextlib.asynccontextmanager
    async def app_database(self):
        """A user's own. It is on Pombo's server, and so crashes with it, but is not behind the proxy."""
        await self.sql("CREATE DATABASE app")
        url = urlsplit(self.postgres.url)._replace(path="/app").geturl()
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

    async def intake_partitions(self):
        """Each with its `leader`, `replicas` and `isr`, as node ids that count from 1."""
        async with self._admin() as admin:
            [topic] = await admin.describe_topics([self.deployment.topic("intake")])
            return topic["partitions"]
