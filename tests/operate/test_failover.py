"""The primary dies under traffic, and its synchronous replica is promoted."""

import asyncio
import itertools

from pombo_cli.embedded.ports import HOST
from pombo_cli.embedded.postgres import Postgres
from tests.support.replica import Replica
from tests.support.stack import Deployment, Servers, eventually


async def test_a_failover_loses_no_accepted_event(servers, tmp_path, exits, receiver):
    primary = Postgres(tmp_path / "primary")
    replica = Replica(tmp_path / "replica", primary)
    for server in (primary, replica):
        exits.push_async_callback(server.kill)
    await primary.start()
    await replica.follow()
    # The replica comes first, so it must be passed over at the start, and found again later.
    both = primary.url.replace("@", f"@{HOST}:{replica.port},")
    url = f"{both}?target_session_attrs=read-write"
    deployment = Deployment(Servers(servers.kafka, url), tmp_path)
    await exits.enter_async_context(deployment)
    roles = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url)
    accepted, numbers, enough = [], itertools.count(), asyncio.Event()

    async def publish():
        """As a client does: a call that got 503 is made again, with the same keys."""
        while not enough.is_set():
            events = [{"type": "a", "data": 1, "idempotency_key": f"k{next(numbers)}"} for _ in range(5)]
            while (answer := await tenant.http.post("/events", json={"events": events})).status_code == 503:
                await asyncio.sleep(0.05)
            assert answer.status_code == 202, answer.text
            accepted.extend(each["event_id"] for each in answer.json()["accepted"])

    publishing = asyncio.gather(*(publish() for _ in range(3)))
    exits.callback(publishing.cancel)
    await receiver.wait_for(300)
    await primary.kill()
    await eventually(lambda: "Postgres is unavailable" in roles[1].log.read_text())
    await replica.promote()
    accepted_before = len(accepted)
    await eventually(lambda: len(accepted) > accepted_before + 300)
    enough.set()
    await publishing

    await tenant.stats_reach(published=len(accepted), depth=0, timeout=60)
    assert set(receiver.event_ids) == set(accepted)
    db = await deployment.db()
    await eventually(db.is_up)
    stored = await db.fetch("SELECT seq, inet_server_port() FROM pombo.events ORDER BY seq")
    assert list(map(tuple, stored)) == [(seq + 1, replica.port) for seq in range(len(accepted))]
    assert all(role.running for role in roles)
