"""Long-running processes on a real Kafka: starting them, feeding them, and reading what they have used."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from confluent_kafka import Consumer, TopicPartition

from batchscope.runtime.kafka import admin
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.stream import RawRecord
from deploy.local import OpenSearch

PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Service:
    process: psutil.Process
    log: Path

    def cpu_seconds(self) -> float:
        """So far, of all its threads, in the kernel too."""
        return float(sum(self.process.cpu_times()[:4]))

    def megabytes(self) -> float:
        return float(self.process.memory_info().rss) / 1e6

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def check(self) -> None:
        if self.process.status() == psutil.STATUS_ZOMBIE:
            raise RuntimeError(f"{self.log.parent.name} has ended:\n{self.log.read_text()[-3000:]}")


@contextmanager
def running(command: Sequence[str | Path], folder: Path, variables: Mapping[str, str]) -> Iterator[Service]:
    folder.mkdir(parents=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith("BATCHSCOPE_")} | dict(variables)
    log = folder / "output.log"
    with log.open("w") as out, subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=out) as process:
        try:
            yield Service(psutil.Process(process.pid), log)
        finally:
            process.kill()


def search_url(stack: ExitStack) -> str:
    """TEST_ELASTICSEARCH, or else a local OpenSearch with Java's optimising compiler on, as it is at a site."""
    return os.environ.get("TEST_ELASTICSEARCH") or stack.enter_context(OpenSearch(heap_mb=1024, quick_start=False)).url


def batchscope(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "batchscope", *arguments]


def wait_until(done: Callable[[], bool], *services: Service) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        for service in services:
            service.check()
        if time.monotonic() > deadline:
            raise RuntimeError(f"not done after {PATIENCE_SECONDS} s")
        time.sleep(0.2)


class Broker:
    """batchscope's topics, at their default settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._publisher = Publisher(settings, admin.ensure_topics(settings), retry=False)

    def name(self, topic: topics.Topic) -> str:
        return topic.full_name(self.settings.prefix)

    def send(self, batches: Iterable[RawRecord]) -> None:
        for batch in batches:
            self._publisher.send(batch)
        self._publisher.confirm()

    def wait_for(self, service: Service, group: str, *topic_names: str) -> None:
        """Until the group has committed all that is in these topics, one topic after the other."""
        with closing(self._consumer(f"{self.settings.prefix}.{group}")) as consumer:
            for name in topic_names:
                ends = self._ends(consumer, name)
                wait_until(lambda ends=ends: _has_committed(consumer, ends), service)  # type: ignore[misc]

    def wait_for_worker(self, worker: Service) -> None:
        self.wait_for(worker, "process", self.name(topics.SAMPLES), self.name(topics.PARTIALS))

    def values(self, topic_name: str) -> Iterator[bytes]:
        """Of every message that is in the topic now."""
        with closing(self._consumer("reader")) as consumer:
            ends = self._ends(consumer, topic_name)
            consumer.assign([TopicPartition(topic_name, end.partition, 0) for end in ends])
            left = sum(end.offset for end in ends)
            while left > 0:
                messages = consumer.consume(min(left, 100), 60)
                if not messages:
                    raise RuntimeError(f"{topic_name} gave nothing")
                left -= len(messages)
                yield from (message.value() or b"" for message in messages)

    def _consumer(self, group: str) -> Consumer:
        config = {"bootstrap.servers": self.settings.kafka, "group.id": group, "enable.auto.commit": False}
        return Consumer({**config, "fetch.queue.backoff.ms": 20})

    def _ends(self, consumer: Consumer, name: str) -> list[TopicPartition]:
        partitions = consumer.list_topics(name, 60).topics[name].partitions
        ends = {number: consumer.get_watermark_offsets(TopicPartition(name, number), 60)[1] for number in partitions}
        return [TopicPartition(name, number, end) for number, end in ends.items() if end]


def _has_committed(consumer: Consumer, ends: list[TopicPartition]) -> bool:
    committed = consumer.committed([TopicPartition(end.topic, end.partition) for end in ends], 60) if ends else []
    return all(reached.offset >= end.offset for reached, end in zip(committed, ends, strict=True))
