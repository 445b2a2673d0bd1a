"""Counts of the queue and of the nodes, as samples."""

from collections.abc import Iterable, Iterator

import numpy as np

from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.schemas import samples
from batchscope.schemas.catalogue import Family
from batchscope.schemas.catalogue.queue import NODES, QUEUE
from batchscope.schemas.slurm_jobs import UNFINISHED, elements

# By the values of a family's dimensions after `cluster`, each metric's value.
Counts = dict[tuple[str, ...], dict[str, float]]

NONE = "none"


def count(listing: Listing, earlier: Iterable[tuple[str, ...]] = ()) -> tuple[Family, Counts]:
    """The series in `earlier` that have vanished are there with zeros."""
    family = NODES if listing.kind == "nodes" else QUEUE
    counts: Counts = {}

    def series(*key: str | None) -> dict[str, float]:
        return counts.setdefault(tuple(value or NONE for value in key), dict.fromkeys(family.metrics, 0.0))

    for key in earlier:
        series(*key)
    for node in listing.nodes.values():
        values = series(node.state)
        values["sinfo.nodes"] += 1
        values["sinfo.cpus"] += node.cpus
    for job in listing.jobs:
        if job.state not in UNFINISHED:
            continue
        values = series(job.partition, job.account, job.user, job.state)
        jobs = elements(job.array_tasks)
        values["queue.jobs"] += jobs
        if job.state == "pending":
            values["queue.pending_cpus"] += jobs * (job.cpus or 0)
        elif job.state == "running":
            values["queue.allocated_cpus"] += job.cpus or 0
            values["queue.allocated_gpus"] += job.gpus or 0
            values["queue.allocated_memory_bytes"] += job.memory_bytes or 0
    # An empty queue is a measured zero, where a failed poll is a gap.
    if family is QUEUE and not counts:
        series(None, None, None, "running")
    return family, counts


def batches(family: Family, counts: Counts, cluster: str, second: int) -> Iterator[samples.SampleBatch]:
    series = (
        samples.Series(
            dict(zip(family.dimensions, (cluster, *key), strict=True)),
            np.array([second]),
            {name: np.array([value]) for name, value in values.items()},
        )
        for key, values in counts.items()
    )
    return samples.batches(family.name, series)
