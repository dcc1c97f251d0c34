"""Faust apps that can be stopped, and replaced in the same process, whatever state Kafka is in.

The only module that imports Faust. `tests/unit/test_faust_app.py` names each private attribute that it uses.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import faust
import uvloop
from faust.app.base import BootStrategy
from faust.auth import OAuthCredentials
from faust.contrib.asgi import bind_to_running_loop
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from pombo.kafka import connection, failover, progress, topics
from pombo.kafka.records import Record
from pombo.settings import Settings
from pombo_processors.consumer.checkpoints import Checkpoint

_REBALANCE_SECONDS = 7  # longer than a stage takes to drain
_HEARTBEATS = 6  # in a session, and at least one a second
# A broker that is cut off from the others still answers fetches, with nothing, so no error tells of the new leader.
_METADATA_SECONDS = 5
# Of several brokers. A partition that moves to one waits for the fetch that is there, which Faust makes last 1.5 s.
_FETCH_WAIT_MS = 500
_LEAVE_SECONDS = 2
_STOP_SECONDS = 4
_HELD_BACK_SECONDS = 0.05
# After this long, aiokafka fetches without a partition whose records are still unread. If the others are idle, the
# broker holds that fetch for 1.5 s, and the busy partition's next one waits behind it.
_PREFETCH_BACKOFF_SECONDS = 2
_MAX_POLL_RECORDS = 200
_FAUST_LOG = logging.getLogger("faust")  # a subclass would log under this module, which is not muted


class _Thread(driver.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    async def getmany(self, active_partitions: Any, timeout: float) -> Any:
        """Faust's own way across to this thread takes a queue and several tasks for each fetch."""
        consumer = self._ensure_consumer()
        consumer._fetcher._prefetch_backoff = _PREFETCH_BACKOFF_SECONDS
        if failover.has_several_brokers(consumer._client):
            consumer._fetcher._fetch_max_wait_ms = _FETCH_WAIT_MS
        fetch = self._fetch_records(consumer, active_partitions, timeout, _MAX_POLL_RECORDS)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(fetch, self.thread_loop))

    async def _commit(self, offsets: Any) -> bool:
        """Takes each partition's `Progress`. Faust's own has no place for a note."""
        await progress.commit(self._ensure_consumer(), offsets)
        return True

    async def on_thread_stop(self) -> None:
        """Leaving the group can wait for ever, and Faust joins this thread with the main loop blocked."""
        await asyncio.wait([asyncio.create_task(super().on_thread_stop())], timeout=_LEAVE_SECONDS)
        if self._consumer is not None:
            await self._consumer._client.close()

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """Faust would print a traceback past the log. The agent reports the crash."""

    def _start_thread(self) -> None:
        with contextlib.suppress(Exception, asyncio.CancelledError):  # likewise
            super()._start_thread()
        self.thread_loop.close()  # Faust closes only a loop that it has made


class _Consumer(driver.Consumer):
    logger = _FAUST_LOG

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)

    def has_room(self) -> bool:
        """Whether the agent's channel takes a record at once. The agent replaces this when it starts."""
        return False

    async def wait_first(self, *waits: Any, timeout: Any = None) -> Any:
        """Faust races each record against a rebalance, in two tasks, which takes several turns of a busy loop."""
        if self.flow_active and self.app.flow_control.is_active() and self.has_room():
            hand_over, rebalance = waits
            rebalance.close()
            return await hand_over
        return await super().wait_first(*waits, timeout=timeout)

    async def _wait_next_records(self, timeout: float) -> Any:
        """Faust holds a partition back while the stage has no room, and would look at it again only in a second."""
        if self._buffered_partitions and not self._get_active_partitions():
            await asyncio.sleep(_HELD_BACK_SECONDS)
            return None, None
        return await super()._wait_next_records(_HELD_BACK_SECONDS if self._buffered_partitions else timeout)


class _Transport(driver.Transport):
    Consumer = _Consumer


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False
    enable_sensors = False


class _App(faust.App):
    BootStrategy = _ConsumeOnly
    logger = _FAUST_LOG

    def on_init_dependencies(self) -> Any:
        services = super().on_init_dependencies()
        self.sensors.remove(self.monitor)  # it times every record, for figures that nobody reads
        return services

    def _create_directories(self) -> None:
        """They are for tables, which Pombo does not use, and a container's file system may be read-only."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the client from the wrong thread, and so not leave the group."""


def _credentials(settings: Settings) -> Any:
    options = connection.client_options(settings)
    if tokens := options.get("sasl_oauth_token_provider"):
        return OAuthCredentials(oauth_cb=tokens, ssl_context=options["ssl_context"])
    if "sasl_mechanism" in options:
        return faust.SASLCredentials(
            username=options["sasl_plain_username"],
            password=options["sasl_plain_password"],
            mechanism=options["sasl_mechanism"],
            ssl_context=options["ssl_context"],
        )
    return options["ssl_context"]


def _new_app(settings: Settings, stage: str) -> Any:
    session_seconds = settings.kafka_session_seconds
    return _App(
        topics.group_of(settings, stage),
        env={},  # else variables such as BROKER_URL and APP_VERSION override these arguments
        broker=[f"kafka://{server}" for server in settings.require_kafka()],
        broker_credentials=_credentials(settings),
        broker_client_id="pombo",
        broker_session_timeout=session_seconds,
        broker_heartbeat_interval=min(session_seconds / _HEARTBEATS, 1),
        broker_rebalance_timeout=_REBALANCE_SECONDS,
        broker_request_timeout=max(session_seconds, _REBALANCE_SECONDS) + 2,
        broker_commit_interval=3600,  # `Checkpoints` commits
        consumer_max_fetch_size=topics.MAX_RECORD_BYTES,
        consumer_metadata_max_age_ms=_METADATA_SECONDS * 1000,
        consumer_auto_offset_reset="earliest",
        key_serializer="raw",  # any other acknowledges, and so loses, what it cannot decode
        value_serializer="raw",
        stream_buffer_maxsize=64,
        stream_recovery_delay=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


def create(
    settings: Settings,
    stage: str,
    *,
    on_assigned: Callable[[Any, set[tuple[str, int]]], Awaitable[None]],
    on_record: Callable[[Any, Record], Awaitable[None]],
    on_revoked: Callable[[Any], Awaitable[None]],
) -> Any:
    """An app that consumes a stage's topics once it is started, and never commits by itself.

    Each callback gets the app first, since one that has been replaced may still call.
    """
    app, prefix = _new_app(settings, stage), settings.topic_prefix

    async def assigned(sender: Any, partitions: set[TP], **_: object) -> None:
        await on_assigned(sender, {(each.topic.removeprefix(prefix), each.partition) for each in partitions})

    async def take(event: Any) -> None:
        message = event.message
        topic, timestamp_ms = message.topic.removeprefix(prefix), int(message.timestamp * 1000)
        await on_record(
            event.app,
            Record(topic, message.partition, message.offset, message.key, message.value, timestamp_ms),
        )

    async def consume(stream: Any) -> None:
        channel = stream.channel
        stream.app.consumer.has_room = lambda: not channel.queue.full()
        async for event in stream.events():
            await take(event)
            while not channel.empty():  # the stream would give one for each turn of the loop
                await take(await channel.get())

    async def revoked(sender: Any, *_: object, **__: object) -> None:
        await on_revoked(sender)

    bind_to_running_loop(app)
    names = [prefix + topic for topic in topics.READ_BY_STAGE[stage]]
    app.agent(app.topic(*names, acks=False, allow_empty=True), name=stage)(consume)
    # The signals of all apps share one table of receivers, which would keep these for ever. A clone has its own.
    app.on_partitions_assigned = app.on_partitions_assigned.clone()
    app.on_partitions_revoked = app.on_partitions_revoked.clone()
    app.on_partitions_assigned.connect(assigned)
    app.on_partitions_revoked.connect(revoked)
    app.finalize()
    return app


async def commit(app: Any, settings: Settings, checkpoint: Checkpoint) -> None:
    """Faust's public way commits only what it has acknowledged."""
    prefix = settings.topic_prefix
    await app.consumer._commit(
        {TP(prefix + topic, partition): at for (topic, partition), at in checkpoint.items()}
    )


def failure(app: Any) -> BaseException | None:
    """Why the app cannot go on, which it does not always show by a crash.

    One that may not see a topic gets no partition of it. And aiokafka leaves its group alone until someone has fetched the
    group's last error, which Faust never does.
    """
    client = app.consumer._thread._consumer
    group_error = client and client._coordinator and client._coordinator._pending_exception
    return (
        app.crash_reason or (client and connection.hidden_topics_error(client._client.cluster)) or group_error
    )


async def stop(app: Any) -> None:
    """Returns within seconds. The consumer's thread ends even if the app is stuck, or it would keep its partitions."""
    stopping = asyncio.create_task(app.stop())
    await asyncio.wait([stopping], timeout=_STOP_SECONDS)
    stopping.cancel()
    with contextlib.suppress(RuntimeError):  # the thread has ended, and closed its loop
        app.consumer._thread._stopped_set()
