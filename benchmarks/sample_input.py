"""Seeded samples of live hosts and of profiled tasks. Values are arrays by entity, metric and time."""

from collections.abc import Iterator

import numpy as np

from batchscope.schemas import catalogue
from batchscope.schemas.arrays import Floats
from batchscope.schemas.samples import SampleBatch, Series, batches

HOST_METRICS = list(catalogue.FAMILIES["host"].metrics)
HOST_PERIOD = 10
GROUPS = 20
TASK_METRICS = list(catalogue.FAMILIES["task"].metrics)
TASKS_PER_NODE = 4


def random_values(entities: int, metrics: list[str], times: int) -> Floats:
    return np.random.default_rng(entities).uniform(0, 100, (entities, len(metrics), times))


def host_sample(cluster: str, node: int, second: int, values: Floats) -> SampleBatch:
    """As `produce host` sends it: one node and one moment, with a value for each metric."""
    dimensions = {"cluster": cluster, "group": f"rack{node % GROUPS}", "instance": f"node{node}"}
    columns = dict(zip(HOST_METRICS, values[:, np.newaxis], strict=True))
    return SampleBatch("host", [Series(dimensions, np.array([second]), columns)])


def profiles(cluster: str, start: int, values: Floats) -> Iterator[SampleBatch]:
    """A sample a second of each task, packed as `produce slurm` packs them."""
    seconds = start + np.arange(values.shape[2])

    def series(task: int) -> Series:
        node = task // TASKS_PER_NODE
        place = {"cluster": cluster, "job": str(node // 4), "step": "0", "instance": f"node{node}", "task": str(task)}
        return Series(place, seconds, dict(zip(TASK_METRICS, values[task], strict=True)))

    return batches("task", map(series, range(len(values))))
