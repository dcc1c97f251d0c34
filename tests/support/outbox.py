"""A user's own database, which holds nothing of Pombo's, and the relays that read it."""

import contextlib
import secrets
from urllib.parse import urlsplit

import asyncpg

from pombo_cli.relay import table
from tests.support.stack import eventually

INSERT = "INSERT INTO pombo_outbox (type, data, ordering_key) VALUES ('order.paid', $1, 'order-7')"
INSERT_MANY = """INSERT INTO pombo_outbox (type, data, ordering_key)
                 SELECT 'order.paid', to_json(n), 'order-' || n % 7 FROM generate_series($1::integer, $2) n"""
_OF_SERVERS = ("POMBO_KAFKA", "POMBO_DATABASE_URL", "POMBO_MASTER_KEY")


class AppDatabase:
    """Its `url` and `pool` are those of its owner, a role with no other right."""

    def __init__(self, name, url, pool):
        self.name, self.url, self.pool = name, url, pool

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, servers, options=""):
        name, password = f"app_{secrets.token_hex(5)}", secrets.token_hex(8)
        parts = urlsplit(servers.database_url)
        url = parts._replace(
            netloc=f"{name}:{password}@{parts.hostname}:{parts.port}", path=f"/{name}"
        ).geturl()
        admin = await asyncpg.connect(servers.database_url)
        await admin.execute(f"CREATE ROLE {name} LOGIN NOSUPERUSER NOREPLICATION PASSWORD '{password}'")
        await admin.execute(f"CREATE DATABASE {name} OWNER {name} {options}")
        pool = await asyncpg.create_pool(url, min_size=0)
        try:
            yield cls(name, url, pool)
        finally:
            pool.terminate()
            await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
            await admin.execute(f"DROP ROLE {name}")
            await admin.close()

    async def install(self):
        await self.pool.execute(f"DROP TABLE IF EXISTS pombo_outbox; {table.DEFINITION}")

    def relay(self, deployment, tenant, *options, url=None, **variables):
        """A role that has not started, and that knows nothing of Pombo's servers."""
        variables = dict.fromkeys(_OF_SERVERS) | tenant.env | variables
        return deployment.add("relay", "run", "--database-url", url or self.url, *options, **variables)

    async def pending(self):
        return await self.pool.fetchval("SELECT count(*) FROM pombo_outbox WHERE error IS NULL")

    async def drained(self, timeout=30):
        async def is_empty():
            return not await self.pool.fetchval(
                "SELECT EXISTS (SELECT FROM pombo_outbox WHERE error IS NULL)"
            )

        await eventually(is_empty, timeout)
