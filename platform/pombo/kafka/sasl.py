"""What aiokafka's connections lack of SASL: signing in again before a session ends, and noticing a refused token.

A broker with `connections.max.reauth.ms` closes a connection at the first request after its session's end, and that
request fails. So a request that finds half of the session gone waits while the connection signs in again (KIP-368).
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason, OAuthAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest, SaslHandShakeRequest

Send = Callable[..., Awaitable[Any]]

_MIN_RENEWAL_SECONDS = 1.1  # a broker refuses two within a second


class _Bearer(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """A broker refuses a token by a challenge, and gives its error only once that is answered (RFC 7628)."""
        if payload:
            self._sasl_oauth_token_provider.note_refusal()
            return b"\x01", True
        return await super().step(payload)


def _bearer(connection: Any) -> _Bearer:
    return _Bearer(sasl_oauth_token_provider=connection._sasl_oauth_token_provider)


async def _note_lifetime(connection: Any, answering: Awaitable[Any]) -> Any:
    answer = await answering
    seconds = getattr(answer, "session_lifetime_ms", 0) / 1000
    if seconds > 0:
        connection._renew_at = time.monotonic() + max(seconds / 2, _MIN_RENEWAL_SECONDS)
    return answer


async def _renew(connection: Any) -> None:
    """A broker reads a connection's requests in turn, so those that are under way get their answers first."""
    try:
        await connection._do_sasl_handshake()
    except Exception as error:  # each waiting request then fails as on any closed connection
        connection.close(CloseReason.CONNECTION_BROKEN, error)
    finally:
        connection._renewal = None


async def _after(renewal: asyncio.Task[None], send: Callable[[], Awaitable[Any]]) -> Any:
    await asyncio.shield(renewal)
    return await send()


def _renewing(send: Send) -> Send:
    def send_in_session(connection: Any, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        if isinstance(request, SaslAuthenticateRequest):
            return _note_lifetime(connection, send(connection, request))
        if not connection._renewal and time.monotonic() >= connection._renew_at:
            connection._renew_at = math.inf
            connection._renewal = asyncio.create_task(_renew(connection))
        if connection._renewal and not isinstance(request, SaslHandShakeRequest):
            return _after(connection._renewal, lambda: send(connection, request, expect_response))
        return send(connection, request, expect_response)

    return send_in_session


def install() -> None:
    """On the class, since aiokafka's clients make their connections themselves."""
    AIOKafkaConnection._renew_at = math.inf
    AIOKafkaConnection._renewal = None
    AIOKafkaConnection.send = _renewing(AIOKafkaConnection.send)
    AIOKafkaConnection.authenticator_oauth = _bearer
