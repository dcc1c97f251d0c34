"""`python -m tests.bench.erasure`: how long an erasure takes, and what it costs a neighbour."""

import asyncio
import statistics
import time

from pombo.model import ids, times
from pombo.postgres import partitions
from tests.bench import rig
from tests.support.erasure import erase, until_done
from tests.support.receiver import Receiver

EVENTS = 2_000_000
_STEP = 100_000
_CALL = 100  # events, of which every twentieth is the person's
_ALONE_SECONDS = 10

# Ids that are 10 ms apart for each call. Every event has a seat, a customer, an idempotency key and 256 bytes of data.
_FILL = f"""
    WITH made AS (
        INSERT INTO pombo.events (seq, occurred_at, account_number, id, account_id, type, seat_id, customer, source,
                                  idempotency_key, payload, head)
        SELECT n, to_timestamp(ms / 1000.0), (SELECT number FROM pombo.workspaces WHERE id = $1),
               stem || lpad(place::text, 2, '0'), $1, 'order.paid', person, person, 'shop', 'pay_' || n, $5::text::json, ''
        FROM unnest($2::text[], $3::bigint[]) WITH ORDINALITY AS call (stem, ms, number), generate_series(0, {_CALL - 1}) place,
             LATERAL (SELECT $4 + (number - 1) * {_CALL} + place + 1 AS n) numbered,
             LATERAL (SELECT CASE WHEN place % 20 = 0 THEN 'ana' ELSE 'p' || n % 1000 END AS person) named
        RETURNING account_number, id, idempotency_key, seq, seat_id
    ), claimed AS (
        INSERT INTO pombo.idempotency_keys (account_number, key, event_id, recorded)
        SELECT account_number, idempotency_key, id, false FROM made WHERE seat_id = 'ana'
    ), logged AS (
        INSERT INTO pombo.attempts (tick, subscription, status, response, ids, times_ms, durations_ms)
        SELECT pombo.id_bucket(id), $6, 200, 'took ' || id, ARRAY[id], ARRAY[seq], '{{1}}' FROM made WHERE seat_id = 'ana'
    )
    UPDATE pombo.heads SET (last_seq, announced_seq, highest_id) = (SELECT max(seq), max(seq), max(id) FROM made)
    WHERE workspace = $1
    RETURNING pombo.fan_out(ARRAY[$7], ARRAY(SELECT id FROM made ORDER BY seq), now(), NULL, 0)"""


async def _fill(db, tenant):
    answered, waiting = [(await tenant.subscribe(type))["subscription_id"] for type in ("none", "*")]
    first_ms = round(times.now().timestamp() * 1000) - EVENTS // _CALL * 10 - 1000
    await partitions.ATTEMPTS.ensure_today(db)
    for before in range(0, EVENTS, _STEP):
        times_ms = [first_ms + call * 10 for call in range(before // _CALL, (before + _STEP) // _CALL)]
        stems = [ids.mint.at(ms, 1)[0][:24] for ms in times_ms]
        await partitions.EVENTS.ensure_ids(db, stems)
        data = '"{}"'.format("x" * 254)
        await db.fetch(
            _FILL, tenant.workspace, stems, times_ms, before, data, answered, waiting, timeout_seconds=300
        )
    await db.fetch("ANALYZE", timeout_seconds=300)


async def _webhooks_ms(tenant, receiver, until):
    """Twenty events a second, each timed from when it is due until its webhook arrives."""
    receiver.requests.clear()
    began, count = time.monotonic(), 0
    async with asyncio.TaskGroup() as tasks:
        while not until.done():
            due, count = began + count / 20, count + 1
            await asyncio.sleep(due - time.monotonic())
            tasks.create_task(tenant.publish("t", due))
    waits_ms = [1000 * (each.at - each.json()["data"]) for each in await receiver.wait_for(count, 300)]
    cuts = statistics.quantiles(waits_ms, n=100, method="inclusive")
    return {"p50_ms": round(cuts[49]), "p99_ms": round(cuts[98]), "max_ms": round(max(waits_ms))}


async def erasure(pombo):
    """Erasing a seat's 100,000 events among 2,000,000, each pending and with a logged response, beside a quiet workspace."""
    large, quiet = await pombo.new_tenant(), await pombo.new_tenant()
    await _fill(await pombo.db(), large)

    async def timed():
        began = time.monotonic()
        done = await until_done(large, await erase(large, seat="ana"), timeout=600)
        return {"events": done["events"], "seconds": round(time.monotonic() - began, 1)}

    async with Receiver() as receiver:
        await quiet.subscribe(url=receiver.url)
        await quiet.publish("t", 0)
        await receiver.wait_for(1)
        alone = await _webhooks_ms(quiet, receiver, asyncio.create_task(asyncio.sleep(_ALONE_SECONDS)))
        erasing = asyncio.create_task(timed())
        beside = await _webhooks_ms(quiet, receiver, erasing)
    await large.stats_reach(depth=EVENTS - EVENTS // 20)
    return {**await erasing, "quiet_alone": alone, "quiet_beside": beside}


SCENARIOS = (erasure,)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
