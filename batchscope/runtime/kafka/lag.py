"""Measures lag beside the loop that causes it, so that the figure keeps growing while that loop waits."""

from collections.abc import Callable, Mapping, Sequence

from batchscope.runtime import health, telemetry
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings

# By topic and partition, the next offset that this process has to work on, or 0 before its first message.
Reached = Mapping[tuple[str, int], int]


def watch(settings: Settings, group: str, topics: Sequence[str], reached: Callable[[], Reached]) -> None:
    """This is also how an idle process notices that Kafka is down."""
    if settings.health_port is None:
        return
    reader = Reader(settings, group)

    def measure() -> None:
        # Even a process without partitions must ask Kafka something.
        reader.bounds(topics[0], 0)
        lag = dict.fromkeys(topics, 0)
        for (topic, partition), offset in reached().items():
            first, end = reader.bounds(topic, partition)
            lag[topic] += max(0, end - max(first, offset or reader.committed(topic, partition)))
        telemetry.lag.update(lag)

    health.keep_checking(measure)
