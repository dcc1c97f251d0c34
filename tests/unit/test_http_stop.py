"""What a call gets that is still under way when its server stops."""

import asyncio

import httpx
import pytest

from pombo.runtime import http


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(http, "_GRACE_SECONDS", 0.1)


async def call_that_outlasts_the_grace(method):
    stop, listener = asyncio.Event(), http.listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    async def waits_for_kafka(scope, receive, send):
        stop.set()
        await asyncio.Future()

    async with httpx.AsyncClient(trust_env=False) as client:
        call = asyncio.create_task(client.request(method, url))
        await http.serve(waits_for_kafka, listener, stop)
        return await call


async def test_a_write_is_told_to_try_again():
    answer = await call_that_outlasts_the_grace("POST")
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    assert answer.json()["error"]["code"] == "service_unavailable"


async def test_a_read_is_hung_up_on_so_that_a_browsers_stream_connects_again():
    with pytest.raises(httpx.RemoteProtocolError, match="without sending a response"):
        await call_that_outlasts_the_grace("GET")
