"""Running a function in a child process, so that the event loop goes on meanwhile.

A thread would not do, because the JSON decoder holds the interpreter's lock until it returns. Each call gets a new
process: calls are rare, the memory goes back when it ends, and none can outlive its parent for long.
"""

import asyncio
import gc
import pickle
import sys
from collections.abc import Callable
from subprocess import PIPE
from typing import TypeVar, cast

from pombo.errors import PomboError, UnavailableError

T = TypeVar("T")

_children = asyncio.Semaphore(2)


async def run(function: Callable[[], T]) -> T:
    """The function and its result must pickle. Raises its `PomboError`, and `UnavailableError`."""
    async with _children:
        try:
            # Its own session, so that Ctrl-C lets it finish while the server drains.
            child = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, start_new_session=True
            )
        except OSError as error:
            raise UnavailableError(f"cannot start a process to read the body ({error}); try again") from None
        output, _ = await child.communicate(pickle.dumps(function))
    if child.returncode:
        raise UnavailableError(f"the process that read the body ended with {child.returncode}; try again")
    outcome = pickle.loads(output)
    if isinstance(outcome, PomboError):
        raise outcome
    return cast(T, outcome)


if __name__ == "__main__":
    gc.disable()  # with millions of objects alive, collecting would take most of the time
    # A server's stack is deeper than this one. What is nested too deep for the stage must be refused here too.
    sys.setrecursionlimit(sys.getrecursionlimit() - 20)
    try:
        result = pickle.load(sys.stdin.buffer)()
    except PomboError as refusal:
        result = refusal
    pickle.dump(result, sys.stdout.buffer)
