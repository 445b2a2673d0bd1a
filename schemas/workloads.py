"""GPU workloads. `avro/workloads.avsc` and `avro/workload_results.avsc` describe each field."""

from msgspec import Struct


class WorkloadEvent(Struct):
    workload: str

    @property
    def key(self) -> str:
        return self.workload


class WorkloadResult(Struct):
    workload: str


def fault(event: WorkloadEvent) -> str | None:
    """Why this event cannot be folded, if it cannot."""
    return None if event.workload else "the workload has no name"
