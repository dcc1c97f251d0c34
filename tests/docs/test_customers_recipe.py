"""The recipe of docs/customers.md, run as it is written."""

import re

from pombo import verify_webhook
from tests.support.manual import examples
from tests.support.stack import clean_env, run


async def test_the_recipe_sends_a_customer_a_test_and_their_own_event(tenant, receiver):
    script = "".join(examples("customers.md", "Send webhooks to your customers")).replace(
        "8000", str(receiver.port)
    )
    ran = await run("sh", "-ec", script, env=clean_env(**tenant.env))
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for shown in ("#token=act_", '{"status":200,"error":null', '{"attempts":[', '{"customers":[],'):
        assert shown in ran.stdout
    await tenant.stats_reach(published=2, completed=1, depth=0)
    secret = re.search(r"whsec_\S+", ran.stdout)[0]
    events = [verify_webhook(each.body, each.headers, secret) for each in receiver.requests]
    assert [(each.type, each.data) for each in events] == [
        ("pombo.test", {"test": True}),
        ("order.paid", {"order": 7}),
    ]
