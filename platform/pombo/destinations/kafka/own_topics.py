"""A workspace's topics on Pombo's own cluster. They outlive their subscriptions, since a reader may be behind."""

import asyncio
from collections import defaultdict

from pombo.errors import PomboError, UnavailableError
from pombo.kafka import tenant_topics
from pombo.kafka.tenant_topics import outbound_name
from pombo.postgres.pool import Database
from pombo.settings import Settings

MAX_TOPICS = 10

_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))"
_LOCKED_SECONDS = 6


class OwnTopics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # So that a workspace keeps at most one connection to Postgres waiting for Kafka, and a burst of calls one to Kafka.
        self._creating: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def _is_missing(self, workspace: str, topic: str) -> bool:
        prefix = outbound_name(self._settings, workspace, "")
        present = [
            each.removeprefix(prefix) for each in await tenant_topics.starting_with(self._settings, prefix)
        ]
        if topic not in present and len(present) >= MAX_TOPICS:
            raise PomboError(
                "too_many_topics",
                f"a workspace has at most {MAX_TOPICS} topics: have the operator delete one, "
                f"or use one of {', '.join(sorted(present))}",
            )
        return topic not in present

    async def ensure(self, db: Database, workspace: str, topic: str) -> None:
        """Raises `too_many_topics` and `UnavailableError`."""
        async with self._creating[workspace]:
            if not await self._is_missing(workspace, topic):
                return
            async with db.transaction(_LOCKED_SECONDS + 4) as connection:
                await connection.execute(_LOCK, outbound_name(self._settings, workspace, ""))
                try:
                    async with asyncio.timeout(_LOCKED_SECONDS):
                        if await self._is_missing(workspace, topic):
                            await tenant_topics.create_outbound(
                                self._settings, outbound_name(self._settings, workspace, topic)
                            )
                except TimeoutError:  # which would pass for Postgres' fault
                    raise UnavailableError("Kafka took too long to create the topic; try again") from None
