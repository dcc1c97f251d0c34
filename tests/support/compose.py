"""The services of `docker-compose.yml` as local processes, each with its own command, settings and health check.

Only what a container would supply is replaced: host names and ports, mounted paths, and an image's entry point.
"""

import asyncio
import json
import os
import re
import shlex
import sys
from collections import defaultdict
from pathlib import Path

from pombo_cli.embedded import programs
from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port
from pombo_cli.embedded.postgres import Postgres
from tests.support import image, prometheus, tools
from tests.support.manual import ROOT
from tests.support.stack import clean_env, eventually, run, watched_logs


async def resolve(folder):
    """Run `docker-compose config` as if the file stood in `folder`, beside its `.env`."""
    options = ("--file", ROOT / "docker-compose.yml", "--project-directory", folder)
    env = {"PATH": os.defpath, "HOME": str(folder)}
    return await run(await tools.docker_compose(), *options, "config", "--format=json", env=env)


class Project:
    """`replicas` says how many of each service to run: 1 if it is not named."""

    def __init__(self, folder, config, variables, replicas):
        self.folder = folder
        self.services = json.loads(config.replace("$$", "$"))["services"]
        self._secrets = json.loads(config)["secrets"]
        self.variables = variables
        self._replicas = replicas
        self._ports = defaultdict(free_port)
        self._children = []

    def ports(self, service, port):
        """Where each replica listens, in place of its container's `port`."""
        return [self._ports[service, replica, port] for replica in range(self._replicas.get(service, 1))]

    def published(self, service, port):
        """What stands for a port of the host."""
        [target] = [
            each["target"] for each in self.services[service]["ports"] if each["published"] == str(port)
        ]
        return f"{HOST}:{self.ports(service, target)[0]}"

    def env(self, service, replica=0):
        settings = self.services[service].get("environment", {})
        env = {name: self._localize(value, service, replica) for name, value in settings.items()}
        if url := settings.get("POMBO_GATEWAY_URL"):  # the one address that is seen from the host
            env["POMBO_GATEWAY_URL"] = re.sub(
                rf"{HOST}:(\d+)", lambda m: self.published("gateway", m[1]), url
            )
        return env

    def _localize(self, text, service, replica):
        def port(number, host=None):
            return self._ports[
                (host, 0, int(number)) if host in self.services else (service, replica, int(number))
            ]

        hosts = "|".join(map(re.escape, (*self.services, HOST, "0.0.0.0")))
        text = re.sub(rf"\b({hosts})([:/])(\d{{4,5}})\b", lambda m: f"{HOST}{m[2]}{port(m[3], m[1])}", text)
        text = re.sub(r"-port=(\d+)", lambda m: f"-port={port(m[1])}", text).replace("0.0.0.0", HOST)
        for volume in self.services[service].get("volumes", []):
            local = self.folder / service / volume["type"]
            text = re.sub(rf"(^|=){re.escape(volume['target'])}", rf"\g<1>{local}", text)
        return text

    async def up(self):
        """Start each service once those that it depends on are healthy, or have completed."""

        async def start(name):
            await asyncio.gather(*(starts[other] for other in self.services[name].get("depends_on", {})))
            await asyncio.gather(*(self._start(name, each) for each in range(self._replicas.get(name, 1))))

        async with asyncio.TaskGroup() as group:
            starts = {name: group.create_task(start(name)) for name in self.services}

    async def down(self):
        await asyncio.gather(*(child.kill() for child in self._children))

    async def _start(self, name, replica):
        service = self.services[name]
        path = [Path(sys.executable).parent, await programs.postgres(), os.environ["PATH"]]
        env = clean_env(**self.env(name, replica), PATH=os.pathsep.join(map(str, path)))
        command = [self._localize(word, name, replica) for word in service.get("command") or []]
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        if name == "postgres":
            settings = dict(word.removeprefix("--").split("=") for word in command[1:])
            assert env["POSTGRES_USER"] == "pombo"
            child = Postgres(
                folder, self.ports(name, 5432)[0], password=env["POSTGRES_PASSWORD"], settings=settings
            )
        else:
            child = Child(name, folder / f"{replica}.pid", folder / f"{replica}.log")
        self._children.append(child)
        watched_logs.add(child.log)

        if name == "postgres":
            await child.start()
        else:
            begin = child.spawn if "healthcheck" in service else child.run
            await begin(await self._entry_point(name, command, child, env), env=env, cwd=folder)
        if "healthcheck" in service:
            check = [self._localize(word, name, replica) for word in service["healthcheck"]["test"][1:]]

            async def is_healthy():
                if not child.running:
                    raise RuntimeError(child.describe_exit())
                return (await run(*check, env=env)).returncode == 0

            await eventually(is_healthy, timeout=120, interval=0.5)

    async def _entry_point(self, name, command, child, env):
        folder = self.folder / name
        if name == "kafka":
            # The class with which the image turns its variables into `server.properties` and formats its volume.
            setup = [*await tools.kafka_program("kafka.docker.KafkaDockerWrapper"), "setup"]
            await child.run([*setup, "-D", folder / "none", "-M", folder / "none", "-F", folder], env=env)
            return [*await tools.kafka_program("kafka.Kafka"), "server.properties"]
        if name == "kafka-acls":
            tool = shlex.join(await tools.kafka_program("org.apache.kafka.tools.AclCommand"))
            return [word.replace("/opt/kafka/bin/kafka-acls.sh", tool) for word in command]
        if name == "prometheus":
            files = {}
            for secret in self.services[name]["secrets"]:
                files[secret["target"]] = file = folder / secret["source"]
                file.write_text(self.variables[self._secrets[secret["source"]]["environment"]])
            prometheus.write_config(folder / "bind", files.__getitem__, self.ports)
            return ["prometheus", *command]
        assert self.services[name]["build"]["dockerfile"] == "deploy/Dockerfile"
        assert self.services[name]["read_only"]
        env |= image.ENV
        return image.confined(image.USER, [*image.ENTRY_POINT, *command])
