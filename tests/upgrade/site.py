"""An installation that one release fills with state, and a later one takes over."""

import asyncio
import contextlib
import json
import re

import msgspec

from tests.support.receiver import Receiver
from tests.support.stack import Deployment, eventually
from tests.support.tenant import Tenant, expect

# Text that any parser on the way would change.
DATA = r'{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}'
_VARIABLES = {
    "POMBO_MASTER_KEY": "the-master-key-of-the-upgrade-tests-alone",
    # The data set's dead letters and attempts are found with their own times, however old.
    "POMBO_DEAD_RETENTION_DAYS": 20_000,
    "POMBO_LOG_RETENTION_DAYS": 20_000,
}


class Site:
    """`receiver` takes every webhook of the site, and answers 503 until the upgrade."""

    def __init__(self, deployment, receiver, exits):
        self.deployment, self.receiver, self.exits = deployment, receiver, exits
        self.until_stopped = contextlib.AsyncExitStack()  # closed once `fill` has stopped every role
        self.release = self.operator_key = self.api = self.gateway = self.processor = None
        self._needs_processor = {}
        self._processor_stopped = asyncio.Event()

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, servers, folder):
        async with (
            Receiver(answer=503) as receiver,
            Deployment(servers, folder, **_VARIABLES) as deployment,
            contextlib.AsyncExitStack() as exits,
        ):
            yield cls(deployment, receiver, exits)

    async def start(self, release, *stages):
        """Migrate, and start the three roles."""
        await release.command(self.deployment, "migrate")
        await self.start_roles(release, *stages)

    async def start_roles(self, release, *stages):
        """They become the site's `api`, `gateway` and `processor`, and any earlier ones keep running."""
        self.release = release
        self.api, self.gateway, self.processor = await asyncio.gather(
            *(
                self.deployment.start(*role, **release.variables)
                for role in (["api"], ["gateway"], ["process", *stages])
            )
        )

    async def command(self, *arguments):
        return json.loads(await self.release.command(self.deployment, *arguments, "--json"))

    def tenant(self, workspace, key):
        tenant = Tenant(self.api.url, workspace, key)
        self.exits.push_async_callback(tenant.http.aclose)
        return tenant

    async def admin(self, method, path, status=200, **body):
        http = self.tenant("none", self.operator_key).http
        return expect(await http.request(method, f"{self.api.url}/v1/admin{path}", json=body or None), status)

    async def new_key(self, workspace, **fields):
        return await self.admin("POST", "/keys", 201, workspace=workspace, **fields)

    def requests_to(self, tenant):
        return [each for each in self.receiver.requests if each.target.endswith(f"/{tenant.workspace}")]

    def hook_url(self, tenant):
        return f"{self.receiver.url}/{tenant.workspace}"

    async def without_processor(self, tenant):
        """Returns once the processor has stopped. What a writer does next stays in Kafka, or in Postgres."""
        self._needs_processor[tenant.workspace] = False
        await self._processor_stopped.wait()

    async def fill(self, release, writers):
        """Run each writer in a workspace of its name, and stop. Returns what must be remembered, as JSON values.

        Upkeep does not run, so that the outboxes keep their rows and no timer or rewind moves.
        """
        await self.start(release, "store", "deliver", "providers")
        self.operator_key = (await self.command("key", "create", "--operator", "--rate=0"))["key"]
        self._needs_processor = dict.fromkeys(writers, True)

        async def write(name):
            await self.admin("POST", "/workspaces", 201, id=name, organization="Padaria São João")
            tenant = self.tenant(name, (await self.new_key(name, application="checkout", rate=0))["key"])
            notes = await writers[name](self, tenant)
            self._needs_processor[name] = False
            return {"key": tenant.key, "notes": notes}

        async with asyncio.TaskGroup() as group:
            written = {name: group.create_task(write(name)) for name in writers}
            await eventually(lambda: not any(self._needs_processor.values()), timeout=90)
            await self.processor.stop()
            self._processor_stopped.set()
        kinds = {name: task.result() for name, task in written.items()}
        for name, kind in kinds.items():
            tenant = self.tenant(name, kind["key"])
            if (listing := await tenant.http.get("/subscriptions")).status_code != 503:  # else it is disabled
                kind["subscriptions"] = expect(listing, 200)["subscriptions"]
                kind["history"] = await history(tenant)
        await asyncio.gather(self.api.stop(), self.gateway.stop())
        await self.until_stopped.aclose()
        return json.loads(json.dumps({"operator_key": self.operator_key, "kinds": kinds}))

    async def upgrade(self, release, operator_key):
        self.operator_key = operator_key
        self.receiver.requests.clear()
        self.receiver.answer = 200
        await self.start(release)


def event_json(data=DATA, **fields):
    """An event whose data is this very text."""
    return json.dumps({"type": "order.paid", **fields})[:-1] + f', "data": {data}}}'


async def accept(tenant, *events):
    """Publish in one call, and return its `accepted`."""
    answer = expect(await tenant.http.post("/events", content=f'{{"events": [{",".join(events)}]}}'), 202)
    assert answer["rejected"] == []
    return answer["accepted"]


def raw_items(response, field):
    """The text of each item of a list in an answer."""
    expect(response, 200)
    items = msgspec.json.decode(response.content, type=dict[str, msgspec.Raw])[field]
    return [bytes(item).decode() for item in msgspec.json.decode(items, type=list[msgspec.Raw])]


def id_of(envelope):
    return json.loads(envelope)["event_id"]


def envelope_in(message):
    """A pulled message without its two fields of the lease."""
    return re.sub(r',"delivery_count":\d+,"receipt":"[^"]+"}$', "}", message)


async def history(tenant):
    """The envelopes of the workspace's events, oldest first."""
    return raw_items(await tenant.http.get("/events", params={"limit": 100}), "events")[::-1]


async def store(tenant, *events):
    """Publish, and return the envelopes once they are stored."""
    ids = [each["event_id"] for each in await accept(tenant, *events or [event_json()])]

    async def stored():
        envelopes = {id_of(each): each for each in await history(tenant)}
        return envelopes.keys() >= set(ids) and [envelopes[id] for id in ids]

    return await eventually(stored, timeout=60, interval=0.2)


async def pull(tenant, subscription, count):
    """The envelopes of the next `count` messages, and of any more that are ready with them. They stay leased."""
    envelopes = []

    async def has_enough():
        options = {"max": 100, "wait_seconds": 1, "lease_seconds": 300}
        response = await tenant.http.post(f"{tenant.path(subscription)}/pull", json=options)
        envelopes.extend(map(envelope_in, raw_items(response, "messages")))
        assert len(envelopes) >= count, f"pulled {len(envelopes)} of {count} messages"
        return envelopes

    return await eventually(has_enough, interval=0)
