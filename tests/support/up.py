"""`pombo up`, run the way a user runs it."""

import psutil

from pombo_cli import data_dir
from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import free_port
from tests.support.stack import POMBO, clean_env, watched_logs
from tests.support.tenant import Tenant


class Up(Child):
    """Runs in `cwd`, and so keeps its data in `cwd/.pombo`. It keeps its ports from one start to the next."""

    def __init__(self, cwd, *options, program=POMBO, **variables):
        super().__init__("pombo up", cwd / "up.pid", cwd / "up.log")
        self.cwd = cwd
        self.env_file = cwd / ".pombo/env"
        self.ports = {option: free_port() for option in ("--port", "--gateway-port", "--kafka-port")}
        self.command = [
            *program,
            "up",
            *options,
            *(f"{option}={port}" for option, port in self.ports.items()),
        ]
        self.env = clean_env(**variables)
        self.tenant = None
        watched_logs.add(self.log)

    async def start(self):
        """Returns once the `env` file is there, with `variables` from it and a `tenant` made of those."""
        self.log.unlink(missing_ok=True)
        await self.spawn(self.command, env=self.env, cwd=self.cwd)
        await self.wait_until(lambda: "curl " in self.log.read_text(), timeout_seconds=300)
        self.variables = data_dir.read_variables(self.env_file)
        if self.tenant is None:
            names = ("POMBO_URL", "POMBO_WORKSPACE", "POMBO_API_KEY")
            self.tenant = Tenant(*(self.variables[name] for name in names))

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    async def __aenter__(self):
        try:
            await self.start()
        except BaseException:
            await self.stop()
            raise
        return self

    async def __aexit__(self, *error):
        await self.tenant.http.aclose()
        await self.stop()


async def pull_one_event(tenant):
    """The shortest whole job: subscribe, publish, pull, acknowledge, and find nothing left."""
    subscription = await tenant.subscribe("order.*")
    event_id = await tenant.publish("order.paid", {"order": 7})
    [message] = await tenant.receive(subscription)
    assert (message["event_id"], message["data"], message["delivery_count"]) == (event_id, {"order": 7}, 1)
    assert await tenant.ack(subscription, [message]) == 1
    assert await tenant.pull(subscription) == []
    await tenant.http.delete(tenant.path(subscription))
    return event_id
