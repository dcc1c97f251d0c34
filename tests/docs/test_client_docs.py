"""The examples of docs/client.md and docs/cli.md, run as they are written."""

import re
import shlex
import sys
from pathlib import Path

from pombo import verify_webhook
from tests.support.manual import examples
from tests.support.stack import clean_env, run
from tests.support.terminal import Terminal


async def test_the_python_examples_print_what_their_comments_say(tenant, receiver):
    hook = await tenant.subscribe("order.paid", url=receiver.url)
    script = "\n".join(examples("client.md"))
    done = await run(sys.executable, "-c", script, env=clean_env(**tenant.env))
    assert (done.stdout.splitlines(), done.stderr) == (re.findall(r"^# (.*)", script, re.M), "")

    names = {}
    exec(
        "from pombo import PomboError\n" + next(each for each in examples("client.md") if "receive" in each),
        names,
    )
    request = (await receiver.wait_for())[0]
    assert names["receive"](request.body, request.headers, hook["signing_secret"]) == 204
    assert names["receive"](b"{}", request.headers, hook["signing_secret"]) == 401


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
