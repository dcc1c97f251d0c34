"""What the routes of one API process share."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from pombo import listener
from pombo.activity import ActivityLog
from pombo.database import Database
from pombo.destinations import Guard
from pombo.intake import Intake
from pombo.kafka import Producer
from pombo.progress import Progress
from pombo.settings import Settings
from pombo.vault import Vault
from pombo_api.credentials import Credentials
from pombo_api.feeds import Feeds
from pombo_api.inboxes import Inboxes
from pombo_api.waiters import Waiters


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
        self.credentials = Credentials(db, settings.rate_per_minute)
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
