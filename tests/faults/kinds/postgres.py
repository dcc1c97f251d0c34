"""Faults of Postgres."""

import asyncio

from tests.faults.kinds.injection import FREEZE_SECONDS, OUTAGE_SECONDS, Kind
from tests.faults.machine import NAMESPACES
from tests.support.stack import eventually


async def crash(injection):
    injection.strike()
    await injection.cluster.postgres.kill()
    await injection.outage("postgres")
    await injection.cluster.postgres.start()


async def fail_over(injection):
    cluster = injection.cluster
    replica = await cluster.new_replica()
    injection.strike()
    await cluster.postgres.kill()
    await injection.outage("postgres")
    await replica.promote()
    cluster.postgres = replica


async def leave_without_postgres(injection):
    """A rebalance while batches can neither finish nor take more."""
    role, postgres = injection.role("process"), injection.cluster.postgres
    injection.strike()
    await postgres.kill()
    await injection.outage("postgres")
    await role.kill()
    await injection.last(FREEZE_SECONDS)
    await postgres.start()
    await injection.recovery()
    await injection.start(role)


async def terminate_connections(injection):
    injection.strike()
    for _ in range(3):
        await asyncio.sleep(injection.random.uniform(0, 0.5))
        await injection.cluster.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'pombo%'"
        )


async def refuse_writes(injection):
    setting, reload = "ALTER SYSTEM SET default_transaction_read_only", "SELECT pg_reload_conf()"
    injection.strike()
    await injection.cluster.sql(f"{setting} = on", reload)
    await injection.outage("postgres")
    await injection.cluster.sql(f"{setting} = off", reload)


async def cut(injection):
    """Nobody is told, and the connections stay dead."""
    cluster = injection.cluster
    clients = [role for name, roles in cluster.roles.items() if name != "relay" for role in roles]
    async with cluster.network.split((clients, cluster.postgres_ports), for_good=True):
        injection.strike()
        await injection.outage("postgres")


async def fill_disk(injection):
    """Statements fail, or the whole server does if its log cannot grow."""
    postgres = injection.cluster.postgres
    logged_bytes = postgres.log.stat().st_size
    async with injection.cluster.disks["postgres"].full():
        injection.strike()
        await eventually(lambda: b"No space left" in postgres.log.read_bytes()[logged_bytes:], 90, 0.2)
        await injection.last(OUTAGE_SECONDS)
    if not postgres.running:
        await postgres.start()


KINDS = {
    "crash-postgres": Kind(crash, {"postgres"}),
    "fail-over": Kind(fail_over, {"postgres"}, is_slow=True),
    "leave-without-postgres": Kind(leave_without_postgres, {"postgres", "process"}),
    "terminate-connections": Kind(terminate_connections, {"postgres"}),
    "refuse-writes": Kind(refuse_writes, {"postgres"}),
    "cut-postgres": Kind(cut, {"postgres"}, NAMESPACES),
    "fill-postgres-disk": Kind(fill_disk, {"postgres"}, NAMESPACES),
}
