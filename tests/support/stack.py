"""Real servers and real Pombo processes for the tests."""

import asyncio
import contextlib
import inspect
import os
import secrets
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess
from unittest import mock
from urllib.parse import urlsplit

import asyncpg
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from pombo import settings
from pombo.migrate import migrate
from pombo.postgres.pool import open_database
from pombo_cli.embedded.kafka import Kafka
from pombo_cli.embedded.ports import free_port
from pombo_cli.embedded.postgres import Postgres
from pombo_cli.role import Role

POMBO = (sys.executable, "-Pm", "pombo_cli")
LOOPBACK = "127.0.0.0/8,::1/128"
PROVIDER_SECRETS = {
    "WAHA_WEBHOOK_HMAC_KEY": "waha-test-key",
    "WABA_VERIFY_TOKEN": "waba-test-token",
    "WABA_APP_SECRET": "waba-test-secret",
    "ASAAS_WEBHOOK_TOKEN": "asaas-test-token",
}

# Files whose new lines a failing test shows.
watched_logs: set[Path] = set()


async def eventually(check, timeout=30, interval=0.05):
    """Call `check`, which may be async, until it returns something true, and return that.

    A failed `assert` in it counts as false, and is the error shown at the deadline.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            if inspect.isawaitable(result):
                result = await result
            assert result, f"{check.__qualname__} still gave {result!r} after {timeout} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(interval)


def clean_env(**variables):
    """This process's variables without any of Pombo's, and with the given ones that are not None."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("POMBO_") and k not in PROVIDER_SECRETS}
    return {name: str(value) for name, value in {**env, **variables}.items() if value is not None}


async def run(*command, env=None, cwd=None, stdin=b"", timeout=60):
    """Run a program to its end. The result has `returncode`, and `stdout` and `stderr` as text."""
    source = PIPE if stdin else DEVNULL  # uvloop fails even an empty write to a program that has ended
    process = await asyncio.create_subprocess_exec(
        *map(str, command), env=env or clean_env(), cwd=cwd, stdin=source, stdout=PIPE, stderr=PIPE
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(stdin or None), timeout)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return CompletedProcess(command, process.returncode, output.decode(), errors.decode())


async def read_topic(kafka, topic, *, where=lambda record: True, count=0, timeout=30):
    """The records of a topic that `where` accepts: all that are there, waiting until there are `count`."""
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=kafka, auto_offset_reset="earliest")
    async with consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        ends = await consumer.end_offsets(partitions)
        records = []

        async def has_read_enough():
            for batch in (await consumer.getmany(timeout_ms=100)).values():
                records.extend(filter(where, batch))
            assert len(records) >= count, f"{topic} has {len(records)} of {count} records"
            return all([await consumer.position(partition) >= end for partition, end in ends.items()])

        await eventually(has_read_enough, timeout, interval=0)
        return records


@dataclass(frozen=True)
class Servers:
    kafka: str
    database_url: str


@contextlib.asynccontextmanager
async def running_servers(folder):
    """Those that POMBO_TEST_KAFKA and POMBO_TEST_DATABASE_URL name, or else a pair started in `folder`."""
    if os.environ.get("POMBO_TEST_KAFKA"):
        yield Servers(os.environ["POMBO_TEST_KAFKA"], os.environ["POMBO_TEST_DATABASE_URL"])
        return
    kafka, postgres = Kafka(folder / "kafka"), Postgres(folder / "postgres")
    watched_logs.update((kafka.log, postgres.log))
    try:
        await asyncio.gather(kafka.start(), postgres.start())
        yield Servers(kafka.address, postgres.url)
    finally:
        await asyncio.gather(kafka.stop(), postgres.stop())


class Deployment:
    """One installation of Pombo, with a database and a topic prefix of its own.

    Keyword arguments set variables, and None unsets one. Leaving the `async with` block kills the roles,
    and drops the database and the topics.

        async with Deployment(servers, folder, POMBO_MAX_STREAMS=2) as deployment:
            await deployment.migrate()
            api, store = await asyncio.gather(deployment.start("api"), deployment.start("process", "store"))
            await store.kill()  # also stop(), start(), restart() and send_signal()
    """

    def __init__(self, servers, folder, **variables):
        self.servers = servers
        self.folder = Path(folder)
        self.name = f"test_{secrets.token_hex(5)}"
        self.database_url = urlsplit(servers.database_url)._replace(path=f"/{self.name}").geturl()
        self.roles = []
        self.variables = {
            "POMBO_DATA_DIR": self.folder,
            "POMBO_KAFKA": servers.kafka,
            "POMBO_DATABASE_URL": self.database_url,
            "POMBO_TOPIC_PREFIX": f"{self.name}.",
            "POMBO_TOPIC_PARTITIONS": 2,
            "POMBO_MASTER_KEY": secrets.token_urlsafe(32),
            "POMBO_WEBHOOK_ALLOW": LOOPBACK,
            "POMBO_CUSTOMER_WEBHOOK_ALLOW": LOOPBACK,
            "SSL_CERT_FILE": os.devnull,  # no test needs a public authority, and loading them is slow
            **PROVIDER_SECRETS,
            **variables,
        }
        self._exits = contextlib.AsyncExitStack()
        self._db = None

    async def __aenter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        await self._administer(f"CREATE DATABASE {self.name}")
        return self

    async def __aexit__(self, *error):
        await asyncio.gather(*(role.kill() for role in self.roles))
        await self._exits.aclose()
        # Servers that a test has started, and perhaps broken, go away with all that they hold.
        with contextlib.suppress(OSError, TimeoutError, KafkaError, asyncpg.PostgresError):
            async with asyncio.timeout(20):
                await self._administer(f"DROP DATABASE {self.name} WITH (FORCE)")
                await self._drop_topics()

    def env(self, **variables):
        return clean_env(**{**self.variables, **variables})

    @property
    def settings(self):
        with mock.patch.dict(os.environ, self.env(), clear=True):
            return settings.load()

    @property
    def url(self):
        return self.role("api").url

    @property
    def gateway_url(self):
        return self.role("gateway").url

    def role(self, name):
        """The first `api`, `gateway` or `process`."""
        return next(role for role in self.roles if role.arguments[0] == name)

    def topic(self, name):
        return self.settings.topic_prefix + name

    async def migrate(self):
        await migrate(self.settings)

    def add(self, *arguments, **variables):
        """A role that has not started: `launch()` does not wait for its `/health`, and `start()` does."""
        stem = self.folder / f"{self.name}-{arguments[0]}-{len(self.roles)}"
        log = stem.with_suffix(".log")
        role = Role(arguments, free_port(), self.env(**variables), stem.with_suffix(".pid"), log)
        self.roles.append(role)
        watched_logs.add(log)
        return role

    async def start(self, *arguments, **variables):
        role = self.add(*arguments, **variables)
        await role.start()
        return role

    async def start_all(self, *names):
        """Migrate, then start the named roles, or all three, at once."""
        await self.migrate()
        return await asyncio.gather(*map(self.start, names or ("api", "gateway", "process")))

    async def command(self, *arguments, stdin=b"", timeout=60, **variables):
        """Run `pombo ARGUMENTS` to its end."""
        return await run(*POMBO, *arguments, env=self.env(**variables), stdin=stdin, timeout=timeout)

    async def db(self):
        """What `open_database` gives, open until the deployment ends."""
        if self._db is None:
            self._db = await self._exits.enter_async_context(open_database(self.settings))
        return self._db

    async def new_tenant(self, workspace=None, **key_options):
        """A fresh workspace, with a client for the first API. Its key may do everything, without limit."""
        from tests.support.tenant import Tenant  # which imports this module

        tenant = await Tenant.create(self, workspace, **key_options)
        self._exits.push_async_callback(tenant.http.aclose)
        return tenant

    async def read_topic(self, name, **options):
        """See `read_topic`; `name` is without the prefix."""
        return await read_topic(self.servers.kafka, self.topic(name), **options)

    async def _administer(self, statement):
        connection = await asyncpg.connect(self.servers.database_url)
        try:
            await connection.execute(statement)
        finally:
            await connection.close()

    async def _drop_topics(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.servers.kafka)
        try:
            await admin.start()
            await admin.delete_topics(
                [name for name in await admin.list_topics() if name.startswith(self.name)]
            )
        finally:
            await admin.close()
