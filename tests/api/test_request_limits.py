"""The limits on a request, as each role answers them. `unit/test_http_server.py` has their edges."""

import asyncio
import time
from email.utils import parsedate_to_datetime

import httpx
import pytest

from pombo.sources.providers import BY_NAME
from tests.support.raw_http import RawClient, head
from tests.support.tenant import expect

ROLES = ["api", "gateway", "process"]
LARGEST_BODY = 5 * 1024 * 1024
PATH = BY_NAME["asaas"].path


@pytest.mark.parametrize("role", ROLES)
async def test_every_answer_has_a_date(pombo, exits, role):
    upgrade = "connection: upgrade", "upgrade: websocket", "sec-websocket-version: 13"
    for request in (
        head("/health"),
        head("/nowhere"),
        head("/health", length=0),
        head("/", "x: " + "a" * 70_000),
        head("/", *upgrade, "sec-websocket-key: " + "A" * 22 + "=="),
        b"not HTTP\r\n\r\n",
    ):
        answer = await (await RawClient.open(exits, pombo.role(role).url, request)).answer()
        [date] = answer.headers.get_list("date")
        assert abs(parsedate_to_datetime(date).timestamp() - time.time()) < 10


async def test_each_role_refuses_a_huge_head_and_one_that_never_ends(pombo, exits):
    async def answer(role, *request):
        return await (
            await RawClient.open(exits, pombo.role(role).url, b"GET / HTTP/1.1\r\nx: ", *request)
        ).answer()

    huge = await asyncio.gather(*(answer(role, b"a" * 8_000_000) for role in ROLES))
    late = await asyncio.gather(*(answer(role) for role in ROLES))

    assert [each.status for each in huge + late] == [431] * 3 + [408] * 3
    for of_api, code in (huge[0], "headers_too_large"), (late[0], "request_timeout"):
        error = of_api.json()["error"]
        assert (error["code"], error["request_id"]) == (code, of_api.headers["x-request-id"])
    assert huge[1].headers["content-type"].startswith("text/plain")


async def stall(exits, url, path, *lines):
    """Sixteen bodies that lack their last byte, which is more than a process has room for."""
    request = head(path, *lines, length=LARGEST_BODY), b" " * (LARGEST_BODY - 1)
    return [await RawClient.open(exits, url, *request) for _ in range(16)]


async def test_stalled_publishers_give_way_to_a_prompt_one(pombo, tenant, exits):
    path = f"{tenant.http.base_url.path}events"
    crowd = await stall(exits, pombo.url, path, f"authorization: Bearer {tenant.key}")

    body = b'{"event":{"type":"a","data":1}}'.ljust(LARGEST_BODY)
    assert expect(await tenant.http.post("/events", content=body), 202)["accepted"]

    first = await crowd[0].answer()
    error = first.json()["error"]
    assert (first.status, error["code"], first.headers["retry-after"]) == (503, "service_unavailable", "1")
    assert error["request_id"] == first.headers["x-request-id"]


async def test_anonymous_senders_give_way_to_a_provider(pombo, exits):
    crowd = await stall(exits, pombo.gateway_url, PATH)

    async with httpx.AsyncClient(base_url=pombo.gateway_url, trust_env=False) as client:
        headers = {"asaas-access-token": pombo.variables["ASAAS_WEBHOOK_TOKEN"]}
        body = b'{"id":"evt_1","event":"PAYMENT_CREATED"}'.ljust(1024 * 1024)
        assert (await client.post(PATH, content=body, headers=headers)).status_code == 200

    first = await crowd[0].answer()
    assert (first.status, first.headers["retry-after"]) == (503, "1")
