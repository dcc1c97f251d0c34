"""What the routes of one API process share."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from pombo.accounts.activity import ActivityLog
from pombo.destinations.webhook.guard import Guard
from pombo.kafka.offsets import Progress
from pombo.kafka.producer import Producer
from pombo.postgres import notifications as listener
from pombo.postgres.pool import Database
from pombo.publish.publisher import Intake
from pombo.settings import Settings
from pombo.subscriptions.cipher import Vault
from pombo_api.auth.key_cache import Credentials
from pombo_api.consume.connections import Waiters
from pombo_api.consume.pull import Inboxes
from pombo_api.consume.tail import Feeds


class Edge:
    def __init__(
        self, settings: Settings, db: Database, producer: Producer, progress: Progress, stop: asyncio.Event
    ) -> None:
        self.settings = settings
        self.db = db
        self.producer = producer
        self.progress = progress
        self.vault = Vault(settings)
        self.guard = Guard(settings.webhook_allow)
        self.intake = Intake(settings, db, producer)
        self.activity = ActivityLog(db)
        self.credentials = Credentials(db)
        self.waiters = Waiters(settings.max_streams, stop)
        self.inboxes = Inboxes(db)
        self.feeds = Feeds(db)

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        notices = {
            listener.EVENTS: self.feeds.notify,
            listener.INBOX: self.inboxes.notify,
            listener.CREDENTIALS: lambda _: self.credentials.stale.set(),
        }
        return [
            listener.listen(self.db, notices),
            self.activity.run(),
            self.credentials.run(),
            self.waiters.run(),
        ]
