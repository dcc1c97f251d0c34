"""Making dead letters."""

from tests.support.tenant import expect


async def kill(tenant, subscription, count):
    """Make dead letters of the next messages of a pull subscription that allows one attempt."""
    ids = [each["event_id"] for each in await tenant.receive(subscription, count)]
    assert expect(await tenant.http.post(tenant.path(subscription) + "/nack", json={"ids": ids}), 200) == {
        "nacked": count
    }
