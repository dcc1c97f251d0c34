"""A forward proxy that needs a password."""

import re

from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port, is_listening

PASSWORD = "proxy-test-password"
OUTGOING_HOST = "127.0.0.3"  # by which a receiver knows what came through it


class Tinyproxy(Child):
    def __init__(self, folder, *lines):
        self.port = free_port()
        stem = folder / f"tinyproxy-{self.port}"
        super().__init__("tinyproxy", stem.with_suffix(".pid"), stem.with_suffix(".log"))
        self.url = f"http://pombo:{PASSWORD}@{HOST}:{self.port}"
        self._configuration = stem.with_suffix(".conf")
        usual = f"Listen {HOST}", f"Port {self.port}", f"Bind {OUTGOING_HOST}", f"BasicAuth pombo {PASSWORD}"
        self._configuration.write_text("\n".join([*usual, "Timeout 60", "LogLevel Connect", *lines, ""]))

    @property
    def targets(self):
        """What it has been asked to connect to."""
        return re.findall(r"CONNECT (\S+) HTTP", self.log.read_text())

    async def start(self):
        await self.spawn(["tinyproxy", "-d", "-c", self._configuration])
        await self.wait_until(lambda: is_listening(self.port))
        return self

    __aenter__ = start

    async def __aexit__(self, *error):
        await self.kill()
