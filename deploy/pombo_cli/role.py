"""One of Pombo's roles as a child process."""

import http.client
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST


class Role(Child):
    """`pombo ARGUMENTS --port PORT`, with exactly the variables in `env`."""

    def __init__(
        self,
        arguments: Sequence[str],
        port: int,
        env: Mapping[str, str],
        pid_file: Path,
        log: Path | None = None,
    ) -> None:
        super().__init__(f"pombo {arguments[0]}", pid_file, log)
        self.arguments = arguments
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self.env = dict(env)

    async def launch(self) -> None:
        command = [
            sys.executable,
            "-Pm",
            "pombo_cli",
            *self.arguments,
            "--host",
            HOST,
            "--port",
            str(self.port),
        ]
        await self.spawn(command, env=self.env)

    async def start(self) -> None:
        """Returns once `/health` answers 200. Raises `SetupError`."""
        await self.launch()
        await self.wait_until(self._is_healthy)

    async def restart(self) -> None:
        await self.stop()
        await self.start()

    def _is_healthy(self) -> bool:
        connection = http.client.HTTPConnection(HOST, self.port, timeout=5)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
