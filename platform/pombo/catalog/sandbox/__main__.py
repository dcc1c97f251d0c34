"""The child process of `runner`. It answers until its input ends, and so never outlives its parent for long.

The work is done by a fork of it, which the kernel ends when a job overruns. Another fork takes over in milliseconds.
"""

import contextlib
import mmap
import os
import pickle
import resource
import signal
import sys
import time
from typing import Any

from pombo.catalog.sandbox import jobs
from pombo.errors import PomboError

_SLICE_SECONDS = 0.005
_MAX_MEMORY_BYTES = 1 << 30
_RETIRE_AT_BYTES = 200 << 20  # so that what earlier jobs left behind never fails a later one
_RETIRED = 3
_BUILD_FACTOR = 5  # building a validator may take this many times a job's limit


def _run(job: str, arguments: tuple[Any, ...], cpu_seconds: float) -> Any:
    """SIGPROF has no handler, so it ends the process wherever it is."""
    try:
        if job == "judge":
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds * _BUILD_FACTOR)
            jobs.prepare(arguments[0])
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        return jobs.BY_NAME[job](*arguments)
    except PomboError as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _reply(answer: object) -> None:
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()


def _work(current: mmap.mmap) -> int:
    """Answers with the results of the first jobs: as many as fit in a slice of time."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            job, calls, cpu_seconds = pickle.load(sys.stdin.buffer)
            results: list[object] = []
            deadline = time.monotonic() + _SLICE_SECONDS
            for arguments in calls:
                current[:] = (len(results) + 1).to_bytes(4)
                results.append(_run(job, arguments, cpu_seconds))
                if time.monotonic() > deadline:
                    break
            current[:] = bytes(4)
            _reply(results)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            if peak * (1 if sys.platform == "darwin" else 1024) > _RETIRE_AT_BYTES:
                return _RETIRED
    return 0


def _supervise(niceness: int) -> None:
    """For a fork that died at work, it answers with the position of the job."""
    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    jobs.warm_up()
    current = mmap.mmap(-1, 4)
    while True:
        if not (fork := os.fork()):
            status = 1
            try:
                status = _work(current)
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
        if number := int.from_bytes(current[:]):
            current[:] = bytes(4)
            _reply(number - 1)
        elif status != _RETIRED:
            return


with contextlib.suppress(BrokenPipeError):
    _supervise(int(sys.argv[1]))
