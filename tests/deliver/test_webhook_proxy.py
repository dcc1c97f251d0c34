"""Webhooks that leave through a forward proxy."""

import base64
import ssl
from contextlib import closing
from ipaddress import ip_network

import pytest
import trustme

from pombo.destinations.guard import Guard
from pombo.destinations.webhook.proxy import proxy_of
from pombo.destinations.webhook.sender import Webhooks
from pombo.errors import SetupError
from pombo.settings import Settings
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.support.tinyproxy import OUTGOING_HOST, PASSWORD, Tinyproxy
from tests.support.webhooks import LOOPBACK, new_message, new_sender, resolver, server_tls


@pytest.fixture
def new_proxy(tmp_path, exits):
    return lambda *lines: exits.enter_async_context(Tinyproxy(tmp_path, *lines))


@pytest.fixture
async def proxy(new_proxy):
    return await new_proxy()


async def error_of(url, proxy_url, guard=None, tls=None):
    with closing(new_sender(url, guard, tls, proxy_of(Settings(webhook_proxy=proxy_url)))) as sender:
        return (await sender.attempt(new_message())).error


async def test_every_kind_of_webhook_leaves_through_it_and_waits_while_it_is_down(
    new_deployment, proxy, receiver
):
    deployment = await new_deployment(POMBO_WEBHOOK_PROXY=proxy.url, POMBO_LOG_LEVEL="debug")
    await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    subscriptions = [await tenant.subscribe(url=receiver.url, customer=each) for each in (None, "ana")]
    await tenant.publish(customer="ana")
    for each in subscriptions:
        assert expect(await tenant.http.post(f"{tenant.path(each)}/test"), 200)["status"] == 200
    await tenant.stats_reach(completed=2)

    await proxy.kill()
    await tenant.publish(customer="ana")
    for each in subscriptions:
        await tenant.shows(each, last_error="webhook_proxy_unreachable")
    await proxy.start()
    await tenant.stats_reach(completed=4)

    assert [each.writer.get_extra_info("peername")[0] for each in receiver.requests] == [OUTGOING_HOST] * 6
    assert not any("proxy-authorization" in each.headers for each in receiver.requests)
    logged = "".join(role.log.read_text() for role in deployment.roles)
    assert PASSWORD not in logged and base64.b64encode(f"pombo:{PASSWORD}".encode()).decode() not in logged


async def test_it_is_given_the_approved_address_and_tls_is_checked_against_the_name(proxy, new_receiver):
    authority, trust = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trust)
    allowed = await new_receiver(tls=server_tls(authority, "hooks.test"))
    blocked = await new_receiver(host="127.0.0.2", port=allowed.port)
    names = {
        "hooks.test": ["127.0.0.2", "127.0.0.1"],
        "other.test": ["127.0.0.1"],
        "inside.test": ["127.0.0.2"],
    }

    def error_at(name):
        return error_of(f"https://{name}:{allowed.port}/", proxy.url, Guard(LOOPBACK, resolver(names)), trust)

    assert await error_at("inside.test") == "url_destination_blocked"
    assert await error_at("hooks.test") is None
    assert await error_at("other.test") == "webhook_tls_failed"
    await eventually(lambda: proxy.targets == [f"127.0.0.1:{allowed.port}"] * 2)
    assert (len(allowed.requests), blocked.connections) == (1, 0)


async def test_the_next_address_is_tried_and_a_tunnel_is_used_again(proxy, receiver, new_receiver):
    await (await new_receiver(host="127.0.0.2", port=receiver.port)).stop()
    guard = Guard([ip_network("127.0.0.0/30")], resolver({"hooks.test": ["127.0.0.2", "127.0.0.1"]}))
    through = proxy_of(Settings(webhook_proxy=proxy.url))
    with closing(new_sender(f"http://hooks.test:{receiver.port}/", guard, proxy=through)) as sender:
        assert [(await sender.attempt(new_message())).status for _ in range(3)] == [200] * 3
    assert proxy.targets == [f"127.0.0.2:{receiver.port}", f"127.0.0.1:{receiver.port}"]


async def test_each_failure_has_its_name(proxy, new_proxy, receiver, new_receiver):
    strict, down, not_a_proxy = (
        await new_proxy("ConnectPort 443"),
        await new_receiver(),
        await new_receiver(None),
    )
    await down.stop()
    for proxy_url, error in [
        (proxy.url.replace(PASSWORD, "wrong"), "webhook_proxy_credentials_refused"),
        (proxy.url.replace(f"pombo:{PASSWORD}@", ""), "webhook_proxy_credentials_refused"),
        (strict.url, "webhook_proxy_forbidden"),
        (f"http://127.0.0.1:{down.port}", "webhook_proxy_unreachable"),
        (f"http://127.0.0.1:{not_a_proxy.port}", "webhook_proxy_unreachable"),
    ]:
        assert await error_of(receiver.url, proxy_url) == error
    assert receiver.connections == 0
    assert await error_of(down.url, proxy.url) == "webhook_connection_failed"
    assert await error_of(receiver.url, proxy.url.replace("-", "%2D") + "/\n") is None


@pytest.mark.parametrize(
    "url",
    [
        "proxy.test:3128",
        "https://pombo:hunter2@proxy.test",
        "socks5://pombo:hunter2@proxy.test",
        "http://pombo:hunter2/x@proxy.test",
        "http://pombo:12#hunter2@proxy.test",
        "http://pombo:hunter2@proxy.test:99999",
        "http://pombo:hunter2@proxy..test",
        "http://pombo:hunter2@",
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(SetupError, match="POMBO_WEBHOOK_PROXY must be http://") as refusal:
        Webhooks(Settings(webhook_proxy=url))
    assert "hunter2" not in str(refusal.value)
