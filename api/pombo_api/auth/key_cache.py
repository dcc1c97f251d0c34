"""The keys that this process knows, kept fresh."""

import asyncio
import contextlib
import logging
import math
import time
from dataclasses import dataclass, field

from pombo.accounts import keys, tickets
from pombo.accounts.keys import Key
from pombo.errors import PomboError, UnavailableError
from pombo.postgres.pool import Database
from pombo.runtime.tasks import wait_until_set
from pombo_api.auth.rate_limit import CallWindow

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_FORGET_SECONDS = 24 * 3600
_KEYS_AT_START = 1000


@dataclass(slots=True)
class Caller:
    key: Key
    disabled: bool  # this and the next are its workspace's
    events_per_second: int | None
    revoked: bool = False
    open_streams: int = 0
    used_at: float = math.inf
    calls: CallWindow = field(default_factory=CallWindow)


def invalid() -> PomboError:
    return PomboError("invalid_credentials", "send a working key as `Authorization: Bearer <key>`")


class KeyCache:
    """While Postgres is out of reach, what is known stays valid, so that events are still accepted."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._callers: dict[bytes, Caller] = {}
        self._refreshing = asyncio.Lock()  # or an older answer could overwrite a newer one
        self.stale = asyncio.Event()

    async def learn_newest(self) -> None:
        """Or a process that started just before an outage would know no key."""
        with contextlib.suppress(UnavailableError):
            hashes = await keys.newest_hashes(self._db, _KEYS_AT_START)
            for hash, found in (await keys.credentials(self._db, hashes)).items():
                self._callers[hash] = Caller(
                    found.key, found.disabled, found.events_per_second, used_at=time.monotonic()
                )

    async def by_secret(self, secret: str) -> Caller:
        if secret.startswith(tickets.PREFIX):
            raise PomboError("forbidden", "a ticket only opens the account stream, as its `ticket` parameter")
        if secret[:4] not in keys.PREFIXES.values():
            raise invalid()
        return await self.by_hash(keys.hash_of(secret))

    async def by_hash(self, hash: bytes) -> Caller:
        if hash not in self._callers:
            if not (found := (await keys.credentials(self._db, [hash])).get(hash)):
                raise invalid()
            self._callers.setdefault(hash, Caller(found.key, found.disabled, found.events_per_second))
        caller = self._callers[hash]
        caller.used_at = time.monotonic()
        return caller

    async def refresh(self) -> None:
        async with self._refreshing:
            known = list(self._callers.items())
            found = await keys.credentials(self._db, [hash for hash, _ in known]) if known else {}
        unused_since = time.monotonic() - _FORGET_SECONDS
        for hash, caller in known:
            if hash in found:
                caller.key, caller.disabled = found[hash].key, found[hash].disabled
                caller.events_per_second = found[hash].events_per_second
            else:
                caller.revoked = True
            if caller.revoked or (caller.used_at < unused_since and not caller.open_streams):
                self._callers.pop(hash, None)

    async def run(self) -> None:
        while True:
            await wait_until_set(self.stale, _REFRESH_SECONDS)
            self.stale.clear()
            try:
                await self.refresh()
            except UnavailableError as error:
                log.debug("keeping the known keys: %s", error)
