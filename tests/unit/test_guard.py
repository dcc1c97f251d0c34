"""The URL rules and the address guard. Nothing here connects to anything."""

from ipaddress import IPv6Address, ip_address, ip_network

import pytest

from pombo.destinations.guard import BlockedError, Guard, parse_url
from pombo.errors import PomboError
from tests.support.webhooks import LOOPBACK, resolver

# What IANA's special-purpose registries do not call globally reachable, and multicast.
SPECIAL = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
    192.88.99.0/24 192.88.99.2 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4
    240.0.0.0/4 :: ::1 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001::/32 2001:2::/48
    2001:10::/28 2001:db8::/32 3fff::/20 5f00::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8
"""
# Metadata and other services that a cloud offers only to its own machines.
PLATFORM = """
    169.254.169.254 169.254.170.2 169.254.0.23 fd00:ec2::254 fd20:ce::254 100.100.100.200 192.0.0.192
    168.63.129.16 161.26.0.0/16 166.9.0.0/16
"""
# Each lies just outside one of the above.
PUBLIC = """
    1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 161.27.0.0 166.10.0.0
    168.63.129.15 168.63.129.17 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.0.3.0
    192.88.98.255 192.88.100.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 198.51.101.0 203.0.114.0
    223.255.255.255 2001:200:: 2001:db7:ffff:: 2001:db9:: 2003:: 3fff:1000::
"""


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


def spellings(network):
    """A network's two ends and, for IPv4, the NAT64 and 6to4 addresses that lead to them."""
    for address in ip_network(network)[0], ip_network(network)[-1]:
        yield address
        if address.version == 4:
            yield ip_address("64:ff9b::") + int(address)
            yield IPv6Address(b"\x20\x02" + address.packed + bytes(10))


async def may_reach(address):
    guard, url = Guard((), resolver({"hooks.test": [str(address)]})), parse_url("https://hooks.test")
    try:
        return await guard.addresses(url) == [address]
    except BlockedError:
        return False


@pytest.mark.parametrize(
    ("networks", "code"),
    [(SPECIAL, "url_destination_blocked"), (PLATFORM, "url_destination_blocked"), (PUBLIC, None)],
    ids=["special", "platform", "public"],
)
async def test_only_public_addresses_pass(networks, code):
    for address in (each for network in networks.split() for each in spellings(network)):
        host = f"[{address}]" if address.version == 6 else address
        assert await verdict(f"https://{host}") == code, address
        assert await may_reach(address) == (code is None), address
