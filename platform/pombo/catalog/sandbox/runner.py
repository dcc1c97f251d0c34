"""Runs jobs in two child processes, at each of which workspaces take turns in slices of time.

One judges events under a short limit. A workspace that overruns it is sent to the other for a while, which has a lower
priority, and also does what is not urgent.
"""

import asyncio
import atexit
import contextlib
import os
import pickle
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from subprocess import DEVNULL, PIPE, Popen
from typing import Any
from weakref import WeakValueDictionary

from cachetools import TTLCache

from pombo.errors import PomboError, UnavailableError
from pombo.runtime.turns import Turns

# Processor time, for one job.
_QUICK_SECONDS = 0.02
EVENT_SECONDS = 0.1
SCHEMA_SECONDS = 0.5

_MAX_SENT_BYTES = 256 * 1024  # of events, unless one is larger
_MAX_SENT_JOBS = 200

OVERRAN = object()  # the result of a job that took too much time or memory, or that the library failed on


class _Child:
    """Starts on first use, and again after it has died."""

    def __init__(self, niceness: int) -> None:
        self._command = [sys.executable, "-Pm", "pombo.catalog.sandbox", str(niceness)]
        self._process: Popen[bytes] | None = None
        self._turns = Turns(1)
        self._thread = ThreadPoolExecutor(1, "schemas")
        atexit.register(self._stop)

    async def ask(
        self, workspace: str, job: str, calls: Sequence[tuple[Any, ...]], cpu_seconds: float
    ) -> list[Any]:
        """The results of one or more of the first calls."""
        while isinstance(answer := await self._take_turn(workspace, (job, calls, cpu_seconds)), int):
            if answer == 0:
                return [OVERRAN]
            calls = calls[:answer]
        return answer

    async def _take_turn(self, workspace: str, request: object) -> list[Any] | int:
        with await self._turns.take(workspace):
            exchange = asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, request)
            try:
                answer = await asyncio.shield(exchange)
            except asyncio.CancelledError:
                await asyncio.wait([exchange])  # the child is still at this workspace's work
                raise
        if answer is None:
            raise UnavailableError("the process that checks schemas has ended; try again")
        return answer

    def _exchange(self, request: object) -> list[Any] | int | None:
        for _ in range(2):  # it may have died while it was idle
            try:
                # Its own session, so that Ctrl-C lets it go on while this process drains. What it would print
                # may quote an event.
                process = self._process = self._process or Popen(
                    self._command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
                )
                assert process.stdin and process.stdout
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                answer: list[Any] | int = pickle.load(process.stdout)
                return answer
            except (OSError, EOFError, pickle.UnpicklingError):
                self._stop()
        return None

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                os.killpg(process.pid, signal.SIGKILL)


_QUICK, _SLOW = _Child(niceness=0), _Child(niceness=10)
_costly: TTLCache[str, bool] = TTLCache(10_000, ttl=600)
_queues: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


def _queue(workspace: str, job: str) -> asyncio.Lock:
    """A turn is ranked when it is asked for, so calls that came together would all go before their cost is known."""
    return _queues.setdefault((workspace, job), asyncio.Lock())


def _first(calls: Sequence[tuple[Any, ...]], start: int) -> Sequence[tuple[Any, ...]]:
    """Pickle writes a schema once, however many calls name it."""
    size, seen = 0, set()
    for end in range(start, min(len(calls), start + _MAX_SENT_JOBS)):
        for argument in calls[end]:
            if isinstance(argument, bytes) and id(argument) not in seen:
                seen.add(id(argument))
                size += len(argument)
        if size > _MAX_SENT_BYTES:
            break
    return calls[start : end + 1]


async def judge(workspace: str, calls: Sequence[tuple[bytes, bytes]]) -> AsyncIterator[Any]:
    """For each schema and data in turn: None, where the data does not fit, or `OVERRAN`. Raises `UnavailableError`."""
    done = 0
    while done < len(calls):
        async with _queue(workspace, "judge"):
            if workspace in _costly:
                results = await _SLOW.ask(workspace, "judge", _first(calls, done), EVENT_SECONDS)
            else:
                results = await _judge_quickly(workspace, _first(calls, done))
        done += len(results)
        for result in results:
            yield result


async def _judge_quickly(workspace: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    results = await _QUICK.ask(workspace, "judge", calls, _QUICK_SECONDS)
    if results[0] is OVERRAN:
        _costly[workspace] = True
        return []
    return results


async def run_all(workspace: str, job: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Each result may be `OVERRAN`. Raises what a job refuses its input with, or `UnavailableError`."""
    results: list[Any] = []
    while len(results) < len(calls):
        async with _queue(workspace, job):
            results += await _SLOW.ask(workspace, job, _first(calls, len(results)), SCHEMA_SECONDS)
    for result in results:
        if isinstance(result, PomboError):
            raise result
    return results
