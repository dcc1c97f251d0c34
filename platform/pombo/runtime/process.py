"""What a role's process does first."""

import asyncio
import contextlib
import gc
import resource
import signal


def prepare_process() -> asyncio.Event:
    """Returns an event that SIGTERM and SIGINT set."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A batch is thousands of short-lived objects; at the default threshold each would set off collections.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
