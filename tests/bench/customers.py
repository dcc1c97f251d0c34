"""`python -m tests.bench.customers`: 100,000 subscriptions of 20,000 customers in one workspace."""

import asyncio
import contextlib
import itertools
import random
from functools import partial

from pombo.model import ids, signing, times
from pombo.runtime.tasks import background
from pombo.subscriptions.cipher import Cipher
from pombo_cli.bench import generator, http
from pombo_cli.bench.load import Load
from tests.bench import rig
from tests.support.tenant import expect

CUSTOMERS = 20_000
_TYPES = [f"type{number}" for number in range(5)]  # each customer has a subscription for each
_CREATED_A_SECOND = 20


async def populate(pombo, tenant, url, customers):
    """Makes one subscription through the API, and the rest as copies of its rows, each with a secret of its own."""
    db, cipher = await pombo.db(), Cipher(pombo.settings)
    model = (await tenant.subscribe("model", url=url, customer="model"))["subscription_id"]
    wanted = list(itertools.product([f"c{number}" for number in range(customers)], _TYPES))
    random.Random(1).shuffle(wanted)
    for start in range(0, len(wanted), 5000):
        names, types = zip(*wanted[start : start + 5000], strict=True)
        await db.fetch(
            """WITH new AS (SELECT * FROM unnest($2::text[], $3::text[], $4::text[], $5::bytea[]) AS n (id, name, type, key)),
                    subscriptions AS (
                        INSERT INTO pombo.subscriptions (id, workspace, spec, secret, secret_managed, created_at)
                        SELECT new.id, workspace, replace(spec::text, 'model', type)::json, key, true, $6
                        FROM new, pombo.subscriptions s WHERE s.id = $1),
                    extensions AS (
                        INSERT INTO pombo.subscription_extensions (subscription, fields)
                        SELECT id, replace(fields::text, 'model', name)::json
                        FROM new, pombo.subscription_extensions WHERE subscription = $1)
               INSERT INTO pombo.queues (subscription, workspace, webhook, ordered, max_attempts, customer, pooled, pause_after)
               SELECT id, workspace, webhook, ordered, max_attempts, name, pooled, pause_after
               FROM new, pombo.queues WHERE subscription = $1""",
            model,
            [ids.new_id("sub") for _ in names],
            names,
            types,
            [cipher.encrypt(signing.new_secret()) for _ in names],
            times.now(),
            timeout_seconds=60,
        )
    await db.fetch("VACUUM ANALYZE", timeout_seconds=120)


class _Tallies:
    """Lets one sink, whose port is in the subscriptions' URLs, serve every run."""

    current = None

    def note_delivered(self, *arguments):
        self.current.note_delivered(*arguments)


async def _rate(tenant, tallies, heads, count, batch):
    """Each event begins with a random one of `heads`, and goes to one subscription."""

    async def publish(line, numbers, data):
        events = map(b"".join, zip(dice.choices(heads, k=len(data)), data, strict=True))
        await line.post(b"/events", b'{"events":[%b}]}' % b"},".join(events))

    @contextlib.asynccontextmanager
    async def target(load, tally):
        tallies.current = tally
        async with http.lines(tenant.url, tenant.key, load.connections) as lines:
            yield generator.Ends([partial(publish, line) for line in lines])

    dice = random.Random()
    result = await generator.run(target, Load("webhook", count, batch, connections=8 if batch > 1 else 32))
    assert (result.missing, result.repeated) == (0, 0), result
    await tenant.stats_reach(depth=0)
    return result.delivered_per_second


async def _while_creating(tenant, url, customers, rate):
    async def create():
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(
                    tenant.subscribe("other", url=url, customer=f"c{random.randrange(customers)}")
                )
                await asyncio.sleep(1 / _CREATED_A_SECOND)

    async with background(create()):
        return await rate()


async def _calls_ms(pombo, tenant, url):
    async def delete(subscription):
        expect(await tenant.http.delete(tenant.path(subscription)), 204)

    return {
        "create": await rig.median_ms(partial(tenant.subscribe, "other", url=url, customer="c1"), delete),
        "stats": await rig.median_ms(tenant.stats),
        "scrape": await rig.median_ms(partial(tenant.http.get, f"{pombo.url}/metrics")),
    }


async def many_customers(pombo, customers=CUSTOMERS, count=60_000):
    """Rates to one subscription and spread over all, each pair with its ratio; calls with 100 and with all; rest."""
    tallies, figures = _Tallies(), {}
    async with http.sink(tallies, 1) as [url], rig.peak_memory(pombo, figures, "peak_mb"):
        few, tenant = await pombo.new_tenant("few"), await pombo.new_tenant("many")
        await populate(pombo, few, url, 100 // len(_TYPES))
        figures["ms_with_100"] = await _calls_ms(pombo, few, url)
        await populate(pombo, tenant, url, customers)
        figures["ms_with_all"] = await _calls_ms(pombo, tenant, url)

        await few.subscribe("single", url=url)
        single = partial(_rate, few, tallies, [b'{"type":"single","data":'])
        heads = [
            b'{"type":"%b","customer":"c%d","data":' % (t.encode(), n)
            for t in _TYPES
            for n in range(customers)
        ]
        spread = partial(_rate, tenant, tallies, heads)
        figures["first_run"] = round(await spread(count, 100))
        for name, shape in (("100_a_call", (count, 100)), ("1_a_call", (count // 4, 1))):
            figures[name] = await rig.paired(partial(single, *shape), partial(spread, *shape))
        creating = partial(_while_creating, tenant, url, customers, partial(spread, count, 100))
        figures["while_creating"] = await rig.paired(partial(single, count, 100), creating)
        await asyncio.sleep(10)
        figures["idle_percent"] = await rig.cpu_percent(pombo, 30)
    return figures


SCENARIOS = (many_customers,)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
