"""Programs that only the tests need. They are downloaded once, as the launcher downloads its own.

`python -m tests.support.tools` downloads them ahead of time.
"""

import asyncio

import platformdirs

from pombo_cli.embedded import programs

_CACHE = platformdirs.user_cache_path("pombo")


async def docker_compose():
    await programs._fetch("Docker Compose", "conda", "docker-compose>=2.24", _CACHE / "docker-compose")
    return _CACHE / "docker-compose/bin/docker-compose"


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


async def _fetch_all():
    await programs.kafka_jars()
    await docker_compose()
    await kafka_program("")


if __name__ == "__main__":
    asyncio.run(_fetch_all())
