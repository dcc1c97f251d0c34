"""Requests to one server, over connections that are kept alive."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping

import h11

from ..compat import timeout
from .channel import Channel
from .origin import Origin

_MAX_CONNECTIONS = 100
_MAX_IDLE_CONNECTIONS = 20
_HEADERS = {"user-agent": "pombo-python", "accept": "*/*", "accept-encoding": "identity"}


class TransportError(Exception):
    """No whole answer came."""


class NotSentError(TransportError):
    """The server got nothing of the request."""


@contextlib.contextmanager
def _failing_as(kind: type[TransportError]) -> Iterator[None]:
    try:
        yield
    except (OSError, asyncio.TimeoutError, h11.RemoteProtocolError) as error:
        raise kind(str(error) or "timed out") from error


class Answer:
    def __init__(self, channel: Channel, head: h11.Response, timeout_seconds: float) -> None:
        self.status = head.status_code
        self._channel = channel
        self._head = head
        self._timeout_seconds = timeout_seconds

    def header(self, name: bytes) -> str:
        return dict(self._head.headers).get(name, b"").decode("latin-1")

    async def read_some(self) -> bytes:
        """The next piece of the body; empty, once, at its end."""
        with _failing_as(TransportError):
            return await self._channel.read_some(self._timeout_seconds)

    async def read(self) -> bytes:
        pieces = []
        while piece := await self.read_some():
            pieces.append(piece)
        return b"".join(pieces)


class Pool:
    """For one event loop."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._proxy = origin.proxy()
        self._prefix, self._headers = origin.path, {"host": origin.netloc, **_HEADERS}
        if self._proxy and origin.scheme == "http":
            self._prefix = f"http://{origin.netloc}{origin.path}"
            self._headers |= self._proxy.proxy_headers()
        self._turns = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._idle: list[Channel] = []
        self._busy: set[Channel] = set()
        self._is_closed = False

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, timeout_seconds: float
    ) -> AsyncIterator[Answer]:
        """The timeout is for getting a connection, for the answer's head, and for each piece of its body."""
        length = {} if method == "GET" else {"content-length": str(len(body))}
        with contextlib.ExitStack() as stack:
            with _failing_as(NotSentError):
                async with timeout(timeout_seconds):
                    await self._turns.acquire()
                    stack.callback(self._turns.release)
                    channel = self._take_idle() or await Channel.open(self._origin, self._proxy)
                    self._busy.add(channel)
                    stack.callback(self._give_back, channel)
            with _failing_as(TransportError):
                channel.send(method, self._prefix + target, {**self._headers, **headers, **length}, body)
                head = await channel.read_head(timeout_seconds)
            yield Answer(channel, head, timeout_seconds)

    def _take_idle(self) -> Channel | None:
        while self._idle:
            if (channel := self._idle.pop()).is_fresh():
                return channel
            channel.close()
        return None

    def _give_back(self, channel: Channel) -> None:
        self._busy.remove(channel)
        if not self._is_closed and len(self._idle) < _MAX_IDLE_CONNECTIONS and channel.finish():
            self._idle.append(channel)
        else:
            channel.close()

    async def aclose(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().close()
        for channel in self._busy:
            channel.close()
        await asyncio.sleep(0)  # the loop closes the sockets in its next turn
