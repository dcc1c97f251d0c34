"""Consuming from TypeScript: acknowledgements, leases, order and stopping."""

import asyncio
import json
import random

from tests.support.receiver import Reply, hang
from tests.support.stack import eventually
from tests.support.tenant import expect


async def inbox_with(tenant, *jobs, key=lambda job: None, **delivery):
    """The id of a subscription that holds these jobs; `programs/consuming.ts` says what they are."""
    inbox = await tenant.subscribe(**delivery)
    await tenant.publish_all([{"type": "job", "data": job, "ordering_key": key(job)} for job in jobs])
    await tenant.shows(inbox, depth=len(jobs))
    return inbox["subscription_id"]


def starts(program):
    return [tuple(line[1:]) for line in program.lines if isinstance(line, list) and line[0] == "start"]


def exactly(value):
    """As the programs print it: a `bigint` is its digits and an n."""
    if isinstance(value, dict):
        return {name: exactly(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(exactly, value))
    return f"{value}n" if isinstance(value, int) and abs(value) >= 2**53 else value


def any_json(choose, depth=0):
    """With strings that look like numbers and like JSON's own marks."""
    pieces = ['"', "\\", "data", ":", ",", "{", "]", " ", "é", "\u2028", "\ud800", "12345678901234567890"]
    makers = [
        lambda: choose.choice([1, -1]) * (2 ** choose.choice([1, 53, 63, 64, 200]) + choose.randint(-2, 2)),
        lambda: choose.choice([None, True, 0.1234567890123456, 1.5e300, -2.5e-7]),
        lambda: "".join(choose.choices(pieces, k=choose.randint(0, 5))),
        lambda: [any_json(choose, depth + 1) for _ in range(choose.randint(0, 4))],
        lambda: {name: any_json(choose, depth + 1) for name in choose.sample([*pieces, "__proto__"], 3)},
    ]
    return choose.choice(makers if depth < 4 else makers[:3])()


async def test_any_data_arrives_as_python_reads_it_with_its_exact_text(either, tenant):
    choose, inbox = random.Random(1), await tenant.subscribe()
    texts = [json.dumps(any_json(choose), separators=choose.choice([None, (",", ":")])) for _ in range(96)]
    texts += [str(2**53 - 1), str(2**53), "1.10", "[12345678901234567890.5e3, 1e0000000000000000002]"]
    events = ",".join(
        f'{{"type": "a", "idempotency_key": "\\"data\\":{n}", "data": {t}}}' for n, t in enumerate(texts)
    )
    assert (
        expect(await tenant.http.post("/events", content=f'{{"events": [{events}]}}'), 202)["rejected"] == []
    )

    found = await either.run("consuming", "data", inbox["subscription_id"], 100)

    assert found == [[exactly(json.loads(text)), text] for text in texts]
    await tenant.shows(inbox, depth=0)


async def test_a_loop_of_ones_own(either, tenant):
    inbox = await inbox_with(tenant, "a", "b", retry={"max_attempts": 9})

    done = await either.run("consuming", "byHand", inbox)

    assert (done["counts"], done["none"]) == ([2, 2, 1, 0, 0], [])
    shown = ("data", "delivery_count", "lease_seconds", "max_attempts")
    assert [[each[name] for name in shown] for each in done["last"]] == [["a", 2, 30, 9], ["b", 1, 30, 9]]
    await tenant.stats_reach(depth=0, completed=2)


async def test_each_keys_messages_run_in_order_across_failures(either, tenant):
    jobs = [
        {"name": f"{key}{n}", "sleep": 0.005, "failures": int(n == 2)} for n in range(8) for key in "abcd"
    ]
    inbox = await inbox_with(tenant, *jobs, key=lambda job: job["name"][0], ordered=True)

    options = {"concurrency": 8, "retrySeconds": 0.05, "limit": 36}
    async with either.start("consuming", "jobs", inbox, options) as program:
        done = await program.result()

    assert (done["handled"], len(done["logged"])) == (36, 4)
    for key in "abcd":
        expected = [
            line
            for n in range(8)
            for line in (
                ["start", f"{key}{n}", 1],
                *[["start", f"{key}{n}", 2]] * (n == 2),
                ["end", f"{key}{n}"],
            )
        ]
        assert [line for line in program.lines[:-1] if line[1][0] == key] == expected
    await tenant.stats_reach(depth=0, completed=32)
    failed = expect(await tenant.http.get(f"{tenant.path(inbox)}/attempts?outcome=failed"), 200)["attempts"]
    assert {each["response"] for each in failed} == {"RangeError: \ufffd\ufffd " + "é" * 503}


async def test_quick_handlers_get_full_pulls_that_carry_their_acks(programs, tenant, network):
    inbox = await inbox_with(tenant, *({"name": str(n)} for n in range(400)))

    done = await programs.run("consuming", "jobs", inbox, {"idleSeconds": 0}, options=network.options)

    pulls = [call.json() for call in network.calls["pull"]]
    assert (done["handled"], pulls[0]["max"], max(pull["max"] for pull in pulls)) == (400, 1, 100)
    assert sum(len(pull["ack"]["receipts"]) for pull in pulls if "ack" in pull) > 200
    await tenant.stats_reach(depth=0, completed=400, retries=0)


async def test_a_lease_outlasts_a_hung_call_but_not_a_blocked_event_loop(programs, tenant, network, tmp_path):
    """Both at once, since each takes longer than the shortest lease."""
    kept, lost = [await tenant.subscribe(type, lease_seconds=5) for type in ("kept", "lost")]
    await tenant.publish("kept", {"name": "slow", "sleep": 0.05, "until": str(tmp_path / "done")})
    await tenant.publish("lost", {"name": "blocking", "block": 0.05, "until": str(tmp_path / "done")})
    network.faults["extend"] = [hang]
    async with (
        programs.start(
            "consuming", "jobs", kept["subscription_id"], {"limit": 1}, options=network.options
        ) as slow,
        programs.start("consuming", "jobs", lost["subscription_id"], {"limit": 1}) as blocked,
    ):
        await asyncio.gather(slow.prints(["start", "slow", 1]), blocked.prints(["start", "blocking", 1]))
        stolen, [taken_over] = await asyncio.gather(tenant.pull(kept, wait_seconds=6), tenant.receive(lost))
        (tmp_path / "done").touch()
        await asyncio.gather(slow.result(), blocked.result())

    assert (stolen, taken_over["delivery_count"]) == ([], 2)
    await tenant.shows(kept, depth=0)
    assert await tenant.ack(lost, [taken_over]) == 1, "the late ack must not finish another worker's lease"


async def test_stopping_finishes_the_running_and_releases_the_rest(either, tenant):
    inbox = await inbox_with(tenant, *({"name": str(n), "untilStopped": True} for n in range(6)))
    async with either.start("consuming", "jobs", inbox, {"batch": 6, "concurrency": 2}) as program:
        await program.prints(["start", "1", 1])
        assert await program.stop() == {"handled": 2, "logged": []}

    assert [(each["data"]["name"], each["delivery_count"]) for each in await tenant.pull(inbox)] == [
        (name, 1) for name in "2345"
    ]
    await tenant.stats_reach(completed=2)


async def test_a_signal_is_noticed_between_handlers_that_never_wait(programs, tenant):
    inbox = await inbox_with(tenant, *({"name": str(n), "block": 0.2} for n in range(100)))
    async with programs.start("consuming", "jobs", inbox, {"batch": 100}) as program:
        await program.prints(["start", "0", 1])
        handled = (await program.stop())["handled"]
    assert handled < 100 and len(await tenant.pull(inbox, max=100)) == 100 - handled


async def test_messages_that_arrive_as_it_stops_are_released(programs, tenant, network):
    inbox = await inbox_with(tenant, {"name": "late"})
    async with programs.start("consuming", "jobs", inbox, {}, options=network.options) as program:

        async def stopping_it(request):
            reply = await network.passing(request)
            program.process.terminate()
            return Reply(body=reply.body, delay_seconds=0.1)

        network.faults["pull"] = [stopping_it]
        assert (await program.result())["handled"] == 0
    assert [each["delivery_count"] for each in await tenant.pull(inbox)] == [1]


async def test_it_stops_in_a_long_poll(programs, tenant, network):
    inbox = await inbox_with(tenant)
    network.faults["pull"] = [network.passing, hang]
    async with programs.start("consuming", "jobs", inbox, {}, options=network.options) as program:
        await eventually(lambda: not network.faults["pull"])
        assert await program.stop() == {"handled": 0, "logged": []}
    assert [call.json()["wait_seconds"] for call in network.calls["pull"]] == [0, 20]


async def test_it_fails_when_its_subscription_is_deleted(programs, tenant, network):
    inbox = await inbox_with(tenant)

    async def deleting(request):
        await tenant.http.delete(tenant.path(inbox))
        return await network.passing(request)

    network.faults["pull"] = [network.passing, deleting]
    error = await programs.run("consuming", "jobs", inbox, {}, options=network.options)
    assert error["code"] == "subscription_not_found"


async def test_slow_handlers_let_waiting_messages_go_to_other_workers(programs, tenant):
    inbox = await inbox_with(tenant, {"name": "quick"}, {"name": "slow", "sleep": 60}, {"name": "waiting"})
    async with programs.start("consuming", "jobs", inbox, {}) as program:
        await program.prints(["start", "slow", 1])
        assert await tenant.pull(inbox) == []
        [message] = await tenant.receive(inbox, timeout=20)
    assert (message["data"]["name"], message["delivery_count"]) == ("waiting", 1)


async def test_a_crash_uses_the_last_attempt_of_no_message_but_its_own(programs, tenant):
    jobs = [{"name": str(n), "crash": n == 4} for n in range(10)]
    inbox = await inbox_with(tenant, *jobs, retry={"max_attempts": 1})
    async with programs.start("consuming", "jobs", inbox, {}) as program:
        assert await program.process.wait() == 3
    assert [each["data"]["name"] for each in await tenant.pull(inbox)] == list("56789")
    await tenant.stats_reach(completed=4)


async def test_once_a_pull_has_worked_it_outlasts_an_outage_and_loses_no_ack(programs, tenant, network):
    inbox = await inbox_with(tenant, {"name": "a"}, {"name": "b"})
    options = network.options | {"retries": 0}
    network.faults["pull"] = [503]
    assert (await programs.run("consuming", "jobs", inbox, {}, options=options))["status"] == 503

    network.faults["pull"] = [network.passing, 503, lambda request: None, 429]
    network.faults["ack"] = [503]
    async with programs.start("consuming", "jobs", inbox, {}, options=options) as program:
        await program.prints(["end", "b"])
        await eventually(lambda: not network.faults["pull"])
        await tenant.stats_reach(depth=0, completed=2)
        done = await program.stop()

    assert starts(program) == [("a", 1), ("b", 1)]
    assert sum("waiting for Pombo" in line for line in done["logged"]) == 3
