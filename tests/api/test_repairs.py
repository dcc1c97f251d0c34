"""Retrying now, replaying to one subscription, discarding, and saying why a message failed."""

import asyncio

import pytest

from tests.support.dead_letters import kill
from tests.support.stack import eventually
from tests.support.streams import error_of
from tests.support.tenant import expect

LONG_AGO = "2020-01-01T00:00:00Z"
NOBODY = "sub_" + "0" * 26


@pytest.fixture
async def graves(tenant):
    """Three events of one customer, each dead on the workspace's subscription and on the customer's."""
    inboxes = [await tenant.subscribe(retry={"max_attempts": 1}, customer=each) for each in (None, "acme")]
    ids = await tenant.publish_all([{"type": "a", "data": n, "customer": "acme"} for n in range(3)])
    for inbox in inboxes:
        await kill(tenant, inbox, 3)
    return *(each["subscription_id"] for each in inboxes), ids


async def letters(tenant, **query):
    return {(each["subscription_id"], each["event_id"]) for each in await tenant.dead(**query)}


async def test_retry_makes_waiting_retries_due(tenant, new_receiver):
    receiver = await new_receiver(500, 500)
    hook = await tenant.subscribe(url=receiver.url, retry={"initial_seconds": 3600, "max_seconds": 3600})
    await tenant.publish_all([{"type": "a", "data": n} for n in range(2)])

    async def have_failed():
        return len(expect(await tenant.http.get(tenant.path(hook) + "/attempts"), 200)["attempts"]) == 2

    await eventually(have_failed)
    assert expect(await tenant.http.post(tenant.path(hook) + "/retry"), 202) == {"due": 2}
    await tenant.stats_reach(completed=2)
    assert expect(await tenant.http.post(tenant.path(hook) + "/retry"), 202) == {"due": 0}


async def test_dead_letters_are_listed_and_replayed_by_customer_or_subscription(tenant, graves):
    own, theirs, ids = graves
    assert len(await letters(tenant)) == 6
    assert await letters(tenant, customer="acme") == {(theirs, each) for each in ids}
    assert await letters(tenant, customer="acme", subscription_id=own) == set()

    path = f"/dead/{ids[0]}/replay"
    answer = expect(await tenant.http.post(path, json={"subscription_id": own}), 202)
    assert answer == {"event_id": ids[0], "subscriptions": [own]}
    for target, refusal in (
        (own, (404, "dead_event_not_found")),
        (NOBODY, (404, "subscription_not_found")),
        ("", (400, "invalid_body")),
    ):
        assert error_of(await tenant.http.post(path, json={"subscription_id": target})) == refusal
    assert expect(await tenant.http.post("/dead/replay", json={"customer": "acme"}), 202) == {"replayed": 3}
    assert await letters(tenant) == {(own, each) for each in ids[1:]}

    # Earlier releases read no body here.
    for event_id, body in zip(ids[1:], (b"null", b'{"subscription": "x"}'), strict=True):
        answer = expect(await tenant.http.post(f"/dead/{event_id}/replay", content=body), 202)
        assert [each["code"] for each in answer["warnings"]] == ["body_ignored"]


async def test_discarding_removes_only_what_matches_every_field(tenant, db, graves):
    own, theirs, ids = graves

    async def discarded(**selection):
        return expect(await tenant.http.post("/dead/discard", json=selection), 200)["discarded"]

    for body, refusal in [
        ({}, (400, "invalid_body")),
        ({"since": None}, (400, "invalid_body")),
        ({"ids": []}, (400, "invalid_body")),
        ({"ids": [ids[0], "x"]}, (400, "invalid_id")),
        ({"subscription_id": NOBODY}, (404, "subscription_not_found")),
    ]:
        assert error_of(await tenant.http.post("/dead/discard", json=body)) == refusal
    assert await discarded(until=LONG_AGO) == await discarded(ids=ids, until=LONG_AGO) == 0
    assert await discarded(ids=[ids[0], ids[0]]) == 2
    assert await discarded(ids=ids[:2], subscription_id=own) == 1
    assert await letters(tenant) == {(own, ids[2]), (theirs, ids[1]), (theirs, ids[2])}
    assert await discarded(since=LONG_AGO, customer="acme") == 2
    assert sum(await asyncio.gather(*(discarded(since=LONG_AGO) for _ in range(4)))) == 1
    assert await letters(tenant) == set() and await tenant.pull(own) == []
    assert (
        await db.value("SELECT sum(dead_letters) FROM pombo.queues WHERE workspace = $1", tenant.workspace)
        == 0
    )


async def test_a_nacks_reason_is_shown_as_its_attempts_response(tenant):
    inbox = await tenant.subscribe(retry={"max_attempts": 1})
    event_id = await tenant.publish()
    await tenant.receive(inbox)
    path = tenant.path(inbox) + "/nack"
    assert error_of(await tenant.http.post(path, json={"ids": [event_id], "reason": "é" * 513})) == (
        400,
        "invalid_body",
    )
    expect(await tenant.http.post(path, json={"ids": [event_id], "reason": "no stock\n\0"}), 200)
    [delivery] = expect(await tenant.http.get(f"/events/{event_id}"), 200)["deliveries"]
    assert [each["response"] for each in delivery["attempts"]] == ["no stock\n\ufffd"]
    assert [each["last_error"] for each in await tenant.dead()] == ["nacked"]


async def test_a_rewind_into_the_future_warns(tenant):
    path = tenant.path(await tenant.subscribe()) + "/rewind"
    answer = expect(await tenant.http.post(path, json={"since": "2999-01-01T00:00:00Z"}), 202)
    assert [each["code"] for each in answer["warnings"]] == ["rewind_in_future"]
    assert "warnings" not in expect(await tenant.http.post(path, json={"since": LONG_AGO}), 202)
