"""Runs filters in two child processes: the library holds the interpreter's lock, and cannot be interrupted.

One process takes only what is sure to be quick, so a cheap filter never waits for a costly one. At each, workspaces
take turns in slices of time.
"""

import asyncio
import atexit
import contextlib
import math
import pickle
import sys
import threading
from subprocess import PIPE, Popen
from typing import cast

from pombo.errors import UnavailableError
from pombo.runtime.turns import Turns

Question = tuple[bytes, str]  # an envelope, and a filter
Verdict = bool | str  # a text says why the filter does not compile

# A filter's points times the envelope's bytes. The worst filters take about 1.4 µs for each.
_MAX_QUICK_WORK = 100_000


class _Child:
    """Starts on first use, and again after it has died."""

    def __init__(self, max_work: float, niceness: int) -> None:
        self._command = [sys.executable, "-Pm", "pombo.subscriptions.filters", str(max_work), str(niceness)]
        self._process: Popen[bytes] | None = None
        self._turns = Turns(1)
        self._talking = threading.Lock()  # a thread goes on when its caller is cancelled
        atexit.register(self._stop)

    async def ask(self, workspace: str, questions: list[Question]) -> list[Verdict]:
        with await self._turns.take(workspace):
            return await asyncio.to_thread(self._ask, questions)

    def _ask(self, questions: list[Question]) -> list[Verdict]:
        with self._talking:
            try:
                # Its own session, so that Ctrl-C lets it go on while the processor drains.
                process = self._process or Popen(
                    self._command, stdin=PIPE, stdout=PIPE, start_new_session=True
                )
                self._process = process
                assert process.stdin and process.stdout
                pickle.dump(questions, process.stdin)
                process.stdin.flush()
                return cast(list[Verdict], pickle.load(process.stdout))
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self._stop()
                raise UnavailableError("the process that runs filters has ended; try again") from error

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


_QUICK = _Child(_MAX_QUICK_WORK, niceness=0)
_SLOW = _Child(math.inf, niceness=10)


async def first_verdicts(workspace: str, questions: list[Question]) -> list[Verdict]:
    """Answers at least one question, from the start. Those about one event must share one envelope object.

    Raises `UnavailableError`.
    """
    return await _QUICK.ask(workspace, questions) or await _SLOW.ask(workspace, questions)
