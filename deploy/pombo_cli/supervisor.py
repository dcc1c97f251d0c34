"""`pombo up`: starts the servers and the roles, keeps them running, and stops them."""

import asyncio
import contextlib
import os
import secrets
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from pathlib import Path

import click

from pombo.errors import SetupError
from pombo_cli import data_dir
from pombo_cli.embedded import ports
from pombo_cli.embedded.child import Child, evict, try_lock
from pombo_cli.embedded.kafka import Kafka
from pombo_cli.embedded.postgres import Postgres
from pombo_cli.role import Role

STATE_FILE = "state"

_SECRETS = (
    "POMBO_MASTER_KEY",
    "WAHA_WEBHOOK_HMAC_KEY",
    "WABA_VERIFY_TOKEN",
    "WABA_APP_SECRET",
    "ASAAS_WEBHOOK_TOKEN",
)
_ALLOW_LISTS = ("POMBO_WEBHOOK_ALLOW", "POMBO_CUSTOMER_WEBHOOK_ALLOW")
# Another command or role needs these, when they are set, to work with this run.
_PASSED_ON = ("POMBO_TOPIC_PREFIX", "POMBO_DATABASE_DIRECT_URL", *_ALLOW_LISTS)
_GATEWAY_URL = "POMBO_GATEWAY_URL"
_LOOPBACK = "127.0.0.0/8,::1/128"
_MAX_RESTARTS_A_MINUTE = 5


@dataclass(frozen=True)
class Options:
    data_dir: Path
    port: int
    gateway_port: int
    kafka_port: int
    allow_local: bool
    demo: bool


class Supervisor:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._folder = options.data_dir.absolute()
        self._env = {**os.environ, data_dir.VARIABLE: str(self._folder)}
        # The ports and secrets that stay the same from run to run.
        self._state: dict[str, str] = {}
        self._servers: list[Kafka | Postgres] = []
        self._roles: list[Role] = []
        self._demo = Child("the demo", self._folder / "run/demo.pid")

    async def run(self) -> None:
        """Returns when a signal has stopped everything. Raises `SetupError`, also with everything stopped."""
        with contextlib.ExitStack() as held:
            self._lock_folder(held)
            work = asyncio.create_task(self._serve(held))
            self._on_signal(work.cancel)
            try:
                with contextlib.suppress(asyncio.CancelledError):
                    await work
                click.echo("Stopping.", err=True)
            finally:
                await self._stop()

    async def _serve(self, held: contextlib.ExitStack) -> None:
        (self._folder / "env").unlink(missing_ok=True)
        await _together(map(evict, self._folder.glob("*/*.pid")))
        self._plan(held)
        await _together(server.start() for server in self._servers)
        await self._set_up()
        await _together(role.start() for role in self._roles)
        variables = self._variables()
        data_dir.write_variables(self._folder / "env", variables)
        click.echo(self._greeting(variables))
        if self._options.demo:
            await self._demo.spawn([sys.executable, "-Pm", "pombo_cli.demo"], env={**self._env, **variables})
        children: list[Kafka | Postgres | Role] = [*self._servers, *self._roles]
        await _together(map(_keep_running, children))

    async def _stop(self) -> None:
        """The roles end first, so that they can finish their work. A second signal ends the wait."""
        self._on_signal(self._kill)
        (self._folder / "env").unlink(missing_ok=True)
        for group in ([self._demo], self._roles, self._servers):
            await asyncio.gather(*(child.stop() for child in group))

    def _kill(self) -> None:
        for child in (self._demo, *self._roles, *self._servers):
            child.send_signal(child.kill_signal)

    @staticmethod
    def _on_signal(action: Callable[[], object]) -> None:
        hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # under nohup
        for number in (signal.SIGINT, signal.SIGTERM, *hangup):
            asyncio.get_running_loop().add_signal_handler(number, action)

    def _lock_folder(self, held: contextlib.ExitStack) -> None:
        if not self._folder.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / ".gitignore").write_text("*\n")
        if not try_lock(held.enter_context((self._folder / "lock").open("w"))):
            raise SetupError(
                f"{self._folder} is in use by another `pombo up`; stop it, or choose another --data-dir"
            )

    def _plan(self, held: contextlib.ExitStack) -> None:
        """Decide what runs where. Nothing has started yet, so a taken port is reported at once."""
        options, env = self._options, self._env
        held.enter_context(ports.claim(options.port, "--port"))
        held.enter_context(ports.claim(options.gateway_port, "--gateway-port"))
        self._state = data_dir.read_variables(self._folder / STATE_FILE)
        self._forget_own_servers()
        if not env.get("POMBO_KAFKA"):
            held.enter_context(ports.claim(options.kafka_port, "--kafka-port"))
            kafka = Kafka(self._folder / "kafka", options.kafka_port)
            env["POMBO_KAFKA"] = self._state["POMBO_KAFKA"] = kafka.address
            self._servers.append(kafka)
        if not env.get("POMBO_DATABASE_URL"):
            password = self._state.setdefault("POSTGRES_PASSWORD", secrets.token_hex(16))
            postgres = Postgres(self._folder / "postgres", self._port("POSTGRES_PORT"), password=password)
            env["POMBO_DATABASE_URL"] = self._state["POMBO_DATABASE_URL"] = postgres.url
            self._servers.append(postgres)
            for name in [name for name in env if name.startswith(("PG", "POMBO_DATABASE_DIRECT_URL"))]:
                del env[name]  # such as PGSSLMODE, which is meant for another server
        for name in _SECRETS:
            env[name] = env.get(name) or self._state.setdefault(name, secrets.token_urlsafe(32))
        for name in _ALLOW_LISTS if options.allow_local or options.demo else ():
            if _LOOPBACK not in env.get(name, ""):
                env[name] = f"{env.get(name, '')},{_LOOPBACK}".lstrip(",")
        # One that a shell has loaded from an earlier run is not the user's choice.
        if env.get(_GATEWAY_URL) in (None, "", self._state.get(_GATEWAY_URL)):
            env[_GATEWAY_URL] = self._state[_GATEWAY_URL] = f"http://127.0.0.1:{options.gateway_port}"
        roles = {
            "api": options.port,
            "gateway": options.gateway_port,
            "process": self._port("PROCESSOR_PORT"),
        }
        self._roles = [
            Role([name], port, env, self._folder / f"run/{name}.pid") for name, port in roles.items()
        ]
        data_dir.write_variables(self._folder / STATE_FILE, self._state)

    def _forget_own_servers(self) -> None:
        """A shell that has loaded this folder's `env` names the servers that this run must start."""
        if self._env.get("POMBO_DATABASE_URL") == self._state.get("POMBO_DATABASE_URL"):
            self._env.pop("POMBO_DATABASE_URL", None)
        kafka = self._env.get("POMBO_KAFKA")
        if (
            kafka
            and kafka == self._state.get("POMBO_KAFKA")
            and not ports.is_listening(int(kafka.split(":")[1]))
        ):
            del self._env["POMBO_KAFKA"]

    def _port(self, name: str) -> int:
        port = ports.free_port(preferred=int(self._state.get(name, 0)))
        self._state[name] = str(port)
        return port

    async def _set_up(self) -> None:
        """In a child, so that this process never loads the drivers."""
        child = Child("the set-up", self._folder / "run/setup.pid", self._folder / "run/setup.log")
        await child.run(
            [sys.executable, "-Pm", "pombo_cli.first_run", self._folder / STATE_FILE], env=self._env
        )
        self._state = data_dir.read_variables(self._folder / STATE_FILE)

    def _variables(self) -> dict[str, str]:
        api = self._roles[0]
        names = ("POMBO_KAFKA", "POMBO_DATABASE_URL", *_SECRETS, *_PASSED_ON)
        return {
            "POMBO_URL": api.url,
            _GATEWAY_URL: self._env[_GATEWAY_URL],
            "POMBO_WORKSPACE": data_dir.WORKSPACE,
            "POMBO_API_KEY": self._state["POMBO_API_KEY"],
            "POMBO_METRICS_URLS": ",".join(f"{role.url}/metrics" for role in self._roles),
            **{name: self._env[name] for name in names if self._env.get(name)},
        }

    def _greeting(self, variables: dict[str, str]) -> str:
        url = variables["POMBO_URL"]
        return f"""
Pombo is ready. Ctrl-C stops it.

  API       {url}  (reference at /docs)
  Console   {url}/console
  Gateway   {variables["POMBO_GATEWAY_URL"]}
  Kafka     {variables["POMBO_KAFKA"]}
  Settings  {self._options.data_dir / "env"}

Publish an event:

curl {url}/v1/workspaces/{data_dir.WORKSPACE}/events -H 'Authorization: Bearer {variables["POMBO_API_KEY"]}' \
-H 'Content-Type: application/json' -d '{{"event": {{"type": "order.paid", "data": {{"order": 7}}}}}}'
"""


async def _together(steps: Iterable[Coroutine[None, None, None]]) -> None:
    """Run the steps at once. The first failure cancels the others, and is raised by itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for step in steps:
                group.create_task(step)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _keep_running(child: Kafka | Postgres | Role) -> None:
    """Start the child again whenever it ends. Raises `SetupError` if it keeps ending."""
    restarts: list[float] = []
    while True:
        await asyncio.sleep(1)
        if child.running:
            continue
        restarts = [at for at in restarts if at > time.monotonic() - 60]
        if len(restarts) == _MAX_RESTARTS_A_MINUTE:
            raise SetupError(f"{child.describe_exit()}, after {len(restarts)} restarts in a minute")
        click.echo(f"{child.describe_exit()}; starting it again.", err=True)
        restarts.append(time.monotonic())
        with contextlib.suppress(SetupError):  # the next round reports it
            await child.start()
