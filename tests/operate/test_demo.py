"""The sample traffic of `pombo up --demo`."""

import re
import sys

from pombo_cli.embedded.child import Child
from tests.support.stack import clean_env, eventually, run
from tests.support.tenant import expect

DEMO = (sys.executable, "-Pm", "pombo_cli.demo")


async def test_the_demo_shows_failures_and_leaves_nothing_behind(tenant, tmp_path, exits):
    async def subscriptions():
        return expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"]

    own = await tenant.subscribe("own.*", name="Analytics")
    left_by_a_crash = await tenant.subscribe(name="Analytics (demo)")
    demo = Child("the demo", tmp_path / "pid", tmp_path / "log")
    exits.push_async_callback(demo.kill)
    await demo.spawn(DEMO, env=clean_env(**tenant.env))

    letter, *_ = await eventually(tenant.dead)
    assert (letter["attempts"], letter["last_error"]) == (3, "webhook_status_422")
    running = await subscriptions()
    assert len({each["name"] for each in running}) == len(running) == 5
    assert left_by_a_crash["subscription_id"] not in str(running)

    async def replayed_and_pulled():
        deliveries = expect(await tenant.http.get(f"/events/{letter['event_id']}"), 200)["deliveries"]
        return [delivery["state"] for delivery in deliveries] == ["delivered"] * 3

    expect(await tenant.http.post(f"/dead/{letter['event_id']}/replay"), 202)
    await eventually(replayed_and_pulled)

    async def customers():
        listed = expect(await tenant.http.get("/customers"), 200)["customers"]
        return {each["customer"]: each["health"] for each in listed}

    async def one_customer_fails():
        return await customers() == {"demo-cafe-lua": "failing", "demo-padaria-sol": "healthy"}

    await eventually(one_customer_fails)
    printed = demo.log.read_text()
    page, token = re.search(r"Failing +(http.*)#token=(.*)", printed).groups()
    assert "text/html" in (await tenant.http.get(page)).headers["content-type"]
    theirs = await tenant.http.get("/subscriptions", headers={"authorization": f"Bearer {token}"})
    [failing] = expect(theirs, 200)["subscriptions"]
    assert (failing["health"]["last_error"], failing["depth"] > 0) == ("webhook_status_502", True)

    await demo.stop()
    assert (demo.returncode, demo.log.read_text(), len(printed.splitlines())) == (0, printed, 5)
    assert await customers() == {}
    assert [each["subscription_id"] for each in await subscriptions()] == [own["subscription_id"]]


async def test_a_demo_that_cannot_subscribe_says_why(tenant):
    result = await run(*DEMO, env=clean_env(**{**tenant.env, "POMBO_API_KEY": "ask_unknown"}))
    assert result.returncode == 1
    assert result.stderr.startswith("The demo could not start")
    assert "invalid_credentials" in result.stderr
