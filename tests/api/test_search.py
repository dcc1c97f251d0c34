"""Finding events by key, customer and content."""

import itertools
import json
import random

import pytest

from pombo.model import ids
from pombo.postgres import partitions
from pombo.store import key_days, search
from pombo.store.writer import Store
from tests.support.filters import COSTLY_FILTER
from tests.support.search import aged_event, as_customer, found_ids, pages
from tests.support.streams import error_of
from tests.support.tenant import expect

DAY = 86_400


async def stored(tenant, events):
    published = await tenant.publish_all(events)
    await tenant.stats_reach(published=len(events))
    return published


async def test_every_combination_of_conditions_gives_exactly_its_events(new_tenant):
    tenant, other = await new_tenant(), await new_tenant()
    values = {
        "type": ("order.paid", "orders"),
        "seat": (None, "ana"),
        "ordering_key": (None, "pedido 7/é&", "acme"),
        "customer": (None, "acme", "acme.b"),
        "data": (1, 2),
    }
    events = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
    events = [event | {"idempotency_key": f"k{number}"} for number, event in enumerate(events)]
    published = list(zip(await stored(tenant, events), events, strict=True))[::-1]
    await stored(other, events)
    conditions = [
        ({"type": "order.*"}, {"type": "order.paid"}),
        ({"filter": "event.data > 1"}, {"data": 2}),
        *[(same, same) for same in ({"seat": "ana"}, {"ordering_key": "pedido 7/é&"}, {"customer": "acme"})],
        ({"idempotency_key": "k27"}, {"idempotency_key": "k27"}),
    ]
    for count in range(1, len(conditions) + 1):
        for chosen in itertools.combinations(conditions, count):
            query, fields = (
                {k: v for each in side for k, v in each.items()} for side in zip(*chosen, strict=True)
            )
            wanted = [id for id, event in published if fields.items() <= event.items()]
            assert wanted and await found_ids(tenant, limit=7, **query) == wanted, query
    assert await found_ids(tenant, idempotency_key="k0", customer="acme") == []
    assert await found_ids(tenant, ordering_key="k0") == []


async def test_a_bad_key_or_filter_is_refused_with_its_cause_and_a_doubtful_one_warns(tenant):
    for name, value, cause in [
        ("idempotency_key", "", "1 to 256"),
        ("ordering_key", "a\0", "control"),
        ("customer", "a b", "A-Z"),
        ("filter", "", "filter"),
        ("filter", "event.data ==", "does not compile"),
        ("filter", "event.data.a.exists(x, x.b.exists(y, y))", "could cost more"),
    ]:
        error = expect(await tenant.http.get("/events", params={name: value}), 400)["error"]
        assert error["code"] == "invalid_query" and cause in error["message"], error
    page = expect(await tenant.http.get("/events", params={"filter": "event.amount > 1"}), 200)
    assert [each["code"] for each in page["warnings"]] == ["filter_unknown_field"]
    assert expect(await tenant.http.get("/events", params={"filter": "true"}), 200) == {
        "events": [],
        "next_cursor": None,
    }


@pytest.mark.parametrize(
    ("count", "size"), [(search.MAX_FILTERED_EVENTS + 100, 1), (400, 16_000)], ids=["many", "large"]
)
async def test_a_filters_page_reads_a_bounded_amount_and_its_cursor_goes_on(tenant, count, size):
    oldest, *_ = await stored(
        tenant, [{"type": "a", "data": ""}] + [{"type": "a", "data": "x" * size}] * count
    )

    first, *later = await pages(tenant, "/events", filter='event.data == ""')

    assert first["events"] == []
    assert [event["event_id"] for page in later for event in page["events"]] == [oldest]


async def test_a_token_finds_only_its_customers_events_and_figures(tenant, exits):
    owners = ["acme", "other", None, "acme"]
    published = await stored(
        tenant, [{"type": "a", "data": 1, "ordering_key": "k", "customer": each} for each in owners]
    )
    acme = await as_customer(tenant, "acme", exits)

    for query in (
        {},
        {"ordering_key": "k"},
        {"filter": "true"},
        {"customer": "other"},
        {"type": "a", "limit": 1},
    ):
        assert await found_ids(acme, **query) == [published[3], published[0]], query
    assert [(await acme.http.get(f"/events/{id}")).status_code for id in published] == [200, 404, 404, 200]
    assert (await acme.stats())["published"] == 2
    for caller, count in ((tenant, 1), (acme, 2)):
        assert expect(await caller.http.get("/stats?customer=other"), 200)["published"] == count
    costly = {"filter": " || ".join(COSTLY_FILTER.format(n) for n in (1, 2))}
    assert error_of(await acme.http.get("/events", params=costly)) == (400, "invalid_query")
    assert await found_ids(tenant, **costly) == []


@pytest.fixture
async def db(deployment):
    return await deployment.db()


async def searched(db, workspace, **query):
    found, cursor = [], None
    while True:
        page = await search.events(db, workspace, search.EventQuery(limit=3, cursor=cursor, **query))
        found += [json.loads(bytes(each))["event_id"][4:] for each in page.events]
        if not (cursor := page.next_cursor):
            return found


async def days_visited(db, workspace, key):
    return await db.value(
        """SELECT count(*) FROM pombo.workspaces w, pombo.days_with_key(number, hashtextextended($2, number), 'epoch', 'infinity')
           WHERE w.id = $1""",
        workspace,
        key,
    )


async def test_summaries_spare_days_and_hide_no_event_not_even_a_late_one(db, workspace):
    chance = random.Random(1)
    events = [
        aged_event(
            DAY * age,
            idempotency_key=f"{age}-{n}",
            ordering_key=f"o{age // 3}",
            customer=chance.choice("xyz"),
        )
        for age in range(12, 0, -1)
        for n in range(3000 if age == 5 else 4)  # one summary is too large to stay in its row
    ]
    await Store(db).append(workspace, events[:1500])
    await Store(db).append(workspace, events[1500:3000])
    await Store(db).append(workspace, events[3000:])
    assert await days_visited(db, workspace, "o1") == 12

    assert not await key_days.summarize(db)

    assert [await days_visited(db, workspace, key) for key in ("5-7", "o2", "absent")] == [1, 3, 0]
    for event in events[:30] + events[30::97]:
        assert await searched(db, workspace, idempotency_key=event.idempotency_key) == [event.id]
    await Store(db).append(workspace, late := [aged_event(DAY * 11, ordering_key="o2")])
    wanted = sorted((each.id for each in events + late if each.ordering_key == "o2"), reverse=True)
    assert await searched(db, workspace, ordering_key="o2") == wanted


async def test_a_rare_match_among_a_customers_many_events_is_reached_in_bounded_steps(
    db, workspace, monkeypatch
):
    monkeypatch.setattr(search, "_MAX_KEYED_EVENTS", 5)
    events = [aged_event(60 - n // 3, "rare" if n % 11 == 0 else "usual", customer="acme") for n in range(40)]
    await Store(db).append(workspace, events)

    first = await search.events(db, workspace, search.EventQuery(customer="acme", type="rare"))

    assert first.next_cursor.endswith("0" * 16) and len(first.events) < 4
    for query in ({}, {"filter": "true"}):
        assert await searched(db, workspace, customer="acme", type="rare", **query) == sorted(
            (each.id for each in events[::11]), reverse=True
        )


async def test_a_lookup_reads_no_more_among_more_events_and_unkeyed_ones_have_no_entries(db, workspace):
    stem = aged_event(DAY * 100).id[:10]
    await partitions.EVENTS.ensure_ids(db, [stem])
    load = """INSERT INTO pombo.events (seq, occurred_at, account_number, id, account_id, type, source, payload, head,
                                        idempotency_key, ordering_key, customer)
              SELECT n, $2::timestamptz, number, $3 || lpad(n::text, 16, '0'), w.id, 'a', 'api', '0', '', key, key, key
              FROM pombo.workspaces w, generate_series($4::integer, $5) n, LATERAL (SELECT $6::text || n AS key) k WHERE w.id = $1"""
    calls = [
        f"newest_with_keys($1, '*', NULL, '', '~', 51, {keys}, 'epoch', now(), 1000)"
        for keys in ("'k7', NULL, NULL", "NULL, 'k7', NULL", "NULL, NULL, 'k7'")
    ] + ["customer_events_after($1, 'k7', 0, 100, '', '~')"]

    async def add(first, last, prefix):
        await db.fetch(load, workspace, ids.time_of(stem), stem, first, last, prefix, timeout_seconds=60)

    async def buffers():
        counts = []
        async with db.connection(30) as connection:
            for call in calls:
                for _ in range(2):  # planning reads the catalogue
                    explained = await connection.fetchval(
                        f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM pombo.{call}", workspace
                    )
                plan = json.loads(explained)[0]["Plan"]
                assert plan["Actual Rows"] == 1
                counts.append(plan["Shared Hit Blocks"] + plan["Shared Read Blocks"])
        return counts

    async def partial_index_bytes():
        sizes = """SELECT array_agg(pg_relation_size(indexrelid) ORDER BY indexrelid) FROM pg_index
                   WHERE indrelid = to_regclass($1) AND indpred IS NOT NULL"""
        return await db.value(sizes, f"pombo.events_{ids.time_of(stem):%Y%m%d}")

    await add(1, 500, "k")
    few, sizes = await buffers(), await partial_index_bytes()
    await add(501, 5000, None)
    assert len(sizes) == 5 and await partial_index_bytes() == sizes
    await add(5001, 25_000, "k")
    without_statistics = await buffers()
    await db.fetch("ANALYZE pombo.events", timeout_seconds=60)
    for many in (without_statistics, await buffers()):
        assert all(after <= 1.5 * before + 10 for before, after in zip(few, many, strict=True)), (few, many)
