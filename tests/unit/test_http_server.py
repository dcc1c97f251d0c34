"""The HTTP server of every role, around a small app and with its limits shortened."""

import asyncio
import contextlib
import itertools
import time
from email.utils import parsedate_to_datetime
from socket import IPPROTO_TCP, TCP_NODELAY
from unittest import mock

import pytest
import websockets
from fastapi import Request
from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.errors import PomboError
from pombo.runtime import http
from pombo.runtime.http_limits import Inflow, Inflows, Limits
from pombo_api.http import wire
from tests.support.raw_http import RawClient, head

KIB = 1024
QUICK = {"head_seconds": 0.4, "body_seconds": 0.8, "check_seconds": 0.05}


class Server:
    """Its app answers with the path, the body's size and the headers' names. `/early` reads no body."""

    def __init__(self, exits):
        self.exits = exits
        self.may_answer = asyncio.Event()  # for `/held`
        self.scopes = []

    async def start(self, **limits):
        listener, stop, self.inflows = http.listen("127.0.0.1", 0), asyncio.Event(), Inflows(Limits(**limits))
        listener.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)  # as uvloop does
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with mock.patch.object(http, "Inflows", return_value=self.inflows):
            task = asyncio.create_task(http.serve(self.app, listener, stop, limits=self.inflows.limits))
            await asyncio.sleep(0)
        self.exits.push_async_callback(asyncio.wait_for, task, 10)
        self.exits.callback(stop.set)
        return self

    async def app(self, scope, receive, send):
        self.scopes.append(scope)
        if scope["type"] == "websocket":
            await send({"type": "websocket.accept"})
            while (message := await receive())["type"] != "websocket.disconnect":
                if "text" in message:
                    await send({"type": "websocket.send", "text": message["text"]})
            return
        try:
            size = None if scope["path"] == "/early" else len(await wire.read_body(Request(scope, receive)))
            if scope["path"] == "/held":
                await self.may_answer.wait()
            names = [name.decode() for name, _ in scope["headers"]]
            response = wire.json_response({"path": scope["path"], "size": size, "names": names})
        except PomboError as error:
            response = wire.json_response({"error": {"code": error.code}}, error.status)
        await response(scope, receive, send)

    def connect(self, *data):
        return RawClient.open(self.exits, self.url, *data)

    async def holds(self, least, most):
        async with asyncio.timeout(10):
            while not least <= self.inflows.buffered_bytes <= most:
                await asyncio.sleep(0.005)


@pytest.fixture
def serve(exits):
    return Server(exits).start


async def refusal(client):
    answer = await client.answer()
    assert answer.headers["connection"] == "close"
    assert "date" in answer.headers
    assert await client.rest() == b""
    return answer.status, answer.json()["error"]["code"]


async def drip(client, piece, times, seconds):
    for _ in range(times):
        await asyncio.sleep(seconds)
        await client.send(piece)


async def test_a_head_may_be_just_as_large_as_its_limits(serve):
    server = await serve()
    room = 64 * KIB - len(head("/", "x: "))

    for lines in ["x: " + "a" * room], ["x: a"] * 199:
        client = await server.connect(head("/", *lines), head("/", *lines))
        assert [(await client.answer()).status for _ in range(2)] == [200, 200]
    for lines in ["x: a" + "a" * room], ["x: a"] * 200:
        assert await refusal(await server.connect(head("/", *lines))) == (431, "headers_too_large")


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nx: ", b"a"),
        (b"", b"\r\n"),
        (head(length="chunked") + b"1;", b"a"),
        (head(length="chunked") + b"1\r\na\r\n0\r\nx: ", b"a"),
        (head(length="chunked") + b"0\r\n", b"x: a\r\n"),
    ],
    ids=["target", "header", "empty lines", "chunk extension", "trailer", "trailers"],
)
async def test_an_endless_part_is_refused_and_a_client_that_sends_on_learns_why(serve, start, filler):
    client = await (await serve()).connect(start, filler * (8_000_000 // len(filler)))

    assert await refusal(client) == (431, "headers_too_large")


async def test_a_request_that_stalls_or_drips_gets_408(serve):
    server = await serve(**QUICK)

    async def outcome(start, piece):
        client = await server.connect(start)
        dripping = asyncio.create_task(drip(client, piece, 1000, 0.05))
        try:
            return await refusal(client)
        finally:
            dripping.cancel()

    cases = [
        (b"GET / HTTP/1.1\r\nx: ", b""),
        (b"GET / HTTP/1.1\r\nx: ", b"a"),
        (head(length=5_000_000) + b"a" * 4_000_000, b""),
        (head(length=5000), b"a"),
        (head(length="chunked"), b"1\r\na\r\n"),
    ]
    assert await asyncio.gather(*itertools.starmap(outcome, cases)) == [(408, "request_timeout")] * len(cases)
    assert server.inflows.buffered_bytes == 0


async def test_a_connection_with_no_request_to_answer_is_closed_without_a_word(serve):
    server = await serve(**QUICK, idle_seconds=1)
    silent = await server.connect()
    answered = [
        await server.connect(head()),
        await server.connect(head("/early", length=9), b"half"),
        await server.connect(head("/early", length=9)),
        await server.connect(head()),
    ]
    for client in answered:
        await client.answer()
    await answered[2].send(b"late body")
    await answered[3].send(b"\r\n")

    assert [await client.rest() for client in (silent, *answered)] == [b""] * 5


async def test_a_client_that_sends_on_after_its_refusal_is_cut_off(serve):
    client = await (await serve(**QUICK, linger_seconds=0.2)).connect(b"GET /")

    with pytest.raises(ConnectionError):
        await drip(client, b"a" * 100_000, 1000, 0.02)


async def test_a_slow_upload_an_idle_connection_a_long_call_and_a_socket_outlast_the_time_limits(serve):
    server = await serve(**QUICK)
    idle, held = await server.connect(head() + b"\r\n"), await server.connect(head("/held"), b"GET /next")
    await idle.answer()

    async with websockets.connect(server.url.replace("http", "ws"), proxy=None) as socket:
        slow = await server.connect(head(length=40 * 100))
        await drip(slow, b"a" * 100, 40, 0.05)
        await socket.send("still here")
        assert await socket.recv() == "still here"
    answered_at = time.time()
    server.may_answer.set()

    assert (await slow.answer()).json()["size"] == 4000
    assert (await (await idle.send(head())).answer()).status == 200
    assert parsedate_to_datetime((await held.answer()).headers["date"]).timestamp() > answered_at - 1.9
    assert (await (await held.send(b" HTTP/1.1\r\n\r\n")).answer()).json()["path"] == "/next"
    assert "date" in socket.response.headers


async def test_stalled_bodies_give_way_to_a_prompt_one_and_to_a_modest_slow_one(serve):
    server = await serve(buffered_bytes=2048 * KIB)
    slow = await server.connect(head(length=40 * KIB), b"a" * 20 * KIB)
    stalled = []
    for _ in range(12):
        stalled.append(await server.connect(head(length=400 * KIB + 1), b"a" * 400 * KIB))
        await (await server.connect(head())).answer()
        assert server.inflows.buffered_bytes <= 2048 * KIB

    prompt = await server.connect(head(length=1024 * KIB), b"a" * 1024 * KIB)

    assert (await prompt.answer()).json()["size"] == 1024 * KIB
    assert (await (await slow.send(b"a" * 20 * KIB)).answer()).json()["size"] == 40 * KIB
    assert [await refusal(client) for client in stalled[:8]] == [(503, "service_unavailable")] * 8
    assert (await (await stalled[-1].send(b"a")).answer()).status == 200


async def test_many_small_stalled_heads_give_way_to_one_large_body(serve):
    server = await serve(buffered_bytes=1024 * KIB)
    stalled = [await server.connect(b"GET /" + b"a" * 20 * KIB) for _ in range(50)]
    await server.holds(1000 * KIB, 1024 * KIB)

    prompt = await server.connect(head(length=400 * KIB), b"a" * 400 * KIB)

    assert (await prompt.answer()).status == 200
    assert await refusal(stalled[0]) == (503, "service_unavailable")


async def test_a_whole_request_keeps_its_room_until_its_answer_and_small_ones_need_none(serve):
    server = await serve(buffered_bytes=1024 * KIB)
    large = head("/held", length=1000 * KIB) + b"a" * 1000 * KIB
    held = await server.connect(large)
    await server.holds(len(large), len(large))

    assert await refusal(await server.connect(large)) == (503, "service_unavailable")
    assert (await (await server.connect(head(length=KIB), b"a" * KIB)).answer()).status == 200
    server.may_answer.set()
    assert (await held.answer()).status == 200
    assert (await (await server.connect(large)).answer()).status == 200
    assert server.inflows.buffered_bytes == 0


async def test_a_long_call_and_a_client_that_leaves_give_their_room_back(serve, monkeypatch):
    monkeypatch.setattr("pombo.runtime.http_limits._HANDLING_SECONDS", 0.3)
    server = await serve(check_seconds=0.05)
    leaving = await server.connect(head(length=200 * KIB), b"a" * 100 * KIB)
    await server.holds(100 * KIB, 101 * KIB)
    leaving.writer.close()
    await server.holds(0, 0)

    held = await server.connect(head("/held", length=100 * KIB), b"a" * 100 * KIB)
    await server.holds(100 * KIB, 101 * KIB)
    await server.holds(0, 0)

    server.may_answer.set()
    assert (await held.answer()).status == 200


async def test_the_oldest_waiting_connections_give_way_to_new_ones(serve):
    server = await serve(waiting_connections=8)
    held = await server.connect(head("/held"))
    crowd = [await server.connect(b"GET /") for _ in range(30)]

    assert (await (await server.connect(head())).answer()).status == 200
    assert [await client.rest(5) for client in crowd[:15]] == [b""] * 15
    server.may_answer.set()
    assert (await held.answer()).status == 200


async def test_pipelined_requests_wait_unread_and_are_answered_in_order(serve):
    server = await serve()
    requests = [head(f"/{number}", length=5000) + b"a" * 5000 for number in range(500)]
    client = await server.connect()
    client.writer.write(head("/held") + b"".join(requests) + b"GET /" + b"a" * 70 * KIB)
    await server.holds(64 * KIB, 400 * KIB)
    assert len(server.scopes) == 1

    server.may_answer.set()

    assert (await client.answer()).json()["path"] == "/held"
    for number in range(500):
        assert (await client.answer()).json()["path"] == f"/{number}"
        assert server.inflows.buffered_bytes < 400 * KIB
    assert await refusal(client) == (431, "headers_too_large")


async def test_a_pipeline_that_must_give_way_still_gets_the_answer_that_is_under_way(serve):
    server = await serve(buffered_bytes=100 * KIB)
    client = await server.connect(head("/held") + head() * 2000)
    await server.holds(50 * KIB, 100 * KIB)

    assert (await (await server.connect(head(length=70 * KIB), b"a" * 70 * KIB)).answer()).status == 200
    server.may_answer.set()

    assert (await client.answer()).json()["path"] == "/held"
    assert await client.rest() == b""


REQUESTS = [
    (head("/a"), 0),
    (b"\r\n" + head("/a"), 0),
    (head("/a", length=0), 0),
    (head("/a", length=6) + b"\r\n\r\n\r\n", 6),
    (head("/a", length=len(head("/b"))) + head("/b"), len(head("/b"))),
    (head("/a", length="chunked") + b"4\r\n\r\n\r\n\r\n0\r\n\r\n", 4),
    (head("/a", length="chunked") + b"1\r\na\r\n0\r\nx: y\r\n\r\n", 1),
    (head("/early", length=3) + b"abc", None),
    (head("/early", length="chunked") + b"1\r\na\r\n0\r\n\r\n", None),
]


async def test_requests_are_told_apart_wherever_the_network_cuts_them(serve):
    server, examples = await serve(), []

    @settings(max_examples=150)
    @given(
        st.lists(st.sampled_from(REQUESTS), min_size=2, max_size=5), st.lists(st.integers(1, 70), min_size=1)
    )
    def collect(requests, sizes):
        examples.append((requests, sizes))

    collect()
    client = await server.connect()
    for requests, sizes in examples:
        data, cuts = b"".join(request for request, _ in requests), itertools.cycle(sizes)
        while data:
            size = next(cuts)
            await client.send(data[:size])
            await asyncio.sleep(0)
            data = data[size:]
        assert [(await client.answer()).json()["size"] for _ in requests] == [size for _, size in requests]


async def test_the_usual_call_is_parsed_as_it_comes_and_is_still_held_to_the_limits(serve):
    client = await (await serve()).connect()

    with mock.patch.object(Inflow, "receive", autospec=True, side_effect=Inflow.receive) as buffered:
        for _ in range(2):
            await client.send(head("/", *["x: a"] * 198, length=2) + b"{}")
            assert (await client.answer()).json()["size"] == 2
        assert buffered.call_count == 0
        await client.send(head("/", *["x: a"] * 199, length=2) + b"{}")
        assert await refusal(client) == (431, "headers_too_large")


async def test_tiny_chunks_leave_turns_to_other_work(serve):
    server, turns = await serve(), 0
    client = await server.connect(head(length="chunked") + b"1\r\na\r\n" * 100_000 + b"0\r\n\r\n")
    answer = asyncio.create_task(client.answer())

    while not answer.done():
        turns += 1
        await asyncio.sleep(0)

    assert answer.result().json()["size"] == 100_000
    assert turns > 600_000 // (16 * KIB)


async def test_trailers_are_not_headers(serve):
    client = await (await serve()).connect(head(length="chunked") + b"0\r\nauthorization: x\r\n\r\n")

    assert (await client.answer()).json()["names"] == ["host", "transfer-encoding"]


async def test_an_offer_of_http_2_does_not_cost_a_request_its_body(serve):
    server = await serve()
    request = head(
        "/a", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA", length=2
    )
    client = await server.connect()
    for data, size in (request + b"{}", 2), (head("/b"), 0):
        assert (await (await client.send(data)).answer()).json()["size"] == size

    other = head("/a", "Connection: Upgrade", "Upgrade: websocket, h2c", length=len(head("/b"))) + head("/b")
    assert (await (await server.connect(other)).answer()).status == 400
    assert len(server.scopes) == 2


async def test_an_early_answer_reaches_a_client_that_asked_to_close_and_sends_on(serve):
    client = await (await serve()).connect(head("/early", "connection: close", length=9_000_000))

    assert (await (await client.send(b"a" * 9_000_000)).answer()).status == 200


async def test_an_app_can_cut_off_a_request_and_a_socket(serve):
    server = await serve()
    held = await server.connect(head("/held"))

    async with websockets.connect(server.url.replace("http", "ws"), proxy=None) as socket:
        for scope in server.scopes:
            http.transport_of(scope).abort()
        with pytest.raises(websockets.ConnectionClosedError):
            await socket.recv()
    server.may_answer.set()
    with contextlib.suppress(ConnectionResetError):
        assert await held.rest() == b""
