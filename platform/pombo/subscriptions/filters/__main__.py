"""The child process of `runner`. It answers until its input ends, and so never outlives its parent for long."""

import contextlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from functools import partial

from pombo.errors import PomboError
from pombo.model.validation import InputWarning
from pombo.subscriptions.filters.judge import Judge, check, program
from pombo.subscriptions.filters.lint import warnings


def _answer(
    judge: Judge, questions: list[tuple[bytes, str]], max_work: float, slice_seconds: float
) -> list[tuple[bool | str, float]]:
    """Verdicts, each with its seconds. Stops when its slice of time is over, or before a question that may take too long."""
    answers: list[tuple[bool | str, float]] = []
    deadline = time.monotonic() + slice_seconds
    verdict: bool | str
    for envelope, expression in questions:
        began = time.monotonic()
        try:
            compiled = program(expression)
        except PomboError as error:
            verdict = error.message
        else:
            if compiled.points * len(envelope) > max_work:
                break
            verdict = judge.passes(envelope, compiled)
        ended = time.monotonic()
        answers.append((verdict, ended - began))
        if ended > deadline:
            break
    return answers


def _review(expression: str, customer: str | None) -> list[InputWarning] | str:
    try:
        check(expression, customer)
    except PomboError as error:
        return error.message
    return warnings(expression)


def _serve(niceness: int) -> None:
    jobs: dict[str, Callable[..., object]] = {"answer": partial(_answer, Judge()), "review": _review}
    os.nice(niceness)
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            job, *arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(jobs[job](*arguments), sys.stdout.buffer)
            sys.stdout.flush()


_serve(int(sys.argv[1]))
