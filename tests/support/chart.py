"""The Helm chart, rendered; and its pods as local processes, each with its own arguments, variables and probes.

Only what a cluster would supply is replaced: addresses, Secrets, mounted paths, and the image.
"""

import os
import re
import sys
from pathlib import Path

import httpx
import yaml

from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port
from tests.support import image, tools
from tests.support.manual import ROOT
from tests.support.stack import eventually, run, watched_logs

FOLDER = ROOT / "deploy/helm"


async def helm(folder, *arguments, values=()):
    """`values` are YAML texts. It is given no cluster."""
    options = []
    for number, text in enumerate(values):
        (folder / f"values-{number}.yaml").write_text(text)
        options.append(f"--values={folder}/values-{number}.yaml")
    return await run(await tools.helm(), *arguments, *options, env={"HOME": str(folder)})


async def render(folder, *values):
    """The objects of a release named `pombo`, by kind and then by name."""
    rendered = await helm(folder, "template", "pombo", FOLDER, values=values)
    assert rendered.returncode == 0, rendered.stderr
    objects = {}
    for each in filter(None, yaml.safe_load_all(rendered.stdout)):
        objects.setdefault(each["kind"], {})[each["metadata"]["name"]] = each
    return objects


def selects(labels, workload):
    return labels.items() <= workload["spec"]["template"]["metadata"]["labels"].items()


def container_of(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return container


class Pod(Child):
    """One pod of a Deployment or a Job. `secrets` has each Secret's keys and values, by its name."""

    def __init__(self, folder, workload, secrets):
        name = workload["metadata"]["name"]
        super().__init__(name, folder / f"{name}.pid", folder / f"{name}.log")
        self.workload = workload
        self.spec, self.container = workload["spec"]["template"]["spec"], container_of(workload)
        self._root = folder / name
        self._secrets = secrets
        self._ports = {each["containerPort"]: free_port() for each in self.container.get("ports", [])}
        (self._root / "home").mkdir(parents=True)
        self._mount()
        watched_logs.add(self.log)

    def _mount(self):
        volumes = {each["name"]: each["secret"] for each in self.spec.get("volumes", [])}
        for mount in self.container.get("volumeMounts", []):
            folder, volume = Path(f"{self._root}{mount['mountPath']}"), volumes[mount["name"]]
            folder.mkdir(parents=True)
            for key, text in self._secrets[volume["secretName"]].items():
                (folder / key).write_text(text)
                (folder / key).chmod(volume["defaultMode"])

    def secret(self, reference):
        return self._secrets[reference["name"]][reference["key"]]

    def _value(self, variable):
        if "value" not in variable:
            return self.secret(variable["valueFrom"]["secretKeyRef"])
        return variable["value"].replace("$$", "$")

    def url(self, port_name):
        [number] = [each["containerPort"] for each in self.container["ports"] if each["name"] == port_name]
        return f"http://{HOST}:{self._ports[number]}"

    def _options(self):
        env = {
            each["name"]: self._value(each).replace("/etc/pombo/", f"{self._root}/etc/pombo/")
            for each in self.container["env"]
        }
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        of_tests = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
        home = self._root / "home"
        return {"env": {**of_tests, **image.ENV, "PATH": path, "HOME": str(home), **env}, "cwd": home}

    def _confined(self, command):
        assert self.container["securityContext"]["readOnlyRootFilesystem"]
        return image.confined(self.spec["securityContext"]["runAsUser"], command)

    async def exec(self, *command):
        """As `kubectl exec`."""
        return await run(*self._confined(command), **self._options())

    async def passes(self, probe):
        settings = self.container[probe]
        url = self.url(settings["httpGet"]["port"]) + settings["httpGet"]["path"]
        async with httpx.AsyncClient(
            trust_env=False, verify=False, timeout=settings["timeoutSeconds"]
        ) as http:
            try:
                return (await http.get(url)).is_success
            except httpx.TransportError:
                return False

    async def start(self):
        """Returns once a Job's pod has completed, or another has passed its startup probe."""
        arguments = [
            re.sub(r"(?<=port=)\d+", lambda m: str(self._ports[int(m[0])]), word).replace("0.0.0.0", HOST)
            for word in self.container["args"]
        ]
        command = self._confined([*image.ENTRY_POINT, *arguments])
        if self.workload["kind"] == "Job":
            return await self.run(command, **self._options())
        await self.spawn(command, **self._options())

        async def has_started():
            if not self.running:
                raise RuntimeError(self.describe_exit())
            return await self.passes("startupProbe")

        return await eventually(has_started, timeout=120, interval=0.25)
