"""Runs filters in child processes: the library holds the interpreter's lock, and cannot be interrupted.

One process takes only what is sure to be quick, so a cheap filter never waits for a costly one. A second takes the
rest of what a store waits for. A few more take what no store waits for: searches, and customers' costly filters. At
each, workspaces take turns in slices of time.
"""

import asyncio
import atexit
import contextlib
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen
from typing import Any, cast
from weakref import WeakValueDictionary

from pombo.errors import UnavailableError
from pombo.model.validation import InputWarning
from pombo.runtime.turns import Turns

Question = tuple[bytes, str]  # an envelope, and a filter
Verdict = bool | str  # a text says why the filter does not compile
Answer = tuple[Verdict, float]  # with the seconds that it took

# A filter's points times the envelope's bytes. The worst filters take about 1.4 µs for each.
_MAX_QUICK_WORK = 100_000
_MAX_BRIEF_WORK = 35_000
_ASIDE_PROCESSES = 4
_SLICE_SECONDS = 0.02
_CALL_SLICE_SECONDS = 0.004  # a call waits for a slice of each of the others, and more than once


class _Child:
    """Starts on first use, and again after it has died."""

    def __init__(self, niceness: int) -> None:
        self._command = [sys.executable, "-Pm", "pombo.subscriptions.filters", str(niceness)]
        self._process: Popen[bytes] | None = None
        self._thread = ThreadPoolExecutor(
            1
        )  # it goes on when its caller is cancelled, and the next one waits
        atexit.register(self._stop)

    async def do(self, job: tuple[object, ...]) -> Any:
        """A job is a name in `__main__`, and its arguments."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._do, job)

    def _do(self, job: tuple[object, ...]) -> Any:
        try:
            # Its own session, so that Ctrl-C lets it go on while the processor drains.
            process = self._process or Popen(self._command, stdin=PIPE, stdout=PIPE, start_new_session=True)
            self._process = process
            assert process.stdin and process.stdout
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._stop()
            raise UnavailableError("the process that runs filters has ended; try again") from error

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


class _Children:
    """The one that was used last is used next, so that no more are started than work at once."""

    def __init__(self, count: int, niceness: int) -> None:
        self._free = [_Child(niceness) for _ in range(count)]
        self._turns = Turns(count)

    async def do(self, workspace: str, *job: object) -> Any:
        with await self._turns.take(workspace):
            child = self._free.pop()
            try:
                return await child.do(job)
            finally:
                self._free.append(child)

    async def ask(
        self,
        workspace: str,
        questions: list[Question],
        max_work: float = math.inf,
        slice_seconds: float = _SLICE_SECONDS,
    ) -> list[Answer]:
        return cast(list[Answer], await self.do(workspace, "answer", questions, max_work, slice_seconds))


_QUICK = _Children(1, niceness=0)
_SLOW = _Children(1, niceness=10)
_ASIDE = _Children(_ASIDE_PROCESSES, niceness=10)
_askers: WeakValueDictionary[tuple[str, str | None], asyncio.Lock] = WeakValueDictionary()


def _verdicts(answers: list[Answer]) -> list[Verdict]:
    return [verdict for verdict, _ in answers]


def _turn_of(workspace: str, customer: str | None) -> asyncio.Lock:
    """One call at a time, so that a customer with many takes no more of its workspace's turns than one with few."""
    return _askers.setdefault((workspace, customer), asyncio.Lock())


async def first_verdicts(workspace: str, questions: list[Question]) -> list[Verdict]:
    """Answers at least one question, from the start. Those about one event must share one envelope object.

    Raises `UnavailableError`.
    """
    answers = await _QUICK.ask(workspace, questions, _MAX_QUICK_WORK)
    return _verdicts(answers or await _SLOW.ask(workspace, questions))


async def brief_answers(workspace: str, questions: list[Question]) -> list[Answer]:
    """The same, but it answers none if the first may take more than a few tens of milliseconds."""
    return await _QUICK.ask(workspace, questions, _MAX_BRIEF_WORK)


async def verdicts_aside(workspace: str, customer: str | None, questions: list[Question]) -> list[Verdict]:
    """As `first_verdicts`, in a process for which no store waits."""
    async with _turn_of(workspace, customer):
        return _verdicts(await _ASIDE.ask(workspace, questions))


async def verdicts_for_call(workspace: str, customer: str | None, questions: list[Question]) -> list[Verdict]:
    """As `first_verdicts`, for someone who waits for the API's answer."""
    async with _turn_of(workspace, customer):
        answers = await _QUICK.ask(workspace, questions, _MAX_BRIEF_WORK, _CALL_SLICE_SECONDS)
        return _verdicts(answers or await _ASIDE.ask(workspace, questions))


async def review(workspace: str, customer: str | None, expression: str) -> list[InputWarning] | str:
    """A filter's warnings, or why it is refused, without the caller's loop waiting for the compiler."""
    async with _turn_of(workspace, customer):
        return cast(list[InputWarning] | str, await _QUICK.do(workspace, "review", expression, customer))
