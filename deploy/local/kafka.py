"""One Apache Kafka node in KRaft mode, as both broker and controller."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from deploy.local import cache, java, process
from deploy.local.network import HOST, accepts, free_port
from deploy.local.server import RestartableServer, write_lines

POM = Path(__file__).with_name("kafka-pom.xml")
CLUSTER_ID = "YmF0Y2hzY29wZS1sb2NhbA"

SETTINGS = (
    "process.roles=broker,controller",
    "node.id=1",
    "controller.listener.names=CONTROLLER",
    "inter.broker.listener.name=PLAINTEXT",
    # As at most sites, so that a topic which batchscope forgets to create is noticed.
    "auto.create.topics.enable=false",
    "offsets.topic.replication.factor=1",
    "offsets.topic.num.partitions=1",
    "transaction.state.log.replication.factor=1",
    "transaction.state.log.min.isr=1",
    "transaction.state.log.num.partitions=1",
    "share.coordinator.state.topic.replication.factor=1",
    "share.coordinator.state.topic.min.isr=1",
    # Groups form at once, and a dead member can be noticed in seconds.
    "group.initial.rebalance.delay.ms=0",
    "group.min.session.timeout.ms=1000",
    "group.consumer.min.heartbeat.interval.ms=500",
    "group.consumer.heartbeat.interval.ms=500",
    "group.consumer.min.session.timeout.ms=6000",
    "group.consumer.session.timeout.ms=6000",
    # The default takes 128 MB of the heap.
    "log.cleaner.dedupe.buffer.size=16777216",
)


class Kafka(RestartableServer):
    """`config` is extra lines for server.properties, and overrides the settings above.

    `listeners` are the security protocols, by name, of listeners besides the plaintext one.
    """

    name = "kafka"

    def __init__(
        self,
        config: Sequence[str] = (),
        *,
        listeners: Mapping[str, str] | None = None,
        heap_mb: int = 512,
        quick_start: bool = True,
    ) -> None:
        super().__init__(config)
        self._java_options = java.options(heap_mb, quick_start)
        self._port = free_port()
        self.bootstrap = f"{HOST}:{self._port}"
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = {"PLAINTEXT": self.bootstrap, **{name: f"{HOST}:{free_port()}" for name in listeners or ()}}

    def variables(self) -> dict[str, str]:
        return {"BATCHSCOPE_KAFKA": self.bootstrap, "TEST_KAFKA": self.bootstrap}

    def _install(self) -> None:
        jars = cache.provide("kafka", POM.read_text(), _download_jars) / "libs"
        self._java = [str(java.home() / "bin/java"), *self._java_options, "-cp", f"{jars}/*"]

    def _configure(self) -> None:
        controller = f"{HOST}:{free_port()}"
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        write_lines(
            self.folder / "server.properties",
            *SETTINGS,
            f"controller.quorum.voters=1@{controller}",
            f"listeners={listeners},CONTROLLER://{controller}",
            f"advertised.listeners={listeners}",
            f"listener.security.protocol.map={','.join(map(':'.join, self._protocols.items()))}",
            f"log.dirs={self.folder}/data",
            *self._config,
        )

    def _initialise(self) -> None:
        arguments = ["format", f"--cluster-id={CLUSTER_ID}", "--config=server.properties"]
        process.run([*self._java, "kafka.tools.StorageTool", *arguments], {}, self.folder)

    def _launch(self) -> None:
        self._spawn([*self._java, "-Dorg.slf4j.simpleLogger.showDateTime=true", "kafka.Kafka", "server.properties"], {})
        self._wait_until(lambda: accepts(self._port) and self._lists_itself())

    def _lists_itself(self) -> bool:
        try:
            return bool(
                AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0}).list_topics(timeout=2).brokers
            )
        except KafkaException:
            return False


def _download_jars(folder: Path) -> None:
    pom = folder / "pom.xml"
    pom.write_text(POM.read_text())
    java.maven_dependency("copy-dependencies", "-f", pom, "-DincludeScope=runtime", f"-DoutputDirectory={folder}/libs")
