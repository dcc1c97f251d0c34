"""What a role's process does first."""

import asyncio
import contextlib
import ctypes
import gc
import platform
import resource
import signal
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h


def _keep_freed_memory() -> None:
    """glibc would give a batch's buffers back to the kernel, and the next batch would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)


def prepare_process() -> asyncio.Event:
    """Returns an event that SIGTERM and SIGINT set."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A batch is thousands of short-lived objects; at the default threshold each would set off collections.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    _keep_freed_memory()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def cpu_wait_seconds() -> float:
    """How long this thread has stood ready with no core free for it. It stays 0 where the system does not say."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    return 0
