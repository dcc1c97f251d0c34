"""What some faults need of the machine: a network and file systems of the run's own, and a clock that can be set.

Nothing here reaches beyond the run's processes: its rules and mounts are in namespaces that end with them.
"""

import asyncio
import contextlib
import itertools
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.support.stack import eventually

NAMESPACES, CLOCK = "root, and Debian's nftables and iproute2", "Debian's libfaketime"

_INSIDE = "POMBO_FAULTS_NAMESPACES"
_UNSHARE = "unshare", "--net", "--mount"
_FIRST_GROUP, _DEAD = 61_000, 1
_DISK_SIZE, _LAST_FREE_BYTES = "50%", 256 * 1024  # of memory; what is free when a disk is said to be full
_TABLE = f"""
table inet faults {{
    chain name {{
        type filter hook output priority 0
    }}
    chain bury {{
        type filter hook input priority 0
        ct mark {_DEAD} drop
    }}
}}
"""
_FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


def enter_namespaces():
    """Starts this program again in a network and a mount namespace, if the machine allows it."""
    if os.environ.get(_INSIDE):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        subprocess.run(["nft", "--file", "-"], input=_TABLE, text=True, check=True)
    elif all(map(shutil.which, ("unshare", "nft", "ip"))):
        trial = subprocess.run([*_UNSHARE, "nft", "--file", "-"], input=_TABLE.encode(), capture_output=True)
        if not trial.returncode:
            os.execvpe(_UNSHARE[0], [*_UNSHARE, *sys.orig_argv], os.environ | {_INSIDE: "1"})


def has():
    """Those of `NAMESPACES` and `CLOCK` that this process has."""
    return {need for need, is_met in ((NAMESPACES, os.environ.get(_INSIDE)), (CLOCK, _FAKETIME)) if is_met}


async def _do(*command, stdin=""):
    done = await asyncio.to_thread(subprocess.run, command, input=stdin, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


class Network:
    """All is on loopback, so a client is known by its process's group id, and a server by its ports."""

    def __init__(self):
        self._groups = {}
        self._numbers = itertools.count()

    def join(self, child):
        """Before it starts."""
        group = self._groups[child] = _FIRST_GROUP + next(self._numbers)
        child.spawn = partial(child.spawn, group=group)
        rule = f"add rule inet faults name ct state new meta skgid {group} ct mark set {group}"
        subprocess.run(["nft", rule], check=True)

    @contextlib.asynccontextmanager
    async def split(self, *sides, for_good=False):
        """Each side is some clients, and the ports that they cannot reach. Packets vanish in both directions.

        With `for_good`, a connection that is used meanwhile stays dead, as when a firewall has forgotten it.
        """
        chain, action = f"inet faults split{next(self._numbers)}", f"ct mark set {_DEAD}" if for_good else ""
        rules = [f"add chain {chain} {{ type filter hook input priority 1; }}"]
        for clients, ports in sides:
            groups, ports = ",".join(str(self._groups[each]) for each in clients), ",".join(map(str, ports))
            match = f"meta l4proto tcp ct mark {{ {groups} }} ct original proto-dst {{ {ports} }}"
            rules.append(f"add rule {chain} {match} {action} drop")
        await _do("nft", "--file", "-", stdin="\n".join(rules) + "\n")
        try:
            yield
        finally:
            await _do("nft", "--file", "-", stdin=f"flush chain {chain}\ndelete chain {chain}\n")


class Disk:
    """A file system in memory, at this folder."""

    def __init__(self, folder):
        self._folder = folder

    async def __aenter__(self):
        self._folder.mkdir(parents=True)
        await _do("mount", "--types=tmpfs", f"--options=size={_DISK_SIZE},mode=755", "faults", self._folder)
        return self

    async def __aexit__(self, *error):
        await _do("umount", "--lazy", self._folder)

    async def _resize(self, size):
        await _do("mount", f"--options=remount,size={size}", self._folder)
        return True

    @contextlib.asynccontextmanager
    async def full(self):
        """It shrinks to what it holds, which fails if that has grown meanwhile."""
        await eventually(lambda: self._resize(shutil.disk_usage(self._folder).used + _LAST_FREE_BYTES))
        try:
            yield
        finally:
            await self._resize(_DISK_SIZE)


class Clock:
    """The time of day of a process that starts with `variables`. It follows a change within a second."""

    def __init__(self, file):
        self._file = file
        self.skew(0)
        self.variables = {
            "LD_PRELOAD": str(_FAKETIME),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def skew(self, seconds):
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self._file)
