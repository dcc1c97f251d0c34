"""What a call gets that is still under way when its server stops."""

import asyncio

import httpx
import pytest

from pombo.runtime import http
from pombo.runtime.ports import Address, Ports
from pombo.settings import Settings
from pombo_cli.embedded.ports import HOST, free_port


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


async def test_so_is_one_that_waited_for_a_role_which_could_not_start():
    ports = Ports(Settings(), Address(HOST, port := free_port()))
    clients = []
    for request in (
        "GET /accounts/shop/events",
        "GET /health",
        "POST /v1/workspaces/shop/events",
        "GET /live",
    ):
        reader, writer = await asyncio.open_connection(HOST, port)
        writer.write(f"{request} HTTP/1.1\r\nhost: pombo\r\n\r\n".encode())
        clients.append((reader, writer))
    await reader.readline()  # so the others have arrived
    await ports.aclose()
    assert [(await reader.readline())[9:12] for reader, _ in clients[:3]] == [b"", b"503", b"503"]
    for _, writer in clients:
        writer.close()
