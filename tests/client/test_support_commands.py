"""The commands for failing endpoints, support, customers and settings, against the real API."""

import json

import pytest

from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.support.terminal import Terminal


@pytest.fixture
def cli(tenant, tmp_path):
    return Terminal(tenant, tmp_path)


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


async def test_a_breaker_is_set_changed_and_ended_and_is_no_default(cli, receiver):
    create = ("subscription", "create", "--url", receiver.url)
    assert "breaker" not in (await cli.json(*create))["delivery"]
    id = (await cli.json(*create, "--breaker"))["subscription_id"]
    changed = await cli.json("subscription", "update", id, "--breaker-pause-after-seconds", 60)
    assert changed["delivery"]["breaker"] == {"pause_after_seconds": 60}
    assert "breaker_pause_after_seconds" in (await cli.run("subscription", "show", id)).stdout

    customers = await cli.json(*create, "--customer", "ana")
    assert customers["delivery"]["breaker"]
    for each in (id, customers["subscription_id"]):
        assert not (await cli.json("subscription", "update", each, "--no-breaker"))["delivery"].get("breaker")


async def test_trouble_is_shown_and_a_receivers_words_stay_text(cli, tenant, new_receiver):
    receiver = await new_receiver(answer=Reply(503, body=b"back\x1b[2J\nsoon"))
    options = ("--url", receiver.url, "--breaker", "--initial-seconds", 600, "--customer", "ana")
    id = (await cli.json("subscription", "create", *options))["subscription_id"]
    ids = await tenant.publish_all([{"type": "a", "data": n, "customer": "ana"} for n in range(3)])

    async def listed_as(state):
        listed = await cli.run("subscription", "list", "--customer", "ana")
        return rows(listed)[1][4] == state and listed.stderr

    note = await eventually(lambda: listed_as("failing"))
    assert all(
        words in note for words in (f"{id} has been failing since", "webhook_status_503", "next attempt")
    )
    assert ["health_state", "failing"] in rows(await cli.run("subscription", "show", id))
    assert rows(await cli.run("customer", "list", "--failing"))[1:] == [["ana", "1", "3", "failing"]]
    attempts = await cli.run("subscription", "attempts", id, "--outcome", "failed", "--max", 2)
    assert (len(rows(attempts)), "more" in attempts.stderr) == (3, True)
    shown, tested = await cli.run("events", ids[0]), await cli.run("subscription", "test", id, exit_code=1)
    assert [id, "pending", "1"] in [row[:3] for row in rows(shown)]
    for result in (attempts, shown, tested):
        assert "webhook_status_503" in result.stdout and "back\\x1b[2J" in result.stdout

    receiver.answer = 410
    assert (await cli.json("subscription", "retry", id))["due"] >= 1
    assert f"pombo subscription resume {id}" in await eventually(lambda: listed_as("paused:gone"))
    receiver.answer = 204
    assert (await cli.run("subscription", "test", id, "a", "1.10")).stdout.startswith("Answered 204")
    assert receiver.requests[-1].body.endswith(b'"data":1.10}')


async def test_an_event_is_found_shown_and_resent(cli, tenant):
    first = await cli.json(
        "publish", "order.paid", '{"total": 1.10}', "--customer", "ana", "--ordering-key", "o"
    )
    line = json.dumps({"type": "order.paid", "data": {"total": 5}, "customer": "bia", "idempotency_key": "k"})
    await cli.run("publish", "--file", "-", stdin=line)
    await tenant.stats_reach(published=2)
    for search, total in (
        (("--customer", "ana"), "1.10"),
        (("--ordering-key", "o", "--since", "1h"), "1.10"),
        (("--idempotency-key", "k"), "5"),
        (("--type", "order.*", "--filter", "event.data.total > 2"), "5"),
        (("--max", 1), "5"),
    ):
        [found] = (await cli.run("events", *search, "--json")).stdout.splitlines()
        assert found.endswith(f'"data":{{"total": {total}}}}}'), search
    assert "No event matches" in (await cli.run("events", "--seat", "nobody")).stderr
    id = first["event_id"]
    shown = await cli.run("events", id)
    assert ["customer", "ana"] in rows(shown) and "no delivery" in shown.stdout
    async with cli.start("tail", "--customer", "ana", "--after", id, "--max", 1) as tail:
        later = await tenant.publish(customer="ana")
        assert later.encode() in await tail.stdout.readline()

    subscription = (await tenant.subscribe())["subscription_id"]
    resent = await cli.run("subscription", "resend", subscription, id, "evt_" + "0" * 26)
    assert (resent.stdout, "left out" in resent.stderr) == ("Queued 1 of 2.\n", True)
    assert await cli.json("events", id) == expect(await tenant.http.get(f"/events/{id}"), 200)


async def test_dead_letters_of_one_subscription_are_replayed_or_discarded(cli, tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    own, anas = [
        (await tenant.subscribe(url=receiver.url, retry={"max_attempts": 1}, customer=name))[
            "subscription_id"
        ]
        for name in (None, "ana")
    ]
    ids = await tenant.publish_all([{"type": "a", "data": n, "customer": "ana"} for n in range(2)])
    await tenant.stats_reach(dlq_inflow=4)
    receiver.answer = 200
    assert (await cli.json("stats", "--customer", "ana"))["dlq_inflow"] == 2
    assert (await cli.json("dead", "replay", ids[0], "--subscription", own))["subscriptions"] == [own]
    assert {row[3] for row in rows(await cli.run("dead", "list", "--customer", "ana"))[1:]} == {anas}
    assert await cli.json("dead", "discard", ids[1]) == {"discarded": 2}
    assert (await cli.run("dead", "discard", "--subscription", anas)).stdout == "Discarded 1.\n"
    assert await tenant.dead() == []


async def test_a_customers_token_works_as_the_key_until_it_is_revoked(cli):
    made = await cli.run("customer", "token", "ana")
    ana = {"POMBO_API_KEY": made.stdout.strip()}
    assert made.stderr.endswith(f"#token={made.stdout}") and cli.variables["POMBO_URL"] in made.stderr
    create = ("subscription", "create", "--idempotency-key", "once")
    assert await cli.json(*create, **ana) == await cli.json(*create, **ana)
    assert await cli.json("customer", "list") == {
        "customers": [{"customer": "ana", "subscriptions": 1, "depth": 0, "health": "healthy"}]
    }
    await cli.run("customer", "revoke-tokens", "ana")
    assert "invalid_credentials" in (await cli.run("stats", exit_code=1, **ana)).stderr
    await cli.run("customer", "delete", "ana")
    assert await cli.json("customer", "list") == {"customers": []}


async def test_settings_change_one_at_a_time(cli):
    update = ("settings", "update")
    await cli.run(
        *update, "--notices", "--portal-name", "Sol", "--portal-frame-origin", "https://sol.example"
    )
    assert (await cli.json(*update, "--portal-color", "#0a7d55"))["portal"] == {
        "name": "Sol",
        "color": "#0a7d55",
        "frame_origins": ["https://sol.example"],
    }
    await cli.run(*update, "--portal-name", "", "--portal-frame-origin", "")
    shown = rows(await cli.run("settings", "show"))
    assert all(
        row in shown for row in (["notices", "yes"], ["portal_name", "-"], ["portal_frame_origins", "-"])
    )


@pytest.mark.parametrize(
    ("arguments", "exit_code", "said"),
    [
        (["dead", "discard"], 2, "give any of"),
        (["dead", "discard", "--subscription", "", "--since", "1h"], 2, "give any of"),
        (["dead", "replay", "evt_1", "--since", "1h"], 2, "EVENT_ID"),
        (["dead", "replay", "", "--subscription", "sub_1"], 2, "EVENT_ID"),
        (["events", "evt_1", "--seat", "a"], 2, "either EVENT_ID"),
        (["events", "evt_1"], 1, "event_not_found"),
        (["events", "--customer", ""], 1, "customer"),
        (["events", "--filter", "event.data >"], 1, "filter"),
        (["subscription", "test", "sub_1", "a", "{oops}"], 2, "DATA must be JSON"),
        (["subscription", "create", "--no-breaker", "--breaker-pause-after-seconds", 5], 2, "--no-breaker"),
        (["subscription", "create", "--breaker"], 1, "breaker"),
        (["customer", "token", "no spaces"], 1, "customer"),
        (["settings", "update"], 2, "at least one"),
    ],
)
async def test_a_mistake_is_named(cli, arguments, exit_code, said):
    assert said in (await cli.run(*arguments, exit_code=exit_code)).stderr
