"""A Kafka broker in KRaft mode, alone or as one of a cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pombo_cli.embedded import programs
from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port, is_listening, require_free

_CLUSTER_ID = "cG9tYm8tZW1iZWRkZWQtMQ"
_MAX_RECORD_BYTES = 9 * 2**20

_JVM = (
    *("-Xms224m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError"),
    # Each young collection stops the broker for about 30 ms, so they must be rare enough to stay out of the p99.
    "-Xmn128m",
    # The optimizing compiler takes a large share of two cores for minutes, and frames leave the broker little to do.
    "-XX:TieredStopAtLevel=1",
)
_LOGGING = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS",
)

_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "message.max.bytes": _MAX_RECORD_BYTES,
    "replica.fetch.max.bytes": _MAX_RECORD_BYTES,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 2,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    # Retention frees whole segments only.
    "log.segment.bytes": 128 * 2**20,
    # A broker that crashed may not register again until its old session has ended.
    "broker.session.timeout.ms": 5000,
    "broker.heartbeat.interval.ms": 1000,
    # Otherwise an idle controller writes and syncs a record twice a second.
    "metadata.max.idle.interval.ms": 0,
}


class Kafka(Child):
    """A broker that keeps everything in `folder`.

    `properties` override the broker's own, and `format_options` go to Kafka's storage tool on the first
    start. `voters` maps each node id of the cluster to its controller's port.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
        node_id: int = 1,
        voters: Mapping[int, int] | None = None,
    ) -> None:
        self.folder = folder.absolute()
        super().__init__("Kafka", self.folder / "kafka.pid", self.folder / "kafka.log")
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._format_options = format_options
        voters = voters or {node_id: free_port()}
        replicas = min(len(voters), 3)
        self.properties: dict[str, object] = {
            **_PROPERTIES,
            "node.id": node_id,
            "controller.quorum.voters": ",".join(f"{node}@{HOST}:{at}" for node, at in voters.items()),
            "listeners": f"CLIENT://{self.address},CONTROLLER://{HOST}:{voters[node_id]}",
            "inter.broker.listener.name": "CLIENT",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            "transaction.state.log.num.partitions": 2,
            "min.insync.replicas": replicas // 2 + 1,
            **(properties or {}),
        }

    @classmethod
    def cluster(
        cls, folder: Path, size: int, properties: Mapping[str, object] | None = None
    ) -> list["Kafka"]:
        """Brokers that form one cluster. Start them together: none is ready until most of them run."""
        voters = {node: free_port() for node in range(1, size + 1)}
        return [
            cls(folder / str(node), properties=properties, node_id=node, voters=voters) for node in voters
        ]

    async def start(self) -> None:
        """Returns once clients are served. Raises `SetupError`."""
        jars = await programs.kafka_jars()
        java = [str(await programs.java()), *_JVM, *_LOGGING, "-cp", f"{jars}/*"]
        require_free(self.port, "--kafka-port")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        lines = [f"{name}={value}\n" for name, value in self.properties.items()]
        (self.folder / "server.properties").write_text("".join(lines))
        env = programs.java_env()
        if not (self.folder / "data/meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", *self._format_options]
            await self.run(
                [*java, *tool, "-t", _CLUSTER_ID, "-c", "server.properties"], cwd=self.folder, env=env
            )
        await self.spawn([*java, "kafka.Kafka", "server.properties"], cwd=self.folder, env=env)
        # A broker opens its port only when the controller has let it in.
        await self.wait_until(lambda: is_listening(self.port))

    async def restart(self) -> None:
        await self.stop()
        await self.start()
