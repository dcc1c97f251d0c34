"""A statement may commit a lease and lose its answer. Nobody has those messages, so they must not use an attempt."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Iterator
from functools import partial

from pombo.errors import UnavailableError
from pombo.postgres.pool import Database
from pombo.runtime.tasks import retry_forever

_MAX_RELEASING = 1000  # past this, a lost lease just runs out

_releasing: set[asyncio.Task[None]] = set()


class _Tokens:
    """A lease is named by its caller, who can so release it if the answer is lost: by the microsecond of asking."""

    def __init__(self) -> None:
        self._last = 0

    def __call__(self) -> int:
        self._last = max(self._last + 1, time.time_ns() // 1000)
        return self._last


_new_token = _Tokens()


async def _release(db: Database, subscriptions: Collection[str], token: int) -> None:
    for subscription in subscriptions:
        await retry_forever(partial(db.fetch, "SELECT pombo.release_token($1, $2)", subscription, token))


@contextlib.contextmanager
def leasing(db: Database, subscriptions: Collection[str]) -> Iterator[int]:
    """Gives the token for one statement that leases. If its outcome stays unknown, releases in the background."""
    token = _new_token()
    try:
        yield token
    except UnavailableError as error:
        if error.may_have_committed and len(_releasing) < _MAX_RELEASING:
            task = asyncio.create_task(_release(db, subscriptions, token))
            _releasing.add(task)
            task.add_done_callback(_releasing.discard)
        raise
