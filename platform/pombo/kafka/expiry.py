"""For how long Kafka keeps a copy of an event."""

from collections.abc import Mapping
from datetime import timedelta

from pombo.kafka import connection, tenant_topics, topics
from pombo.settings import Settings

_SEGMENT = timedelta(days=1)  # as the topics are created
_MAX_MS = 100 * 365 * 86_400_000


def by_settings(settings: Settings) -> timedelta:
    """Kafka deletes a segment once its newest record has expired, so a record can stay longer by a segment's span."""
    return timedelta(settings.topic_retention_days) + _SEGMENT


def _by_config(settings: Settings, config: Mapping[str, str]) -> timedelta | None:
    """A topic whose settings Kafka does not show counts as one that Pombo has created."""
    if "retention.ms" not in config:
        return by_settings(settings)
    kept_ms = int(config["retention.ms"])
    if not 0 <= kept_ms <= _MAX_MS or "delete" not in config["cleanup.policy"]:
        return None
    return timedelta(milliseconds=kept_ms + min(int(config["segment.ms"]), _MAX_MS))


async def by_topics(settings: Settings, workspace: str) -> tuple[timedelta, list[str]]:
    """The longest time among the topics that hold a workspace's events, and those that have none. Raises `SetupError`.

    Upkeep trims `intake` by the settings. `aside` is left to the caller.
    """
    prefix = settings.topic_prefix
    own = tenant_topics.prefixes_of(settings, workspace)
    async with connection.admin(settings) as admin:
        names = [prefix + topic for topic in topics.EXPIRING]
        names += [name for name in await admin.list_topics() if name.startswith(own)]
        configs = await topics.configs_of(admin, names)
    spans = {name: _by_config(settings, config) for name, config in configs.items()}
    endless = sorted(name for name, span in spans.items() if span is None)
    return max([by_settings(settings), *filter(None, spans.values())]), endless
