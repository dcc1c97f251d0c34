"""Subscriptions, customers and tickets, from TypeScript."""

from tests.support.tenant import expect


async def test_every_call_on_subscriptions(either, tenant, receiver):
    hook = await tenant.subscribe(url=receiver.url)
    event_id = await tenant.publish()
    await tenant.stats_reach(completed=1)

    warnings = await either.run("managing", "subscriptions", hook["subscription_id"], event_id)

    assert [each["code"] for each in warnings] == ["rewind_in_future"]
    assert [each.json()["data"] for each in await receiver.wait_for(3)] == [None, 2**64, None]


async def test_a_creation_is_sent_again_only_with_a_key(programs, tenant, network):
    network.faults["subscriptions"] = [network.losing, network.losing]

    lost = await programs.run("managing", "create", options=network.options)
    made = await programs.run("managing", "create", "once", options=network.options)
    refused = await programs.run("managing", "create", "olá", options=network.options)

    assert (lost["code"], refused["code"]) == ("connection_failed", "invalid_idempotency_key")
    assert len(network.calls["subscriptions"]) == 3
    listed = expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"]
    assert [each["subscription_id"] == made["subscription_id"] for each in listed] == [False, True]


async def test_customers_and_their_tokens(programs, tenant):
    others = [*(f"c{number:03}" for number in range(100)), "tokens"]
    for customer in others:
        await tenant.subscribe(customer=customer)
    assert await programs.run("managing", "customers") == others


async def test_a_ticket_opens_the_stream_for_a_page(programs, tenant):
    ticket = await programs.run("managing", "ticket")
    async with tenant.http.stream("GET", ticket["url"]) as response:
        assert response.status_code == 200
