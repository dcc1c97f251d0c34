"""A RabbitMQ from conda-forge, on loopback alone."""

import asyncio
import contextlib
import json
import os
import secrets
from urllib.parse import quote

import aiormq
import trustme

from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port, is_listening
from tests.support import tools
from tests.support.destinations.server import MAX_MESSAGE_BYTES, Gate, Server, Target
from tests.support.stack import run, watched_logs

USER, PASSWORD, VIRTUAL_HOST = "pombo-test-user", "rabbit/test:pass@wörd %41+#?", "loja/sp"
_ADMIN = "admin"
# `USER` may not publish to exchanges with this prefix, nor the type `secret` to `amq.topic`, nor enter the host `/`.
FORBIDDEN = "forbidden"

_DEFINITIONS = {
    "vhosts": [{"name": VIRTUAL_HOST}, {"name": "/"}],
    "users": [{"name": name, "password": PASSWORD, "tags": []} for name in (USER, _ADMIN)],
    "permissions": [
        {"user": USER, "vhost": VIRTUAL_HOST, "configure": "^$", "write": f"^(?!{FORBIDDEN})", "read": "^$"},
        *(
            {"user": _ADMIN, "vhost": name, "configure": ".*", "write": ".*", "read": ".*"}
            for name in (VIRTUAL_HOST, "/")
        ),
    ],
    "topic_permissions": [
        {"user": USER, "vhost": VIRTUAL_HOST, "exchange": "amq.topic", "write": "^(?!secret)", "read": "^$"}
    ],
}


def url_of(port, *, scheme="amqp", user=USER, password=PASSWORD, host=HOST, virtual_host=VIRTUAL_HOST):
    return f"{scheme}://{user}:{quote(password, safe='')}@{host}:{port}/{quote(virtual_host, safe='')}"


class RabbitMQServer(Server):
    """`port` and `tls_port` pass no gate. `admin_url` may do anything, and `admin` is a connection to it."""

    mode = "rabbitmq"
    secrets = (USER, PASSWORD, quote(PASSWORD, safe=""))

    def __init__(self, folder, *, max_message_bytes=MAX_MESSAGE_BYTES):
        super().__init__(folder)
        self.port, self.tls_port, self._epmd_port = free_port(), free_port(), free_port()
        self.admin_url = url_of(self.port, user=_ADMIN)
        self.authority = trustme.CA()
        self.broker = Child("RabbitMQ", folder / "rabbitmq.pid", folder / "rabbitmq.log")
        self.epmd = Child("epmd", folder / "epmd.pid", folder / "epmd.log")
        self._max_message_bytes = max_message_bytes

    def _configure(self, prefix):
        """Returns the variables of every Erlang program."""
        folder = self.folder
        folder.mkdir(parents=True, exist_ok=True)
        self.authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
            folder / "tls.pem"
        )
        settings = {
            "listeners.tcp.1": f"{HOST}:{self.port}",
            "listeners.ssl.1": f"{HOST}:{self.tls_port}",
            "ssl_options.certfile": folder / "tls.pem",
            "ssl_options.keyfile": folder / "tls.pem",
            "distribution.listener.interface": HOST,
            "max_message_size": self._max_message_bytes,
            "definitions.import_backend": "local_filesystem",
            "definitions.local.path": folder / "definitions.json",
            "log.console.level": "warning",
        }
        (folder / "rabbitmq.conf").write_text(
            "".join(f"{name} = {value}\n" for name, value in settings.items())
        )
        (folder / "definitions.json").write_text(json.dumps(_DEFINITIONS))
        (folder / "plugins").write_text("[].")
        return {
            "PATH": f"{prefix}/bin:{os.defpath}",
            "HOME": str(folder),  # for Erlang's cookie
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            # Idle schedulers would spin, and take the cores from everything else.
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
            "RUNNING_UNDER_SYSTEMD": "true",  # the script then becomes the broker, rather than its parent
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "none.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
        }

    @contextlib.asynccontextmanager
    async def running(self):
        prefix = await tools.rabbitmq()
        self._programs, self._env = prefix / "lib/rabbitmq/sbin", self._configure(prefix)
        watched_logs.add(self.broker.log)
        async with contextlib.AsyncExitStack() as exits:
            exits.push_async_callback(self.epmd.kill)
            exits.push_async_callback(self.broker.kill)
            # Left to itself, the broker would start one that outlives it.
            await self.epmd.spawn([prefix / "bin/epmd"], env=self._env)
            await self.epmd.wait_until(lambda: is_listening(self._epmd_port))
            await self.broker.spawn([self._programs / "rabbitmq-server"], env=self._env, cwd=self.folder)
            await self.broker.wait_until(lambda: is_listening(self.port) and is_listening(self.tls_port))
            self.admin = await exits.enter_async_context(aiormq.connect(self.admin_url))
            self.channel = await self.admin.channel()
            self.gate = await exits.enter_async_context(Gate(self.port))
            yield self

    async def control(self, *arguments):
        """Run `rabbitmqctl`."""
        result = await run(self._programs / "rabbitmqctl", *arguments, env=self._env, cwd=self.folder)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    async def new_target(self, exchange=None, binding="#", arguments=None):
        """A durable queue behind a topic exchange. Its `messages` are those that have been read, with their properties."""
        queue, messages, reading = secrets.token_hex(6), [], asyncio.Lock()
        exchange = exchange or queue
        if not exchange.startswith("amq."):
            await self.channel.exchange_declare(exchange, exchange_type="topic", durable=True)
        await self.channel.queue_declare(queue, durable=True, arguments=arguments)
        await self.channel.queue_bind(queue, exchange, binding)

        async def read():
            async with reading:
                while (message := await self.channel.basic_get(queue, no_ack=True)).body:
                    messages.append(message)
            return [each.body for each in messages]

        target = Target({"mode": self.mode, "url": url_of(self.gate.port), "exchange": exchange}, read)
        target.queue, target.messages = queue, messages
        return target

    def with_wrong_credentials(self, target):
        return {"url": url_of(self.gate.port, password="wrong")}

    def with_missing_target(self, target):
        return {"exchange": "missing"}
