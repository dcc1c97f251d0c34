"""Java, Postgres and Kafka's jars: the machine's own if they will do, or else a download."""

import asyncio
import os
import pwd
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

import platformdirs

from pombo.errors import SetupError
from pombo_cli.embedded.child import Child, try_lock

KAFKA_VERSION = "4.2.0"
MIN_JAVA = 17
MIN_POSTGRES = 15
FETCHED_JAVA = 21
FETCHED_POSTGRES = 17

# Debian, Red Hat and Homebrew keep the server's programs off PATH.
POSTGRES_FOLDERS = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")

# Two progress bars would draw over each other.
_one_download = asyncio.Lock()


def postgres_identity() -> dict[str, Any]:
    """`Popen`'s options for Postgres, which refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        nobody = pwd.getpwnam("nobody")
    except KeyError:
        raise SetupError("Postgres cannot run as root, and this machine has no user `nobody`") from None
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def postgres_can_reach(folder: Path) -> bool:
    folders = (folder.resolve(), *folder.resolve().parents)
    return os.geteuid() != 0 or all(f.stat().st_mode & stat.S_IXOTH for f in folders if f.exists())


def java_env() -> dict[str, str]:
    """Without the options meant for other Java programs, which clash with the broker's own, and without Pombo's secrets."""
    options = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
    env = {name: value for name, value in os.environ.items() if not name.startswith((*options, "POMBO_"))}
    return {**env, "LC_ALL": "C.UTF-8"}  # Java reads file names in the locale's encoding


async def java() -> Path:
    """The `java` program."""
    home = os.environ.get("JAVA_HOME")
    for program in (home and f"{home}/bin/java", shutil.which("java")):
        if program and _major_version([program, "-version"], r'version "(\d+)', env=java_env()) >= MIN_JAVA:
            return Path(program).absolute()
    prefix = platformdirs.user_cache_path("pombo") / f"java-{FETCHED_JAVA}"
    await _fetch(f"Java {FETCHED_JAVA}", "conda", f"openjdk={FETCHED_JAVA}", prefix)
    return prefix / "lib/jvm/bin/java"


async def postgres(major: int | None = None) -> Path:
    """The folder of `postgres` and `initdb`, of the given major version if there is one."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    folders += [found for pattern in POSTGRES_FOLDERS for found in sorted(Path("/").glob(pattern))[::-1]]
    for folder in folders:
        program = Path(os.path.realpath(folder / "postgres"))
        if os.access(program.with_name("initdb"), os.X_OK):
            found = _major_version([program, "--version"], r"\) (\d+)", cwd="/", **postgres_identity())
            if found == major or (major is None and found >= MIN_POSTGRES):
                return program.parent
    major = major or FETCHED_POSTGRES
    cache = platformdirs.user_cache_path("pombo")
    if not postgres_can_reach(cache):
        cache = platformdirs.site_cache_path("pombo")
    await _fetch(f"Postgres {major}", "conda", f"postgresql={major}", cache / f"postgres-{major}")
    return cache / f"postgres-{major}" / "bin"


async def kafka_jars() -> Path:
    """The folder of the broker's jars."""
    folder = platformdirs.user_cache_path("pombo") / f"kafka-{KAFKA_VERSION}"
    artifacts = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"
    await _fetch(f"Kafka {KAFKA_VERSION}", "maven", artifacts, folder)
    return folder


def _major_version(command: list[str | Path], pattern: str, **options: Any) -> int:
    """0 for a program that does not run."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=30, **options)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    match = re.search(pattern, result.stdout + result.stderr)
    return int(match[1]) if match else 0


async def _fetch(title: str, source: str, package: str, folder: Path) -> None:
    """Fill `folder`, once. A download that was cut short starts again, and other processes wait for it."""
    if not (folder / ".complete").exists():
        async with _one_download:
            await _download(title, source, package, folder)


async def _download(title: str, source: str, package: str, folder: Path) -> None:
    complete = folder / ".complete"
    try:
        if not folder.parent.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.parent.chmod(0o755)
        lock = Path(f"{folder}.lock").open("w")  # noqa: SIM115
    except OSError as error:
        raise SetupError(f"cannot download {title} to {folder}: {error.strerror}") from None
    with lock:
        if not try_lock(lock):
            print(f"Waiting for another process to download {title}", file=sys.stderr)
            while not try_lock(lock):
                await asyncio.sleep(0.2)
        if complete.exists():
            return
        print(f"Downloading {title} to {folder}", file=sys.stderr)
        # In a process of its own, the download can be interrupted and its memory is given back.
        download = Child(f"the download of {title}", Path(f"{folder}.pid"), Path(f"{folder}.log"))
        command = [sys.executable, "-Pm", "pombo_cli.embedded.downloads", source, package, str(folder)]
        await download.run(command, stdout=sys.__stderr__, umask=0o022)
        complete.touch()
