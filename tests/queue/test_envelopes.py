"""SQL builds from a row the envelope that Python builds from its event."""

import random

from pombo.accounts import workspaces
from pombo.destinations.registry import Destinations
from pombo.model import ids
from pombo.model.events import Event, envelope
from pombo.queue import ledger
from pombo.store import history, reader, search
from pombo.store.writer import Store
from pombo.subscriptions import registry

AWKWARD = "\"\\/'% {}aé\u0301ß\x7f\x85\u2028\u2029\ufeff\uffff漢😀\U0010ffff\t\x01\x08\x0c\x1f"
DATA = [b"null", b'{"b": 1.0,  "a":1e400}', rb'"\u0000\ud800"', '["é😀\u2028"]'.encode()]
TIMES_MS = [1024, 1999, 86_399_999, 951_782_400_001, 1_800_000_000_010, 32_503_680_000_100]

AS_VERSION_1 = """
    INSERT INTO pombo.events (seq, occurred_at, account_number, id, account_id, type, source, payload, head)
    SELECT n, now(), 0, id, 'first', 'a', 'a', payload::json, head
    FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS item (id, payload, head, n)"""


def some_events(chance, count):
    def text():
        return "".join(chance.choices(AWKWARD, k=chance.randint(1, 12)))

    def perhaps(value):
        return chance.choice([None, value])

    mint = ids._Mint()
    return [
        Event(
            mint.at(chance.choice(TIMES_MS), 1)[0],
            chance.choice(["a", "order.paid", "a_b-c.0"]),
            text(),
            chance.choice(DATA),
            4_000_000_000_000_000,
            perhaps(text()),
            perhaps("Az09_.:-"),
            perhaps(text()),
            perhaps("2020-01-02T03:04:05.678Z"),
            perhaps("cus_Az09.:-"),
        )
        for _ in range(count)
    ]


async def test_old_rows_and_new_give_the_bytes_that_python_gives(deployment):
    db, events = await deployment.db(), some_events(random.Random(1), 1000)
    await workspaces.create(db, "w")
    await db.fetch("UPDATE pombo.workspaces SET organization = $1", AWKWARD)
    fields = {"types": ["*"], "delivery": {"mode": "pull"}}
    made = await registry.create(db, None, Destinations(deployment.settings), "w", fields, 1)
    wanted = {event.id: envelope(event, "w", AWKWARD) for event in events}
    await Store(db).append("w", events)
    heads = [wanted[event.id][: -len(event.data) - 1].decode() for event in events]
    await db.fetch(AS_VERSION_1, list(wanted), [event.data.decode() for event in events], heads)

    for workspace in ("w", "first"):
        read = "SELECT id, convert_to(pombo.envelope(e), 'UTF8') FROM pombo.events e WHERE account_id = $1"
        assert dict(await db.fetch(read, workspace)) == wanted
    leased = await ledger.lease(db, made.subscription_id, len(events), 30)
    assert {each.id: each.envelope for each in leased.messages} == wanted
    page = await search.events(db, "w", search.EventQuery())
    assert list(map(bytes, page.events)) == [wanted[id] for id in sorted(wanted, reverse=True)[:50]]


async def test_kept_plans_still_read_events_once_the_table_has_gained_a_column(new_deployment):
    await (deployment := await new_deployment()).migrate()
    db, events = await deployment.db(), some_events(random.Random(2), 3)
    await workspaces.create(db, "w")
    await Store(db).append("w", events)

    async def read():
        page = await search.events(db, "w", search.EventQuery())
        found = [(await history.event(db, "w", event.id, 1)).event for event in events]
        return list(map(bytes, page.events + found)), await reader.read_after(db, "w", 0, 10)

    before = await read()
    await db.fetch("ALTER TABLE pombo.events ADD COLUMN made_up text")
    assert await read() == before and len(before[1]) == 3
