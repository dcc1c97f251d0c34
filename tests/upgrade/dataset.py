"""What the first release wrote, kept as text for checkouts that lack its code.

    python -m tests.upgrade.dataset

writes it again, from the repository's history. Run it with Postgres 15, whose dump every later version can load.
The committed one was written under libfaketime with `FAKETIME=-400d`, so that it is already older than any retention.
"""

import asyncio
import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from pombo.kafka import topics
from tests.support.stack import running_servers
from tests.upgrade import kinds, releases, schema, surface
from tests.upgrade.site import Site

FOLDER = Path(__file__).with_name("first_release")

# Stands for the origin of the receiver, whose port is another in each run.
_RECEIVER = "http://receiver.invalid"
# The topics that hold the only copy of something, and the stage that reads each.
_READERS = {
    "intake": "store",
    "provider.waha": "providers",
    "provider.meta": "providers",
    "provider.asaas": "providers",
    "aside": None,
    "provider.aside": None,
}
# These move on by the data set's age, so that each deadline is as far away as it was when it was written.
# Ids, envelopes and every time that the API shows stay as they are.
_DEADLINES = {
    "backlog": "due_at",
    "queues": "next_due_at",
    "subscriptions": "previous_secret_until",
    "tickets": "expires_at",
    "idempotency_keys": "claimed_at",
    "provider_receipts": "received_at",
}


def _origin(site):
    return site.receiver.url.removesuffix("/hook")


async def _unread_records(deployment):
    """Keys and values are bytes, written as the Latin-1 characters of the same numbers."""
    admin = AIOKafkaAdminClient(bootstrap_servers=deployment.servers.kafka)
    await admin.start()
    try:
        for topic, stage in _READERS.items():
            read = await admin.list_consumer_group_offsets(deployment.topic(stage)) if stage else {}
            for record in await deployment.read_topic(topic):
                committed = read.get(TopicPartition(record.topic, record.partition))
                if committed is None or record.offset >= committed.offset:
                    yield {
                        "topic": topic,
                        "partition": record.partition,
                        "key": record.key.decode("latin-1"),
                        "headers": {name: value.decode("latin-1") for name, value in record.headers},
                        "value": record.value.decode("latin-1"),
                    }
    finally:
        await admin.close()


async def save(site, written):
    await schema.query(
        site.deployment, "DELETE FROM pombo.activity WHERE method = 'GET'"
    )  # the writers' polling
    files = {
        "dump.sql": await schema.dump(site.deployment, "--inserts"),
        "records.jsonl": "".join(
            [json.dumps(each) + "\n" async for each in _unread_records(site.deployment)]
        ),
        "notes.json": json.dumps(
            {"at": datetime.now(UTC).isoformat(), **written}, indent=1, ensure_ascii=False
        )
        + "\n",
    }
    for name, text in files.items():
        (FOLDER / name).write_text(text.replace(_origin(site), _RECEIVER), "utf-8")


async def load(site):
    """Put the data set into an empty site, and return what `Site.fill` did."""

    def read(name):
        return (FOLDER / name).read_text("utf-8").replace(_RECEIVER, _origin(site))

    deployment, written = site.deployment, json.loads(read("notes.json"))
    age = datetime.now(UTC) - datetime.fromisoformat(written["at"])
    async with schema.connected(deployment) as connection:
        await connection.execute(read("dump.sql"))
        for table, column in _DEADLINES.items():
            await connection.execute(f"UPDATE pombo.{table} SET {column} = {column} + $1", age)
    await topics.create(deployment.settings)
    async with AIOKafkaProducer(bootstrap_servers=deployment.servers.kafka) as producer:
        for record in map(json.loads, read("records.jsonl").splitlines()):
            await producer.send_and_wait(
                deployment.topic(record["topic"]),
                record["value"].encode("latin-1"),
                record["key"].encode("latin-1"),
                record["partition"],
                headers=[(name, value.encode("latin-1")) for name, value in record["headers"].items()],
            )
    return written


async def _write_all(folder):
    FOLDER.mkdir(exist_ok=True)
    release = releases.earlier_release(folder, 1)
    async with running_servers(folder) as servers:
        async with Site.open(servers, folder) as site:
            await save(site, await site.fill(release, kinds.writers(1)))
        async with Site.open(servers, folder) as site:
            await site.start(release)
            await site.command("workspace", "create", "shop")
            permissions = [f"--permission={each}" for each in surface.PERMISSIONS]
            key = (await site.command("key", "create", "--workspace=shop", *permissions))["key"]
            names = await surface.names(release, site.deployment, site.tenant("shop", key), site.receiver)
    (FOLDER / "names.txt").write_text("".join(f"{name}\n" for name in sorted(names)))
    (FOLDER / "examples.json").write_text(json.dumps(surface.examples(release), indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_write_all(Path(folder)))
