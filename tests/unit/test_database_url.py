"""Database URLs in the forms that hosts hand out."""

import os
import re
import ssl
from urllib.parse import parse_qsl, urlsplit

import pytest
from psycopg import pq
from psycopg.conninfo import make_conninfo

from pombo.errors import SetupError
from pombo.postgres.url import parse

BASE = "postgresql://app:hunter2@db.example.com/shop"


@pytest.fixture(autouse=True)
def system_certificates(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    (file := tmp_path / "system.pem").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    return str(file)


def arguments(url):
    """What asyncpg and libpq get for the first host."""
    parsed = parse(url)
    for_asyncpg, for_libpq = parsed.for_asyncpg(parsed.hosts[0]), parsed.for_libpq(parsed.hosts[0])
    make_conninfo(**for_libpq)  # raises for a name that libpq does not know
    return dict(parse_qsl(urlsplit(for_asyncpg.pop("dsn")).query), **for_asyncpg), for_libpq


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            "postgres://u1:p1@a.example.com:5432/d1\r\n",
            {"user": "u1", "password": "p1", "port": 5432, "dbname": "d1"},
        ),
        ("postgresql://app@server:p%40%2Fs%25@a.example.com/d", {"user": "app@server", "password": "p@/s%"}),
        ("postgresql://app:[a#b]+ç:@@a.example.com/d", {"password": "[a#b]+ç:@", "host": "a.example.com"}),
        ("postgresql://a.example.com?user=sa@shop.iam&database=d", {"user": "sa@shop.iam", "dbname": "d"}),
        ("postgresql://u:p@/d?host=/cloudsql/shop:region:main", {"host": "/cloudsql/shop:region:main"}),
        ("postgresql://u@%2Frun%2Fpostgresql/d", {"host": "/run/postgresql"}),
        ("postgresql://u@[2001:db8::1]:6432/d", {"host": "2001:db8::1", "port": 6432}),
        ("postgresql://u@/d?host=a.example.com:6432", {"host": "a.example.com", "port": 6432}),
        (f"{BASE}?sslmode=verify-ca&sslrootcert=ca.pem&hostaddr=192.0.2.7", {"host": "192.0.2.7"}),
        (
            f"{BASE}?options=endpoint%3Dep-1&sslmode=require",
            {"options": "endpoint=ep-1", "sslmode": "require"},
        ),
        (f"{BASE}?ssl=true", {"sslmode": "require"}),
        (f"{BASE}?sslmode=no-verify", {"sslmode": "require"}),
        (f"{BASE}?sslmode=require&sslcert=c.pem&sslkey=k.pem", {"sslcert": "c.pem", "sslkey": "k.pem"}),
    ],
)
def test_both_drivers_get_the_same(url, expected):
    for given in arguments(url):
        assert {name: given.get(name) for name in expected} == expected
    assert parse(url).warnings == []


def test_parameters_of_other_clients_reach_neither_driver():
    extra = "schema=public&connection_limit=1&keepalives=1&client_encoding=LATIN1&connect_timeout=9"
    assert arguments(f"{BASE}?{extra}") == arguments(BASE)


def test_any_other_name_is_a_setting_of_the_server():
    for_asyncpg, for_libpq = arguments(f"{BASE}?options=-c%20a.b%3D1&search_path=x,%20y")
    assert (for_asyncpg["options"], for_asyncpg["search_path"]) == ("-c a.b=1", "x, y")
    assert for_libpq["options"] == r"-c a.b=1 -c search_path=x,\ y"


def test_no_parameter_of_libpq_is_taken_for_a_setting_of_the_server():
    values = {"sslmode": "require", "target_session_attrs": "any", "replication": "false"}
    names = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    query = "&".join(f"{name}={values.get(name, 1)}" for name in names)
    assert parse(f"{BASE}?{query}").server_settings.keys() == {"options", "application_name"}


def test_of_several_hosts_only_a_writable_one_will_do():
    url = "postgresql://u@a:1,b,[::1]:3/d?target_session_attrs=any"
    assert parse(url).hosts == [("a", 1), ("b", None), ("::1", 3)]
    assert parse("postgresql:///d?host=a,b&port=7").hosts == [("a", 7), ("b", 7)]
    assert [given["target_session_attrs"] for given in arguments(url)] == ["read-write"] * 2


@pytest.mark.parametrize(
    ("query", "seconds"), [("", None), ("connect_timeout=15", 15), ("connect_timeout=0", 60)]
)
def test_connect_timeout(query, seconds):
    assert parse(f"{BASE}?{query}").timeout_seconds == seconds


def test_the_systems_certificates_imply_full_verification(system_certificates, monkeypatch):
    for given in arguments(f"{BASE}?sslrootcert=system"):
        assert (given["sslmode"], given["sslrootcert"]) == ("verify-full", system_certificates)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: ssl.DefaultVerifyPaths(*[None] * 6))
    with pytest.raises(SetupError, match="SSL_CERT_FILE"):
        parse(f"{BASE}?sslrootcert=system")


@pytest.mark.parametrize("demand", ["channel_binding", "gssencmode"])
def test_a_demand_that_asyncpg_cannot_meet_never_leaves_the_connection_plain(demand, monkeypatch):
    for_asyncpg, for_libpq = arguments(f"{BASE}?{demand}=require")
    assert (for_asyncpg["sslmode"], demand in for_asyncpg, for_libpq[demand]) == ("require", False, "require")
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    assert arguments(f"{BASE}?{demand}=require")[0]["sslmode"] == "verify-full"


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"{BASE}?sslmode=require&channel_binding=require", "channel_binding.*sslmode=verify-full"),
        (f"{BASE}?require_auth=scram-sha-256", "require_auth.*sslmode=verify-full"),
        (f"{BASE}?sslcrldir=/etc/crl", "sslcrldir.*sslcrl"),
        (f"{BASE}?sslrootcert=ca.pem", "not checked; add sslmode=verify-full"),
        (f"{BASE}?sslmode=verify-full&hostaddr=192.0.2.7", "hostaddr is not used"),
        (f"{BASE}?target_session_attrs=prefer-standby", "never prefers a standby"),
    ],
)
def test_what_cannot_be_honoured_is_warned_of(url, words):
    [warning] = parse(url).warnings
    assert re.search(words, warning)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://app:hunter2/x@db/shop", "percent-encode"),
        ("postgresql://app:12/hunter2@db/shop", "percent-encode"),
        ("postgresql://app:x@hunter2/y@db/shop", "percent-encode"),
        ("postgresql://app:hunter2?x@db/shop", "percent-encode"),
        ("postgresql://app:12?hunter2@db/shop?sslmode=require", "percent-encode"),
        ("postgresql://app:hunter2", "port must be"),
        ("postgresql://app:hunter2@db:70000/shop", "port must be"),
        ("postgresql://app:hunter2@[::1/shop", "brackets"),
        ("postgresql:///shop?host=a,b,c&port=1,2", "one for each host"),
        (f"{BASE}?sslmode", "name=value"),
        (f"{BASE}?sslmode=hunter2", "sslmode must be one of"),
        (f"{BASE}?connect_timeout=5s", "whole number"),
        (f"{BASE}?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        (f"{BASE}?sslmode=disable&channel_binding=require", "cannot be disable"),
        (f"{BASE}?sslmode=disable&gssencmode=require", "cannot be disable"),
        (f"{BASE}?target_session_attrs=standby", "must be read-write"),
        (f"{BASE}?replication=database", "replication"),
        ("mysql://app:hunter2@db/shop", "postgresql://"),
    ],
)
def test_a_bad_url_gets_one_line_without_the_password(url, cause):
    with pytest.raises(SetupError, match=f"^POMBO_DATABASE_URL: .*{cause}") as refusal:
        parse(url)
    assert not re.search("hunter2|\n", str(refusal.value))
