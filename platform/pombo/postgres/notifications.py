"""One LISTEN connection that survives drops."""

import asyncio
import logging
from collections.abc import Callable, Mapping

import asyncpg

from pombo.errors import SetupError
from pombo.postgres.pool import OUTAGE, Database

log = logging.getLogger(__name__)

EVENTS = "pombo_events"  # payload: a workspace that has new events
INBOX = "pombo_inbox"  # payload: a pull or WebSocket subscription whose queue has changed
WEBHOOKS = "pombo_webhooks"  # the same, for a webhook subscription
CUSTOMER_WEBHOOKS = "pombo_customer_webhooks"  # the same for a customer's, then a space and its workspace
CLAIMS = "pombo_claims"  # payload: the partitions that a processor sends for
OUTBOX = "pombo_outbox"
CREDENTIALS = "pombo_credentials"

PING_SECONDS = 3


async def notify(db: Database, channel: str, payload: str) -> None:
    """Raises `UnavailableError`."""
    await db.fetch("SELECT pg_notify($1, $2)", channel, payload)


async def listen(db: Database, handlers: Mapping[str, Callable[[str], object]]) -> None:
    """Call each channel's handler with its payloads, until cancelled.

    Notifications sent while the connection is down are lost, so whoever listens must also poll.
    """

    def dispatch(connection: object, pid: int, channel: str, payload: object) -> None:
        handlers[channel](str(payload))

    while True:
        try:
            connection = await db.direct.server.connect_once()
            try:
                async with asyncio.timeout(PING_SECONDS):
                    for channel in handlers:
                        await connection.add_listener(channel, dispatch)
                while True:
                    await asyncio.sleep(PING_SECONDS)
                    await connection.execute("SELECT", timeout=PING_SECONDS)
            finally:
                connection.terminate()
        except (SetupError, asyncpg.PostgresError, *OUTAGE) as error:
            log.debug("listening again in a second: %r", error)
            await asyncio.sleep(1)
