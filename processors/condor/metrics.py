"""Tallies as rows with named dimensions, and as points at Fifemon's paths."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from batchscope.processors.condor.figures import Figures, Series
from batchscope.processors.condor.tally import JobKey, SlotKey, Tally
from batchscope.schemas.ads import JOBS, SLOTS

Key = TypeVar("Key")
_UNSAFE_IN_NODE = re.compile(r"[^\w-]")


class SectionMetrics(NamedTuple):
    daemon_type: str
    # What one daemon's tally is enough for.
    of_daemon: Callable[[str, Tally], Figures]
    # What needs the tallies of all daemons, and is withheld if one is missing.
    of_pool: Callable[[Tally], Figures]


def node(name: str) -> str:
    """A name as one level of a Graphite path."""
    return _UNSAFE_IN_NODE.sub("_", name.replace("@", "-")) or "_"


def up(daemon_type: str, name: str, *, answered: bool) -> Figures:
    return Figures({("daemon.up", daemon_type, name): answered}, {f"{daemon_type}s.{node(name)}.up": answered})


def _jobs_of_schedd(schedd: str, tally: Tally) -> Figures:
    return Figures(
        _sums(_job_rows(schedd, tally)),
        _sums(_job_points(tally, lambda job: [f"schedds.{node(schedd)}.{scope}" for scope in _scopes(job)])),
    )


def _jobs_of_pool(tally: Tally) -> Figures:
    return Figures(points=_sums(_job_points(tally, lambda job: [*_scopes(job), f"users.{_user_node(job)}"])))


def _job_rows(schedd: str, tally: Tally) -> Iterator[tuple[Series, float]]:
    for job, amounts in tally.jobs:
        for name, amount in amounts.items():
            yield (f"jobs.{name}", schedd, job.group or "none", job.user or "unknown", job.status), amount


def _job_points(tally: Tally, scopes: Callable[[JobKey], list[str]]) -> Iterator[tuple[str, float]]:
    for job, amounts in tally.jobs:
        bucket = "dag" if job.is_dag else job.status if job.status in ("idle", "running", "held") else "unknown"
        for scope in scopes(job):
            yield f"jobs.{scope}.{bucket}.totals.count", amounts["count"]


def _scopes(job: JobKey) -> list[str]:
    experiment = f"experiments.{node((job.group or 'none').partition('.')[0])}"
    return ["totals", f"{experiment}.totals", f"{experiment}.users.{_user_node(job)}"]


def _user_node(job: JobKey) -> str:
    return node(job.user or "unknown")


def _slots_of_pool(tally: Tally) -> Figures:
    return Figures(
        _sums(
            ((f"slots.{name}", slot.type, slot.state, slot.group or "none", slot.user or "none"), amount)
            for slot, amounts in tally.slots
            for name, amount in amounts.items()
        ),
        _sums(
            (f"slots.{branch}.NumSlots", amounts["count"])
            for slot, amounts in tally.slots
            if (branch := _slot_branch(slot))
        ),
    )


def _slot_branch(slot: SlotKey) -> str | None:
    if slot.is_exhausted:
        return "Dynamic.Unusable"
    if slot.state == "Claimed":
        return f"{node(slot.type)}.Claimed.{node(slot.group or 'None')}.{node(slot.user or 'Unknown')}"
    # What is left of a partitionable slot is spare room, which Fifemon does not count as a slot.
    return None if slot.type == "Partitionable" else f"{node(slot.type)}.{node(slot.state)}"


def _sums(amounts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    sums: dict[Key, float] = defaultdict(float)
    for key, amount in amounts:
        sums[key] += amount
    return dict(sums)


BY_SECTION = {
    JOBS: SectionMetrics("schedd", _jobs_of_schedd, _jobs_of_pool),
    SLOTS: SectionMetrics("collector", lambda _daemon, _tally: Figures(), _slots_of_pool),
}
