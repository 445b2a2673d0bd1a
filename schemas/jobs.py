"""A finished job or run of either scheduler. `avro/jobs.avsc` describes each field."""

from msgspec import Struct


class FinishedJob(Struct, kw_only=True, gc=False):
    id: str
    revision: int
    in_totals: bool
    cluster: str
    scheduler: str
    job: str
    status: str
    run: int | None = None
    user: str | None = None
    group: str | None = None
    account: str | None = None
    partition: str | None = None
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    request_cpus: float | None = None
    request_gpus: float | None = None
    request_memory_bytes: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: float | None = None
    queue_wait_seconds: float | None = None
    core_hours: float | None = None
    gpu_hours: float | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    badput_core_hours: float | None = None
    wasted_core_hours: float | None = None

    @property
    def key(self) -> str:
        return self.id
