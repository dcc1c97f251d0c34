"""Publishing from TypeScript: what is sent, and what is sent again."""

import json
from itertools import pairwise

import pytest

from pombo.accounts import workspaces
from tests.support.receiver import Reply, hang
from tests.support.traces import new_traceparent

EVENT = {"type": "order.paid", "data": {"order": 7}}
AWAY = Reply(503, {"retry-after": "1"}, b'{"error": {"code": "service_unavailable", "message": "away"}}')


async def test_many_events_keep_their_order_and_their_places(either, tenant):
    inbox, bad = await tenant.subscribe(), {3: "invalid_type", 120: "unknown_field", 249: "invalid_type"}
    events = [{"type": "a", "data": number} for number in range(250)]
    events[3]["type"] = events[249]["type"] = "Not A Type"
    events[120]["tenant"] = "another"
    events[7]["idempotency_key"] = events[200]["idempotency_key"] = "twice"

    receipt = await either.run("publishing", "many", events)

    assert [(each["index"], each["code"]) for each in receipt["rejected"]] == list(bad.items())
    assert [each["index"] for each in receipt["accepted"]] == [n for n in range(250) if n not in bad]
    assert [each["index"] for each in receipt["accepted"] if each["duplicate"]] == [200]
    received = {each["event_id"]: each["data"] for each in await tenant.receive(inbox, 246)}
    assert list(received.items()) == [
        (each["event_id"], each["index"]) for each in receipt["accepted"] if not each["duplicate"]
    ]


async def test_a_traceparent_reaches_the_message_and_a_malformed_one_fails_no_call(programs):
    traceparent = new_traceparent()
    assert await programs.run("publishing", "traced", traceparent) == [traceparent, None]


async def test_one_event_gives_its_id_and_warnings_or_throws_its_rejection(either, tenant):
    await tenant.http.put("/types/order.paid", json={"schema": {"required": ["total"]}})
    event = EVENT | {"idempotency_key": "pay_81"}

    first, again = [await either.run("publishing", "one", event) for _ in range(2)]
    rejected = await either.run("publishing", "one", EVENT | {"seat": "not a seat"})
    refused = await either.run("publishing", "one", EVENT, options={"apiKey": "ask_wrong"})

    assert list(first) == ["event_id", "duplicate", "warnings"]
    assert (first["duplicate"], first["warnings"][0]["code"]) == (False, "schema_violation")
    assert (again["duplicate"], again["event_id"]) == (True, first["event_id"])
    assert (rejected["code"], rejected["status"]) == ("invalid_event", 400)
    assert (refused["code"], refused["status"], refused["requestId"][:4]) == (
        "invalid_credentials",
        401,
        "req_",
    )


async def test_values_arrive_digit_for_digit(either, tenant, receiver):
    await tenant.subscribe(url=receiver.url, max_in_flight=1)

    receipt = await either.run("publishing", "values")

    assert receipt["rejected"] == []
    bodies = {each.event_id: each.body.decode() for each in await receiver.wait_for(5)}
    assert [bodies[each["event_id"]].partition(',"data":')[2][:-1] for each in receipt["accepted"]] == [
        f'{{"id":{2**64 + 1},"less":{-(10**30)},"safe":{2**53 - 1},"small":1e-7}}',
        '{"total": 1.10,"big": 1e400}',
        '[19.90,"\\ud800","olá \u2028 🐦 \\udc00"]',
        '{"at":"1970-01-01T00:00:00.000Z","url":"https://example.com/a","money":5}',
        '{"__proto__":1}',
    ]


async def test_what_json_would_change_is_rejected_by_its_place_and_stops_no_other(either):
    causes = [
        "data.order.id is 9007199254740992, so large that it may have been rounded",
        "data[1] is -1e+300, so large",
        "data.total is NaN",
        "data.a b[0] is Infinity",
        "data[1] is undefined",
        "data[0] is undefined",
        "data is required",
        "data.at is an invalid Date",
        "data.tags is of the class Set",
        "data is of the class Map",
        "data.forgot is of the class Promise",
        "data.error is of the class Error",
        "data is bytes",
        "data.call is a function",
        "holds itself",
        "more than any tier takes",
        "must be an object",
        "leave out source",
    ]

    receipt = await either.run("publishing", "mistakes")

    assert [each["index"] for each in receipt["accepted"]] == [16]
    for cause, rejected in zip(causes, receipt["rejected"], strict=True):
        assert cause in rejected["message"]


async def test_an_event_or_array_may_be_reused_without_waiting(programs, tenant):
    inbox = await tenant.subscribe()
    await programs.run("publishing", "reused")
    assert sorted(each["data"] for each in await tenant.receive(inbox, 152)) == list(range(152))


async def test_settings_are_trimmed_and_bad_ones_named(programs):
    assert (await programs.run("publishing", "settings"))["event_id"].startswith("evt_")


async def test_lost_answers_timeouts_and_503s_publish_once(programs, tenant, network):
    async def stalling(request):
        await network.passing(request)
        await hang(request)

    network.faults["events"] = [network.losing, AWAY, stalling]

    published = await programs.run(
        "publishing", "one", EVENT, options=network.options | {"timeoutSeconds": 1}
    )

    calls = network.calls["events"]
    assert len(calls) >= 4 and len({call.body for call in calls}) == 1
    assert calls[2].at - calls[1].at >= 1, "it must wait as long as Retry-After says"
    assert published["duplicate"] is False
    await tenant.publish("last")
    await tenant.stats_reach(published=2)
    stored = (await tenant.http.get("/events?type=order.paid")).json()["events"]
    assert [each["event_id"] for each in stored] == [published["event_id"]]


async def test_without_keys_only_a_call_that_did_nothing_is_sent_again(programs, tenant, network, db):
    await workspaces.change(db, tenant.workspace, {"events_per_second": 50})
    options = network.options | {"idempotencyKeys": False}

    receipt = await programs.run("publishing", "many", [EVENT] * 200, options=options)

    assert len(receipt["accepted"]) == 200 and len(network.calls.pop("events")) > 2, "Pombo answered a 429"
    await workspaces.change(db, tenant.workspace, {"events_per_second": None})
    for fault, code in ((network.losing, "connection_failed"), (AWAY, "service_unavailable")):
        network.faults["events"] = [fault]
        assert (await programs.run("publishing", "one", EVENT, options=options))["code"] == code
        [call] = network.calls.pop("events")
        assert call.json() == {"events": [EVENT]}


async def test_a_refused_connection_is_tried_again_even_without_keys(programs, network):
    await network.receiver.stop()

    error, logged = await programs.run(
        "publishing", "unreachable", options=network.options | {"idempotencyKeys": False, "retries": 3}
    )

    assert "ECONNREFUSED" in error and len(logged) == 1, "only the third wait is long enough to log"


async def test_a_failed_call_tells_which_events_were_settled(programs, network):
    network.faults["events"] = [network.passing, *[Reply(502, body=b"<html>")] * 3]

    error = await programs.run("publishing", "many", [EVENT] * 150, options=network.options | {"retries": 2})

    assert (error["code"], error["status"]) == ("unexpected_answer", 502)
    assert [each["index"] for each in error["receipt"]["accepted"]] == list(range(100))
    waits = [later.at - earlier.at for earlier, later in pairwise(network.calls["events"][1:])]
    assert len(waits) == 2 and waits[0] >= 0.25 and waits[1] >= 0.5


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (Reply(200, body=b"<html>Welcome</html>"), "unexpected_answer"),
        (Reply(200, body=b'{"status": "ok"}'), "unexpected_answer"),
        (Reply(301, {"location": "/elsewhere"}), "unexpected_answer"),
        (
            Reply(429, {"retry-after": "121"}, AWAY.body.replace(b"service_unavailable", b"rate_limited")),
            "rate_limited",
        ),
    ],
)
async def test_some_answers_are_neither_a_success_nor_worth_a_retry(programs, network, answer, code):
    network.faults["events"] = [answer]
    assert (await programs.run("publishing", "one", EVENT, options=network.options))["code"] == code
    assert len(network.receiver.requests) == 1


async def test_a_disabled_workspace_is_not_tried_again(programs, tenant, network, db):
    await workspaces.set_disabled(db, tenant.workspace, True)
    error = await programs.run("publishing", "one", EVENT, options=network.options)
    assert (error["code"], len(network.calls["events"])) == ("events_disabled", 1)


async def test_a_signal_ends_calls_that_hang_and_calls_that_wait_to_retry(programs, network):
    network.faults["events"] = [hang, Reply(503, {"retry-after": "100"})] * 10
    assert await programs.run("publishing", "aborted", options=network.options) is None
    keys = [json.loads(call.body)["events"][0]["idempotency_key"] for call in network.calls["events"]]
    assert len(keys) == len(set(keys)) <= 20
