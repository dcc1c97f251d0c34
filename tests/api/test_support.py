"""A subscription's attempts, resending, and what an event's history shows to whom."""

import json
import random
from datetime import timedelta

from pombo import retention
from pombo.model import ids, times
from pombo.postgres import partitions
from pombo.store.writer import Store
from tests.support.manual import examples
from tests.support.receiver import Reply
from tests.support.search import aged_event, as_customer, attempts_of
from tests.support.stack import clean_env, eventually, run
from tests.support.streams import error_of
from tests.support.tenant import expect


async def deliveries_of(tenant, event_id):
    found = expect(await tenant.http.get(f"/events/{event_id}"), 200)["deliveries"]
    return {each["subscription_id"]: each for each in found}


async def resend(tenant, subscription, event_ids):
    return expect(
        await tenant.http.post(tenant.path(subscription) + "/resend", json={"ids": event_ids}), 202
    )["queued"]


async def test_attempts_are_listed_by_outcome_and_outlive_their_subscription(new_tenant, new_receiver):
    tenant, stranger, receiver = (
        await new_tenant(),
        await new_tenant(),
        await new_receiver(Reply(503, body=b"busy")),
    )
    webhook = await tenant.subscribe(url=receiver.url, retry={"initial_seconds": 0.1})
    event_id = await tenant.publish()
    await tenant.stats_reach(completed=1)
    before = await deliveries_of(tenant, event_id)

    for _ in ("alive", "deleted"):
        passed, failed = await attempts_of(tenant, webhook, limit=1)
        assert [(each["event_id"], each["status"], each["error"]) for each in (passed, failed)] == [
            (event_id, 200, None),
            (event_id, 503, "webhook_status_503"),
        ]
        assert failed["response"] == "busy"
        for query, wanted in {"outcome=failed": failed, "outcome=succeeded": passed}.items():
            assert await attempts_of(tenant, webhook, **dict([query.split("=")])) == [wanted]
        assert await attempts_of(tenant, webhook, since=passed["at"]) == [passed]
        assert await attempts_of(tenant, webhook, until=passed["at"]) == [failed]
        assert await deliveries_of(tenant, event_id) == before != {}
        assert error_of(await stranger.http.get(tenant.path(webhook) + "/attempts")) == (
            404,
            "subscription_not_found",
        )
        await tenant.http.delete(tenant.path(webhook))
    for query in ("outcome=dead", "cursor=1", "since=yesterday"):
        assert error_of(await tenant.http.get(f"{tenant.path(webhook)}/attempts?{query}")) == (
            400,
            "invalid_query",
        )


LOG = """INSERT INTO pombo.attempts (tick, subscription, error, ids, times_ms, durations_ms, logged_at)
         VALUES ('', $1, $2, $3, $4, '{1}', clock_timestamp())"""


async def test_pages_of_attempts_are_in_order_however_their_rows_interleave(tenant, db):
    subscription, chance = (await tenant.subscribe())["subscription_id"], random.Random(1)
    await partitions.ATTEMPTS.ensure_today(db)
    start, events, logged = times.now().replace(microsecond=0) - timedelta(hours=1), ids.mint(60), []
    for row in range(80):
        members, error = chance.sample(events, chance.choice([1, 1, 3, 20])), chance.choice([None, "nacked"])
        first_ms, spread_ms = chance.randrange(40), chance.choice([0, 1, 30, 20_000])
        offsets = [first_ms + chance.randint(0, spread_ms) for _ in members]
        times_ms = [round(start.timestamp() * 1000) + each for each in offsets]
        await db.fetch(LOG, subscription, error, members, times_ms if spread_ms else times_ms[:1])
        logged += [
            (times.format_time(start + timedelta(milliseconds=offset)), "evt_" + id, row, error)
            for offset, id in zip(offsets, members, strict=True)
        ]
    newest_first = [(at, id, error) for at, id, _, error in sorted(logged, reverse=True)]

    async def listed(**query):
        return [
            (each["at"], each["event_id"], each["error"])
            for each in await attempts_of(tenant, subscription, **query)
        ]

    for limit in (4, 100):
        assert await listed(limit=limit) == newest_first
    assert await listed(limit=9, outcome="failed") == [each for each in newest_first if each[2]]
    since, until = newest_first[-50][0], newest_first[120][0]
    assert await listed(limit=9, since=since, until=until) == [
        each for each in newest_first if since <= each[0] < until
    ]


async def test_a_failure_is_found_without_reading_the_successes(tenant, db):
    subscription = (await tenant.subscribe())["subscription_id"]
    await partitions.ATTEMPTS.ensure_today(db)
    await db.fetch(LOG, subscription, "nacked", ids.mint(1), [1000])
    await db.fetch(
        """INSERT INTO pombo.attempts (tick, subscription, ids, times_ms, durations_ms)
           SELECT '', $1, $2, ARRAY[1000 + n], '{1}' FROM generate_series(1, 20000) n""",
        subscription,
        ids.mint(1),
    )
    explain = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM pombo.attempt_rows($1, $2, 0, 1e13::bigint, 'epoch', 51)"
    async with db.connection() as connection:
        await connection.fetchval(explain, subscription, False)  # planning reads the catalogue
        plans = [
            json.loads(await connection.fetchval(explain, subscription, each))[0]["Plan"]
            for each in (False, True)
        ]

    assert [plan["Actual Rows"] for plan in plans] == [1, 51]
    assert all(plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 60 for plan in plans), plans


async def test_a_resend_queues_what_matches_now_in_the_order_of_storing(new_tenant):
    tenant, stranger = await new_tenant(), await new_tenant()
    wanted = {"type": "order.paid", "data": 5, "ordering_key": "k"}
    first, second, *unwanted = await tenant.publish_all(
        [wanted, wanted, wanted | {"data": 1}, wanted | {"type": "x"}]
    )
    unwanted += [await stranger.publish(**wanted), "evt_" + "0" * 26]
    await tenant.stats_reach(published=4)
    await stranger.stats_reach(published=1)
    subscription, other = (
        await tenant.subscribe("order.*", filter="event.data > 2", ordered=True),
        await tenant.subscribe(),
    )

    assert await resend(tenant, subscription, [second, *unwanted, first, second]) == 2
    assert await resend(tenant, subscription, [first]) == 0
    for event_id in (first, second):
        assert [each["event_id"] for each in await tenant.pull(subscription, max=10)] == [event_id]
        await tenant.ack(subscription, [event_id])
    assert await resend(tenant, subscription, [first]) == 1
    assert await tenant.pull(other) == []
    path = tenant.path(subscription) + "/resend"
    for event_ids, code in (([], "invalid_body"), ([first] * 101, "invalid_body"), (["7"], "invalid_id")):
        assert error_of(await tenant.http.post(path, json={"ids": event_ids})) == (400, code)
    assert error_of(await stranger.http.post(path, json={"ids": [first]})) == (404, "subscription_not_found")


async def test_a_resend_or_rewind_keeps_a_notice_from_its_subject(tenant, db):
    subject, other = await tenant.subscribe(), await tenant.subscribe()
    data = b'{"subscription_id":"%b"}' % subject["subscription_id"].encode()
    notice = aged_event(1, "pombo.subscription.failing", data)
    notice.source = "pombo"
    await Store(db).append(tenant.workspace, [notice])
    await tenant.ack(other, await tenant.receive(other))
    last = await tenant.publish()
    for each in (subject, other):
        await tenant.ack(each, await tenant.receive(each))

    assert [await resend(tenant, each, ["evt_" + notice.id]) for each in (subject, other)] == [0, 1]
    expect(
        await tenant.http.post(tenant.path(subject) + "/rewind", json={"since": "2020-01-01T00:00:00Z"}), 202
    )
    assert [each["event_id"] for each in await tenant.receive(subject, max=10)] == [last]


async def test_a_delivery_shows_when_it_is_next_tried(tenant, new_receiver):
    receiver, due = await new_receiver(answer=500), times.format_time(times.now() + timedelta(hours=1))
    retry = {"initial_seconds": 60}
    plain = (await tenant.subscribe("a", url=receiver.url, retry=retry))["subscription_id"]
    broken = (await tenant.subscribe("b", url=receiver.url, retry=retry, breaker={}))["subscription_id"]
    idle = (await tenant.subscribe("a", "c"))["subscription_id"]
    failed, scheduled = await tenant.publish("a"), await tenant.publish("c", deliver_at=due)
    await tenant.publish_all([{"type": "b", "data": 1}] * 3)

    async def probe_at():
        health = expect(await tenant.http.get(tenant.path(broken)), 200)["health"]
        assert health["state"] == "failing" and await attempts_of(tenant, plain)
        return health["next_attempt_at"]

    probe = await eventually(probe_at)
    untried = await tenant.publish("b")
    await tenant.stats_reach(published=6)

    found = await deliveries_of(tenant, failed)
    assert 20 < (times.parse_time(found[plain]["next_attempt_at"]) - times.now()).total_seconds() < 90
    assert found[idle]["next_attempt_at"] is None
    assert (await deliveries_of(tenant, scheduled))[idle]["next_attempt_at"] == due
    assert (await deliveries_of(tenant, untried))[broken]["next_attempt_at"] == probe
    expect(await tenant.http.post(tenant.path(plain) + "/pause"), 200)
    assert (await deliveries_of(tenant, failed))[plain]["next_attempt_at"] is None


async def test_a_token_sees_and_resends_only_what_is_its_customers(tenant, exits):
    made = [await tenant.subscribe(customer=customer) for customer in ("acme", "acme", None, None, "other")]
    own, own_deleted, workspaces, workspaces_deleted, others = (each["subscription_id"] for each in made)
    its, *foreign = await tenant.publish_all(
        [{"type": "a", "data": 1, "customer": each} for each in ("acme", "other", None)]
    )
    for subscription, count in (
        (own, 1),
        (own_deleted, 1),
        (workspaces, 3),
        (workspaces_deleted, 3),
        (others, 1),
    ):
        await tenant.ack(subscription, await tenant.receive(subscription, count))
    for subscription in (own_deleted, workspaces_deleted):
        expect(await tenant.http.delete(tenant.path(subscription)), 204)
    acme = await as_customer(tenant, "acme", exits)

    assert (await deliveries_of(acme, its)).keys() == {own, own_deleted}
    assert (await deliveries_of(tenant, its)).keys() == {own, own_deleted, workspaces, workspaces_deleted}
    assert [each["event_id"] for each in await attempts_of(acme, own)] == [its]
    for subscription in (workspaces, workspaces_deleted, others):
        assert (await acme.http.get(acme.path(subscription) + "/attempts")).status_code == 404
        assert (
            await acme.http.post(acme.path(subscription) + "/resend", json={"ids": [its]})
        ).status_code == 404
    assert await resend(tenant, own, foreign) == 0
    assert await resend(acme, own, [its, *foreign]) == 1
    assert [each["event_id"] for each in await acme.pull(own, max=10)] == [its]


async def test_a_deleted_subscription_is_forgotten_with_its_attempts(pombo, tenant, db):
    old, recent = [(await tenant.subscribe())["subscription_id"] for _ in range(2)]
    for subscription in (old, recent):
        expect(await tenant.http.delete(tenant.path(subscription)), 204)
    await db.fetch(
        "UPDATE pombo.deleted_subscriptions SET deleted_at = now() - interval '31 days' WHERE subscription = $1",
        old,
    )

    await retention.run_once(db, pombo.settings)

    assert (await tenant.http.get(tenant.path(old) + "/attempts")).status_code == 404
    assert await attempts_of(tenant, recent) == []


async def test_the_examples_in_the_manual_run(tenant):
    script = "".join(examples("support.md", language="sh"))

    result = await run("bash", "-eo", "pipefail", "-c", script, env=clean_env(**tenant.env))

    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    assert result.stdout.count("true\n") == script.count("jq -e") > 0
