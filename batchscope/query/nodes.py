"""Nodes as their scheduler last reported them, and how much of what is allocated their agents saw used."""

from typing import NamedTuple

import msgspec

from batchscope.query import access
from batchscope.query.jobs.ids import as_numbers
from batchscope.query.viewer import Viewer
from batchscope.schemas.collections.nodes import NODES, OUT_OF_SERVICE
from batchscope.schemas.documents import Store


class Record(msgspec.Struct):
    node: str
    scheduler: str
    state: str
    seen_at: int
    reason: str | None = None
    since: int | None = None
    cpus: float | None = None
    gpus: float | None = None
    memory_bytes: float | None = None
    allocated_cpus: float | None = None
    allocated_gpus: float | None = None
    allocated_memory_bytes: float | None = None

    @property
    def is_out_of_service(self) -> bool:
        return self.state in OUT_OF_SERVICE


class Use(NamedTuple):
    name: str
    record: Record | None
    # Of all its CPUs, from its agent.
    cpu_percent: float | None

    @property
    def used_share(self) -> float | None:
        """Of the allocated CPUs."""
        if self.cpu_percent is None or not (self.record and self.record.cpus and self.record.allocated_cpus):
            return None
        return min(self.cpu_percent / 100 * self.record.cpus / self.record.allocated_cpus, 1)


def records(store: Store, viewer: Viewer, cluster: str, name: str | None = None) -> list[Record]:
    """A machine that both schedulers have has two."""
    where = {"cluster": cluster, **({"node": name} if name else {})}
    return (
        [msgspec.convert(each.body, Record) for each in store.find(NODES, where)] if access.sees_nodes(viewer) else []
    )


def uses(known: list[Record], cpu_percents: dict[str, float]) -> list[Use]:
    by_name = {record.node: record for record in sorted(known, key=lambda record: record.allocated_cpus or 0)}
    return [
        Use(name, by_name.get(name), cpu_percents.get(name))
        for name in sorted({*by_name, *cpu_percents}, key=as_numbers)
    ]
