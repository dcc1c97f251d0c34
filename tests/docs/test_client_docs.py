"""The examples of docs/client.md and docs/cli.md, run as they are written."""

import asyncio
import contextlib
import re
import shlex
import sqlite3
import sys
from pathlib import Path

from pombo import verify_webhook
from pombo_cli.embedded.ports import free_port
from tests.support.manual import examples
from tests.support.stack import clean_env, run
from tests.support.tenant import expect
from tests.support.terminal import Terminal


async def test_the_python_examples_print_what_their_comments_say(tenant, receiver):
    hook = await tenant.subscribe("order.paid", url=receiver.url)
    # tests/client/test_package.py runs them as they are, with the client installed alone.
    blocks = [each.replace("pombo_client", "pombo") for each in examples("client.md", language="python")]
    script = "\n".join(blocks)
    done = await run(sys.executable, "-c", script, env=clean_env(**tenant.env))
    assert (done.stdout.splitlines(), done.stderr) == (re.findall(r"^# (.*)", script, re.M), "")

    names = {}
    exec(
        "from pombo import PomboError\n" + next(each for each in blocks if "receive" in each),
        names,
    )
    request = (await receiver.wait_for())[0]
    assert names["receive"](request.body, request.headers, hook["signing_secret"]) == 204
    assert names["receive"](b"{}", request.headers, hook["signing_secret"]) == 401


async def test_the_receiver_of_batches_stores_each_event_once(tenant, tmp_path):
    port = free_port()
    [script] = examples("webhooks.md", "Batches")
    hook = await tenant.subscribe(
        url=f"http://127.0.0.1:{port}",
        batch={},
        retry={"max_attempts": 100, "initial_seconds": 0.2, "max_seconds": 0.2},
    )
    env = clean_env(SECRET=hook["signing_secret"])
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script.replace("8000", str(port)), env=env, cwd=tmp_path
    )
    try:
        ids = await tenant.publish_all([{"type": "a", "data": number} for number in range(150)])
        await tenant.stats_reach(completed=150)
        expect(await tenant.http.post(tenant.path(hook) + "/rewind", json={"since": hook["created_at"]}), 202)
        await tenant.stats_reach(completed=300)
    finally:
        server.terminate()
        await server.wait()
    with contextlib.closing(sqlite3.connect(tmp_path / "events.db")) as db:
        assert sorted(db.execute("SELECT id, data FROM events")) == sorted(
            (id, str(n)) for n, id in enumerate(ids)
        )


async def test_the_shell_examples_work(tenant, receiver, tmp_path):
    [listen] = [each for each in examples("cli.md") if each.startswith("pombo listen")]
    script = "\n".join(each for each in examples("cli.md") if each != listen)
    env = clean_env(**tenant.env)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    arguments = shlex.split(listen.replace("http://localhost:3000/hook", receiver.url))[1:]
    async with Terminal(tenant, tmp_path).start(*arguments) as listening:
        secret = (await listening.stdout.readline()).split()[-1].decode()
        done = await run("sh", "-ec", script, env=env, cwd=tmp_path)
        request = (await receiver.wait_for(3))[0]
        listening.terminate()
        assert await listening.wait() == 0
    assert done.returncode == 0, done.stderr
    for shown in (
        'order.paid  {"order": 7}',
        "2 accepted",
        '"data":{"total": 10.50}',
        "Replayed 0",
        "0 missing",
    ):
        assert shown in done.stdout
    assert verify_webhook(request.body, request.headers, secret).data == {"order": 7}
