"""Where a server is, and which proxy the environment names for it."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from typing_extensions import Self

_PORTS = {"http": 80, "https": 443}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str
    port: int
    path: str  # which every target is below
    credentials: str | None = field(repr=False)  # for a proxy

    @classmethod
    def parse(cls, url: str, setting: str) -> Self:
        """Raises `ValueError`, which names the setting."""
        try:
            parts = urlsplit(url)
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError as error:
            raise ValueError(f"{setting} is not a URL: {error}") from None
        if parts.scheme not in _PORTS or not host:
            raise ValueError(f"{setting} must start with http:// or https://")
        if not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError(f"{setting} is not a URL: {host!r} is no host")
        path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        credentials = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else None
        return cls(parts.scheme, host, _PORTS[parts.scheme] if port is None else port, path, credentials)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def netloc(self) -> str:
        return self.authority.removesuffix(f":{_PORTS[self.scheme]}")

    def proxy(self) -> "Origin | None":
        """By `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`."""
        if self.host in _LOOPBACK:
            return None
        import urllib.request  # slow to load

        proxies = urllib.request.getproxies()
        kind = self.scheme if self.scheme in proxies else "all"
        if not (url := proxies.get(kind)) or urllib.request.proxy_bypass(f"{self.host}:{self.port}"):
            return None
        return self.parse(url if "://" in url else f"http://{url}", f"{kind.upper()}_PROXY")

    def proxy_headers(self) -> dict[str, str]:
        """What this, as a proxy, is sent."""
        if self.credentials is None:
            return {}
        return {"proxy-authorization": "Basic " + base64.b64encode(self.credentials.encode()).decode()}
