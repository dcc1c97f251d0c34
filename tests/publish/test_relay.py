"""The relay, on a second database and under a role that is no superuser."""

import asyncio
import json
import os
import signal
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import asyncpg
import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pombo.errors import SetupError
from pombo_cli.embedded import programs
from pombo_cli.relay import database, table
from pombo_cli.relay.pace import Pace
from tests.support import manual
from tests.support.outbox import INSERT, INSERT_MANY, AppDatabase
from tests.support.proxy import Proxy
from tests.support.receiver import Reply
from tests.support.relay import Relay, address, refuse
from tests.support.stack import POMBO, clean_env, eventually, run

DJANGO = """
import os, django
from django.conf import settings
from psycopg.conninfo import conninfo_to_dict
options = conninfo_to_dict(os.environ["APP_DB"])
database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
settings.configure(DATABASES={"default": database})
django.setup()
"""


@pytest.fixture(scope="module")
async def app_database(servers):
    async with AppDatabase.open(servers) as app:
        yield app


@pytest.fixture
async def app(app_database):
    await app_database.install()
    return app_database


@pytest.fixture
def new_relay(pombo, app, tenant, exits):
    def new_relay(*options, tenant=tenant, app=app, **variables):
        role = app.relay(pombo, tenant, *options, **variables)
        exits.push_async_callback(role.kill)
        return role

    return new_relay


@pytest.fixture
async def door(new_receiver, tenant):
    """A stand-in for the API's address. Calls with events get the answers in `door.next`, and then `door.then`."""
    passes = Relay(tenant).pass_on

    def answer(request):
        if request.method == "GET" or request.body == b'{"events":[]}':
            return passes(request)
        reply = door.next.pop(0) if door.next else door.then
        return reply(request) if callable(reply) else reply

    door = await new_receiver(answer=answer)
    door.next, door.then, door.passes = [], passes, passes
    return door


@pytest.fixture
def stored(tenant, pool):
    """The data of the workspace's events, in their order, once all that it has been sent is stored."""

    async def stored(tenant=tenant):
        last = await tenant.publish("last")
        query = "SELECT 'evt_' || id, type, payload FROM pombo.events WHERE account_id = $1 ORDER BY seq"

        async def rows():
            found = await pool.fetch(query, tenant.workspace)
            return last in [row[0] for row in found] and found

        return [json.loads(row["payload"]) for row in await eventually(rows) if row["type"] != "last"]

    return stored


@pytest.fixture(scope="module")
async def http():
    async with httpx.AsyncClient(trust_env=False) as http:
        yield http


async def metrics(http, relay):
    families = text_string_to_metric_families((await http.get(f"{relay.url}/metrics")).text)
    return {
        " ".join([each.name.removeprefix("pombo_relay_"), *each.labels.values()]): each.value
        for family in families
        for each in family.samples
        if each.name.startswith("pombo_") and not each.name.endswith("_created")
    }


async def metrics_reach(http, relay, wanted):
    async def matches():
        found = await metrics(http, relay)
        assert {name: found[name] for name in wanted} == wanted
        return found

    return await eventually(matches)


async def health_becomes(http, relay, status, **parts):
    async def matches():
        try:
            response = await http.get(f"{relay.url}/health")
        except httpx.ConnectError:
            return False
        assert (response.status_code, {name: response.json()[name] for name in parts}) == (status, parts)
        return True

    await eventually(matches)


async def test_the_manuals_recipe_works_from_sql_django_and_sqlalchemy(app, tenant, stored, tmp_path):
    await app.pool.execute("DROP TABLE pombo_outbox")
    (tmp_path / "pombo").write_text(f'#!/bin/sh\nexec {" ".join(POMBO)} "$@"\n')
    (tmp_path / "pombo").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(await programs.postgres()), os.environ["PATH"]])
    env = clean_env(**tenant.env, APP_DB=app.url, PATH=path)
    script = "".join(manual.examples("relay.md", "Publish through the relay", "sh"))
    [in_django], [in_sqlalchemy] = (manual.examples("relay.md", name) for name in ("Django", "SQLAlchemy"))
    # An installed app would give the model its label.
    in_django = DJANGO + in_django.replace("managed = False", "managed = False; app_label = 'shop'")
    (tmp_path / "in_django.py").write_text(in_django)
    (tmp_path / "in_sqlalchemy.py").write_text(in_sqlalchemy)
    script = f"""trap 'kill $!; wait $!' EXIT
{script}
{sys.executable} in_django.py
{sys.executable} in_sqlalchemy.py
until [ "$(psql "$APP_DB" -Atc 'SELECT count(*) FROM pombo_outbox')" = 0 ]; do kill -0 $!; sleep 0.1; done"""
    ran = await run("sh", "-ec", script, env=env, cwd=tmp_path)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert 'order.paid  {"order": 7}' in ran.stdout
    assert await stored() == [{"order": 7}, {"order": 8}, {"order": 9}]


async def test_each_committed_row_is_one_event_whatever_its_id(app, tenant, new_relay, stored, http):
    relay = new_relay()
    await relay.start()
    async with app.pool.acquire() as slow, slow.transaction():
        await slow.execute(INSERT, '"inserted first, committed last"')
        with pytest.raises(ZeroDivisionError):
            async with app.pool.acquire() as undone, undone.transaction():
                await undone.execute(INSERT, '"rolled back"')
                raise ZeroDivisionError
        await app.pool.execute(INSERT_MANY, 1, 1234)
        await app.drained()
        assert await stored() == list(range(1, 1235))
    await app.drained()
    assert (await stored())[1234:] == ["inserted first, committed last"]

    for emptied in ("TRUNCATE pombo_outbox RESTART IDENTITY", f"DROP TABLE pombo_outbox; {table.DEFINITION}"):
        await app.pool.execute(emptied)
        assert await app.pool.fetchval(f"{INSERT} RETURNING id", '"under a used id"') == 1
        await app.drained()
    assert (await stored())[1235:] == ["under a used id"] * 2
    found = await metrics_reach(http, relay, {"rows_total accepted": 1237, "pending_rows": 0, "active": 1})
    documented = {manual.quoted(row[0])[0] for row in manual.table("relay.md", "Monitoring")}
    assert {f"pombo_relay_{name.split()[0]}" for name in found} == documented
    await relay.stop()
    assert relay.returncode == 0


async def test_a_restored_table_repeats_no_event_and_loses_none(app, new_relay, door, stored, http):
    tools = await programs.postgres()
    await app.pool.execute(INSERT_MANY, 1, 3)
    backup = await run(tools / "pg_dump", "--clean", "--table=pombo_outbox", app.url)

    async def empty_and_fill(request):
        """The relay is about to delete the ids 1 to 3."""
        await app.pool.execute("TRUNCATE pombo_outbox RESTART IDENTITY")
        await app.pool.execute(INSERT_MANY, 4, 8)
        return await door.passes(request)

    door.next.append(empty_and_fill)
    relay = new_relay(POMBO_URL=address(door))
    await relay.start()
    await metrics_reach(http, relay, {"rows_total accepted": 8})
    restored = await run(tools / "psql", "-1", "-vON_ERROR_STOP=1", app.url, stdin=backup.stdout.encode())
    assert restored.returncode == 0, restored.stderr
    assert await app.pool.fetchval(f"{INSERT} RETURNING id", "9") == 4
    await app.drained()
    assert await stored() == list(range(1, 10))
    assert (await metrics(http, relay))["rows_total duplicate"] == 3


async def test_a_row_is_an_event_byte_for_byte_or_stays_with_its_error(app, tenant, new_relay, stored, http):
    text = r'{"z": 1.10,"a":"São \u00e9 \u0000 \ud800 🧀 \\","far":1e400,"z":123456789012345678901234567890}'
    due = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=123456)
    fields = {"idempotency_key": "pay_81", "ordering_key": "é", "customer": "acme", "seat": "s1"}
    await tenant.publish(data="over HTTP", idempotency_key="seen")
    await app.pool.execute(
        f"INSERT INTO pombo_outbox (type, data, deliver_at, {', '.join(fields)}) VALUES ('all', $1, $2, $3, $4, $5, $6)",
        *(text, due, *fields.values()),
    )
    rows = [
        ("'Order Paid', '1', NULL, NULL, NULL", "invalid_type"),
        ("repeat('a', 9999999), '2', NULL, NULL, NULL", "invalid_type"),
        ("'a', to_json(repeat('x', 20000)), NULL, NULL, NULL", "payload_too_large"),
        ("'a', to_json(repeat('x', 9999999)), NULL, NULL, NULL", "payload_too_large"),
        ("'a', (repeat('[', 5000) || repeat(']', 5000))::json, NULL, NULL, NULL", "invalid_event"),
        ("'a', '3', '', NULL, NULL", "invalid_idempotency_key"),
        ("'a', '4', NULL, 'infinity', NULL", "invalid_event"),
        ("'a', '5', NULL, NULL, 'gold'", "invalid_event"),
        ("'a', '6', 'seen', NULL, NULL", None),
        ("'a', '7', 'pay_81', NULL, NULL", None),
        ("'a', to_json(repeat('x', 20000)), NULL, NULL, 'advanced'", None),
        ("'b', '{\"n\": 123456789012345678901234567890.10}'::jsonb, NULL, NULL, NULL", None),
    ]
    for values, _ in rows:
        await app.pool.execute(
            f"INSERT INTO pombo_outbox (type, data, idempotency_key, deliver_at, tier) VALUES ({values})"
        )
    relay = new_relay()
    await relay.start()
    await app.drained()
    left = await app.pool.fetch("SELECT split_part(error, ': ', 1) FROM pombo_outbox ORDER BY id")
    assert [row[0] for row in left] == [code for _, code in rows if code]
    assert len(await stored()) == 4
    listing = await tenant.http.get("/events")
    assert f'"data":{text}}}' in listing.text and '{"n": 123456789012345678901234567890.10}' in listing.text
    [event] = [each for each in listing.json()["events"] if each["type"] == "all"]
    assert {name: event[name] for name in fields} == fields
    assert datetime.fromisoformat(event["deliver_at"]) == due
    await metrics_reach(
        http, relay, {"rejected_rows": 8, "rows_total rejected": 8, "rows_total duplicate": 2}
    )

    _, mend = manual.examples("relay.md", "Rejected rows")
    await app.pool.execute(mend)
    await app.drained()
    await app.pool.execute("ALTER TABLE pombo_outbox ALTER data TYPE jsonb USING '0'")
    await app.pool.execute(INSERT, "[8]")
    await app.drained()
    assert (await stored())[4:] == [1, [8]]


async def test_a_body_that_is_refused_whole_costs_only_its_bad_row(servers, new_relay, door, stored):
    refusal = json.dumps({"error": {"code": "invalid_body", "message": "no 🧀 or \0"}}).encode()
    door.then = lambda call: Reply(400, body=refusal) if b'"data":13,' in call.body else door.passes(call)
    async with AppDatabase.open(servers, "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0") as app:
        await app.install()
        await app.pool.execute(INSERT_MANY, 1, 150)
        await app.pool.execute(INSERT, '"São"')
        await new_relay(app=app, POMBO_URL=address(door)).start()
        await app.drained()
        left = await app.pool.fetch("SELECT data, error FROM pombo_outbox")
    assert [tuple(row) for row in left] == [("13", r"invalid_body: no \U0001f9c0 or \0")]
    assert await stored() == [*range(1, 13), *range(14, 151), "São"]


async def test_a_kill_on_either_side_of_the_202_makes_one_event(app, new_relay, door, stored):
    relays = [new_relay(POMBO_URL=address(door)) for _ in range(2)]

    async def kill_before(request):
        await relays[0].kill()

    async def kill_after(request):
        assert (await door.passes(request)).status == 202
        await relays[1].kill()

    door.next += [kill_before, kill_after]
    await app.pool.execute(INSERT_MANY, 1, 150)
    for relay, accepted in zip(relays, (0, 100), strict=True):
        await relay.launch()
        await asyncio.wait_for(relay.wait(), 30)
        assert (relay.returncode, await app.pending(), len(await stored())) == (
            -signal.SIGKILL,
            150,
            accepted,
        )
    await relays[0].launch()
    await app.drained()
    assert await stored() == list(range(1, 151))


async def test_a_second_relay_stands_by_and_takes_over_from_a_frozen_one(app, new_relay, door, stored, http):
    first, second = new_relay(POMBO_URL=address(door)), new_relay()
    await first.start()
    await second.start()
    await app.pool.execute(INSERT_MANY, 1, 250)
    await app.drained()
    await metrics_reach(http, second, {"active": 0, "rows_total accepted": 0})
    taken_over = asyncio.Event()

    async def freeze(request):
        first.send_signal(signal.SIGSTOP)
        await taken_over.wait()
        reply = await door.passes(request)
        first.send_signal(signal.SIGCONT)
        return reply

    door.next.append(freeze)
    await app.pool.execute(INSERT_MANY, 251, 500)
    await app.drained()
    assert (await metrics(http, second))["rows_total accepted"] == 250
    taken_over.set()
    await metrics_reach(http, first, {"active": 0})
    await second.kill()
    await app.pool.execute(INSERT_MANY, 501, 510)
    await app.drained()
    assert await stored() == list(range(1, 511))


async def test_rows_wait_while_pombo_is_away(app, tenant, new_relay, door, stored, http):
    await door.stop()
    await app.pool.execute(INSERT_MANY, 1, 150)
    relay = new_relay(POMBO_URL=address(door))
    await relay.launch()
    await health_becomes(http, relay, 503, database="up", pombo="down")
    assert (await metrics_reach(http, relay, {"pending_rows": 150}))["oldest_pending_seconds"] > 0

    async def then(reply):
        """A call that succeeds ends the backing off."""
        door.next += [reply]
        await app.pool.execute(INSERT, "0")
        await app.drained()
        assert not door.next

    await door.start()
    await app.drained()
    await then(refuse(503, "service_unavailable"))
    await then(refuse(401, "invalid_credentials"))
    await then(Reply(200, body=b'{"accepted": [], "rejected": []}'))
    await then(Relay(tenant).lose_answer)
    assert await stored() == [*range(1, 151), 0, 0, 0, 0]
    await health_becomes(http, relay, 200, pombo="up")


async def test_it_waits_for_the_users_database(app, new_relay, stored, http):
    port = urlsplit(app.url).port
    async with Proxy(port) as proxy:
        pass
    relay = new_relay(url=app.url.replace(f":{port}/", f":{proxy.port}/"))
    await relay.launch()
    for number in (1, 2):
        await app.pool.execute(INSERT, str(number))
        await health_becomes(http, relay, 503, database="down")
        await eventually(lambda: "waiting for the database" in relay.log.read_text())
        proxy._server = await asyncio.start_server(proxy._serve, "127.0.0.1", proxy.port)
        await app.drained()
        await health_becomes(http, relay, 200, database="up")
        await proxy.__aexit__()
    assert await stored() == [1, 2]
    assert urlsplit(app.url).password not in relay.log.read_text()


async def test_a_silent_network_ends_a_statement(app):
    port = urlsplit(app.url).port
    async with Proxy(port) as proxy:
        through = database.parse_url(app.url.replace(f":{port}/", f":{proxy.port}/"))
        async with database.connect(through) as session:
            proxy.cut()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(table.survey(session), 0.1)


async def test_a_429_is_waited_out(app, new_relay, door, stored, http):
    door.next += [door.passes, refuse(429, "rate_limited", retry_after=1)]
    await app.pool.execute(INSERT_MANY, 1, 250)
    relay = new_relay(POMBO_URL=address(door))
    await relay.start()
    await app.drained()
    _, refused, again, _ = [each for each in door.requests if b"order" in each.body]
    assert again.body == refused.body and again.at - refused.at >= 1
    assert await stored() == list(range(1, 251))
    await metrics_reach(http, relay, {"failures_total rate_limited": 1, "rows_total duplicate": 0})


async def test_rows_share_calls_so_as_to_stay_within_the_keys_rate(app, new_relay, new_tenant, stored, http):
    tenant = await new_tenant(rate=60)
    relay = new_relay("--calls-per-minute=60", tenant=tenant)
    await relay.start()
    for number in range(80):
        await app.pool.execute(INSERT, str(number))
        await asyncio.sleep(0.03)  # longer than the relay's poll, so that each row could have its own call
    await app.drained()
    assert (await metrics(http, relay))["failures_total rate_limited"] == 0
    assert await stored(tenant) == list(range(80))


@pytest.mark.parametrize("rows_per_second", [5, 40, 400, 750])
def test_the_pace_keeps_every_minute_within_600_calls(rows_per_second):
    pace, waiting, calls = Pace(600, 0), 0, []
    for tick in range(40 * 180):
        waiting += rows_per_second / 40
        while waiting >= 1 and pace.allows(tick / 40, is_full=waiting >= 100):
            waiting -= min(int(waiting), 100)
            calls.append(tick / 40)
        assert waiting <= max(rows_per_second / 5, 1)
    assert all(late - early >= 60 for early, late in zip(calls, calls[600:], strict=False))


def test_a_rate_of_0_is_no_limit():
    pace = Pace(0, 0)
    assert all(pace.allows(0, is_full=False) for _ in range(1000))


async def test_the_reader_finds_late_commits_without_passing_the_deleted_rows(app):
    async def blocks_read():
        await session.fetch("SELECT pg_stat_force_next_flush()")
        counted = """SELECT pg_stat_get_blocks_fetched('pombo_outbox'::regclass)
                            + pg_stat_get_blocks_fetched('pombo_outbox_pkey'::regclass)"""
        return (await session.fetch(counted))[0][0]

    async with database.connect(database.parse_url(app.url)) as session, app.pool.acquire() as slow:
        reader = table.Reader(session)
        async with slow.transaction(isolation="repeatable_read"):
            async with slow.transaction():  # a savepoint has a transaction id of its own
                await slow.execute(INSERT, '"late"')
            await session.fetch(INSERT_MANY.replace("$1", "1").replace("$2", "10000"))
            while rows := await reader.read():
                await table.delete(session, rows)
            await session.fetch(INSERT.replace("$1", "'0'"))
            before = await blocks_read()
            assert [row.data for row in await reader.read()] == ["0"]
            after = await blocks_read()
            await table.Reader(session).read()
            assert after - before < 20 and await blocks_read() - after > 100
        assert [row.data for row in await reader.read()] == ['"late"', "0"]


async def test_a_row_that_the_user_locks_or_mends_meanwhile_is_left_alone(app):
    await app.pool.execute(INSERT_MANY, 1, 4)
    async with database.connect(database.parse_url(app.url)) as session, app.pool.acquire() as user:
        rows = await table.Reader(session).read()
        await user.execute("UPDATE pombo_outbox SET type = 'mended' WHERE id = 3")
        async with user.transaction():
            await user.execute("SELECT FROM pombo_outbox WHERE id = 1 FOR UPDATE")
            await table.delete(session, rows[:2])
            await table.reject(session, {rows[2]: "third", rows[3]: "fourth"})
    left = await app.pool.fetch("SELECT id, error FROM pombo_outbox ORDER BY id")
    assert [tuple(row) for row in left] == [(1, None), (3, None), (4, "fourth")]


async def test_a_mistake_in_the_setup_is_named(app, tenant, new_tenant):
    async def command(*arguments, **variables):
        ran = await run(*POMBO, "relay", *arguments, env=clean_env(**tenant.env | variables))
        assert password not in ran.stderr and "Traceback" not in ran.stderr
        return ran.returncode, ran.stdout + ran.stderr

    async def refused(cause, verb="run", url=app.url, **variables):
        code, output = await command(verb, "--database-url", url, **variables)
        assert code == 1 and cause in output, output

    password = urlsplit(app.url).password
    reader = await new_tenant(permissions=["event.read"])
    await refused("forbidden", **reader.env)
    await refused("password authentication failed", url=app.url.replace(password, f"{password}x"))
    await refused("percent-encode", "install", url=app.url.replace(password, f"x@{password}"))
    assert await command("install", "--database-url", app.url) == (
        0,
        "The table pombo_outbox exists already.\n",
    )
    assert await command("install", "--print") == (0, table.DEFINITION)
    async with database.connect(database.parse_url(app.url)) as session:
        for change, cause in [
            (f"REVOKE DELETE ON pombo_outbox FROM {app.name}", "GRANT SELECT, UPDATE, DELETE"),
            ("ALTER TABLE pombo_outbox DROP row_key", "lacks the columns row_key:"),
            ("DROP TABLE pombo_outbox", "run `pombo relay install`"),
        ]:
            await session.fetch(change)
            with pytest.raises(SetupError, match=cause):
                await table.check(session)


async def test_the_manuals_grants_are_enough_for_a_table_in_another_schema(
    servers, app, new_relay, stored, exits
):
    admin = await asyncpg.connect(urlsplit(servers.database_url)._replace(path=f"/{app.name}").geturl())
    exits.push_async_callback(admin.close)
    await admin.execute(f"CREATE SCHEMA second; SET search_path = second; {table.DEFINITION}")
    _, grants = manual.examples("relay.md", "Running it")
    # Every server has this role, which owns nothing.
    grants = grants.replace("my_service", "pg_signal_backend").replace("my_relay", app.name)
    await admin.execute(f"GRANT USAGE ON SCHEMA second TO PUBLIC; {grants} SET ROLE pg_signal_backend")
    await admin.execute(
        "INSERT INTO pombo_outbox (type, data) VALUES ('Bad', '1'), ('good', '2'); RESET ROLE"
    )
    await app.pool.execute(INSERT, '"in the first table"')
    async with database.connect(database.parse_url(app.url)) as first_relay:
        assert await table.try_lock(first_relay)
        await new_relay(url=f"{app.url}?options=-csearch_path%3Dsecond").start()
        await eventually(lambda: admin.fetchval("SELECT bool_and(error IS NOT NULL) FROM pombo_outbox"))
    assert await stored() == [2]
