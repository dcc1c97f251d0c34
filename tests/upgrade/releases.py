"""The code that a process runs: an earlier release's, today's, or that of a made-up later release."""

import functools
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from pombo.postgres import functions
from tests.support.manual import ROOT
from tests.support.stack import run

# By the version of their schema.
COMMITS = {1: "848a42b4c697a4565d97d08119de8aea1b1c245d", 2: "4d4d183f0eac92e98d1e9cfe746385a61e6524dd"}
_NEXT_VERSION = functions.VERSION + 1
_PACKAGES = ("platform/pombo", "processors/pombo_processors", "api/pombo_api", "deploy/pombo_cli")


@dataclass(frozen=True)
class Release:
    """A source tree. It runs on this environment's Python and libraries."""

    root: Path
    version: int = functions.VERSION  # of its schema

    @property
    def variables(self):
        """They make a role or a command run this code: `await deployment.start("api", **release.variables)`."""
        return {"PYTHONPATH": os.pathsep.join(str((self.root / each).parent) for each in _PACKAGES)}

    async def command(self, deployment, *arguments):
        """The output of `pombo ARGUMENTS`, which must succeed."""
        done = await deployment.command(*arguments, **self.variables)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def python(self, deployment, script, **variables):
        """The output of a script, which must succeed."""
        done = await run(sys.executable, "-Pc", script, env=deployment.env(**self.variables, **variables))
        assert done.returncode == 0, done.stderr
        return done.stdout


TODAY = Release(ROOT)


def _git(*arguments):
    # A checkout that is mounted into a container belongs to another user, and is still this project's own.
    return subprocess.run(["git", "-c", f"safe.directory={ROOT}", *arguments], cwd=ROOT, capture_output=True)


@functools.cache
def has_history():
    """False in a shallow clone or a source archive."""
    return bool(shutil.which("git")) and all(
        _git("cat-file", "-e", f"{commit}^{{tree}}").returncode == 0 for commit in COMMITS.values()
    )


def describe_history():
    commits = " and ".join(commit[:7] for commit in COMMITS.values())
    if has_history():
        return f"upgrades: from the code of {commits}, and from the data set that the first wrote"
    return (
        f"upgrades: only from the data set, as this checkout lacks the commits {commits}; "
        "the tests that run their code are left out"
    )


def earlier_release(folder, version):
    archive = _git("archive", COMMITS[version], *_PACKAGES, "docs")
    assert archive.returncode == 0, archive.stderr.decode()
    subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive.stdout, check=True)
    return Release(folder, version)


def later_release(folder, tables=(), oldest_code_version=functions.VERSION, version=_NEXT_VERSION):
    """Today's code under a later schema version, with migrations that add a nullable column to these tables."""
    for package in _PACKAGES:
        shutil.copytree(ROOT / package, folder / package)
    for number, table in enumerate(tables, 9000):
        migration = folder / f"platform/pombo/migrations/{number}_{table}_{version}.sql"
        migration.write_text(f"ALTER TABLE pombo.{table} ADD COLUMN IF NOT EXISTS made_up_{version} text;\n")
    module = folder / "platform/pombo/postgres/functions.py"
    source = module.read_text()
    for name, value in (("VERSION", version), ("OLDEST_CODE_VERSION", oldest_code_version)):
        source, count = re.subn(rf"^{name} = \d+$", f"{name} = {value}", source, flags=re.M)
        assert count == 1
    module.write_text(source)
    return Release(folder, version)


def written_by(since=1, until=math.inf):
    """Marks the writer of a kind of state that only the releases of these versions can write."""

    def mark(function):
        function.versions = since, until
        return function

    return mark
