"""Records that can never succeed: set aside, listed, and run again."""

import json

from pombo.kafka import quarantine
from pombo.kafka.producer import open_producer
from pombo.kafka.records import encode_record
from pombo.model import ids
from pombo.sources.providers.interface import InboundRequest
from tests.support.senders import Line, waha_message
from tests.support.stack import eventually

SECRET = b"private words"


async def test_they_block_nothing_and_can_be_listed_and_run_again(new_deployment):
    pombo = await new_deployment()
    await pombo.start_all()
    line, db = await Line.open(pombo, await pombo.new_tenant()), await pombo.db()
    printed = []

    async def aside(*arguments):
        result = await pombo.command("aside", *arguments, POMBO_DATABASE_URL=None)
        printed.append(result.stdout + result.stderr)
        return result

    async def waiting(count):
        async def listed():
            records = await quarantine.list_all(pombo.settings)
            assert len(records) == count
            return records

        return await eventually(listed)

    not_an_event = encode_record(InboundRequest(ids.mint(1)[0], None, b'{"%b":1}' % SECRET))
    garbage = [None, b"", b"\x09" + SECRET, b"\x01" + SECRET * 400_000, not_an_event]
    async with open_producer(pombo.settings) as producer:
        for value in garbage:
            await producer.send("provider.waha", line.identity.encode(), value)
        await producer.send("intake", SECRET, SECRET)
    # Postgres cannot take one kind of event, until an operator mends that.
    await db.fetch(
        "ALTER TABLE pombo.outbox ADD CONSTRAINT fault CHECK (1 / (type <> 'message.sent')::int > 0)"
    )
    refused = waha_message(line.identity, fromMe=True, body=SECRET.decode())
    await line.send("waha", waha_message(line.identity), refused, waha_message(line.identity))

    assert [event["type"] for event in await line.events("waha")] == ["message.received"] * 2
    assert await line.counted("waha", "set_aside") == 6
    before = await waiting(7)
    listed = json.loads((await aside("list", "--json")).stdout)["aside"]
    assert sorted(each["topic"] for each in listed) == ["intake"] + ["provider.waha"] * 6
    [mended] = [each["id"] for each in listed if "Postgres refuses" in each["reason"]]
    assert [each["reason"] for each in listed if each["stage"] == "providers"][:3] == [
        "the record is empty",
        "the record is empty",
        "the frame's version, 9, is unknown",
    ]

    await db.fetch("ALTER TABLE pombo.outbox DROP CONSTRAINT fault")
    assert mended in (await aside("replay", mended)).stdout

    [event] = await line.events("waha")
    assert (event["type"], event["data"]["message_id"]) == ("message.sent", refused["payload"]["id"])
    assert (await line.messages(3))[-1]["message"] == refused["payload"]
    again = await aside("replay", mended)
    assert (again.returncode, "is waiting" in again.stderr) == (1, True)

    assert len(await quarantine.replay(pombo.settings, stage="store")) == 1
    await waiting(6)
    assert len(json.loads((await aside("replay", "--json")).stdout)["replayed"]) == 6
    assert {each.id for each in await waiting(6)}.isdisjoint(each.id for each in before)
    assert SECRET.decode() not in "".join(printed) + pombo.role("process").log.read_text()
