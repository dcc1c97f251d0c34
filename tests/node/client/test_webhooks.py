"""Verifying in TypeScript the webhooks that a real Pombo sent."""

import json

import pytest

from pombo.model.signing import Signer, new_secret

DATA = {"id": 2**64, "name": "olá \u2028 🐦"}
SHOWN = DATA | {"id": f"{2**64}n"}


def sent(request, body=None, **headers):
    headers = dict(request.headers) | {f"x-event-{name}": value for name, value in headers.items()}
    present = {name: value for name, value in headers.items() if value is not None}
    return {"body": (body or request.body).decode(), "headers": present}


@pytest.fixture
async def delivered(tenant, receiver):
    """A webhook's secret, and a request to it."""
    hook = await tenant.subscribe(url=receiver.url)
    await tenant.publish(data=DATA, seat="ana")
    [request] = await receiver.wait_for()
    return hook["signing_secret"], request


async def test_a_node_server_verifies_what_it_receives(either):
    assert await either.run("webhooks", "receive") == [{"id": f"{2**63 - 1}n", "name": "olá"}] * 2


async def test_every_form_of_body_and_headers_gives_the_envelope(either, delivered):
    secret, request = delivered
    event = await either.run("webhooks", "forms", sent(request), secret)
    assert json.loads(event.pop("data_json")) == DATA
    assert event == request.json() | {"data": SHOWN}


async def test_a_changed_or_stale_request_is_refused(programs, delivered):
    secret, request = delivered
    signature, at = request.headers["x-event-signature"], int(request.headers["x-event-timestamp"])

    def signed(timestamp, secret=secret):
        own = Signer(secret).own(b"%d" % timestamp, request.body).decode()
        return sent(request, timestamp=str(timestamp), signature=own)

    cases = [
        ("does not match", sent(request, request.body.replace(b"ana", b"bia"))),
        ("does not match", sent(request, request.body + b"\n")),
        ("does not match", sent(request, timestamp=str(at + 1))),
        ("does not match", signed(at, new_secret())),
        *(("does not match", sent(request, signature=each)) for each in (None, "", signature[:-1] + "é")),
        *(("malformed", sent(request, timestamp=each)) for each in (None, "1e9", f"{at}, {at}", "9" * 400)),
        ("check the clock", signed(at - 400)),
        ("check the clock", signed(at + 400)),
    ]

    messages = await programs.run("webhooks", "refusals", [request for _, request in cases], secret)

    for (cause, _), message in zip(cases, messages, strict=True):
        assert cause in message
    event = await programs.run("webhooks", "single", signed(at - 400), secret, {"toleranceSeconds": 600})
    assert event["event_id"] == request.event_id


async def test_either_secret_passes_during_a_rotation(programs, tenant, receiver):
    hook = await tenant.subscribe(url=receiver.url)
    new = await programs.run("managing", "rotate", hook["subscription_id"])
    await tenant.http.post(f"{tenant.path(hook)}/test")
    [request] = receiver.requests

    assert new != hook["signing_secret"]
    for secret in (new, hook["signing_secret"]):
        assert (await programs.run("webhooks", "single", sent(request), secret))["type"] == "pombo.test"


async def test_a_batch_gives_its_events_in_order(either, tenant, receiver):
    hook = await tenant.subscribe(url=receiver.url, batch={"max_events": 3, "max_wait_seconds": 20})
    values = [DATA, {"events": [{"data": "]"}]}, None]
    ids = await tenant.publish_all([{"type": "a", "data": data} for data in values])
    [request] = await receiver.wait_for()

    events = await either.run("webhooks", "batch", sent(request), hook["signing_secret"])

    assert [(each["event_id"], each["data"]) for each in events] == list(
        zip(ids, [SHOWN, *values[1:]], strict=True)
    )
    assert [json.loads(each["data_json"]) for each in events] == values
