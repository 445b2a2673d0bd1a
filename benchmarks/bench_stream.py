"""The real `batchscope process` beside Quix Streams and beside bare decoding, on a real Kafka.

Each process first handles a little input, so that its start-up is over. Its CPU is then counted from the first
message to the last commit, waiting included. Every output is compared with numpy's statistics of the input.
"""

import io
import json
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import fastavro
import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.arrays import Floats
from batchscope.schemas.statistics import MINUTE, StatBatch
from benchmarks.measure import Figure, cpu_seconds
from benchmarks.sample_input import HOST_METRICS, HOST_PERIOD, TASK_METRICS, host_sample, profiles, random_values
from benchmarks.services import Broker, Service, batchscope, running
from deploy.local import Kafka, cache

QUIX = ("quixstreams==3.28.1", "fastavro==1.14.0")
NODES = 10_000
TASKS = 80
PROFILE_SECONDS = 3600
QUIX_TASKS = 20
QUIX_MINUTES = 3
STATISTICS = ("count", "min", "max", "sum")


def figures(scratch: Path) -> Iterator[Figure]:
    start = int(time.time()) // 3600 * 3600 - 2 * PROFILE_SECONDS
    with Kafka(quick_start=False) as kafka:
        yield from _profiles(Broker(Settings(kafka=kafka.bootstrap, prefix="profiles")), scratch, start)
        yield _live_hosts(Broker(Settings(kafka=kafka.bootstrap, prefix="hosts")), scratch, start)


def _profiles(broker: Broker, scratch: Path, start: int) -> Iterator[Figure]:
    sizes = {"warm": (TASKS, MINUTE), "small": (TASKS, PROFILE_SECONDS), "large": (10 * TASKS, PROFILE_SECONDS)}
    inputs = {cluster: random_values(tasks, TASK_METRICS, seconds) for cluster, (tasks, seconds) in sizes.items()}
    used = {}
    with _worker(broker, scratch) as worker:
        for cluster, values in inputs.items():
            before = worker.cpu_seconds()
            broker.send(profiles(cluster, start, values))
            broker.wait_for_worker(worker)
            used[cluster] = worker.cpu_seconds() - before
        peak = worker.peak_megabytes()
    for cluster, values in inputs.items():
        _check_ours(broker, cluster, "task", TASK_METRICS, start, _statistics(values, MINUTE))
    count = inputs["large"].size
    work, ours, unit = f"{count:,} profile samples, in batches", 1e6 * used["large"] / count, "µs of CPU a sample"
    quix = _quix_on_samples(broker, scratch, start)
    yield Figure(work, ours, unit, "Quix Streams, one sample a message", quix, goal=0.01)
    floor = _floor(broker, sum(values.size for values in inputs.values()))
    yield Figure(work, ours, unit, "consuming and decoding them", floor, goal=5)
    yield Figure("Ten times the profile samples", used["large"], "CPU s", "a tenth of them", used["small"], goal=11)
    yield Figure("Peak memory of the worker on them", peak, "MB", goal=1000)


def _floor(broker: Broker, count: int) -> float:
    schema = fastavro.parse_schema(json.loads(codec.schema_text(topics.SAMPLES)))

    def decode() -> None:
        left = count
        for message in broker.values(broker.name(topics.SAMPLES)):
            batch = fastavro.schemaless_reader(io.BytesIO(message[codec.HEADER_BYTES :]), schema, None)
            assert isinstance(batch, dict)
            left -= sum(len(column) for series in batch["series"] for column in series["values"].values())
        if left:
            raise RuntimeError(f"the floor missed {left} samples")

    return 1e6 * cpu_seconds(decode, repeats=1) / count


def _quix_on_samples(broker: Broker, scratch: Path, start: int) -> float:
    # The one second more closes the last window.
    values = random_values(QUIX_TASKS, TASK_METRICS, QUIX_MINUTES * MINUTE + 1)
    producer = Producer({"bootstrap.servers": broker.settings.kafka})
    source = "single-samples"
    admin = AdminClient({"bootstrap.servers": broker.settings.kafka})
    admin.create_topics([NewTopic(source, broker.settings.kafka_partitions)])[source].result()
    with _quix(broker, scratch, "samples", source) as quix:
        for seconds in (range(1), range(1, values.shape[2])):
            before = quix.cpu_seconds()
            for second in seconds:
                for (task, metric), value in np.ndenumerate(values[:, :, second]):
                    producer.produce(source, json.dumps({"second": start + second, "value": value}), f"{task}/{metric}")
            producer.flush()
            broker.wait_for(quix, "quix", source)
        used = quix.cpu_seconds() - before
    expected = _statistics(values[:, :, :-1], MINUTE)
    found = np.zeros_like(expected)
    for window in map(json.loads, broker.values("quix-samples")):
        task, metric = map(int, window["key"].split("/"))
        found[:, task, metric, (window["start"] // 1000 - start) // MINUTE] = [window[name] for name in STATISTICS]
    np.testing.assert_allclose(found, expected)
    return 1e6 * used / values[:, :, 1:].size


def _live_hosts(broker: Broker, scratch: Path, start: int) -> Figure:
    """Both read the same topic. A round waits for the last one's commit, as on a live site neither has a backlog."""
    per_minute = MINUTE // HOST_PERIOD
    values = random_values(NODES, HOST_METRICS, per_minute + 1)
    source = broker.name(topics.SAMPLES)
    with _worker(broker, scratch) as worker, _quix(broker, scratch, "hosts", source) as quix:
        used = []
        for turn in range(per_minute + 1):
            second = start + turn * HOST_PERIOD
            broker.send(host_sample("live", node, second, values[node, :, turn]) for node in range(NODES))
            broker.wait_for(quix, "quix", source)
            broker.wait_for_worker(worker)
            used.append(np.array([worker.cpu_seconds(), quix.cpu_seconds()]))
    expected = _statistics(values[:, :, :-1], per_minute)
    both_minutes = np.concatenate([expected, _statistics(values[:, :, -1:], 1)], axis=3)
    _check_ours(broker, "live", "instance", HOST_METRICS, start, both_minutes)
    found = np.zeros_like(expected)
    for window in map(json.loads, broker.values("quix-hosts")):
        node = int(window["key"].removeprefix("live/node"))
        found[:, node, :, 0] = np.transpose([window["value"][metric] for metric in HOST_METRICS])
    np.testing.assert_allclose(found, expected)
    ours, theirs = 1e6 * (used[-1] - used[0]) / (NODES * per_minute)
    work = f"Live samples of {NODES:,} hosts, one node a message"
    return Figure(work, ours, "µs of CPU a message", "Quix Streams", theirs, goal=1)


def _worker(broker: Broker, scratch: Path) -> AbstractContextManager[Service]:
    settings = broker.settings
    command = batchscope("process", "--kafka", settings.kafka, "--prefix", settings.prefix)
    return running(command, scratch / f"worker-{settings.prefix}", {})


def _quix(broker: Broker, scratch: Path, kind: str, source: str) -> AbstractContextManager[Service]:
    def install(folder: Path) -> None:
        cache.run_step([sys.executable, "-m", "venv", folder])
        cache.run_step([folder / "bin/python", "-m", "pip", "install", "--quiet", *QUIX])

    python = cache.provide("quix", (QUIX, sys.version), install) / "bin/python"
    group, schema = f"{broker.settings.prefix}.quix", codec.AVRO_FOLDER / "samples.avsc"
    arguments = [kind, broker.settings.kafka, group, source, f"quix-{kind}", str(schema)]
    return running([python, Path(__file__).with_name("quix_peer.py"), *arguments], scratch / f"quix-{kind}", {})


def _statistics(values: Floats, per_minute: int) -> Floats:
    """By statistic, entity, metric and minute."""
    minutes = values.reshape(*values.shape[:2], -1, per_minute)
    return np.array([np.full(minutes.shape[:3], per_minute), minutes.min(3), minutes.max(3), minutes.sum(3)])


def _check_ours(broker: Broker, cluster: str, numbered: str, metrics: list[str], start: int, expected: Floats) -> None:
    """The last word on each entity's minutes, and on the cluster's."""
    found, whole = np.zeros_like(expected), np.zeros_like(expected[:, :1])
    for message in broker.values(broker.name(topics.STATISTICS)):
        batch = codec.decode(topics.STATISTICS, message, "the statistics topic")
        assert isinstance(batch, StatBatch)
        if batch.entities[0][0] != cluster or (batch.is_rollup and batch.dimensions != ["cluster"]):
            continue
        target, entity = whole, batch.entity
        if not batch.is_rollup:
            column = batch.dimensions.index(numbered)
            numbers = np.array([int(names[column].removeprefix("node")) for names in batch.entities])
            target, entity = found, numbers[batch.entity]
        for line, metric in enumerate(metrics):
            columns = [getattr(batch.metrics[metric], name) for name in STATISTICS]
            target[:, entity, line, (batch.minute - start) // MINUTE] = columns
    np.testing.assert_allclose(found, expected)
    count, lowest, highest, summed = expected
    np.testing.assert_allclose(whole[:, 0], [count.sum(0), lowest.min(0), highest.max(0), summed.sum(0)])
