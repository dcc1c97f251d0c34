"""A customer of a workspace, who calls the API with a token."""

import pytest

from tests.support.tenant import Tenant, expect


@pytest.fixture
def new_customer(exits):
    """`await new_customer(tenant, "acme", read_only=True)`: a `Tenant` whose credential is a new token."""

    async def new_customer(tenant, name, **fields):
        issued = expect(await tenant.http.post(f"/customers/{name}/tokens", json=fields), 201)
        customer = Tenant(tenant.env["POMBO_URL"], tenant.workspace, issued["token"])
        exits.push_async_callback(customer.http.aclose)
        return customer

    return new_customer


async def kill(tenant, subscription, count):
    """Make dead letters of the next messages of a pull subscription that allows one attempt."""
    ids = [each["event_id"] for each in await tenant.receive(subscription, count)]
    assert expect(await tenant.http.post(tenant.path(subscription) + "/nack", json={"ids": ids}), 200) == {
        "nacked": count
    }
