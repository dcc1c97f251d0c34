"""Pombo behind PgBouncer."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

import asyncpg
import pytest

from pombo.errors import BusyError, SetupError, TooSlowError, UnavailableError
from pombo.migrate import migrate
from pombo.postgres import notifications, partitions
from pombo.postgres.pool import open_database
from tests.support.pgbouncer import PgBouncer
from tests.support.stack import eventually
from tests.support.tenant import expect

MODES = ("session", "transaction")


@pytest.fixture
def behind(tmp_path, exits):
    """`await behind(deployment, mode)` gives the variables of a Pombo behind a new PgBouncer."""

    async def behind(deployment, mode, **settings):
        pooler = await exits.enter_async_context(
            PgBouncer(tmp_path, deployment.database_url, mode, **settings)
        )
        direct_url = deployment.database_url if mode == "transaction" else None
        return {"POMBO_DATABASE_URL": pooler.url, "POMBO_DATABASE_DIRECT_URL": direct_url}

    return behind


@pytest.fixture
def open_with(deployment, exits, monkeypatch):
    def open_with(variables):
        monkeypatch.setattr(deployment, "variables", deployment.variables | variables)
        return exits.enter_async_context(open_database(deployment.settings))

    return open_with


@pytest.fixture
def connect(exits):
    async def connect(url):
        connection = await asyncpg.connect(url, statement_cache_size=0)
        exits.callback(connection.terminate)
        return connection

    return connect


@pytest.mark.parametrize("mode", MODES)
async def test_events_are_stored_searched_and_delivered(mode, new_deployment, behind, receiver):
    deployment = await new_deployment()
    # In transaction mode there are fewer sessions than clients, and each transaction gets the next.
    sessions = (
        {"default_pool_size": 3, "server_round_robin": 1}
        if mode == "transaction"
        else {"default_pool_size": 40}
    )
    deployment.variables |= await behind(deployment, mode, **sessions)
    await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    pulled = await tenant.subscribe()
    await tenant.subscribe(url=receiver.url)
    events = [{"type": "order.paid", "data": n, "idempotency_key": f"k{n}"} for n in range(200)]
    ids = await tenant.publish_all(events)
    assert await tenant.publish_all(events) == ids

    messages = await tenant.receive(pulled, len(ids))
    assert await tenant.ack(pulled, messages[:100]) + await tenant.ack(pulled, messages[100:]) == len(ids)
    await tenant.stats_reach(published=len(ids), completed=2 * len(ids), depth=0)
    assert sorted(receiver.event_ids) == ids
    assert expect(await tenant.http.get("/events", params={"type": "order.paid"}), 200)["events"]
    expect(await tenant.http.get(f"/events/{ids[0]}"), 200)
    for role in deployment.roles:
        assert "Postgres" not in role.log.read_text()


async def test_the_time_limits_hold(deployment, behind, open_with, connect):
    holder = await connect(deployment.database_url)
    await holder.execute("SELECT pg_advisory_lock(0)")

    async def waits_for_a_lock(db):
        with pytest.raises(BusyError, match="holds a lock"):
            await db.fetch("SELECT pg_advisory_xact_lock(0)", timeout_seconds=30)

    async def is_slow(db):
        with pytest.raises(TooSlowError):
            await db.fetch("SELECT pg_sleep(30)", timeout_seconds=2)

    async def freezes(db):
        observer = await connect(deployment.database_url)
        with pytest.raises(UnavailableError):
            async with db.transaction(60) as connection:
                key = await connection.fetchval("SELECT pg_backend_pid()")
                await connection.execute("SELECT pg_advisory_xact_lock($1)", key)
                is_free = partial(observer.fetchval, "SELECT pg_try_advisory_xact_lock($1)", key)
                assert not await is_free()
                await eventually(lambda: is_free(), timeout=20)

    # Operators tell PgBouncer to drop what it refuses.
    dropped = {
        "ignore_startup_parameters": "lock_timeout,statement_timeout,idle_in_transaction_session_timeout"
    }
    databases = [await open_with(await behind(deployment, mode, **dropped)) for mode in MODES]
    await asyncio.gather(*(check(db) for db in databases for check in (waits_for_a_lock, is_slow, freezes)))
    assert [await db.value("SHOW statement_timeout") for db in databases] == ["3500ms"] * 2


@pytest.mark.parametrize("mode", MODES)
async def test_notifications_arrive_and_days_come_and_go(mode, deployment, behind, open_with, exits):
    db, heard = await open_with(await behind(deployment, mode)), []
    exits.callback(asyncio.create_task(notifications.listen(db, {"test": heard.append})).cancel)

    async def is_heard():
        await db.fetch("NOTIFY test")
        return heard

    await eventually(is_heard)

    day, exists = datetime(2020, 1, 1, tzinfo=UTC), "SELECT to_regclass('pombo.attempts_20200101')"
    await asyncio.gather(*(partitions.ATTEMPTS.ensure(db, day.date()) for _ in range(4)))
    assert await db.value(exists)
    await partitions.ATTEMPTS.drop_before(db, day + timedelta(1))
    assert not await db.value(exists)


async def test_a_shared_session_is_left_as_it_was(deployment, behind, open_with, connect):
    variables = await behind(deployment, "transaction", default_pool_size=1)
    db, other = await open_with(variables), await connect(variables["POMBO_DATABASE_URL"])
    state = """SELECT pg_backend_pid(), (SELECT count(*) FROM pg_prepared_statements), array_agg(setting ORDER BY name)
               FROM pg_settings WHERE name LIKE '%timeout'"""
    before = await other.fetchrow(state)
    assert await db.value("SELECT pg_backend_pid()", timeout_seconds=9) == before[0]
    with pytest.raises(ZeroDivisionError):
        async with db.transaction() as connection:
            await connection.execute("CREATE TABLE undone ()")
            raise ZeroDivisionError
    assert await other.fetchrow(state) == before
    assert not await db.value("SELECT to_regclass('undone')")


@pytest.mark.parametrize("round_robin", [0, 1])
async def test_transaction_mode_is_refused_where_a_session_is_needed(
    round_robin, deployment, behind, open_with, connect
):
    url = (await behind(deployment, "transaction", server_round_robin=round_robin))["POMBO_DATABASE_URL"]
    others = [await connect(url), await connect(url)]
    for statement in ("BEGIN", "COMMIT"):  # so that it has a session for each of Pombo's two probes
        for other in others:
            await other.execute(statement)

    for direct_url, variable in [(None, "POMBO_DATABASE_URL"), (url, "POMBO_DATABASE_DIRECT_URL")]:
        cause = f"^{variable} leads to a pooler in transaction mode.*set POMBO_DATABASE_DIRECT_URL"
        with pytest.raises(SetupError, match=cause):
            await open_with({"POMBO_DATABASE_URL": url, "POMBO_DATABASE_DIRECT_URL": direct_url})
        with pytest.raises(SetupError, match=cause):
            await migrate(deployment.settings)


async def test_a_wrong_direct_url_names_its_cause(deployment, new_deployment, behind, open_with):
    elsewhere = await behind(await new_deployment(), "transaction")
    for direct_url, cause in [
        (deployment.database_url, "must lead to the same database"),
        ("db.example.com", "POMBO_DATABASE_DIRECT_URL: it must start with postgresql://"),
        (f"{deployment.database_url}_missing", "cannot reach Postgres at POMBO_DATABASE_DIRECT_URL"),
    ]:
        with pytest.raises(SetupError, match=cause):
            await open_with(elsewhere | {"POMBO_DATABASE_DIRECT_URL": direct_url})


async def test_a_direct_connection_keeps_its_prepared_statements_beside_a_direct_url(deployment, open_with):
    db = await open_with({"POMBO_DATABASE_DIRECT_URL": deployment.database_url})
    assert await db.value("SELECT count(*) FROM pg_prepared_statements") == 1


async def test_statement_mode_is_refused(deployment, behind, open_with):
    variables = await behind(deployment, "statement") | {"POMBO_DATABASE_DIRECT_URL": deployment.database_url}
    with pytest.raises(SetupError, match=r"cannot use Postgres at POMBO_DATABASE_URL: .*statement pooling"):
        await open_with(variables)
