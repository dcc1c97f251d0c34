"""A Postgres server with one user and one database, both named `pombo`."""

import contextlib
import os
import secrets
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pombo_cli.embedded import programs
from pombo_cli.embedded.child import Child, evict
from pombo_cli.embedded.ports import HOST, free_port

_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": 200,
    "shared_buffers": "256MB",
    "max_wal_size": "4GB",
    "jit": "off",
    "timezone": "UTC",
    "log_checkpoints": "off",
}


# glibc would give a statement's memory back to the kernel, and the next statement would fault it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(8 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(16 * 2**20)}


class Postgres(Child):
    """A server that keeps everything in `folder`. `settings` override those of `postgresql.conf`.

    `stop` is `pg_ctl`'s fast mode, and `kill` its immediate mode.
    """

    stop_signal = signal.SIGINT
    kill_signal = signal.SIGQUIT

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        password: str | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.folder = folder.absolute()
        super().__init__("Postgres", self.folder / "postgres.pid", self.folder / "postgres.log")
        self.data = self.folder / "data"
        self.port = port or free_port()
        self.password = password or secrets.token_hex(16)
        self.url = f"postgresql://pombo:{self.password}@{HOST}:{self.port}/pombo"
        self.settings: dict[str, object] = {**_SETTINGS, "port": self.port, **(settings or {})}

    async def start(self) -> None:
        """Returns once connections are accepted. Raises `SetupError`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o711)
        if not self.data.exists():
            await self._initialize(await programs.postgres())
        binaries = await programs.postgres(int((self.data / "PG_VERSION").read_text()))
        await self._clear_stale_lock()
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        with self._access() as (folder, options):
            await self.spawn([binaries / "postgres", "-D", folder / "data", *settings], **options)
        await self.wait_until(self._is_ready, timeout_seconds=600)

    async def restart(self) -> None:
        await self.stop()
        await self.start()

    async def _initialize(self, binaries: Path) -> None:
        """`data` appears only when it is whole."""
        draft, password = self.folder / "draft", self.folder / "password"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(0o700)
        password.touch(0o600)
        password.write_text(self.password)
        if identity := programs.postgres_identity():
            for path in (draft, password):
                os.chown(path, identity["user"], identity["group"])
        with self._access() as (folder, options), tempfile.TemporaryFile(buffering=0) as script:
            initdb = ["--username=pombo", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
            initdb += [f"--pwfile={folder / password.name}", f"--pgdata={folder / draft.name}"]
            await self.run([binaries / "initdb", *initdb], **options)
            script.write(b"CREATE DATABASE pombo\n")
            script.seek(0)
            single = ["--single", "-D", str(folder / draft.name), "postgres"]
            await self.run([binaries / "postgres", *single], stdin=script, **options)
        password.unlink()
        draft.rename(self.data)

    @contextlib.contextmanager
    def _access(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """The folder's path as Postgres sees it, and the options that start its programs.

        `nobody` cannot walk through a private home such as `/root`, but can use a folder that it inherits
        open. That gives it this folder and no other.
        """
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "POMBO_"))}
        options = {"cwd": "/", "env": {**env, "LC_ALL": "C", **_ALLOCATOR}, **programs.postgres_identity()}
        if programs.postgres_can_reach(self.folder):
            yield self.folder, options
            return
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            yield Path(f"/proc/self/fd/{descriptor}"), {**options, "pass_fds": [descriptor]}
        finally:
            os.close(descriptor)

    async def _clear_stale_lock(self) -> None:
        """Postgres takes any process with its old pid, a zombie too, for a running server."""
        if self.pid_file.exists():
            await evict(self.pid_file)
            if self._lock_lines()[:1] == [self.pid_file.read_text()]:
                (self.data / "postmaster.pid").unlink()

    def _lock_lines(self) -> list[str]:
        try:
            return [line.strip() for line in (self.data / "postmaster.pid").read_text().splitlines()]
        except FileNotFoundError:
            return []

    def _is_ready(self) -> bool:
        lines = self._lock_lines()
        return lines[:1] == [str(self.pid)] and lines[-1] == "ready"
