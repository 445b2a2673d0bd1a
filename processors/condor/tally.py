"""Reduces a chunk of ads to sums. A poll's numbers all come from these, so nothing is kept for a single job."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from batchscope.schemas.ads import Chunk, JobAd, SlotAd

SCHEDULER_UNIVERSE = 7
# Fifemon takes a partitionable slot with less than this left to be too small for any job.
USABLE_MEMORY_BYTES = 500 * 2**20
USABLE_DISK_BYTES = 2**30


class JobKey(NamedTuple):
    group: str | None
    user: str | None
    status: str
    is_dag: bool


class SlotKey(NamedTuple):
    type: str
    state: str
    group: str | None
    user: str | None
    is_exhausted: bool


class Tally(Struct):
    """Amounts by name, for each kind of job or slot. A key may come more than once, and its amounts then add."""

    jobs: list[tuple[JobKey, dict[str, float]]] = []
    slots: list[tuple[SlotKey, dict[str, float]]] = []


def of_chunk(chunk: Chunk) -> Tally:
    return Tally(
        jobs=[(key, {"count": count}) for key, count in Counter(map(_job_key, chunk.jobs)).items()],
        slots=[(key, {"count": count}) for key, count in Counter(map(_slot_key, chunk.slots)).items()],
    )


def merge(tallies: Iterable[Tally]) -> Tally:
    """One tally in which each key comes once."""
    jobs: dict[JobKey, dict[str, float]] = {}
    slots: dict[SlotKey, dict[str, float]] = {}
    for tally in tallies:
        for job, amounts in tally.jobs:
            add(jobs.setdefault(job, {}), amounts)
        for slot, amounts in tally.slots:
            add(slots.setdefault(slot, {}), amounts)
    return Tally(list(jobs.items()), list(slots.items()))


def add(sums: dict[str, float], amounts: dict[str, float]) -> None:
    for name, amount in amounts.items():
        sums[name] = sums.get(name, 0) + amount


def _job_key(job: JobAd) -> JobKey:
    return JobKey(job.group, job.user, job.status_name, job.universe == SCHEDULER_UNIVERSE)


def _slot_key(slot: SlotAd) -> SlotKey:
    is_exhausted = slot.type == "Partitionable" and (
        not slot.cpus or (slot.memory_bytes or 0) < USABLE_MEMORY_BYTES or (slot.disk_bytes or 0) < USABLE_DISK_BYTES
    )
    return SlotKey(slot.type, slot.state, slot.group, slot.user, is_exhausted)
