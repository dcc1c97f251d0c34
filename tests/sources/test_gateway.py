"""What the gateway answers, and what it needs in order to."""

import asyncio
import os
from unittest import mock

import httpx
import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pombo import settings
from pombo.errors import SetupError
from pombo.kafka import connection
from pombo.sources import providers
from pombo_cli.embedded.ports import free_port
from tests.support.senders import (
    PATHS,
    Line,
    asaas,
    compact,
    credentials,
    meta_body,
    meta_change,
    meta_message,
    waha_message,
)
from tests.support.stack import PROVIDER_SECRETS, clean_env, eventually

MIB = 1024 * 1024


@pytest.fixture(scope="module")
async def gateway(pombo):
    async with httpx.AsyncClient(base_url=pombo.gateway_url, trust_env=False, timeout=30) as client:
        yield client


def bodies(identity):
    return {
        "waha": compact(waha_message(identity)),
        "meta": compact(meta_body(meta_change(identity, messages=[meta_message()]))),
        "asaas": compact(asaas(identity)),
    }


def served(**variables):
    with mock.patch.dict(os.environ, clean_env(**variables), clear=True):
        return [provider.name for provider in providers.served(settings.load())]


def test_wahas_published_signature_is_accepted():
    digest = (
        "208f8a55dde9e05519e898b10b89bf0d0b3b0fdf11fdbf09b6b90476301b98d8"
        "097c462b2b17a6ce93b6b47a136cf2e78a33a63f6752c2c1631777076153fa89"
    )
    body = b'{"event":"message","session":"default","engine":"WEBJS"}'

    assert providers.BY_NAME["waha"].check(
        {"WAHA_WEBHOOK_HMAC_KEY": b"my-secret-key"}, {"x-webhook-hmac": digest}, body
    )


@pytest.mark.parametrize("provider", PATHS)
async def test_only_an_authentic_request_is_written(pombo, gateway, provider):
    identity = f"authentic-{provider}"
    body = bodies(identity)[provider]
    [(name, right)] = credentials(provider, body).items()
    wrong = ["", right[:-1], right + "0", "é".encode(), right.encode() + b"\xff"]
    accepted = [right]
    if provider != "asaas":
        wrong.append(credentials(provider, body + b" ")[name])
        accepted.append(right.upper().replace("SHA", "sha"))

    async def statuses(all_headers):
        return {
            (await gateway.post(PATHS[provider], content=body, headers=each)).status_code
            for each in all_headers
        }

    assert await statuses([{}, *({name: value} for value in wrong)]) == {401}
    assert await statuses({name: value} for value in accepted) == {200}
    written = await pombo.read_topic(
        f"provider.{provider}", where=lambda record: record.key == identity.encode()
    )
    assert len(written) == len(accepted)


@pytest.mark.parametrize("provider", PATHS)
async def test_a_signed_body_that_is_no_event_is_400(gateway, provider):
    deep = b'{"a":' * 100_000
    for body in (
        b"",
        b"not json",
        b"\xff\xfe",
        b"[]",
        b"{}",
        b'{"event":7,"entry":7}',
        b'{"object":"page"}',
        deep,
    ):
        response = await gateway.post(PATHS[provider], content=body, headers=credentials(provider, body))

        assert (response.status_code, response.headers["content-type"][:10]) == (400, "text/plain"), body[:30]


async def test_too_much_is_413(gateway):
    async def unmeasured():
        for _ in range(6):
            yield b" " * MIB

    swelling = compact(meta_body(meta_change("a", history="?!"))).replace(b"?!", b"\xff" * 3 * MIB)
    crowded = compact(meta_body(meta_change("a", messages=[{}] * 50_001)))
    for body in (b" " * (5 * MIB + 1), swelling, crowded):
        response = await gateway.post(PATHS["meta"], content=body, headers=credentials("meta", body))
        assert response.status_code == 413
    assert (await gateway.post(PATHS["waha"], content=unmeasured())).status_code == 413


async def test_a_heavy_body_that_is_too_deep_for_the_stage_is_400(gateway):
    body = compact(waha_message("a", body="x" * MIB, _data="?!")).replace(b'"?!"', b"[" * 980 + b"]" * 980)

    response = await gateway.post(PATHS["waha"], content=body, headers=credentials("waha", body))

    assert (response.status_code, response.text) == (400, "the body is nested too deep\n")


async def test_metas_handshake(gateway):
    async def greet(token):
        query = {"hub.mode": "subscribe", "hub.verify_token": token, "hub.challenge": "<b>007</b>"}
        return await gateway.get(PATHS["meta"], params=query)

    answer = await greet(PROVIDER_SECRETS["WABA_VERIFY_TOKEN"])

    assert (answer.status_code, answer.text, answer.headers["content-type"][:10]) == (
        200,
        "<b>007</b>",
        "text/plain",
    )
    assert [(await greet(token)).status_code for token in ("", "wrong", "é")] == [403] * 3
    assert (await gateway.get(PATHS["meta"])).status_code == 403


def test_which_providers_are_served():
    assert served(WAHA_WEBHOOK_HMAC_KEY="k") == ["waha"]
    assert served(WAHA_WEBHOOK_HMAC_KEY="k", WABA_APP_SECRET="k", ASAAS_WEBHOOK_TOKEN="k") == [
        "waha",
        "asaas",
    ]
    assert served(**PROVIDER_SECRETS) == ["waha", "meta", "asaas"]
    assert served(POMBO_PROVIDERS="asaas", ASAAS_WEBHOOK_TOKEN="k") == ["asaas"]
    for named, variables in {
        "WAHA_WEBHOOK_HMAC_KEY": {"ASAAS_WEBHOOK_TOKEN": "k"},
        "WABA_APP_SECRET": {"POMBO_PROVIDERS": "meta", "WABA_VERIFY_TOKEN": "k", "WABA_APP_SECRET": ""},
        "POMBO_PROVIDERS": {"POMBO_PROVIDERS": "waha,telegram", **PROVIDER_SECRETS},
    }.items():
        with pytest.raises(SetupError, match=named):
            served(**variables)


async def test_it_does_not_start_without_a_secret(pombo):
    result = await pombo.command("gateway", "--port", free_port(), WAHA_WEBHOOK_HMAC_KEY="")

    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "WAHA_WEBHOOK_HMAC_KEY" in line


async def test_it_needs_neither_postgres_nor_a_processor_and_answers_503_if_kafka_refuses(new_deployment):
    pombo = await new_deployment()
    await pombo.migrate()
    limits = {"POMBO_DATABASE_URL": None, "POMBO_PROVIDERS": "waha,asaas", "POMBO_METRICS_TOKEN": "scrape"}
    await asyncio.gather(pombo.start("api"), pombo.start("gateway", **limits))
    line = await Line.open(pombo, await pombo.new_tenant())
    sent = bodies(line.identity)

    assert [(await line.post(provider, sent[provider])).status_code for provider in PATHS] == [200, 404, 200]

    await pombo.start("process", "providers", "store", "upkeep")
    events = await line.events("waha", "asaas")
    assert sorted(event["type"] for event in events) == ["billing.payment_received", "message.received"]

    await pombo.role("process").kill()
    async with connection.admin(pombo.settings) as admin:
        refusing = ConfigResource(
            ConfigResourceType.TOPIC, pombo.topic("provider.asaas"), {"max.message.bytes": "1"}
        )
        await admin.alter_configs([refusing])

    async def refusal():
        response = await line.post("asaas", sent["asaas"])
        return response.status_code != 200 and response

    response = await eventually(refusal)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    metrics_url = pombo.gateway_url + "/metrics"
    assert (await line.tenant.http.get(metrics_url)).status_code == 401
    metrics = (await line.tenant.http.get(metrics_url, headers={"authorization": "Bearer scrape"})).text
    assert (
        'pombo_http_request_duration_seconds_count{method="POST",route="/webhooks/asaas",status="503"} 1'
        in metrics
    )
