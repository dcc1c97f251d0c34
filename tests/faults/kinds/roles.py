"""Faults of Pombo's own processes."""

import asyncio
import time
from functools import partial

from tests.faults.cluster import ports_of
from tests.faults.kinds.injection import FREEZE_SECONDS, Kind, get
from tests.faults.machine import CLOCK, NAMESPACES
from tests.support.stack import eventually
from tests.upgrade import releases, schema

_ROLES = {"api": "api", "gateway": "gateway", "processor": "process", "relay": "relay"}
_RELAY_FREEZE_SECONDS = 10  # longer than its session, so that the other relay takes over
_MAX_SKEW_SECONDS = 1800  # a broker refuses a record from more than an hour ahead
_SKEW_SECONDS = 4


async def _victim(injection, name):
    """Of the relays, the one that works: the other has nothing under way."""
    if name != "relay":
        return injection.role(name)

    async def working():
        for relay in injection.cluster.roles[name]:
            if "\npombo_relay_active 1" in (await get(f"{relay.url}/metrics")).text:
                return relay
        return None

    return await eventually(working, 60)


async def kill(injection, name):
    """Its twin must recover without it. Beside other faults it starts again at once, since they may wait for it."""
    role = await _victim(injection, name)
    injection.strike()
    await role.kill()
    if injection.fault.is_alone and len(injection.cluster.roles[name]) > 1:
        await injection.recovery()
    await injection.start(role)


async def restart(injection, name):
    """Each in turn, by SIGTERM."""
    roles = injection.cluster.roles[name]
    injection.strike()
    for role in injection.random.sample(roles, len(roles)):
        await injection.stop(role)
        await injection.start(role)


async def freeze(injection, name):
    seconds = _RELAY_FREEZE_SECONDS if name == "relay" else FREEZE_SECONDS
    await injection.freeze(await _victim(injection, name), seconds)


async def join_and_leave(injection):
    role = injection.cluster.add("process")
    injection.strike()
    await injection.start(role)
    await asyncio.sleep(injection.random.uniform(0, 1.5))
    await injection.stop(role)


async def split(injection, name, server):
    """One process loses a server that the others still reach."""
    cluster = injection.cluster
    ports = ports_of(*cluster.brokers) if server == "kafka" else cluster.postgres_ports
    async with cluster.network.split(([injection.role(name)], ports)):
        injection.strike()
        await injection.last(FREEZE_SECONDS)


async def skew(injection, name):
    """A clock jumps, and jumps back.

    It never goes back to before the subscriptions were made: an event with such a time is not theirs.
    """
    cluster = injection.cluster
    most_behind = min(int(time.monotonic() - cluster.subscribed_at), _MAX_SKEW_SECONDS)
    furthest = injection.random.choice([-most_behind, _MAX_SKEW_SECONDS])
    injection.strike()
    cluster.clocks[name].skew(int(furthest * injection.random.uniform(0.1, 1)))
    await asyncio.sleep(1)  # until the shim has read it
    await injection.last(_SKEW_SECONDS)
    cluster.clocks[name].skew(0)


async def upgrade(injection):
    """To a made-up release that widens every table: its migration, and then one process after another."""
    cluster = injection.cluster
    version, tables = cluster.release.version + 1, await schema.tables(cluster.deployment)
    folder = cluster.folder / f"release-{version}"
    cluster.release = await asyncio.to_thread(releases.later_release, folder, tables, version=version)
    injection.strike()
    await cluster.release.command(cluster.deployment, "migrate")
    for role in cluster.all_roles:
        await injection.stop(role)
        role.env |= cluster.release.variables
        await injection.start(role)


KINDS = {
    **{
        f"{action.__name__}-{label}": Kind(partial(action, name=name), {name}, is_graceful=action is restart)
        for action in (kill, restart, freeze)
        for label, name in _ROLES.items()
    },
    "join-and-leave": Kind(join_and_leave, {"process"}, is_graceful=True),
    **{
        f"split-{label}-from-{server}": Kind(partial(split, name=name, server=server), {name}, NAMESPACES)
        for label, name in _ROLES.items()
        for server in {"gateway": ["kafka"], "relay": []}.get(name, ["kafka", "postgres"])
    },
    **{
        f"skew-{label}": Kind(partial(skew, name=name), {name}, CLOCK)
        for label, name in _ROLES.items()
        if name != "relay"
    },
    "upgrade": Kind(upgrade, {*_ROLES.values(), "kafka", "postgres"}, is_graceful=True, is_slow=True),
}
