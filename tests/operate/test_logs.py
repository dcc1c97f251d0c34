"""Logs are one line a record, carry the request id, and hold no secret, ticket or payload."""

import json
import sys

import httpx

from tests.support.stack import clean_env, run
from tests.support.tenant import expect

PAYLOAD = "what-the-customer-wrote"

CRASH = """
import asyncio, gc, logging, sys
from pombo import settings
from pombo.runtime import logs

async def fail():
    try:
        int(sys.argv[1])
    except ValueError as error:
        raise LookupError(sys.argv[1]) from error

async def forget_a_task():
    await asyncio.wait([asyncio.create_task(fail())])
    gc.collect()

logs.configure(settings.load())
logging.getLogger("pombo").warning("two\\nlines \\x1b[0m")
asyncio.run(forget_a_task())
asyncio.run(fail())
"""


async def test_json_logs_have_the_request_id_and_nothing_private(new_deployment, new_receiver):
    deployment = await new_deployment(POMBO_LOG_FORMAT="json", POMBO_LOG_LEVEL="debug")
    await deployment.start_all("api", "process")
    tenant, receiver = await deployment.new_tenant(), await new_receiver(answer=500)
    delivery = {"url": f"{receiver.url}?token=in-the-url", "headers": {"x-token": "in-a-header"}}
    subscription = await tenant.subscribe(**delivery, retry={"max_attempts": 1})
    ticket = expect(await tenant.http.post("/tickets", json={}), 201)["ticket"]
    stream_url = httpx.URL(f"{deployment.url}/accounts/{tenant.workspace}/events", params={"ticket": ticket})
    async with tenant.http.stream("GET", stream_url) as stream:
        assert stream.status_code == 200
        await tenant.publish(data=PAYLOAD)
        await tenant.stats_reach(dlq_inflow=1)

    # A failure that nothing expects, and whose message from Postgres quotes the row.
    await (await deployment.db()).fetch("ALTER TABLE pombo.subscriptions ADD CHECK (false) NOT VALID")
    refused = await tenant.http.patch(tenant.path(subscription), json={"name": PAYLOAD})
    request_id = expect(refused, 503)["error"]["request_id"]

    for role in deployment.roles:
        await role.stop()
    text = "".join(role.log.read_text() for role in deployment.roles)
    records = [json.loads(line) for line in text.splitlines()]
    [failure] = [
        each for each in records if each.get("request_id") == request_id and each["level"] == "error"
    ]
    assert "CheckViolationError" in failure["traceback"]
    private = (PAYLOAD, "in-the-url", "in-a-header", ticket, tenant.key, subscription["signing_secret"])
    for value in (*private, deployment.variables["POMBO_MASTER_KEY"], deployment.database_url):
        assert value not in text


async def test_a_crash_is_one_line_that_says_where_but_quotes_no_value():
    crashed = await run(sys.executable, "-c", CRASH, PAYLOAD, env=clean_env())
    warning, forgotten, crash = crashed.stderr.splitlines()
    assert crashed.returncode == 1
    assert warning.endswith(r"warning pombo two\nlines \x1b[0m")
    for line in (forgotten, crash):
        assert all(part in line for part in ("LookupError", "caused by ValueError", "in fail"))
        assert PAYLOAD not in line
