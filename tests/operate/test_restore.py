"""After a restore the store reads `intake` again from its start, and with it events that retention has removed."""

from datetime import timedelta

from pombo import retention
from pombo.accounts import workspaces
from pombo.kafka.producer import open_producer
from pombo.kafka.records import EventBatch, Record, encode_record
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.store import reader
from pombo_processors.consumer.stage import Services
from pombo_processors.store import StoreStage
from pombo_processors.wakeups import Wakeups


def aged(days):
    id = ids.floor_at(times.now() - timedelta(days)) + ids.mint(1)[0][10:]
    return Event(id, "a", "api", b"1", int(times.now().timestamp() * 1e6))


async def test_expired_events_are_not_stored_again_but_late_ones_are_stored(new_deployment):
    deployment = await new_deployment(POMBO_EVENT_RETENTION_DAYS=1)
    await deployment.migrate()
    db, workspace = await deployment.db(), "shop"
    await workspaces.create(db, workspace)
    expired, kept, late, fresh = aged(5), aged(0.5), aged(4), aged(0)
    records = [
        Record("intake", 0, offset, None, encode_record(EventBatch(workspace, [event])))
        for offset, event in enumerate((expired, kept, late, fresh))
    ]

    async def read(records):
        async with open_producer(deployment.settings) as producer:
            stage = StoreStage(Services(deployment.settings, db, producer, None), Wakeups(producer))
            await stage.apply(records)
            await stage.flush()

    await read(records[:2])
    await retention.run_once(db, deployment.settings)
    await read(records)

    stored = await reader.read_after(db, workspace, 0, 10)
    assert [(seq, event.id) for seq, event in stored] == [(2, kept.id), (3, late.id), (4, fresh.id)]
