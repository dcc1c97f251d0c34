"""A Kafka source as its producer sees it."""

import json

from tests.support.stack import eventually, run
from tests.support.tenant import expect


def event(number=0, type="order.paid", **fields):
    return json.dumps({"type": type, "data": number, **fields}).encode()


class KafkaSource:
    def __init__(self, deployment, tenant, name, topic):
        self.kafka = deployment.servers.kafka
        self.tenant = tenant
        self.path = f"/sources/{name}"
        self.topic = topic

    @classmethod
    async def create(cls, deployment, tenant, name="orders", **fields):
        made = expect(await tenant.http.post("/sources", json={"name": name, "kind": "kafka", **fields}), 201)
        return cls(deployment, tenant, name, made["topic"])

    async def delete(self):
        expect(await self.tenant.http.delete(self.path), 204)

    async def kcat(self, lines, *options):
        command = "kcat", "-P", "-b", self.kafka, "-t", self.topic, *options
        done = await run(*command, stdin=b"".join(line + b"\n" for line in lines))
        assert done.returncode == 0, done.stderr

    async def read(self):
        return expect(await self.tenant.http.get(self.path), 200)

    async def counts_reach(self, accepted, duplicate=0, refused=0, timeout=30):
        """Returns the source once it has exactly these counts."""

        async def matches():
            source = await self.read()
            counts = source["accepted"], source["duplicate"], source["refused"]
            assert counts == (accepted, duplicate, refused), source
            return source

        return await eventually(matches, timeout)
