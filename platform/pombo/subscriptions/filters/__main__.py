"""The child process of `runner`. It answers until its input ends, and so never outlives its parent for long."""

import contextlib
import os
import pickle
import sys
import time

from pombo.errors import PomboError
from pombo.subscriptions.filters.judge import Judge, program

_SLICE_SECONDS = 0.02


def _answer(judge: Judge, questions: list[tuple[bytes, str]], max_work: float) -> list[bool | str]:
    """Stops when its slice of time is over, or before a question that may take too long."""
    verdicts: list[bool | str] = []
    deadline = time.monotonic() + _SLICE_SECONDS
    for envelope, expression in questions:
        try:
            compiled = program(expression)
        except PomboError as error:
            verdicts.append(error.message)
        else:
            if compiled.points * len(envelope) > max_work:
                break
            verdicts.append(judge.passes(envelope, compiled))
        if time.monotonic() > deadline:
            break
    return verdicts


def _serve(max_work: float, niceness: int) -> None:
    judge = Judge()
    os.nice(niceness)
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            questions = pickle.load(sys.stdin.buffer)
            pickle.dump(_answer(judge, questions, max_work), sys.stdout.buffer)
            sys.stdout.flush()


_serve(float(sys.argv[1]), int(sys.argv[2]))
