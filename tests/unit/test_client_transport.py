"""The client's HTTP, against servers and proxies on loopback."""

import asyncio
import base64
import os
import socket
import ssl
import time

import pytest
import trustme

from pombo import AsyncClient, PomboError
from pombo.client.connection import Connection
from pombo.client.transport import Origin

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}"


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve(exits):
    """`await serve(answer)` gives a server's port. `answer(writer)` follows each head; `serve.heads` has those."""

    async def serve(answer=lambda writer: writer.write(OK), tls=None):
        async def talk(reader, writer):
            serve.writers.append(writer)
            try:
                while True:
                    serve.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                    if asyncio.iscoroutine(answering := answer(writer)):
                        await answering
            except (asyncio.IncompleteReadError, OSError):
                writer.close()

        server = await asyncio.start_server(talk, "127.0.0.1", 0, ssl=tls)
        exits.callback(server.close)
        return server.sockets[0].getsockname()[1]

    serve.heads, serve.writers = [], []
    return serve


@pytest.fixture
def connect(exits):
    def connect(url, timeout_seconds=30):
        connection = Connection(url, "w", "key", timeout_seconds, retries=0)
        exits.push_async_callback(connection.aclose)
        return connection

    return connect


@pytest.fixture
def certify(monkeypatch, tmp_path):
    """`certify(name)`: a server's context, from an authority that the client trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def certify(name, issuer=authority):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        issuer.issue_cert(name).configure_cert(context)
        return context

    return certify


def sending(text):
    return lambda writer: (writer.write(text), writer.close())


@pytest.mark.parametrize(
    "text",
    [
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n{}",
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK,
    ],
)
async def test_each_framing_of_an_answer_is_read(serve, connect, text):
    assert await connect(f"http://localhost:{await serve(sending(text))}").call("GET", "/") == b"{}"


@pytest.mark.parametrize("text", [b"", OK[:20], OK[:-1], b"SSH-2.0\r\n\r\n"])
async def test_a_cut_or_foreign_answer_is_no_answer(serve, connect, text):
    with pytest.raises(PomboError, match=r"connection_failed: no answer from 127.0.0.1:\d+: \w"):
        await connect(f"http://127.0.0.1:{await serve(sending(text))}").call("GET", "/")


async def test_a_silent_server_times_out_and_loses_its_connection(serve, connect):
    with pytest.raises(PomboError, match="timed out"):
        await connect(f"http://127.0.0.1:{await serve(lambda writer: None)}", 0.2).call("GET", "/")
    await serve.writers[0].wait_closed()


async def test_a_connection_is_kept_through_large_answers_and_below_a_path(serve, connect):
    body = b"{" * 3_000_000
    port = await serve(
        lambda writer: writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 3000000\r\n\r\n" + body)
    )
    connection = connect(f"http://127.0.0.1:{port}/ação/")
    assert [await connection.call("GET", "/stats") == body for _ in range(3)] == [True] * 3
    assert len(serve.writers) == 1
    assert serve.heads[0].startswith("GET /a%C3%A7%C3%A3o/v1/workspaces/w/stats HTTP/1.1")


async def test_a_connection_that_the_server_left_is_not_used_though_the_loop_was_blocked(serve, connect):
    connection = connect(f"http://127.0.0.1:{await serve()}")
    await connection.call("POST", "/", repeatable=False)
    serve.writers[0].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
    time.sleep(0.1)
    assert await connection.call("POST", "/", repeatable=False) == b"{}"


async def test_connections_are_bounded(serve, connect):
    async def answer(writer):
        while len(serve.writers) < 100:
            await asyncio.sleep(0.05)
        writer.write(OK)

    connection = connect(f"http://127.0.0.1:{await serve(answer)}")
    calls = [asyncio.create_task(connection.call("GET", "/")) for _ in range(110)]
    assert await asyncio.gather(*calls) == [b"{}"] * 110
    assert len(serve.writers) == 100


async def test_one_client_serves_one_loop_after_another(serve):
    connection = Connection(f"http://127.0.0.1:{await serve()}", "w", "key", 30, retries=0)
    for _ in range(2):
        assert await asyncio.to_thread(asyncio.run, connection.call("GET", "/")) == b"{}"


async def test_a_certificate_needs_a_trusted_issuer_and_the_right_name(serve, connect, certify):
    assert await connect(f"https://localhost:{await serve(tls=certify('localhost'))}").call("GET", "/")
    for tls in certify("other.test"), certify("localhost", trustme.CA()):
        with pytest.raises(PomboError, match="CERTIFICATE_VERIFY_FAILED"):
            await connect(f"https://localhost:{await serve(tls=tls)}").call("GET", "/")
    assert len(serve.heads) == 1


async def test_plain_http_goes_through_a_proxy(serve, connect, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"ana:p%40ss@127.0.0.1:{await serve()}")
    await connect("http://pombo.test").call("GET", "/stats")
    assert serve.heads[0].startswith("GET http://pombo.test/v1/workspaces/w/stats HTTP/1.1")
    assert f"proxy-authorization: Basic {base64.b64encode(b'ana:p@ss').decode()}" in serve.heads[0]


@pytest.mark.parametrize("name", ["pombo.test", "other.test"])
async def test_https_is_tunnelled_and_checked_against_the_servers_name(
    serve, connect, certify, monkeypatch, name
):
    async def answer(writer):
        if not serve.heads[-1].startswith("CONNECT"):
            return writer.write(OK)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await writer.start_tls(certify(name))

    monkeypatch.setenv("HTTPS_PROXY", f"http://ana:secret@127.0.0.1:{await serve(answer)}")
    calling = connect("https://pombo.test").call("GET", "/stats")
    if name == "other.test":
        with pytest.raises(PomboError, match="CERTIFICATE_VERIFY_FAILED"):
            await calling
        return
    assert await calling == b"{}"
    tunnel, inner = serve.heads
    assert tunnel.startswith("CONNECT pombo.test:443 ") and "Basic" in tunnel and "Bearer" not in tunnel
    assert inner.startswith("GET /v1/") and "Basic" not in inner and "Bearer" in inner


async def test_a_proxys_refusal_is_named(serve, connect, monkeypatch):
    port = await serve(sending(b"HTTP/1.1 407 No\r\n\r\n"))
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
    with pytest.raises(PomboError, match=f"the proxy 127.0.0.1:{port} answered 407"):
        await connect("https://pombo.test").call("GET", "/")


def test_loopback_and_listed_hosts_need_no_proxy(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "inside.test, port.test:81")
    hosts = "localhost", "[::1]:80", "api.inside.test", "port.test:81", "port.test"
    assert [host for host in hosts if Origin.parse(f"http://{host}", "URL").proxy()] == ["port.test"]


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://a", "http://", "http://a:b", "http://a b", "http://[a"]
)
def test_a_bad_url_is_named(url):
    with pytest.raises(ValueError, match="POMBO_URL"):
        AsyncClient(url, "w", "key")
