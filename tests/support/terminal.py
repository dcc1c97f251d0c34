"""Commands as a user runs them: the client's for one tenant, and any in a shell."""

import asyncio
import contextlib
import json
import os
import re
import signal
from subprocess import PIPE

from click.testing import CliRunner

from pombo_cli.main import main
from tests.support.stack import POMBO, clean_env, eventually


class Terminal:
    def __init__(self, tenant, folder):
        self.variables = {**tenant.env, "POMBO_DATA_DIR": str(folder)}

    async def run(self, *arguments, stdin=None, exit_code=0, **variables):
        """In this process, which saves starting one. A command that handles signals needs `start`."""
        result = await asyncio.to_thread(
            CliRunner().invoke,
            main,
            list(map(str, arguments)),
            input=stdin,
            env=self.variables | variables,
            catch_exceptions=False,
        )
        assert result.exit_code == exit_code, result.output
        return result

    async def json(self, *arguments, **options):
        return json.loads((await self.run(*arguments, "--json", **options)).stdout)

    @contextlib.asynccontextmanager
    async def start(self, *arguments, stdout=PIPE, stderr=PIPE, **variables):
        """A process, which has a minute."""
        process = await asyncio.create_subprocess_exec(
            *POMBO,
            *map(str, arguments),
            env=clean_env(**self.variables | variables),
            stdin=PIPE,
            stdout=stdout,
            stderr=stderr,
        )
        try:
            async with asyncio.timeout(60):
                yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()


@contextlib.asynccontextmanager
async def shell(cwd):
    """One bash. Gives `type_in(commands, output)`, which returns once they have ended and printed `output`.

    In `output`, `…` stands for any text within a line, and alone for any further lines. The lines may come in any
    order, since background jobs print too.
    """
    screen, env = cwd / "screen", clean_env(PYTHONUNBUFFERED=None)
    with screen.open("w") as file:
        bash = await asyncio.create_subprocess_exec(
            "bash", "-e", cwd=cwd, env=env, stdin=PIPE, stdout=file, stderr=file, process_group=0
        )

    async def type_in(commands, output):
        start, done = screen.stat().st_size, cwd / "done"
        done.unlink(missing_ok=True)
        bash.stdin.write(f"{commands}touch done\n".encode())

        def has_printed():
            printed = screen.read_bytes()[start:].decode()
            assert done.exists() and _shows(printed, output), f"{commands}printed:\n{printed}"
            return True

        await eventually(has_printed)

    try:
        yield type_in
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)
        await bash.wait()


def _shows(printed, output):
    lines, expected = printed.splitlines(), output.splitlines()
    for each in (each for each in expected if each != "…"):
        pattern = ".*".join(map(re.escape, each.split("…")))
        found = [line for line in lines if re.fullmatch(pattern, line)]
        if not found:
            return False
        lines.remove(found[0])
    return not lines or "…" in expected
