"""The API under other people's tools: a generator of TypeScript, and a verifier of webhooks."""

import json
import shutil
from pathlib import Path

from tests.support import npm
from tests.support.manual import examples
from tests.support.stack import clean_env, run
from tests.support.tenant import expect

TSCONFIG = {
    "compilerOptions": {
        "strict": True,
        "noUncheckedIndexedAccess": True,
        "module": "nodenext",
        "target": "es2022",
        "types": [],
    }
}
ESLINT = """
import typescript from "typescript-eslint";
export default [
  ...typescript.configs.strictTypeChecked,
  {languageOptions: {parserOptions: {projectService: true}}},
];
"""


async def test_the_manuals_calls_compile_under_strict_typescript_and_work(tenant, receiver, tmp_path):
    await npm.project(tmp_path, npm.TYPESCRIPT)
    shutil.copy(Path(__file__).with_name("manual_calls.ts"), tmp_path)
    (tmp_path / "tsconfig.json").write_text(json.dumps(TSCONFIG))
    (tmp_path / "eslint.config.js").write_text(ESLINT)
    [generate] = examples("api.md", "Generating a client", "sh")
    script = f"{generate}\nnpx tsc\nnpx eslint manual_calls.ts\nnode manual_calls.js"
    env = clean_env(**tenant.env, HOOK_URL=receiver.url, npm_config_offline="true")

    done = await run("sh", "-ec", script, env=env, cwd=tmp_path, timeout=300)

    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "codes": ["invalid_type"],
        **dict.fromkeys(("extended", "released", "nacked", "acked"), 1),
        "data": [{"order": 7}],
    }


VERIFY = """
import {Webhook} from "standardwebhooks";
const [secret, body, headers] = process.argv.slice(1);
console.log(new Webhook(secret).verify(body, JSON.parse(headers)).data);
"""


async def test_a_secret_verifies_in_standardwebhooks_once_it_is_padded(tenant, new_receiver, tmp_path):
    await npm.project(tmp_path, npm.CLIENTS)
    bare, receivers = "whsec_" + "A" * 22, [await new_receiver() for _ in range(3)]
    made, padded, unpadded = [
        await tenant.subscribe(url=receiver.url, secret=secret)
        for receiver, secret in zip(receivers, (None, bare + "==", bare), strict=True)
    ]
    assert "warnings" not in made | padded | expect(await tenant.http.get(tenant.path(unpadded)), 200)
    assert [warning["code"] for warning in unpadded["warnings"]] == ["secret_not_padded"]
    await tenant.publish(data="olá")

    async def verify(secret, receiver):
        [request] = await receiver.wait_for()
        given = secret, request.body.decode(), json.dumps(dict(request.headers))
        return await run("node", "--input-type=module", "-e", VERIFY, *given, cwd=tmp_path)

    for secret, receiver in zip((made["signing_secret"], bare + "==", bare + "=="), receivers, strict=True):
        done = await verify(secret, receiver)
        assert done.stdout == "olá\n", done.stderr
    assert "padding" in (await verify(bare, receivers[2])).stderr
