"""What a call gets that is still under way when its server stops."""

import asyncio

import httpx
import pytest

from pombo.runtime import http


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_call_that_outlasts_the_grace_is_told_to_try_again(method, monkeypatch):
    monkeypatch.setattr(http, "_GRACE_SECONDS", 0.1)
    stop, listener = asyncio.Event(), http.listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    async def waits_for_kafka(scope, receive, send):
        stop.set()
        await asyncio.Future()

    async with httpx.AsyncClient(trust_env=False) as client:
        answer, _ = await asyncio.gather(
            client.request(method, url), http.serve(waits_for_kafka, listener, stop)
        )
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    assert answer.json()["error"]["code"] == "service_unavailable"
