"""A second Kafka, as a tenant's own: it wants TLS and a password, and advertises the gate's port."""

import contextlib
import secrets

from aiokafka.admin import NewTopic

from pombo_cli.embedded.ports import HOST
from tests.support.destinations.server import MAX_MESSAGE_BYTES, Gate, Server, Target
from tests.support.secured import PASSWORD, USER, SecuredServers
from tests.support.stack import eventually, read_topic, watched_logs

WRITABLE = "team."  # starts the topics that its user may write


class KafkaServer(Server):
    mode = "kafka"
    secrets = (PASSWORD,)

    @contextlib.asynccontextmanager
    async def running(self):
        self.secured = SecuredServers(self.folder)
        kafka, port = self.secured.kafka, self.secured.ports["SASL_SSL"]
        async with Gate(port) as self.gate:
            clients = [each for each in kafka.properties["listeners"].split(",") if "CONTROLLER" not in each]
            kafka.properties["advertised.listeners"] = ",".join(clients).replace(
                f":{port}", f":{self.gate.port}"
            )
            watched_logs.add(kafka.log)
            try:
                await kafka.start()
                await self.secured.allow([("Topic", WRITABLE, "Write")])
                yield self
            finally:
                await kafka.kill()

    async def new_topic(self, prefix=WRITABLE, partitions=2, **config):
        name = prefix + secrets.token_hex(6)
        config = {"max.message.bytes": str(MAX_MESSAGE_BYTES), **config}
        async with self.secured.admin() as admin:
            await admin.create_topics([NewTopic(name, partitions, 1, topic_configs=config)])

            async def is_known():
                return name in await admin.list_topics()

            await eventually(is_known)
        return name

    def delivery(self, topic):
        return {
            "mode": "kafka",
            "topic": topic,
            "brokers": [f"{HOST}:{self.gate.port}"],
            "tls": True,
            "ca_certificate": self.secured.ca_file.read_text(),
            "sasl": {"mechanism": "SCRAM-SHA-256", "username": USER, "password": PASSWORD},
        }

    async def new_target(self):
        topic = await self.new_topic()

        async def read():
            return [record.value for record in await read_topic(self.secured.kafka.address, topic)]

        return Target(self.delivery(topic), read)

    def with_wrong_credentials(self, target):
        return {"sasl": target.delivery["sasl"] | {"password": "wrong"}}

    def with_missing_target(self, target):
        return {"topic": WRITABLE + "missing"}
