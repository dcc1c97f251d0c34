"""The customers' tokens that this process has seen lately, and what each customer may use of it."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from cachetools import LRUCache

from pombo.accounts import keys, tokens
from pombo.postgres.pool import Database
from pombo_api.auth.rate_limit import CallWindow

TRUST_SECONDS = 2
_MAX_TOKENS = 10_000
_MAX_CUSTOMERS = 50_000
_CALLS_AT_ONCE = 3


@dataclass(frozen=True, slots=True)
class Token:
    hash: bytes
    key_hash: bytes
    customer: str
    read_only: bool
    expires_at: float  # this and the next are on the monotonic clock
    checked_at: float


@dataclass(slots=True)
class Allowance:
    """What all tokens of one customer share."""

    calls: CallWindow = field(default_factory=CallWindow)
    # A workspace's calls queue for its connections to Postgres in one line, which no customer may fill.
    places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))


class TokenCache:
    """A token is looked up when it is used and was not for a moment, so those that lie idle cost nothing."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tokens: LRUCache[bytes, Token] = LRUCache(_MAX_TOKENS)
        self._allowances: LRUCache[tuple[str | None, str], Allowance] = LRUCache(_MAX_CUSTOMERS)
        self._doubted_at = -math.inf

    def doubt_all(self) -> None:
        """After a revocation through this process, which then holds here at once."""
        self._doubted_at = time.monotonic()

    async def by_secret(self, secret: str) -> Token:
        hash, now = keys.hash_of(secret), time.monotonic()
        token = self._tokens.get(hash)
        if (
            not token
            or token.expires_at <= now
            or token.checked_at <= max(now - TRUST_SECONDS, self._doubted_at)
        ):
            if not (found := await tokens.find(self._db, hash)):
                self._tokens.pop(hash, None)
                raise tokens.invalid()
            token = self._tokens[hash] = Token(
                hash, found.key_hash, found.customer, found.read_only, now + found.seconds_left, now
            )
        return token

    def allowance(self, workspace: str | None, customer: str) -> Allowance:
        if (found := self._allowances.get((workspace, customer))) is None:
            found = self._allowances[workspace, customer] = Allowance()
        return found
