"""An AMQP URL, taken apart."""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from pombo.destinations.guard import parse_url
from pombo.errors import PomboError

_PORTS = {"amqp": 5672, "amqps": 5671}
_MAX_VIRTUAL_HOST_BYTES = 127  # the protocol's limit
_FORM = (
    "amqps://user:password@host:port/virtual-host, with any / ? # % or space in those parts percent-encoded"
)


@dataclass(frozen=True)
class AmqpUrl:
    listed: str  # without the credentials
    is_encrypted: bool
    host: str
    port: int
    virtual_host: str
    user: str = field(repr=False)
    password: str = field(repr=False)


def parse(text: str) -> AmqpUrl:
    """Raises `invalid_url`, whose message quotes nothing: any part of a mistyped URL may be the password."""
    try:
        url, parts = parse_url(text), urlsplit(text)
        user, password, virtual_host = (
            unquote(each or "", errors="strict") for each in (parts.username, parts.password, parts.path[1:])
        )
        port = _PORTS[url.scheme]
    except (PomboError, ValueError, KeyError):
        raise PomboError("invalid_url", f"url must be {_FORM}") from None
    if "?" in text or "#" in text:
        raise PomboError("invalid_url", f"url takes no query or fragment: it must be {_FORM}")
    if not (user + password + virtual_host).isprintable():
        raise PomboError("invalid_url", "url must hold no control characters, even percent-encoded")
    if len(virtual_host.encode()) > _MAX_VIRTUAL_HOST_BYTES:
        raise PomboError("invalid_url", f"a virtual host has at most {_MAX_VIRTUAL_HOST_BYTES} bytes")
    return AmqpUrl(
        listed=f"{url.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}",
        is_encrypted=url.scheme == "amqps",
        host=url.raw_host.decode(),
        port=url.port or port,
        virtual_host=virtual_host or "/",
        user=user,
        password=password,
    )


def with_credentials(listed: str, user: str, password: str) -> str:
    return listed.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
