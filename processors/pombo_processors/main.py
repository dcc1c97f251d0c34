"""`pombo process`: the chosen stages, in one event loop."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Coroutine, Sequence
from typing import Any

from pombo.errors import SetupError
from pombo.kafka import topics
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.producer import open_producer
from pombo.postgres.pool import open_database
from pombo.runtime import probes, tracing
from pombo.runtime.ports import Address, Ports
from pombo.runtime.process import prepare_process
from pombo.runtime.tasks import background
from pombo.settings import Settings
from pombo_processors import upkeep
from pombo_processors.consumer.agent import Agent
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.deliver.stage import DeliverStage
from pombo_processors.kafka_sources.stage import KafkaStage
from pombo_processors.providers import ProvidersStage
from pombo_processors.sources import SourcesStage
from pombo_processors.store import StoreStage
from pombo_processors.wakeups import Wakeups

log = logging.getLogger(__name__)

STAGES = ("store", "deliver", "providers", "kafka", "upkeep")


async def process(settings: Settings, stages: Sequence[str], address: Address) -> None:
    """Run until SIGTERM or SIGINT. No stages means all. Raises `SetupError`."""
    if unknown := set(stages) - set(STAGES):
        raise SetupError(f"{unknown.pop()!a} is not a stage: choose from {', '.join(STAGES)}")
    stop = prepare_process()
    sys.setswitchinterval(0.001)  # each Faust app fetches on a thread, which must not wait long for its turn
    async with contextlib.aclosing(Ports(settings, address)) as ports:
        await _run(settings, stages, ports, stop)


async def _run(settings: Settings, stages: Sequence[str], ports: Ports, stop: asyncio.Event) -> None:
    await topics.check(settings)
    async with (
        tracing.exporting(),
        open_database(settings) as db,
        open_producer(settings) as producer,
        contextlib.aclosing(ConsumerOffsets(settings)) as consumer_offsets,
    ):
        services = Services(settings, db, producer, consumer_offsets)
        wakeups = Wakeups(producer)
        deliver = DeliverStage(services, wakeups, await producer.partitions(topics.DELIVERIES))
        chosen = list(stages or STAGES)
        if (
            "providers" in chosen
        ):  # a deployment that names its stages reads every kind of source without a change
            chosen += [name for name in ("sources", "kafka") if name not in chosen]
        store = StoreStage(services, deliver if "deliver" in chosen else wakeups)
        consumers: list[Stage] = [store, deliver, ProvidersStage(services), SourcesStage(services)]
        agents = [Agent(services, stage) for stage in consumers if stage.name in chosen]
        loops: list[Coroutine[Any, Any, None]] = [wakeups.run()]
        if "deliver" in chosen:
            loops.append(deliver.run())
        kafka = KafkaStage(services)
        if "kafka" in chosen:
            loops.append(kafka.run())
        if "upkeep" in chosen:
            loops.append(upkeep.run(services))

        async def health() -> probes.Health:
            kafka_is_up, postgres_is_up = await asyncio.gather(producer.is_up(), db.is_up())
            is_ready = not stop.is_set() and all(agent.ready for agent in agents)
            return probes.health(kafka=kafka_is_up, postgres=postgres_is_up, stages=is_ready)

        app = probes.asgi_app(settings, health, probes.own_metrics if ports.main_has_metrics else None)
        log.info("running the stages %s", ", ".join(chosen))
        async with ports.serving(app, probes.own_metrics), background(*loops):
            # After a failure each agent must still stop its app, whose tasks would keep the process alive.
            async with asyncio.TaskGroup() as group:
                for agent in agents:
                    group.create_task(agent.run(stop))
                await stop.wait()
            await deliver.finish()
        if "kafka" in chosen:
            await kafka.finish()
