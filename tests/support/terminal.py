"""The client commands as a user runs them, for one tenant."""

import asyncio
import contextlib
import json
from subprocess import PIPE

from click.testing import CliRunner

from pombo_cli.main import main
from tests.support.stack import POMBO, clean_env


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
