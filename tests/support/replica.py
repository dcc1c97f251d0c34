"""A synchronous replica of an embedded Postgres."""

import os

import asyncpg

from pombo_cli.embedded import programs
from pombo_cli.embedded.postgres import Postgres
from tests.support.stack import eventually, run, watched_logs


async def _ask(server, *statements):
    """The value of the last."""
    connection = await asyncpg.connect(server.url)
    try:
        return [await connection.fetchval(statement) for statement in statements][-1]
    finally:
        await connection.close()


class Replica(Postgres):
    def __init__(self, folder, primary, port=None, settings=None):
        super().__init__(folder, port, password=primary.password, settings=settings)
        self._primary = primary
        watched_logs.add(self.log)

    async def follow(self):
        """Copies the running primary, and returns once its commits wait for this server."""
        copy = "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--pgdata", self.data
        copied = await run(await programs.postgres() / "pg_basebackup", "--dbname", self._primary.url, *copy)
        assert copied.returncode == 0, copied.stderr
        for path in (self.data, *self.data.rglob("*")):
            os.chown(path, programs.postgres_identity().get("user", -1), -1)
        await self.start()
        await _ask(
            self._primary, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"
        )
        await eventually(lambda: _ask(self._primary, "SELECT sync_state = 'sync' FROM pg_stat_replication"))

    async def promote(self):
        assert await _ask(self, "SELECT pg_promote()")

    def _is_ready(self):
        lines = self._lock_lines()
        return lines[:1] == [str(self.pid)] and lines[-1] in ("ready", "standby")
