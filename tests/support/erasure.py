"""Planting a marker in every state that an event can be in, and searching for it everywhere."""

import asyncio
import json
import secrets
from datetime import timedelta

import asyncpg

from pombo.kafka import quarantine
from pombo.kafka.producer import open_producer
from pombo.kafka.records import EventBatch, Record, encode_record
from pombo.model import ids, times
from pombo.model.events import Event
from pombo_api.server import OPERATIONS
from tests.support.dead_letters import kill
from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.tenant import expect

_WORKSPACE = "/v1/workspaces/{workspace}"
_TABLES = """SELECT oid::regclass::text FROM pg_class
             WHERE relnamespace = 'pombo'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition"""
_LATE = {"initial_seconds": 3600, "max_seconds": 3600}


def new_marker():
    return "m" + secrets.token_hex(8)


async def tables_with(deployment, text):
    """Of all that the catalogue lists, those with a row that holds the text, also as bytes."""
    connection = await asyncpg.connect(deployment.database_url)
    try:
        return {
            table.removeprefix("pombo.")
            for (table,) in await connection.fetch(_TABLES)
            if await connection.fetchval(
                f"SELECT true FROM {table} t WHERE strpos(t::text, $1) + strpos(t::text, $2) > 0 LIMIT 1",
                text,
                text.encode().hex(),
            )
        }
    finally:
        await connection.close()


def logs_with(deployment, text):
    return [role.log.name for role in deployment.roles if text in role.log.read_text()]


async def routes_with(tenant, text, **known):
    """The reading routes whose answer holds the text. `known` has the values to try for each parameter of a path."""
    found = set()
    for path in {
        each.path for each in OPERATIONS if each.method == "GET" and each.path.startswith(_WORKSPACE)
    }:
        urls = [path.removeprefix(_WORKSPACE)]
        for name, values in known.items():
            urls = {url.replace(f"{{{name}}}", value) for url in urls for value in values}
        for response in await asyncio.gather(*(tenant.http.get(url) for url in urls if "{" not in url)):
            assert response.status_code < 500, response.text
            if text in response.text:
                found.add(path.removeprefix(_WORKSPACE))
    return found


async def erase(tenant, **subject):
    return expect(await tenant.http.post("/erasures", json=subject), 202)


async def until_done(tenant, erasure, timeout=60):
    async def is_done():
        shown = expect(await tenant.http.get(f"/erasures/{erasure['erasure_id']}"), 200)
        assert shown["state"] == "done"
        return shown

    return await eventually(is_done, timeout, interval=0.2)


async def set_aside(deployment, workspace, *events):
    async with open_producer(deployment.settings) as producer:
        value = encode_record(EventBatch(workspace, list(events)))
        await quarantine.put(producer, Record("intake", 0, 0, workspace.encode(), value), "planted")


def echo(status):
    return lambda request: Reply(status, body=request.body)


class Person:
    """Their events have the marker in the data, the seat, the customer and both keys."""

    def __init__(self, tenant):
        self.tenant, self.marker, self.ids, self._count = tenant, new_marker(), [], 0

    def event(self, type, **fields):
        self._count += 1
        names = {"seat": self.marker, "customer": self.marker, "ordering_key": self.marker}
        keyed = {"idempotency_key": f"{self.marker}-{self._count}", "data": {self.marker: self.marker}}
        return {"type": type, **names, **keyed, **fields}

    async def publish(self, type, **fields):
        self.ids += await self.tenant.publish_all([self.event(type, **fields)])
        return self.ids[-1]

    async def record(self, db, type):
        sql = "SELECT pombo.record_event_v2($1, $2, $3::text::json, 'shop', $4, $5, $4, customer => $4)"
        event = self.event(type)
        arguments = type, json.dumps(event["data"]), self.marker, event["idempotency_key"]
        self.ids.append(await db.value(sql, self.tenant.workspace, *arguments))

    def unsent(self, type):
        """As it would be on `intake`."""
        fields, [ulid] = self.event(type), ids.mint(1)
        self.ids.append("evt_" + ulid)
        data, now_us = json.dumps(fields.pop("data")).encode(), round(times.now().timestamp() * 1e6)
        return Event(ulid, source="shop", data=data, accepted_us=now_us, **fields)


async def plant_stored(tenant, new_receiver, *people):
    """Gives each person an event in every state of the ledger. Returns the subscriptions' ids, by state."""
    options = {
        "pending": {"ordered": True},
        "scheduled": {},
        "leased": {},
        "dead": {"retry": {"max_attempts": 1}},
        "replayed": {"retry": {"max_attempts": 1}},
        "nacked": {},
        "echoed": {"url": (await new_receiver(answer=echo(200))).url},
        "retried": {"url": (await new_receiver(answer=echo(500))).url, "retry": _LATE},
    }
    made = {
        state: (await tenant.subscribe(state, **each))["subscription_id"] for state, each in options.items()
    }
    later = times.format_time(times.now() + timedelta(hours=1))
    for person in people:
        for state in (*made, "pending"):
            await person.publish(state, **({"deliver_at": later} if state == "scheduled" else {}))
    await tenant.receive(made["leased"], len(people), lease_seconds=300)
    for state in ("dead", "replayed"):
        await kill(tenant, made[state], len(people))
    expect(await tenant.http.post("/dead/replay", json={"subscription_id": made["replayed"]}), 202)
    for message in await tenant.receive(made["nacked"], len(people)):
        nack = {
            "ids": [message["event_id"]],
            "delay_seconds": 300,
            "reason": f"cannot take {message['seat']}",
        }
        expect(await tenant.http.post(f"/subscriptions/{made['nacked']}/nack", json=nack), 200)

    async def are_answered():
        for state in ("echoed", "retried"):
            attempts = expect(await tenant.http.get(f"/subscriptions/{made[state]}/attempts"), 200)[
                "attempts"
            ]
            assert len(attempts) == len(people)
        return True

    await eventually(are_answered)
    return made
