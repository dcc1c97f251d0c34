"""PgBouncer, with its default settings, in front of a Postgres."""

import os
import shutil
from urllib.parse import urlsplit

from pombo_cli.embedded import programs
from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port, is_listening
from tests.support.stack import watched_logs


class PgBouncer(Child):
    def __init__(self, folder, database_url, mode, **settings):
        self.port = free_port()
        self.folder = folder / f"pgbouncer-{self.port}"
        super().__init__("PgBouncer", self.folder / "pid", self.folder / "log")
        self._server = server = urlsplit(database_url)
        self.url = server._replace(netloc=f"{server.username}:{server.password}@{HOST}:{self.port}").geturl()
        self._settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": mode,
            **settings,
        }

    async def __aenter__(self):
        server = self._server
        lines = ["[databases]", f"* = host={server.hostname} port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self._settings.items()]
        self.folder.mkdir()
        (self.folder / "ini").write_text("\n".join(lines) + "\n")
        (self.folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
        for path in (self.folder, *self.folder.iterdir()):
            path.chmod(0o755)  # it refuses to run as root
        watched_logs.add(self.log)
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        await self.spawn([program, "ini"], cwd=self.folder, **programs.postgres_identity())
        await self.wait_until(lambda: is_listening(self.port))
        return self

    async def __aexit__(self, *error):
        await self.kill()
