"""What the routes of one API process share."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from pombo.accounts.activity import ActivityLog
from pombo.accounts.cursors import Cursors
from pombo.catalog.cache import Catalog
from pombo.destinations.registry import Destinations
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.producer import Producer
from pombo.postgres import notifications
from pombo.postgres.pool import Database
from pombo.publish.publisher import Publisher
from pombo.settings import Settings
from pombo.sources import directory
from pombo.subscriptions.cipher import Cipher
from pombo_api.auth.key_cache import KeyCache
from pombo_api.auth.rate_limit import EventBudgets
from pombo_api.auth.settings_cache import SettingsCache
from pombo_api.auth.token_cache import TokenCache
from pombo_api.auth.trial_limits import TrialLimits
from pombo_api.consume.connections import HeldConnections
from pombo_api.consume.pull import PullConsumers
from pombo_api.consume.tail import Tails


class Services:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        producer: Producer,
        consumer_offsets: ConsumerOffsets,
        stop: asyncio.Event,
    ) -> None:
        self.settings = settings
        self.db = db
        self.producer = producer
        self.consumer_offsets = consumer_offsets
        self.cipher = Cipher(settings)
        self.destinations = Destinations(settings)
        self.catalog = Catalog(db)
        self.publisher = Publisher(db, producer, self.catalog)
        self.source_relay = directory.Relay(settings, db, producer)
        self.activity = ActivityLog(db)
        self.keys = KeyCache(db)
        self.tokens = TokenCache(db)
        self.workspace_settings = SettingsCache(db)
        self.event_budgets = EventBudgets()
        self.trial_limits = TrialLimits()
        self.cursors = Cursors(db)
        self.connections = HeldConnections(settings.max_streams, stop)
        self.consumers = PullConsumers(db)
        self.tails = Tails(db)

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        notices = {
            notifications.EVENTS: self.tails.notify,
            notifications.INBOX: self.consumers.notify,
            notifications.CREDENTIALS: lambda _: self.keys.stale.set(),
        }
        return [
            notifications.listen(self.db, notices),
            self.activity.run(),
            self.source_relay.run(),
            self.source_relay.keep_comparing(),
            self.keys.run(),
            self.catalog.run(),
            self.connections.run(),
            self.connections.watch_tokens(self.db),
            self.consumers.run(),
            self.tails.run(),
        ]
