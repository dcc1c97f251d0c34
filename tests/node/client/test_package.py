"""The tarball, its types and its manual."""

import json
import os
import re
import shlex
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import httpx

from tests.support.manual import ROOT, examples, quoted, table
from tests.support.stack import run
from tests.support.typescript import FOLDER, shell


def test_the_tarball_holds_only_what_runs_and_brings_no_other_package(installation):
    [tarball] = (installation.clone / FOLDER).glob("*.tgz")
    with tarfile.open(tarball) as archive:
        names = [name.removeprefix("package/") for name in archive.getnames()]
        package = json.load(archive.extractfile("package/package.json"))
    assert {name for name in names if not name.startswith("dist/")} == {
        "LICENSE",
        "README.md",
        "package.json",
    }
    assert [name for name in package if name.lower().endswith("dependencies")] == ["devDependencies"]
    assert all(re.fullmatch(r"\d+\.\d+\.\d+", each) for each in package["devDependencies"].values())
    assert package["version"] == version("pombo")
    assert not (installation.clone / FOLDER / "package-lock.json").exists()


async def test_the_types_are_those_of_the_openapi_document(installation, pombo):
    package, types = installation.clone / FOLDER, "src/openapi.ts"
    (package / types).unlink()

    await shell("npm run generate", package, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    assert (package / types).read_text() == (ROOT / FOLDER / types).read_text(), "run `make typescript-types`"
    served = httpx.get(f"{pombo.url}/openapi.json", trust_env=False).json()["components"]["schemas"]
    assert set(re.findall(r"^ {8}(\w+): ", (package / types).read_text(), re.M)) == set(served)


BOTH_WAYS = """
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import * as esm from "pombo-client";

const cjs = createRequire(process.cwd() + "/")("pombo-client");
assert.notEqual(esm.Pombo, cjs.Pombo);
assert.deepEqual(Object.keys(esm).sort(), Object.keys(cjs).sort());
for (const [one, other] of [[esm, cjs], [cjs, esm]]) {
  class Special extends other.PomboError {}
  const error = await new one.Pombo().publish({ type: "!", data: 1 }).catch((error) => error);
  const values = [error, new Special("a", "b"), new Error(), null, "text"];
  assert.deepEqual(values.map((each) => each instanceof other.PomboError), [true, true, false, false, false]);
  assert.deepEqual(values.map((each) => each instanceof Special), [false, true, false, false, false]);
  assert.match(error.stack, /^PomboError: /);
  await new one.Pombo().publish({ type: "a", data: other.rawJson("1.50") });
}
const pombo = new esm.Pombo();
const methods = (of) => Object.getOwnPropertyNames(Object.getPrototypeOf(of)).slice(1);
const parts = Object.entries(pombo).map(([name, part]) => [`pombo.${name}`, methods(part)]);
console.log(JSON.stringify([Object.keys(esm), { pombo: methods(pombo), ...Object.fromEntries(parts) }]));
"""


async def test_a_program_may_load_it_both_ways_and_finds_what_the_manual_lists(installation, tenant):
    inbox = await tenant.subscribe()
    command = f"node --input-type=module -e {shlex.quote(BOTH_WAYS)}"

    names, methods = json.loads(await shell(command, installation.project, **tenant.env))

    assert names == ["Pombo", "PomboError", "rawJson", "verifyWebhook", "verifyWebhookBatch"]
    listed = table("typescript.md", "Subscriptions and customers")
    assert methods == {quoted(owner)[0]: quoted(cell) for owner, cell in listed}
    assert [message["data"] for message in await tenant.receive(inbox, 2)] == [1.5, 1.5]


async def test_the_manuals_examples_compile_and_print_what_it_says(installation, tenant):
    program = "".join(examples("typescript.md", language="ts"))
    (installation.project / "first.mts").write_text(program)
    (installation.clone / ".pombo").mkdir()
    (installation.clone / ".pombo/env").write_text("".join(f"{k}={v}\n" for k, v in tenant.env.items()))
    *_, compile_and_run = examples("typescript.md", "A first event in TypeScript", "sh")

    printed = await shell(compile_and_run, installation.project, CLONE=installation.clone)

    assert printed.splitlines() == re.findall(r"^// (.*)", program, re.M)


async def test_its_declarations_need_neither_nodes_types_nor_a_modern_resolver(installation):
    source = 'import { Pombo } from "pombo-client";\nexport const pombo: Pombo = new Pombo();\n'
    (installation.project / "old.ts").write_text(source)
    options = {"strict": True, "noEmit": True, "module": "commonjs", "target": "es2020", "types": []}
    config = {"compilerOptions": options | {"skipDefaultLibCheck": True}, "files": ["old.ts"]}
    (installation.project / "tsconfig.old.json").write_text(json.dumps(config))

    done = await run("npx", "tsc", "--project", "tsconfig.old.json", cwd=installation.project)

    assert done.returncode == 0, done.stdout
