"""What Python 3.10 lacks. There, too, `asyncio.TimeoutError` is not the built-in `TimeoutError`."""

import sys

if sys.version_info >= (3, 11):
    from asyncio import timeout
else:
    from async_timeout import timeout

__all__ = ["timeout"]
