"""How a webhook's connections are opened, used again and closed."""

import asyncio
import socket
import ssl
from contextlib import closing
from ipaddress import ip_network

import psutil
import pytest
import trustme

from pombo.destinations.guard import Guard
from tests.support.receiver import Reply, hang
from tests.support.webhooks import LOOPBACK, new_message, new_sender, resolver, server_tls

TWO_ADDRESSES = Guard([ip_network("127.0.0.0/30")], resolver({"hooks.test": ["127.0.0.2", "127.0.0.1"]}))


async def attempt(url, guard, tls=None, **delivery):
    with closing(new_sender(url, guard, tls, **delivery)) as sender:
        return (await sender.attempt(new_message())).error


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trust(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    return context


@pytest.fixture
def silence(exits):
    """`silence(port)` listens on 127.0.0.2 with a full queue, so that a connection to it gets no reply."""

    def silence(port):
        listener = exits.enter_context(socket.create_server(("127.0.0.2", port), backlog=0))
        exits.enter_context(socket.create_connection(listener.getsockname()))

    return silence


async def sockets_to(port):
    await asyncio.sleep(0)  # a transport closes its socket on the loop's next turn
    return [each for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port]


async def test_the_address_is_checked_again_at_each_connection(new_receiver):
    allowed = await new_receiver()
    forbidden = await new_receiver(host="127.0.0.2", port=allowed.port)
    names = {"hooks.test": ["127.0.0.1"]}
    guard, url = Guard(LOOPBACK, resolver(names)), f"http://hooks.test:{allowed.port}/"

    assert await attempt(url, guard) is None
    names["hooks.test"] = ["127.0.0.2", "127.0.0.1"]
    assert await attempt(url, guard) is None
    names["hooks.test"] = ["127.0.0.2"]
    assert await attempt(url, guard) == "url_destination_blocked"
    assert await attempt(forbidden.url, guard) == "url_destination_blocked"
    names.clear()
    assert await attempt(url, guard) == "webhook_connection_failed"
    assert (len(allowed.requests), forbidden.connections) == (2, 0)


async def test_https_checks_the_certificate_against_the_name(new_receiver):
    authority, trust = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trust)
    guard = Guard(LOOPBACK, resolver({"hooks.test": ["127.0.0.1"]}))

    async def error_with(tls):
        receiver = await new_receiver(tls=tls)
        return await attempt(f"https://hooks.test:{receiver.port}/", guard, trust), len(receiver.requests)

    assert await error_with(server_tls(authority, "hooks.test")) == (None, 1)
    assert await error_with(server_tls(authority, "other.test")) == ("webhook_tls_failed", 0)
    assert await error_with(server_tls(trustme.CA(), "hooks.test")) == ("webhook_tls_failed", 0)


async def test_a_name_with_a_trailing_dot_matches_its_certificate(new_receiver, authority, trust):
    tls, names = server_tls(authority, "hooks.test"), []
    tls.sni_callback = lambda connection, name, context: names.append(name)
    receiver = await new_receiver(tls=tls)
    guard = Guard(LOOPBACK, resolver({"hooks.test.": ["127.0.0.1"]}))

    assert await attempt(f"https://hooks.test.:{receiver.port}/", guard, trust) is None
    assert names == ["hooks.test"]


async def test_a_silent_first_address_does_not_use_up_the_timeout(receiver, silence):
    silence(receiver.port)

    assert await attempt(f"http://hooks.test:{receiver.port}/", TWO_ADDRESSES, timeout_seconds=2.5) is None
    assert len(await sockets_to(receiver.port)) == 1  # the one that fills the queue


async def test_the_address_that_answered_is_tried_first_from_then_on(new_receiver):
    second = await new_receiver(answer=Reply(200, {"connection": "close"}))

    with closing(new_sender(f"http://hooks.test:{second.port}/", TWO_ADDRESSES)) as sender:
        await sender.attempt(new_message())
        first = await new_receiver(host="127.0.0.2", port=second.port)
        await sender.attempt(new_message())
        await second.stop()
        await sender.attempt(new_message())

    assert (len(second.requests), len(first.requests)) == (2, 1)


async def test_silent_addresses_time_out_and_leave_no_socket(receiver, silence):
    silence(receiver.port)
    guard = Guard([ip_network("127.0.0.2")], resolver({"hooks.test": ["127.0.0.2"] * 3}))

    assert (
        await attempt(f"http://hooks.test:{receiver.port}/", guard, timeout_seconds=0.6) == "webhook_timeout"
    )
    assert len(await sockets_to(receiver.port)) == 1


async def test_an_address_that_accepts_but_never_shakes_hands_is_passed_over(new_receiver, authority, trust):
    receiver = await new_receiver(tls=server_tls(authority, "hooks.test"))

    with socket.create_server(("127.0.0.2", receiver.port)):
        assert await attempt(f"https://hooks.test:{receiver.port}/", TWO_ADDRESSES, trust) is None


@pytest.mark.parametrize(
    ("script", "statuses", "connections"),
    [([200, 408, 200], [200, 200], 2), ([200, 408, 408], [200, 408], 2), ([408, 200], [408, 200], 2)],
)
async def test_a_408_counts_only_on_a_new_connection(new_receiver, script, statuses, connections):
    receiver = await new_receiver(*script)

    with closing(new_sender(receiver.url)) as sender:
        assert [(await sender.attempt(new_message())).status for _ in statuses] == statuses

    assert (len(receiver.requests), receiver.connections) == (len(script), connections)


async def test_a_kept_connection_whose_tls_breaks_costs_no_attempt(new_receiver, authority, trust):
    async def break_tls(request):
        with request.writer.get_extra_info("socket").dup() as plain:
            plain.send(b"not a TLS record")
        await hang(request)

    receiver = await new_receiver(200, break_tls, tls=server_tls(authority, "127.0.0.1"))

    with closing(new_sender(receiver.url, tls=trust)) as sender:
        assert [(await sender.attempt(new_message())).error for _ in range(2)] == [None, None]


async def test_a_connection_is_not_used_again_while_its_request_is_still_going_out(exits):
    writers = []

    def answer_unread(reader, writer):
        writers.append(writer)
        exits.callback(writer.close)

        async def after_the_head():
            await reader.readuntil(b"\r\n\r\n")
            writer.write(Reply(413).encode())

        return after_the_head()

    server = await asyncio.start_server(answer_unread, "127.0.0.1", 0)
    exits.callback(server.close)

    with closing(new_sender(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")) as sender:
        attempts = [await sender.attempt(new_message(data)) for data in (b"1" * 20_000_000, b"1")]

    assert ([each.status for each in attempts], len(writers)) == ([413, 413], 2)


async def test_closing_leaves_no_socket_once_the_attempts_under_way_have_ended(new_receiver):
    may_answer = asyncio.Event()

    async def held(request):
        await may_answer.wait()
        return 200

    receiver = await new_receiver(held, held)
    sender = new_sender(receiver.url)
    attempts = [asyncio.create_task(sender.attempt(new_message())) for _ in range(3)]
    await asyncio.wait(attempts, return_when=asyncio.FIRST_COMPLETED)
    assert len(await sockets_to(receiver.port)) == 3

    sender.close()
    may_answer.set()

    assert [each.status for each in await asyncio.gather(*attempts)] == [200] * 3
    assert await sockets_to(receiver.port) == []
