"""Gives each GPU's figures to the one job that has it, where the evidence agrees."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from batchscope.producers.host.gpus.claims import Claim
from batchscope.producers.host.gpus.devices import Gpu, Reading
from batchscope.schemas.catalogue.host import JOB_GPU

# Stands for a GPU that cannot be told among the node's.
UNMATCHED = Gpu("unknown", "unknown", -1, None)


class Share(NamedTuple):
    job: str
    gpu: Gpu
    # By the metric's name without its family.
    values: dict[str, float]


def shares(readings: Sequence[Reading], claims: Mapping[str, Claim], owners: Mapping[int, str]) -> Iterator[Share]:
    """`owners` has the job of each process that is on a GPU, or "" for a process of no job.

    A claim comes from files that the job can write, and a process cannot show a GPU that was never opened. So a job
    gets a GPU if it claims it and nobody else is on it, and another's claim counts only while nobody is on it.
    """
    users = {reading.gpu: {owners[pid] for pid in reading.pids if pid in owners} for reading in readings}
    claimants: defaultdict[Gpu, set[str]] = defaultdict(set)
    for job, claim in claims.items():
        if claim.has_unmatched:
            yield Share(job, UNMATCHED, {"unmatched": 1})
        for gpu in claim.gpus:
            claimants[gpu].add(job)
    strays = {job for gpu, jobs in users.items() for job in jobs - claimants[gpu]}
    for reading in readings:
        gpu = reading.gpu
        for job in sorted(claimants[gpu]):
            if claims[job].is_shared:
                yield Share(job, gpu, {"shared": 1})
            elif job in strays or users[gpu] - claimants[gpu]:
                yield Share(job, gpu, {"disputed": 1})
            elif len(claimants[gpu]) > 1 and users[gpu] != {job}:
                yield Share(job, gpu, {"shared": 1})
            elif values := _own(reading.values):
                yield Share(job, gpu, values)


def _own(values: Mapping[str, float]) -> dict[str, float]:
    own = {name: value for name, value in values.items() if f"{JOB_GPU.name}.{name}" in JOB_GPU.metrics}
    if "energy_joules" in own and "busy_percent" in own:
        own["idle_energy_joules"] = own["energy_joules"] * (1 - own["busy_percent"] / 100)
    return own
