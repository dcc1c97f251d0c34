"""A Kafka source's topic. Functions raise `UnavailableError`, and are safe to repeat."""

from pombo.kafka import inbound
from pombo.postgres.pool import Database
from pombo.settings import Settings


def name_of(settings: Settings, workspace: str, name: str) -> str:
    return f"{settings.topic_prefix}in.{workspace}.{name}"


async def create(settings: Settings, workspace: str, name: str) -> None:
    await inbound.create(settings, name_of(settings, workspace, name))


async def remove(settings: Settings, db: Database, workspace: str, name: str) -> None:
    """If Kafka keeps the topic, its cursors stay too, and a new source of this name goes on from them."""
    if await inbound.delete(settings, name_of(settings, workspace, name)):
        await db.fetch(
            "DELETE FROM pombo.kafka_cursors WHERE workspace = $1 AND source = $2", workspace, name
        )
