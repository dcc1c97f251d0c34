"""docs/sources.md: its recipe, and its example of a verifier."""

import json

from pombo.sources.verifier import Verifier
from tests.support.manual import examples, quoted, table
from tests.support.stack import clean_env, run
from tests.support.tenant import expect


async def test_the_recipe_receives_from_both_senders(pombo, tenant):
    script = "".join(examples("sources.md", "Receive Stripe and GitHub webhooks"))
    # The shared API is not told where its gateway is.
    script = script.replace("jq -r .url", f"jq -r .url | sed s,http://127.0.0.1:3002,{pombo.gateway_url},")
    ran = await run("sh", "-ec", script, env=clean_env(**tenant.env))
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for shown in ('"type":"stripe.invoice.paid"', '"type":"github.pull_request.opened"', '"accepted": 1'):
        assert shown in ran.stdout


async def test_the_verifier_is_as_documented(tenant):
    [paddle] = examples("sources.md", "Any other sender")
    expect(await tenant.http.post("/sources", json=json.loads(paddle)), 201)
    rows = table("sources.md", "Any other sender")
    assert tuple(quoted(row[0])[0] for row in rows) == Verifier.__struct_fields__
