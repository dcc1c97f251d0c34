"""Reading `/metrics`, directly and through a real Prometheus."""

import shutil

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port
from tests.support.manual import ROOT
from tests.support.stack import watched_logs

_http = httpx.AsyncClient(timeout=10, trust_env=False)  # Prometheus' own scrape timeout


class Scrape:
    def __init__(self, text):
        self.text = text
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def by(self, name, label, **labels):
        """The values of the series that have `labels`, by their value of `label`."""
        return {
            sample.labels[label]: sample.value
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        }


async def scrape(url, token=None):
    response = await _http.get(
        f"{url}/metrics", headers={"authorization": f"Bearer {token}"} if token else {}
    )
    return Scrape(response.raise_for_status().text)


def write_config(folder, token_file, ports):
    """`deploy/prometheus` in `folder`, scraping often. `ports(service, port)` stands in for Compose's DNS."""
    shutil.copytree(ROOT / "deploy/prometheus", folder)
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    for job in config["scrape_configs"]:
        [lookup] = job.pop("dns_sd_configs")
        targets = [f"{HOST}:{port}" for name in lookup["names"] for port in ports(name, lookup["port"])]
        job["static_configs"] = [{"targets": targets}]
        job["authorization"]["credentials_file"] = str(token_file(job["authorization"]["credentials_file"]))
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))


async def ask(port, path, **query):
    """The `data` of an answer of Prometheus' API."""
    try:
        response = await _http.get(f"http://{HOST}:{port}/api/v1/{path}", params=query)
    except httpx.ConnectError as error:
        raise AssertionError("Prometheus is not listening") from error
    assert response.status_code == 200, f"{query}: {response.text}"
    return response.json()["data"]


class Prometheus(Child):
    """`services` maps Compose's names to the roles that stand for them."""

    def __init__(self, folder, token, services):
        super().__init__("Prometheus", folder / "prometheus.pid", folder / "prometheus.log")
        self.folder = folder
        self.port = free_port()
        (folder / "token").write_text(token)
        write_config(
            folder / "config",
            lambda _: folder / "token",
            lambda name, _: [role.port for role in services[name]],
        )
        watched_logs.add(self.log)

    async def launch(self):
        options = ["--config.file=config/prometheus.yml", f"--web.listen-address={HOST}:{self.port}"]
        await self.spawn(["prometheus", "--storage.tsdb.path=data", *options], cwd=self.folder)

    async def query(self, expression, **options):
        """Each series as its labels and its value."""
        data = await ask(self.port, "query", query=expression, **options)
        return [(series["metric"], float(series["value"][1])) for series in data["result"]]
