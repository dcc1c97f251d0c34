"""Reads a database URL once, for asyncpg and for libpq, so that both reach the same server in the same way."""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

from pombo.errors import SetupError

_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<login>[^/?]*)@)?(?P<hosts>[^/?#]*)(?:/(?P<dbname>[^?#]*))?(?:\?(?P<query>[^#]*))?"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:[\]]*))(?::(?P<port>.*))?")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_LONGEST_TIMEOUT_SECONDS = 60
_ENCODE = "percent-encode any /, ? or @ in the user and the password, as %2F, %3F and %40"
_VERIFY = "use sslmode=verify-full with sslrootcert=system, or with your host's CA file"

# libpq's parameters, by what asyncpg can do with them. Any other name is a setting of the server.
_SHARED = {
    *("user", "password", "passfile", "dbname", "service", "target_session_attrs", "krbsrvname", "gsslib"),
    *("sslmode", "sslrootcert", "sslcrl", "sslcert", "sslkey", "sslpassword", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
}
# Each with the values that ask for no more than asyncpg does, and with what to do about another.
_LIBPQ_ONLY: dict[str, tuple[tuple[str, ...], str]] = {
    "channel_binding": (("prefer", "disable"), f"to know that the server is genuine, {_VERIFY}"),
    "require_auth": ((), f"to keep the password from a false server, {_VERIFY}"),
    "gssencmode": (("prefer", "disable"), f"it uses TLS, so {_VERIFY}"),
    "requirepeer": ((), "protect the socket by the permissions of its folder"),
    "sslcrldir": ((), "join the lists into one file, and name it as sslcrl"),
    "sslcertmode": (("allow",), "give sslcert and sslkey to send a certificate, or have none to send none"),
    "sslsni": (("1",), "to send no name, give the host as an address"),
    "sslcompression": (("0",), "remove it"),
    "sslkeylogfile": ((), "set the variable SSLKEYLOGFILE"),
    "gssdelegation": (("0",), "remove it"),
    "min_protocol_version": (("3.0",), "remove it"),
    **dict.fromkeys(
        (
            "scram_client_key",
            "scram_server_key",
            "oauth_issuer",
            "oauth_client_id",
            "oauth_client_secret",
            "oauth_scope",
        ),
        ((), "sign in with a password or a certificate"),
    ),
}
_NEEDLESS = {
    # Pombo's deadlines find a dead connection sooner, and only one host takes writes.
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("load_balance_hosts", "fallback_application_name", "max_protocol_version", "client_encoding"),
    # Hosts add these for Prisma and Node.js.
    *("schema", "connection_limit", "pool_timeout", "pgbouncer", "supa", "uselibpqcompat"),
}
# Both drivers fill gaps from PG* variables. These are the ones that they would treat differently.
_VARIABLES = {
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "channel_binding": "PGCHANNELBINDING",
    "require_auth": "PGREQUIREAUTH",
    "gssencmode": "PGGSSENCMODE",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}


class Host(NamedTuple):
    name: str  # or a socket's folder; empty for the drivers' default
    port: int | None


@dataclass(frozen=True, repr=False)  # it holds the password
class DatabaseUrl:
    hosts: list[Host]
    timeout_seconds: int | None  # for connecting to one host
    parameters: dict[str, str]  # libpq's
    server_settings: dict[str, str]
    warnings: list[str]

    def for_asyncpg(self, host: Host) -> dict[str, Any]:
        """Arguments of `connect`. One host at a time, as asyncpg would wait for a silent one to the end."""
        shared = {name: value for name, value in self.parameters.items() if name in _SHARED}
        return {
            "dsn": f"postgresql://?{urlencode(shared | self.server_settings)}",
            "host": host.name or None,
            "port": host.port,
        }

    def for_libpq(self, host: Host) -> dict[str, Any]:
        settings = dict(self.server_settings)
        options = [settings.pop("options", "")]
        options += [
            "-c " + re.sub(r"[\\\s]", r"\\\g<0>", f"{name}={value}") for name, value in settings.items()
        ]
        given = {"host": host.name, "port": host.port, "options": " ".join(options).strip()}
        # Set, so that variables which asyncpg does not read cannot lead libpq elsewhere.
        fixed = {"hostaddr": "", "client_encoding": "UTF8"}
        return self.parameters | fixed | {name: value for name, value in given.items() if value}


def _bad(cause: str) -> SetupError:
    """`cause` must not quote the URL: in one that is malformed, any part may be a piece of the password."""
    return SetupError(cause)


def _split(url: str) -> dict[str, str]:
    """All of a URL as libpq's parameters. Its other parts win over its query."""
    if not (parts := _URL.match(url.strip())):
        raise _bad("it must start with postgresql://")
    login, dbname = parts["login"] or "", parts["dbname"] or ""
    try:
        given = dict(parse_qsl((parts["query"] or "").strip("&"), strict_parsing=True))
    except ValueError:
        raise _bad(f"each parameter after ? must be name=value; {_ENCODE}") from None
    hosts = [host for each in parts["hosts"].split(",") if (host := _HOST.fullmatch(each))]
    if len(hosts) <= parts["hosts"].count(","):
        raise _bad("a host is malformed; an IPv6 address goes in brackets")
    if ("@" in dbname and (not login or "/" in dbname)) or "@" in "".join(given):
        raise _bad(_ENCODE)
    user, _, password = login.partition(":")
    named = {
        "user": user,
        "password": password,
        "dbname": dbname,
        "host": ",".join(host["ipv6"] or host["name"] for host in hosts),
        "port": ",".join(host["port"] or "" for host in hosts),
    }
    if not named["port"].strip(","):
        del named["port"]
    if "database" in given:
        given.setdefault("dbname", given.pop("database"))
    return given | {name: unquote(value) for name, value in named.items() if value}


def _take_hosts(given: dict[str, str], warnings: list[str]) -> list[Host]:
    names, addresses = given.pop("host", ""), given.pop("hostaddr", "")
    if names and addresses and given.get("sslmode") == "verify-full":
        warnings.append("hostaddr is not used, as the certificate is checked by name; put that name in DNS")
        addresses = ""
    hosts, ports = (addresses or names).split(","), given.pop("port", "").split(",")
    if not all(re.fullmatch(r"[0-9]{0,5}", port) and 0 < int(port or 1) < 2**16 for port in ports):
        raise _bad(f"a port must be a number from 1 to 65535; {_ENCODE}")
    if len(ports) not in (1, len(hosts)):
        raise _bad("give one port, or one for each host")
    ports *= len(hosts) // len(ports)
    # asyncpg also takes `?host=name:port`.
    return [
        Host(both[1], int(both[2]))
        if (both := re.fullmatch(r"([^:/]+):([0-9]{1,5})", name))
        else Host(name.strip("[]"), int(port) if port else None)
        for name, port in zip(hosts, ports, strict=True)
    ]


def _system_certificates() -> str:
    """As a file, since the OpenSSL inside psycopg's wheel looks elsewhere than the system's does."""
    paths = ssl.get_default_verify_paths()
    for file in (paths.cafile, paths.capath and f"{paths.capath}/ca-certificates.crt"):
        if file and Path(file).is_file():
            return file
    raise _bad("sslrootcert=system finds no file of certificates here; name one, or set SSL_CERT_FILE")


def _settle_tls(given: dict[str, str], warnings: list[str]) -> None:
    if alias := given.pop("ssl", None):
        given.setdefault("sslmode", {"true": "require", "false": "disable"}.get(alias, alias))
    if "service" not in given:  # whose file comes before the variables
        for name, variable in _VARIABLES.items():
            if value := os.environ.get(variable):
                given.setdefault(name, value)
    mode = given.get("sslmode", "").replace("_", "-").replace("no-verify", "require")
    if mode and mode not in _SSL_MODES:
        raise _bad(f"sslmode must be one of {', '.join(_SSL_MODES)}")
    if given.get("sslrootcert") == "system":
        if mode not in ("", "verify-full"):
            raise _bad("sslrootcert=system needs sslmode=verify-full, as anyone can get a public certificate")
        mode, given["sslrootcert"] = "verify-full", _system_certificates()
    demand = next((name for name in ("channel_binding", "gssencmode") if given.get(name) == "require"), None)
    if demand and mode == "disable":
        raise _bad(f"with {demand}=require Pombo needs TLS, so sslmode cannot be disable")
    if mode not in _SSL_MODES[3:] and (mode or "service" not in given):
        if demand:
            mode = "require"
        elif mode != "disable" and given.keys() & {"sslrootcert", "sslcrl"}:
            warnings.append("the server's certificate is not checked; add sslmode=verify-full")
    if mode:
        given["sslmode"] = mode


def _choose_writable(given: dict[str, str], hosts: list[Host], warnings: list[str]) -> None:
    wanted = given.get("target_session_attrs", "any")
    if wanted == "prefer-standby":
        warnings.append("Pombo writes, so it never prefers a standby; remove target_session_attrs")
    elif wanted not in ("any", "primary", "read-write"):
        raise _bad("Pombo writes, so target_session_attrs must be read-write, primary or any")
    if len(hosts) > 1 or wanted == "prefer-standby":
        given["target_session_attrs"] = "read-write"


def _take_timeout(given: dict[str, str]) -> int | None:
    if (text := given.pop("connect_timeout", None)) is None:
        return None
    if not re.fullmatch(r"-?[0-9]{1,9}", text):
        raise _bad("connect_timeout must be a whole number of seconds")
    return (
        int(text) if int(text) > 0 else _LONGEST_TIMEOUT_SECONDS
    )  # a silent host must not be waited for for ever


def _parse(url: str) -> DatabaseUrl:
    given, warnings = _split(url), list[str]()
    if given.pop("replication", "0") not in ("0", "false", "off", "no"):
        raise _bad("Pombo cannot use a replication connection; remove that parameter")
    _settle_tls(given, warnings)
    hosts, timeout_seconds = _take_hosts(given, warnings), _take_timeout(given)
    _choose_writable(given, hosts, warnings)
    for name, (harmless, advice) in _LIBPQ_ONLY.items():
        if name in given and given[name] not in harmless:
            warnings.append(f"Pombo's driver cannot honour {name}, and connects without it; {advice}")
    parameters = {name: given.pop(name) for name in (*_SHARED, *_LIBPQ_ONLY) if name in given}
    server_settings = {name: value for name, value in given.items() if name not in _NEEDLESS}
    return DatabaseUrl(hosts, timeout_seconds, parameters, server_settings, warnings)


def parse(url: str, variable: str = "POMBO_DATABASE_URL") -> DatabaseUrl:
    """Raises `SetupError`, which names the variable."""
    try:
        return _parse(url)
    except SetupError as error:
        raise SetupError(f"{variable}: {error}") from None
