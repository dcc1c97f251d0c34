"""Programs that only the tests need. They are downloaded once, as the launcher downloads its own.

`python -m tests.support.tools` downloads them ahead of time, but for Node.js, which most machines have:
`python -m tests.support.tools node FOLDER` downloads that, and links its programs into FOLDER.
"""

import asyncio
import sys
from pathlib import Path

import platformdirs

from pombo.errors import SetupError
from pombo_cli.embedded import programs

_CACHE = platformdirs.user_cache_path("pombo")
_FETCHED_NODE = 22


async def docker_compose():
    await programs._fetch("Docker Compose", "conda", "docker-compose>=2.24", _CACHE / "docker-compose")
    return _CACHE / "docker-compose/bin/docker-compose"


async def helm():
    await programs._fetch("Helm", "conda", "kubernetes-helm>=3.14", _CACHE / "helm")
    return _CACHE / "helm/bin/helm"


async def oldest_python():
    """The oldest that `pombo-client` runs on."""
    await programs._fetch("Python 3.10", "conda", "python=3.10", _CACHE / "python-3.10")
    return _CACHE / "python-3.10/bin/python"


async def kafka_program(main_class):
    """The command that runs a class of the broker, or of the tools behind Kafka's `bin/*.sh`."""
    tools = _CACHE / f"kafka-tools-{programs.KAFKA_VERSION}"
    artifact = f"org.apache.kafka:kafka-tools:{programs.KAFKA_VERSION}"
    await programs._fetch("Kafka's tools", "maven", artifact, tools)
    return [
        str(await programs.java()),
        *("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *("-cp", f"{await programs.kafka_jars()}/*:{tools}/*"),
        main_class,
    ]


async def rabbitmq():
    """The folder that holds the broker and its Erlang."""
    await programs._fetch("RabbitMQ", "conda", "rabbitmq-server=4.2", _CACHE / "rabbitmq-4.2")
    return _CACHE / "rabbitmq-4.2"


async def _link_node(folder):
    prefix = _CACHE / f"node-{_FETCHED_NODE}"
    await programs._fetch(f"Node.js {_FETCHED_NODE}", "conda", f"nodejs={_FETCHED_NODE}", prefix)
    for name in ("node", "npm", "npx"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(prefix / "bin" / name)


async def _fetch_all():
    await programs.kafka_jars()
    await programs.postgres()
    await docker_compose()
    await helm()
    await oldest_python()
    await rabbitmq()
    await kafka_program("")


if __name__ == "__main__":
    try:
        asyncio.run(_link_node(Path(sys.argv[2])) if sys.argv[1:2] == ["node"] else _fetch_all())
    except SetupError as error:
        sys.exit(f"Error: {error}")
