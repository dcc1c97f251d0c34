"""Where a delivery may go: the URL rules, and the guard on every address that is connected to."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import aiohappyeyeballs
import httpx

from pombo.errors import PomboError
from pombo.settings import Settings

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[Address]]]

MAX_URL_CHARACTERS = 2048
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305's delay between connection attempts
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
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
    """The host has an address that deliveries may not reach."""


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

    async def _resolve(self, host: str) -> list[Address]:
        literal = _literal(host)
        return await self._resolver(host) if literal is None else [literal]

    async def _resolve_briefly(self, host: str) -> list[Address]:
        with suppress(OSError):
            async with asyncio.timeout(2):
                return await self._resolve(host)
        return []

    async def _permitted(self, host: str, *, or_public: bool) -> list[Address]:
        found = await self._resolve(host)
        if permitted := [each for each in found if self._is_listed(each) or (or_public and _is_public(each))]:
            return permitted
        raise BlockedError

    async def addresses(self, url: httpx.URL) -> list[Address]:
        """What the host resolves to now and may be reached. Raises `BlockedError` or `OSError`."""
        return await self._permitted(
            url.raw_host.decode(), or_public=url.scheme == "https" and url.port is None
        )

    async def dial(self, host: str, port: int) -> socket.socket:
        """Connect to a broker, which may have any port. Raises `BlockedError` or `OSError`."""
        if not (_HOST.fullmatch(host) and 0 < port < 65536):  # a cluster can advertise anything
            raise BlockedError
        return (await connect(await self._permitted(host, or_public=True), port))[1]

    async def check_host(self, host: str, field: str) -> bool:
        """For a broker. Returns whether the operator has listed its network. A name that does not resolve yet passes."""
        found = await self._resolve_briefly(host)
        listed = any(map(self._is_listed, found))
        if not listed and not all(map(_is_public, found)):
            raise PomboError("url_destination_blocked", f"{field} must lead to a public address")
        return listed

    async def check(self, text: str, field: str = "url") -> None:
        """Apply the rules for an HTTP URL, in their order. A name that does not resolve yet passes."""
        url = parse_url(text, field)
        found = await self._resolve_briefly(url.raw_host.decode())
        listed = any(map(self._is_listed, found))
        if url.scheme != "https" and not (listed and url.scheme == "http"):
            raise PomboError("url_not_https", f"{field} must start with https://")
        if url.userinfo:
            elsewhere = "in headers" if field == "url" else "in their own fields"
            raise PomboError(
                "url_has_credentials", f"take the credentials out of {field}; send them {elsewhere}"
            )
        if url.port is not None and not listed:
            raise PomboError("url_port_not_allowed", f"{field} must use port 443")
        if not listed and not all(map(_is_public, found)):
            raise PomboError("url_destination_blocked", f"{field} must lead to a public address")


class Guards:
    """A workspace's own subscriptions and its customers' may each reach other networks."""

    def __init__(self, settings: Settings) -> None:
        self._own, self._customers = Guard(settings.webhook_allow), Guard(settings.customer_webhook_allow)

    def of(self, customer: str | None) -> Guard:
        return self._own if customer is None else self._customers


async def connect(addresses: list[Address], port: int) -> tuple[Address, socket.socket]:
    """The first of these addresses to accept, and its socket. Raises `OSError`."""
    targets: dict[socket.socket, Address] = {}

    def new_socket(info: aiohappyeyeballs.AddrInfoType) -> socket.socket:
        targets[created := socket.socket(*info[:3])] = ip_address(info[4][0])
        return created

    connected = await aiohappyeyeballs.start_connection(
        [
            (_FAMILIES[each.version], socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(each), port))
            for each in addresses
        ],
        happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
        socket_factory=new_socket,
    )
    return targets[connected], connected


def parse_url(text: str, field: str = "url") -> httpx.URL:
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
        f"{field} must be an absolute URL of at most {MAX_URL_CHARACTERS} characters, without spaces",
    )
