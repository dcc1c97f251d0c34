"""No topic keeps events for ever without someone being told, and what is set aside can be deleted."""

import json
from datetime import timedelta

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pombo.accounts import workspaces
from pombo.erasure import requests, sweep
from pombo.erasure.finish import Finisher
from pombo.kafka import connection, expiry, quarantine, topics
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.producer import open_producer
from pombo.kafka.records import Record
from tests.support.stack import eventually


async def put_aside(deployment, key, *values, topic="intake"):
    async with open_producer(deployment.settings) as producer:
        for value in values:
            await quarantine.put(producer, Record(topic, 0, 0, key, value), "planted")


async def test_discarding_deletes_the_record_and_keeps_the_others_as_they_were(deployment, caplog):
    await put_aside(deployment, b"k", b"first", b"second", b"third")
    await put_aside(deployment, b"k", b"body", topic="provider.waha")
    first, second, third, body = await quarantine.list_all(deployment.settings)
    brief = deployment.settings.model_copy(update={"topic_retention_days": 1e-9})

    async def is_warned():
        caplog.clear()
        await quarantine.warn_of_old_records(brief)
        return "keeps records for ever" in caplog.text

    assert await is_warned()
    assert (await deployment.command("aside", "discard")).returncode == 2
    done = await deployment.command("aside", "discard", second.id, body.id, "--json", POMBO_DATABASE_URL=None)
    assert [each["id"] for each in json.loads(done.stdout)["discarded"]] == [second.id, body.id]
    assert await quarantine.list_all(deployment.settings) == [first, third]
    assert [each.value for each in await deployment.read_topic("aside")] == [b"first", b"third"]

    assert await quarantine.replay(deployment.settings, [first.id]) == [first]
    assert await quarantine.discard(deployment.settings) == [third]
    assert (await deployment.read_topic("aside"), await is_warned()) == ([], False)


async def test_an_erasure_says_where_a_copy_has_no_expiry(new_deployment, exits, caplog):
    pombo = await new_deployment()
    await pombo.migrate()
    settings, db = pombo.settings, await pombo.db()
    changes = {
        "events": {"retention.ms": "-1"},
        "dead": {"retention.ms": "2592000000", "segment.ms": "172800000"},
    }
    async with connection.admin(settings) as admin:
        await admin.alter_configs(
            [
                ConfigResource(ConfigResourceType.TOPIC, pombo.topic(name), config)
                for name, config in changes.items()
            ]
        )

    async def is_changed():
        return await expiry.by_topics(settings, "shop") == (timedelta(30 + 2), [pombo.topic("events")])

    await eventually(is_changed)
    await topics.check(settings)
    assert f"topic {pombo.topic('events')} keeps even erased events for ever" in caplog.text

    await workspaces.create(db, "shop")
    await put_aside(pombo, b"shop", b"\x09 of a later release")
    erasure = await requests.create(db, settings, "shop", requests.NewErasure(seat="ana"))
    offsets = ConsumerOffsets(settings)
    exits.push_async_callback(offsets.aclose)
    finisher = Finisher(settings, db, await exits.enter_async_context(open_producer(settings)), offsets)
    await sweep.advance(db)
    await eventually(finisher.advance, interval=0.3)

    done = await requests.get(db, "shop", erasure.erasure_id)
    assert (done.state, done.kafka_clear_at) == ("done", None)
    unreadable, endless = (each.message for each in done.warnings)
    assert "pombo aside discard" in unreadable and pombo.topic("events") in endless
