"""Where a webhook may go: the URL rules, and the guard on every address that is connected to."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx

from pombo.errors import PomboError

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[Address]]]

MAX_URL_CHARACTERS = 2048
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# From IANA's special-purpose registries. `is_global` is not used, because its answer depends on Python's version.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # this network
        "10.0.0.0/8",  # private
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",  # loopback
        "169.254.0.0/16",  # link-local, where most clouds keep their metadata service
        "172.16.0.0/12",  # private
        "192.0.0.0/24",  # IETF protocols
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 and 6a44 relays
        "192.168.0.0/16",  # private
        "198.18.0.0/15",  # benchmarks
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # IETF protocols, Teredo among them
        "2001:db8::/32",  # documentation
        "3fff::/20",  # documentation
        # These look public, but lead to a cloud's own services from inside it.
        "168.63.129.16/32",  # Azure
        "161.26.0.0/16",  # IBM Cloud
        "166.9.0.0/16",  # IBM Cloud
    )
]
_HOST = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?|[0-9a-f.]*:[0-9a-f:.]+", re.IGNORECASE)

# Its own threads, so that names whose servers hang cannot delay the lookup of Kafka or Postgres.
_lookups = ThreadPoolExecutor(64, "resolver")


class BlockedError(Exception):
    """The host has an address that webhooks may not reach."""


async def resolve(host: str) -> list[Address]:
    """Raises `OSError`."""
    loop = asyncio.get_running_loop()
    found = await loop.run_in_executor(_lookups, socket.getaddrinfo, host, None, 0, socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _literal(host: str) -> Address | None:
    """The address that a host spells, also in the old forms such as `2130706433` and `0x7f.1`."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):
        return IPv4Address(socket.inet_aton(host))
    return None


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if carried := IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour:
            return _is_public(carried)
        if address not in _GLOBAL_UNICAST:
            return False
    return not any(address in network for network in _NOT_PUBLIC)


class Guard:
    def __init__(self, allowed: Sequence[IPv4Network | IPv6Network], resolver: Resolver = resolve) -> None:
        self._allowed = allowed
        self._resolver = resolver

    def _is_listed(self, address: Address) -> bool:
        return any(address in network for network in self._allowed)

    async def _resolve(self, url: httpx.URL) -> list[Address]:
        host = url.raw_host.decode()
        literal = _literal(host)
        return await self._resolver(host) if literal is None else [literal]

    async def addresses(self, url: httpx.URL) -> list[Address]:
        """What the host resolves to now and may be reached. Raises `BlockedError` or `OSError`."""
        standard = url.scheme == "https" and url.port is None
        found = await self._resolve(url)
        if permitted := [each for each in found if self._is_listed(each) or (standard and _is_public(each))]:
            return permitted
        raise BlockedError

    async def check(self, text: str) -> None:
        """Apply the URL rules, in their order. A name that does not resolve yet passes."""
        url = parse_url(text)
        found: list[Address] = []
        with suppress(OSError):
            async with asyncio.timeout(2):
                found = await self._resolve(url)
        listed = any(map(self._is_listed, found))
        if url.scheme != "https" and not (listed and url.scheme == "http"):
            raise PomboError("url_not_https", "url must start with https://")
        if url.userinfo:
            raise PomboError("url_has_credentials", "take the credentials out of url; send them in headers")
        if url.port is not None and not listed:
            raise PomboError("url_port_not_allowed", "url must use port 443")
        if not listed and not all(map(_is_public, found)):
            raise PomboError("url_destination_blocked", "url must lead to a public address")


def parse_url(text: str) -> httpx.URL:
    """Raises `invalid_url`."""
    if len(text) <= MAX_URL_CHARACTERS and text.isprintable() and " " not in text:
        with suppress(httpx.InvalidURL, ValueError):
            url = httpx.URL(str(httpx.URL(text)))  # only the second pass drops the default port of HTTPS://
            if (
                url.scheme
                and _HOST.fullmatch(url.raw_host.decode())
                and (url.port is None or 0 < url.port < 65536)
            ):
                return url
    raise PomboError(
        "invalid_url",
        f"url must be an absolute URL of at most {MAX_URL_CHARACTERS} characters, without spaces",
    )
