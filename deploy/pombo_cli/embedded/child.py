"""A child process that does not outlive its parent."""

import asyncio
import contextlib
import ctypes
import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from pombo.errors import SetupError

_POLL_SECONDS = 0.05
_EVICT_SECONDS = 20
_MAX_LOG_BYTES = 16 * 2**20
_PR_SET_PDEATHSIG = 1
_COMPLAINT = re.compile(r"FATAL|PANIC|ERROR|[Ee]rror:|Exception\b")

_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def try_lock(file: IO[Any]) -> bool:
    """Lock a file until every process that holds it open has closed it or died."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def evict(pid_file: Path) -> None:
    """End the process that an earlier run left behind, if any.

    A child holds its pid file locked, so a file that is not locked names no process of ours.
    """
    with pid_file.open() as file:
        if try_lock(file):
            return
        with contextlib.suppress(ValueError, ProcessLookupError, PermissionError):
            os.killpg(int(file.read()), signal.SIGKILL)
        deadline = time.monotonic() + _EVICT_SECONDS
        while not try_lock(file):
            if time.monotonic() > deadline:
                raise SetupError(f"a process of an earlier run still holds {pid_file}; end it and try again")
            await asyncio.sleep(_POLL_SECONDS)


class Child:
    """One process at a time, in a session of its own: Ctrl-C reaches only the parent, which stops it.

    Its output goes to `log`, or else to the parent's.
    """

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self, name: str, pid_file: Path, log: Path | None = None) -> None:
        self.name = name
        self.pid_file = pid_file
        self.log = log
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def returncode(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    async def spawn(
        self, command: Sequence[str | Path], *, pass_fds: Sequence[int] = (), **options: Any
    ) -> None:
        """Start `command`; `options` are `Popen`'s. Linux ends the child when the calling thread ends."""
        self.pid_file.parent.mkdir(parents=True, exist_ok=True)
        self.pid_file.touch()
        await evict(self.pid_file)
        with contextlib.ExitStack() as files:
            pid_file = files.enter_context(self.pid_file.open("w"))
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            if self.log:
                if self.log.exists() and self.log.stat().st_size > _MAX_LOG_BYTES:
                    self.log.replace(self.log.with_suffix(".old"))
                log = files.enter_context(self.log.open("ab"))
                self._log_start = log.tell()
                options = {"stdout": log, "stderr": log, **options}
            self._process = subprocess.Popen(
                command,
                pass_fds=(pid_file.fileno(), *pass_fds),
                start_new_session=True,
                preexec_fn=self._die_with_parent,
                **{"stdin": subprocess.DEVNULL, **options},
            )
            pid_file.write(str(self._process.pid))

    async def run(self, command: Sequence[str | Path], **options: Any) -> None:
        """Run `command` to its end. Raises `SetupError` if it fails."""
        await self.spawn(command, **options)
        try:
            await self.wait()
        finally:
            await self.kill()
        if self.returncode:
            raise SetupError(self.describe_exit())

    async def wait_until(self, ready: Callable[[], bool], timeout_seconds: float = 120) -> None:
        """Raises `SetupError` if the process ends, or is not ready in time."""
        deadline = time.monotonic() + timeout_seconds
        while self.running:
            if await asyncio.to_thread(ready):
                return
            if time.monotonic() > deadline:
                where = f"; see {self.log}" if self.log else ""
                raise SetupError(f"{self.name} was not ready after {timeout_seconds:g} s{where}")
            await asyncio.sleep(_POLL_SECONDS)
        raise SetupError(self.describe_exit())

    async def wait(self) -> None:
        while self.running:
            await asyncio.sleep(_POLL_SECONDS)

    def send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    async def stop(self, timeout_seconds: float = 30) -> None:
        """Ask the process to end, and kill it if it has not in time."""
        self.send_signal(self.stop_signal)
        self.send_signal(signal.SIGCONT)
        try:
            await asyncio.wait_for(self.wait(), timeout_seconds)
        except TimeoutError:
            await self.kill()

    async def kill(self) -> None:
        """End the process as a crash would."""
        self.send_signal(self.kill_signal)
        self.send_signal(signal.SIGCONT)
        await self.wait()

    def describe_exit(self) -> str:
        """One line on how the process ended, with the first complaint that it logged."""
        code = self.returncode or 0
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        if not self.log:
            return f"{self.name} {ending}"
        lines = self.log.read_bytes()[self._log_start :].decode(errors="replace").splitlines()
        complaint = next(filter(_COMPLAINT.search, lines[-200:]), None)
        if code > 0 and complaint:
            ending = f"failed: {complaint.strip().removeprefix('Error: ')[:400]}"
        return f"{self.name} {ending} (see {self.log})"

    def _die_with_parent(self) -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, int(self.kill_signal))
