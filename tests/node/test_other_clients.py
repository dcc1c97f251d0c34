"""The API under other people's tools: a generator of TypeScript, a parser of AsyncAPI, and webhooks' libraries."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

from tests.support import npm
from tests.support.manual import examples
from tests.support.schemas import exports
from tests.support.sources import SECRET, Source, github_headers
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


async def test_octokit_signs_json_and_forms(pombo, tenant, tmp_path):
    source, subscription = await Source.create(pombo, tenant), await tenant.subscribe()
    data = {"zen": "a+b=c & 100% é", "hook_id": 1}
    bodies = [json.dumps(data), urlencode({"payload": json.dumps(data, ensure_ascii=False)})]
    script = """import {sign} from "@octokit/webhooks-methods";
                for (const body of process.argv.slice(2)) console.log(await sign(process.argv[1], body));"""
    folder = await npm.project(tmp_path, ("@octokit/webhooks-methods@6.0.0",))
    signed = await run("node", "--input-type=module", "-e", script, SECRET, *bodies, cwd=folder)
    for body, signature in zip(bodies, signed.stdout.split(), strict=True):
        headers = github_headers(body.encode(), event="ping")
        assert headers["X-Hub-Signature-256"] == signature
        assert (await source.post(body.encode(), headers)).status_code == 200
    assert [(each["type"], each["data"]) for each in await tenant.receive(subscription, 2)] == [
        ("github.ping", data)
    ] * 2


ASYNCAPI = ("@asyncapi/parser@3.6.6",)
PARSE = """
import { readFileSync } from "node:fs";
import { Parser } from "@asyncapi/parser";
for (const text of JSON.parse(readFileSync(0, "utf8"))) {
  const { document, diagnostics } = await new Parser().parse(text);
  const errors = diagnostics.filter((each) => each.severity === 0).map((each) => each.message);
  console.log(JSON.stringify([document?.allMessages().length ?? null, errors]));
}
"""


async def test_the_asyncapi_export_passes_its_own_parser(tenant, tmp_path):
    empty, full = await exports(tenant, "asyncapi")
    broken = json.dumps(full).replace("schemas/order.paid.Def_line", "schemas/missing")
    (await npm.project(tmp_path, ASYNCAPI) / "parse.js").write_text(PARSE)
    stdin = json.dumps([json.dumps(empty), json.dumps(full), broken]).encode()
    ran = await run("node", "parse.js", cwd=tmp_path, stdin=stdin)
    assert ran.returncode == 0, ran.stderr
    *good, (_, errors) = map(json.loads, ran.stdout.splitlines())
    assert good == [[0, []], [5, []]] and errors
