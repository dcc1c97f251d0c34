"""`Idempotency-Key` on creating a subscription."""

import asyncio
import json

from pombo import retention
from pombo.accounts import keys
from tests.support.streams import error_of, new_api, on  # noqa: F401
from tests.support.tenant import expect

PULL = {"types": ["*"], "delivery": {"mode": "pull"}}
OLD_KEY, NEW_KEY = "o" * 32, "n" * 32


def webhook(receiver):
    return {
        "types": ["*"],
        "delivery": {"mode": "webhook", "url": receiver.url, "batch": {}, "retry": {"max_attempts": 1}},
    }


def create(caller, body, key="k", **headers):
    return caller.http.post(
        "/subscriptions", content=json.dumps(body), headers={"idempotency-key": key, **headers}
    )


async def count(tenant):
    return len(expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"])


async def test_repeats_at_once_make_one_subscription_and_get_one_answer(tenant, receiver):
    body = webhook(receiver)
    answers = await asyncio.gather(*(create(tenant, body) for _ in range(8)))
    first = expect(answers[0], 201)
    assert first["signing_secret"] and first["warnings"] and await count(tenant) == 1
    expect(await tenant.http.post(tenant.path(first) + "/pause"), 200)
    answers.append(await create(tenant, dict(reversed(body.items()))))
    assert {(each.status_code, each.content) for each in answers} == {(201, answers[0].content)}
    assert error_of(await create(tenant, PULL)) == (409, "idempotency_key_reused")
    assert await count(tenant) == 1


async def test_a_key_belongs_to_its_credential_and_a_refusal_does_not_use_it(tenant, db, new_customer):
    assert error_of(await create(tenant, {"types": []})) == (400, "invalid_subscription")
    other_key = (await keys.create(db, {"workspace": tenant.workspace})).key
    customers = [await new_customer(tenant, name) for name in ("acme", "acme", "other")]
    answers = [await create(caller, PULL) for caller in (tenant, *customers)]
    answers += [await create(tenant, PULL, key) for key in ("k2", "", "")]
    answers.append(await create(tenant, PULL | {"name": "b"}, authorization=f"Bearer {other_key}"))
    assert len({expect(each, 201)["subscription_id"] for each in answers}) == 8


async def test_the_answer_is_encrypted_follows_the_master_key_and_goes_after_a_day(new_deployment, receiver):
    deployment = await new_deployment(POMBO_MASTER_KEY=OLD_KEY, POMBO_MAX_SUBSCRIPTIONS=2)
    await deployment.migrate()
    _, renewed, keyless = await asyncio.gather(
        *(deployment.start("api", POMBO_MASTER_KEY=key) for key in (OLD_KEY, NEW_KEY, None))
    )
    tenant, db, body = await deployment.new_tenant(), await deployment.db(), webhook(receiver)
    first = expect(await create(tenant, body), 201)
    assert first["signing_secret"].encode() not in await db.value(
        "SELECT answer FROM pombo.subscription_answers"
    )

    tenant.http.base_url = on(keyless, tenant.url)
    inbox = expect(await create(tenant, PULL, "pull"), 201)
    assert expect(await create(tenant, PULL, "pull"), 201) == inbox

    tenant.http.base_url = on(renewed, tenant.url)
    assert error_of(await create(tenant, body)) == (503, "signing_unavailable")
    resealed = await deployment.command("key", "reseal", POMBO_MASTER_KEY=f"{NEW_KEY},{OLD_KEY}")
    assert resealed.returncode == 0, resealed.stderr
    assert expect(await create(tenant, body), 201) == first  # though the workspace is full

    await db.fetch("UPDATE pombo.subscription_answers SET created_at = created_at - interval '1 day'")
    assert error_of(await create(tenant, body)) == (409, "too_many_subscriptions")
    expect(await tenant.http.delete(tenant.path(first)), 204)
    again = expect(await create(tenant, PULL), 201)
    await retention.run_once(db, deployment.settings)
    assert await db.value("SELECT count(*) FROM pombo.subscription_answers") == 1
    assert expect(await create(tenant, PULL), 201) == again
