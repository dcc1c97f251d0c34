"""The TypeScript client as a user gets it, and the programs that the tests run on it."""

import asyncio
import contextlib
import json
import shutil
from subprocess import PIPE

from pombo_cli.embedded.child import try_lock
from tests.support.manual import ROOT, examples
from tests.support.stack import clean_env, eventually, run

FOLDER = "api/clients/typescript"
FORMATS = {"esm": "module", "cjs": "commonjs"}
_PROGRAMS = ROOT / "tests/node/client/programs"
_TSCONFIG = {
    "compilerOptions": {
        "strict": True,
        "exactOptionalPropertyTypes": True,
        "noUncheckedIndexedAccess": True,
        "module": "node16",  # which refuses to `require` the declarations of an ES module
        "target": "es2022",
        "lib": ["es2022"],
        "types": ["node"],
    },
    "include": list(FORMATS),
}
_NPM = {"npm_config_prefer_offline": "true"} | {
    f"npm_config_{name}": "false" for name in ("audit", "fund", "update_notifier")
}


async def shell(script, cwd, **variables):
    done = await run("sh", "-ec", script, cwd=cwd, env=clean_env(**_NPM, **variables), timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installation:
    """A `clone` that has packed the client, and a `project` that has installed it, by the manual's commands."""

    def __init__(self, folder):
        self._folder = folder
        self.clone, self.project = folder / "my clone", folder / "first-event"

    async def make(self):
        """Once for all the workers of a run."""
        with self._folder.with_suffix(".lock").open("w") as lock:
            while not try_lock(lock):
                await asyncio.sleep(0.2)
            if not (self._folder / "complete").exists():
                shutil.rmtree(self._folder, ignore_errors=True)
                await self._make()
                (self._folder / "complete").touch()
        return self

    async def _make(self):
        made = shutil.ignore_patterns("node_modules", "dist", "*.tgz")
        shutil.copytree(ROOT / FOLDER, self.clone / FOLDER, ignore=made)
        pack, install, _ = examples("typescript.md", "A first event in TypeScript", "sh")
        await shell(pack + install, self.clone)
        for format, type in FORMATS.items():
            shutil.copytree(_PROGRAMS, self.project / format)
            (self.project / format / "package.json").write_text(json.dumps({"type": type}))
        (self.project / "tsconfig.programs.json").write_text(json.dumps(_TSCONFIG))
        await shell("npx tsc --project tsconfig.programs.json", self.project)


class Program:
    """A running one. `lines` holds what it has printed so far, each a JSON value."""

    def __init__(self, process):
        self.process, self.lines = process, []
        self._errors = asyncio.create_task(process.stderr.read())
        self._reading = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stdout:
            self.lines.append(json.loads(line))

    async def prints(self, line):
        def has_printed():
            assert line in self.lines, self._errors.result() if self._errors.done() else self.lines
            return True

        await eventually(has_printed, interval=0.01)

    async def result(self):
        """Its last line. It must end by itself, so a timer or socket that the client left open fails the test."""
        async with asyncio.timeout(60):
            await asyncio.gather(self.process.wait(), self._reading)
        assert (self.process.returncode, (await self._errors).decode()) == (0, ""), self.lines
        return self.lines[-1]

    async def stop(self):
        self.process.terminate()
        return await self.result()


class Programs:
    """`await programs.run("publishing", "many", events, options={...})`: a function of a file in `programs/`.

    `options` are the client's. It reaches the tenant's workspace, at `url` if that is among them.
    """

    def __init__(self, folder, tenant):
        self._folder, self._tenant = folder, tenant

    @contextlib.asynccontextmanager
    async def start(self, file, function, *arguments, options=None):
        process = await asyncio.create_subprocess_exec(
            *("node", self._folder / f"{file}.js", function),
            env=clean_env(**self._tenant.env),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            limit=2**24,
        )
        try:
            process.stdin.write(json.dumps([options or {}, *arguments]).encode())
            process.stdin.close()
            yield Program(process)
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def run(self, *arguments, **options):
        async with self.start(*arguments, **options) as program:
            return await program.result()
