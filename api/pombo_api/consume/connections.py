"""Long polls and streams: they hold no database connection, and end with their client, their key or the process."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress

from starlette.requests import HTTPConnection
from starlette.types import Receive

from pombo.accounts import tokens
from pombo.errors import PomboError, UnavailableError
from pombo.postgres.pool import Database
from pombo.runtime import http
from pombo.runtime.tasks import wait_until_set
from pombo_api.auth.key_cache import Caller
from pombo_api.auth.token_cache import TRUST_SECONDS, Token

_STALL_SECONDS = 10  # a reader that takes nothing for this long is cut off
_LAST_BYTES_SECONDS = 1  # the same, once its stream has ended
_CHECK_SECONDS = 0.5
_MIN_CUSTOMER_STREAMS = 10


class HeldConnection:
    def __init__(self, caller: Caller, token: Token | None = None) -> None:
        self.caller = caller
        self.token = token
        self.ended = False
        self.woken = asyncio.Event()

    def end(self) -> None:
        self.ended = True
        self.woken.set()

    async def sleep(self, seconds: float) -> None:
        """Returns early if woken since the last call, or ended."""
        if not self.ended:
            await wait_until_set(self.woken, seconds)
            self.woken.clear()

    async def end_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.end()


class Stream(HeldConnection):
    def __init__(self, caller: Caller, connection: HTTPConnection) -> None:
        super().__init__(caller)
        # ASGI can only close a connection after its unsent bytes, which a stalled reader never takes.
        self._transport = http.transport_of(connection.scope)
        self._sending_since = math.inf

    async def send(self, sending: Awaitable[None]) -> None:
        """Blocks while the reader's buffer is full, until the reader is cut off."""
        self._sending_since = time.monotonic()
        await sending
        self._sending_since = math.inf

    def cut_if_stalled(self) -> None:
        if time.monotonic() - self._sending_since > (_LAST_BYTES_SECONDS if self.ended else _STALL_SECONDS):
            self.end()
            self._transport.abort()

    def release(self) -> None:
        if self._transport.get_write_buffer_size():
            asyncio.get_running_loop().call_later(_LAST_BYTES_SECONDS, self._transport.abort)


class HeldConnections:
    def __init__(self, max_streams: int, stop: asyncio.Event) -> None:
        self._max_streams = max_streams
        self._stop = stop
        self._all: set[HeldConnection] = set()
        self._streams: Counter[str | None] = Counter()
        self._max_customer_streams = max(_MIN_CUSTOMER_STREAMS, max_streams // 10)
        self._customer_streams: Counter[tuple[str | None, str | None]] = Counter()

    def check_room(self, caller: Caller, customer: str | None = None) -> None:
        if customer and self._customer_streams[caller.key.workspace, customer] >= self._max_customer_streams:
            raise PomboError(
                "too_many_streams",
                f"a customer may have {self._max_customer_streams} streams open: close one",
            )
        if self._streams[caller.key.workspace] >= self._max_streams:
            raise PomboError(
                "too_many_streams", f"a workspace may have {self._max_streams} streams open: close one"
            )

    @contextmanager
    def _watch(self, held: HeldConnection) -> Iterator[None]:
        held.ended = self._stop.is_set()
        self._all.add(held)
        try:
            yield
        finally:
            self._all.discard(held)

    @contextmanager
    def poll(self, caller: Caller, token: Token | None) -> Iterator[HeldConnection]:
        with self._watch(held := HeldConnection(caller, token)):
            yield held

    @contextmanager
    def stream(
        self, caller: Caller, connection: HTTPConnection, customer: str | None = None
    ) -> Iterator[Stream]:
        """Call `check_room` first, with no await between."""
        stream = Stream(caller, connection)
        self._streams[caller.key.workspace] += 1
        owner = caller.key.workspace, customer
        self._customer_streams[owner] += 1
        caller.open_streams += 1
        try:
            with self._watch(stream):
                yield stream
        finally:
            self._streams[caller.key.workspace] -= 1
            self._customer_streams[owner] -= 1
            if not self._customer_streams[owner]:
                del self._customer_streams[owner]
            caller.open_streams -= 1
            stream.release()

    async def run(self) -> None:
        while True:
            if self._stop.is_set():
                await asyncio.sleep(_CHECK_SECONDS)
            else:
                await wait_until_set(self._stop, _CHECK_SECONDS)
            for held in self._all:
                if self._stop.is_set() or held.caller.revoked or held.caller.disabled:
                    held.end()
                if isinstance(held, Stream):
                    held.cut_if_stalled()

    async def watch_tokens(self, db: Database) -> None:
        """End the long polls whose token has expired or was revoked, with one query for all."""
        while True:
            await asyncio.sleep(TRUST_SECONDS)
            if polls := [(held, held.token.hash) for held in self._all if held.token]:
                with suppress(UnavailableError):
                    ended = await tokens.ended_among(db, list({hash for _, hash in polls}))
                    for held, hash in polls:
                        if hash in ended:
                            held.end()
