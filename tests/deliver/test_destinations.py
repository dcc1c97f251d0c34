"""The URL rules, the address guard and TLS. Names resolve through a stub, and only to this test's own servers."""

import ssl
from ipaddress import ip_address, ip_network

import pytest
import trustme

from pombo.destinations.interface import Endpoint
from pombo.destinations.webhook.guard import Guard
from pombo.destinations.webhook.sender import Sender
from pombo.destinations.webhook.spec import ListedWebhook
from pombo.destinations.webhook.transport import WebhookTransport
from pombo.errors import PomboError
from pombo.model import ids, signing
from pombo.model.events import Event, envelope
from pombo.queue.messages import Message
from tests.support.stack import eventually
from tests.support.tenant import expect

LOOPBACK = [ip_network("127.0.0.1/32")]


def resolver(names):
    async def resolve(host):
        if host not in names:
            raise OSError("no such name")
        return [ip_address(address) for address in names[host]]

    return resolve


async def attempt(url, guard, tls=None):
    endpoint = Endpoint(0, ListedWebhook(url=url), {}, signing.new_secret(), None, 0)
    [ulid] = ids.mint(1)
    message = Message(ulid, 1, 0, 0, envelope(Event(ulid, "a", "app", b"1", 0), "w", "o"))
    transport = WebhookTransport(guard, tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    try:
        return (await Sender(endpoint, transport).attempt(message)).error
    finally:
        transport.close_idle(0)


def server_tls(authority, name):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context


async def verdict(url, allowed=()):
    """Checking a URL connects to nothing."""
    try:
        await Guard(allowed, resolver({"inner.test": ["10.0.0.1"], "local.test": ["127.0.0.1"]})).check(url)
    except PomboError as error:
        return error.code
    return None


@pytest.mark.parametrize(
    ("code", "urls"),
    [
        (
            "invalid_url",
            ["", "hooks.test", "https://", "https://a b.test", "https://a.test:x", "https://a.test/\n"],
        ),
        ("invalid_url", ["https://a.test:99999", "https://a..test", "https://a.test/" + "x" * 2048]),
        ("url_not_https", ["http://user:pass@inner.test:81", "ftp://hooks.test"]),
        ("url_has_credentials", ["https://user:pass@inner.test:81", "https://user@hooks.test"]),
        ("url_port_not_allowed", ["https://inner.test:8443"]),
        ("url_destination_blocked", ["https://inner.test", "https://local.test:443", "https://10.0.0.1"]),
        (
            "url_destination_blocked",
            ["https://127.0.0.1", "https://2130706433", "https://0x7f.1", "https://0.0.0.0"],
        ),
        (
            "url_destination_blocked",
            ["https://[::1]", "https://[::ffff:127.0.0.1]", "https://[64:ff9b::7f00:1]"],
        ),
        ("url_destination_blocked", ["https://[2002:7f00:1::]", "https://[fd00::1]", "https://100.64.0.1"]),
        (None, ["https://hooks.test/a?b=c", "HTTPS://Hooks.Test:443", "https://ação.test/é"]),
    ],
)
async def test_the_url_rules_in_their_order(code, urls):
    assert {url: await verdict(url) for url in urls} == dict.fromkeys(urls, code)


async def test_a_listed_network_lifts_the_scheme_and_the_port_for_itself_only():
    assert await verdict("http://local.test:81", LOOPBACK) is None
    assert await verdict("http://u:p@local.test:81", LOOPBACK) == "url_has_credentials"
    assert await verdict("http://inner.test:81", LOOPBACK) == "url_not_https"


async def test_the_api_applies_the_rules(tenant):
    body = {"types": ["*"], "delivery": {"mode": "webhook", "url": "http://user:pass@127.0.0.1:1"}}

    assert (
        expect(await tenant.http.post("/subscriptions", json=body), 400)["error"]["code"]
        == "url_has_credentials"
    )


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


async def test_a_processor_trusts_the_systems_authorities_and_ignores_proxies(
    new_deployment, new_receiver, tmp_path
):
    authority, proxy = trustme.CA(), await new_receiver()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    deployment = await new_deployment(
        SSL_CERT_FILE=tmp_path / "ca.pem", HTTPS_PROXY=proxy.url, ALL_PROXY=proxy.url
    )
    await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    for issuer in authority, trustme.CA():
        receiver = await new_receiver(tls=server_tls(issuer, "127.0.0.1"))
        await tenant.subscribe(url=receiver.url, retry={"max_attempts": 1})

    await tenant.publish()

    [letter] = await eventually(tenant.dead)
    assert letter["last_error"] == "webhook_tls_failed"
    await tenant.stats_reach(completed=1, dlq_inflow=1)
    assert proxy.connections == 0
