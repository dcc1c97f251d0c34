"""In-process publishing: the three functions, and the SQL one."""

import asyncio
import json
import secrets
import signal
import sys

import asyncpg
import pytest

from pombo import PomboError, publish_event, record_event, stream_event
from pombo.accounts import workspaces
from tests.support.stack import eventually, run
from tests.support.streams import EventStream, error_of, ticket_url
from tests.support.tenant import expect

RECORD = "SELECT pombo.record_event($1, $2, $3, $4, $5, $6)"

DIES_AFTER_COMMIT = """
import asyncio, os, signal, sys
import asyncpg, pombo

async def main(url, workspace):
    connection = await asyncpg.connect(url)
    async with connection.transaction():
        print(await pombo.record_event(connection, workspace=workspace, type="a", data=1, source="crons"), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def event(tenant):
    return {"workspace": tenant.workspace, "type": "order.paid", "data": {"order": 7}, "source": "workers"}


@pytest.fixture
async def connection(pool):
    async with pool.acquire() as connection:
        yield connection


async def received_ids(tenant, subscription, count):
    return [message["event_id"] for message in await tenant.receive(subscription, count)]


async def test_each_way_of_recording_is_delivered_and_streamed(tenant, pool, connection, event):
    subscription = await tenant.subscribe()
    async with EventStream.open(tenant, await ticket_url(tenant)) as stream:
        ids = [
            await publish_event(
                pool, **{**event, "data": {"z": "é\0", "a": None}}, seat="s1", idempotency_key="k"
            )
        ]
        async with connection.transaction():
            ids += [await record_event(connection, **event) for _ in range(20)]
        await stream_event(pool, ids[-1])
        ids.append(
            await pool.fetchval("SELECT pombo.record_event($1, 'a', '1.10', 'Ação \"b\"')", tenant.workspace)
        )
        assert await stream.wait_for(22) == ids == sorted(ids)
    messages = await tenant.receive(subscription, 22)
    assert [message["event_id"] for message in messages] == ids
    first = {name: messages[0][name] for name in ("source", "seat", "idempotency_key", "data")}
    assert first == {
        "source": "workers",
        "seat": "s1",
        "idempotency_key": "k",
        "data": {"z": "é\0", "a": None},
    }
    assert messages[-1]["source"] == 'Ação "b"'
    assert '"data":1.10}' in (await tenant.http.get(f"/events/{ids[-1]}")).text


async def test_a_rollback_leaves_no_trace(tenant, pool, connection, event):
    subscription = await tenant.subscribe()
    with pytest.raises(ZeroDivisionError):
        async with connection.transaction():
            undone = await record_event(connection, **event, idempotency_key="k")
            await stream_event(pool, undone)
            raise ZeroDivisionError
    kept = await publish_event(pool, **event, idempotency_key="k")
    assert await received_ids(tenant, subscription, 1) == [kept] != [undone]
    await tenant.stats_reach(published=1, depth=1)
    assert error_of(await tenant.http.get(f"/events/{undone}")) == (404, "event_not_found")


async def test_a_commit_is_delivered_though_its_process_dies_at_once(pombo, tenant, receiver):
    await tenant.subscribe(url=receiver.url)
    died = await run(sys.executable, "-Pc", DIES_AFTER_COMMIT, pombo.database_url, tenant.workspace)
    assert died.returncode == -signal.SIGKILL, died.stderr
    await receiver.wait_for(1)
    assert receiver.event_ids == [died.stdout.strip()]


async def test_an_open_transaction_blocks_only_its_own_key_and_is_not_skipped(
    tenant, pool, connection, event
):
    async with EventStream.open(tenant, await ticket_url(tenant)) as stream:
        async with connection.transaction():
            slow = await record_event(connection, **event, idempotency_key="held")
            subscription = await tenant.subscribe()
            same_key = {"event": {"type": "a", "data": 0, "idempotency_key": "held"}}
            waiting = asyncio.create_task(tenant.http.post("/events", json=same_key))
            others = [await publish_event(pool, **event, idempotency_key="free")]
            await stream.wait_for(1)
            others += [await tenant.publish(idempotency_key="other"), await tenant.publish()]
            assert await stream.wait_for(3) == others
            assert error_of(await waiting) == (503, "service_unavailable")
        assert await stream.wait_for(4) == [*others, slow]
    async with EventStream.open(tenant, await ticket_url(tenant), others[-1]) as resumed:
        assert await resumed.wait_for(1) == [slow]
    # The subscription is younger than the call to record, and older than the commit.
    assert await received_ids(tenant, subscription, 4) == [*others, slow]
    assert await tenant.publish(idempotency_key="held") == slow


async def test_keys_are_shared_with_http_and_the_first_body_wins(tenant, pool, connection, event):
    subscription = await tenant.subscribe()
    over_http = await tenant.publish(data="first", idempotency_key="a")
    assert await publish_event(pool, **event, idempotency_key="a") == over_http
    async with connection.transaction():
        # While the relay's turn is taken, the recorded event stays in the outbox.
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('pombo.outbox'))")
        recorded = await publish_event(pool, **{**event, "data": "first"}, idempotency_key="b")
        repeat = {"event": {"type": "a", "data": "second", "idempotency_key": "b"}}
        [accepted] = expect(await tenant.http.post("/events", json=repeat), 202)["accepted"]
        assert accepted == {"index": 0, "event_id": recorded, "duplicate": True}
    assert [message["data"] for message in await tenant.receive(subscription, 2)] == ["first", "first"]
    racing = await asyncio.gather(*(publish_event(pool, **event, idempotency_key="c") for _ in range(8)))
    assert len(set(racing)) == 1
    await tenant.stats_reach(published=3)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


async def test_all_three_doors_apply_the_same_rules(tenant, connection, event):
    cases = [
        *(({"type": type}, "invalid_type") for type in ("", "Order", "a..b", "a.", "é", "a\n", "a" * 129)),
        ({"type": "a" * 128}, None),
        ({"data": None}, None),
        ({"data": "x" * 16_382}, None),
        ({"data": "é" * 8192}, "payload_too_large"),
        ({"data": nested(64)}, None),
        ({"data": nested(65)}, "invalid_event"),
        ({"data": ['\\"' + "[" * 99, "\\", "{" * 99]}, None),
        *(({"seat": seat}, "invalid_event") for seat in ("", "a b", "é", "a" * 129)),
        ({"seat": "A_z.9:-"}, None),
        *(({"idempotency_key": key}, "invalid_idempotency_key") for key in ("", "a\n", "\x85", "é" * 129)),
        ({"idempotency_key": "é" * 128}, None),
    ]
    for change, code in cases:
        fields = {"type": "a", "data": 0, "seat": None, "idempotency_key": None, **change}
        answer = expect(await tenant.http.post("/events", json={"event": fields}), 202)
        codes = {
            "http": next((each["code"] for each in answer["rejected"]), None),
            "python": None,
            "sql": None,
        }
        try:
            await record_event(connection, **{**event, **fields})
        except PomboError as error:
            codes["python"] = error.code
        try:
            data = json.dumps(fields["data"], ensure_ascii=False)
            await connection.execute(
                RECORD,
                tenant.workspace,
                fields["type"],
                data,
                "api",
                fields["seat"],
                fields["idempotency_key"],
            )
        except asyncpg.InvalidParameterValueError as error:
            codes["sql"] = str(error).partition(":")[0]
        assert codes == dict.fromkeys(codes, code), str(change)[:80]


async def test_a_refusal_leaves_the_callers_transaction_usable(tenant, new_tenant, db, connection, event):
    disabled = await new_tenant()
    await workspaces.set_disabled(db, disabled.workspace, True)
    async with connection.transaction():
        for change, code in [
            ({"workspace": "nowhere"}, "not_found"),
            ({"workspace": disabled.workspace}, "events_disabled"),
            ({"source": ""}, "invalid_event"),
            ({"source": "a\0"}, "invalid_event"),
            ({"source": "\ud800"}, "invalid_event"),
            ({"idempotency_key": "\ud800"}, "invalid_idempotency_key"),
            ({"type": None}, "invalid_type"),
            ({"data": {"a": float("nan")}}, "invalid_event"),
            ({"data": object()}, "invalid_event"),
        ]:
            with pytest.raises(PomboError) as refused:
                await record_event(connection, **{**event, **change})
            assert refused.value.code == code, change
        await record_event(connection, **event)
    await tenant.stats_reach(published=1)


async def test_another_role_needs_only_the_documented_grants(tenant, connection, event):
    role = f"service_{secrets.token_hex(4)}"
    await connection.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA pombo TO {role}")
    try:
        await connection.execute(f"SET ROLE {role}")
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await record_event(connection, **event)
        await connection.execute(
            f"RESET ROLE; GRANT EXECUTE ON FUNCTION pombo.record_event TO {role}; SET ROLE {role}"
        )
        async with connection.transaction():
            await record_event(connection, **event, idempotency_key="k")
    finally:
        await connection.execute(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")
    await tenant.stats_reach(published=1)


async def test_the_events_table_can_be_read_and_not_changed(tenant, pool, event):
    event_id = await publish_event(pool, **event, seat="s1")
    row = await eventually(
        lambda: pool.fetchrow(
            "SELECT *, tableoid::regclass::text AS part FROM pombo.events WHERE account_id = $1",
            tenant.workspace,
        )
    )
    columns = [row[name] for name in ("id", "type", "seat_id", "source", "payload")]
    assert columns == [event_id[4:], "order.paid", "s1", "workers", '{"order":7}']
    for table in ("pombo.events", row["part"]):
        for change in (f"UPDATE {table} SET type = 'b'", f"DELETE FROM {table}"):
            with pytest.raises(asyncpg.RaiseError, match="append-only"):
                await pool.execute(f"{change} WHERE id = $1", row["id"])
