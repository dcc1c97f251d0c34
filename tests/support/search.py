"""Paging through the support routes, and events of a chosen age."""

import time

from pombo.model import ids
from pombo.model.events import Event
from tests.support.tenant import Tenant, expect

_MINT = ids._Mint()


async def pages(tenant, path, **query):
    found = [expect(await tenant.http.get(path, params=query), 200)]
    while cursor := found[-1]["next_cursor"]:
        found.append(expect(await tenant.http.get(path, params=query | {"cursor": cursor}), 200))
    return found


async def found_ids(tenant, **query):
    return [event["event_id"] for page in await pages(tenant, "/events", **query) for event in page["events"]]


async def attempts_of(tenant, subscription, **query):
    found = await pages(tenant, tenant.path(subscription) + "/attempts", **query)
    return [attempt for page in found for attempt in page["attempts"]]


async def as_customer(tenant, customer, exits):
    """The same workspace, under a token of this customer."""
    token = expect(await tenant.http.post(f"/customers/{customer}/tokens", json={}), 201)["token"]
    holder = Tenant(tenant.env["POMBO_URL"], tenant.workspace, token)
    exits.push_async_callback(holder.http.aclose)
    return holder


def aged_event(age_seconds, type="a", data=b"1", **fields):
    now_us = time.time_ns() // 1000
    [ulid] = _MINT.at(now_us // 1000 - round(age_seconds * 1000), 1)
    return Event(ulid, type, "test", data, now_us, **fields)
