"""One of aiokafka's connections, made safe for a broker that a tenant has named.

Its producer would connect to whatever a cluster advertises, and retry without saying why it fails.
"""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

from aiokafka.conn import AIOKafkaConnection, ScramAuthenticator

from pombo.destinations.brokers import DeliveryError

Dial = Callable[[str, int], Awaitable[socket.socket]]

_MAX_ANSWER_BYTES = 256 * 1024  # describes a topic of some 5,000 partitions
_MAX_SCRAM_ITERATIONS = 16_384  # Kafka's own limit


class _DiallingLoop:
    """The event loop, but for where its connections come from."""

    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._loop = asyncio.get_running_loop()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_connection(self, protocol: Any, host: str, port: int, ssl: ssl.SSLContext | None) -> Any:
        name = host.removesuffix(".") if ssl else None
        connected = await self._dial(host, port)
        return await self._loop.create_connection(protocol, sock=connected, ssl=ssl, server_hostname=name)


class _Scram(ScramAuthenticator):  # type: ignore[misc]
    def create_salted_password(self, salt: bytes, iterations: int) -> None:
        if iterations > _MAX_SCRAM_ITERATIONS:  # they would hold a thread that all share
            raise DeliveryError(
                "failed", f"the broker asks for over {_MAX_SCRAM_ITERATIONS} iterations of SCRAM"
            )
        super().create_salted_password(salt, iterations)


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    """`dial` makes its socket, if given. The certificate is checked against `host` all the same."""

    def __init__(self, host: str, port: int, dial: Dial | None, **options: Any) -> None:
        super().__init__(host, port, **options)
        if dial:
            self._loop = _DiallingLoop(dial)

    def authenticator_scram(self) -> Any:
        return _Scram(
            loop=self._loop,
            sasl_plain_password=self._sasl_plain_password,
            sasl_plain_username=self._sasl_plain_username,
            sasl_mechanism=self._sasl_mechanism,
        )

    @staticmethod
    async def _read(itself: Callable[[], Any]) -> None:
        """aiokafka would buffer an answer of any size, and log a trace for each that it cannot parse."""
        connection = itself()
        while reader := connection._reader:
            if (size := int.from_bytes(await reader.readexactly(4))) > _MAX_ANSWER_BYTES:
                raise ConnectionError("the answer is not Kafka's")
            answer = await reader.readexactly(size)
            try:
                connection._handle_frame(answer)
            except Exception as error:
                raise ConnectionError("the answer is not Kafka's") from error
