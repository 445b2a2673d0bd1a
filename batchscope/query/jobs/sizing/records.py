"""What sizing gives."""

from typing import Literal

from msgspec import Struct

Form = Literal["array", "cluster", "dag"]


class Spread(Struct):
    """Over the members that completed."""

    least: float
    median: float
    # Nine in ten are at or below it.
    high: float
    most: float


class Outlier(Struct):
    job: str
    # "memory", "cores" or "time".
    what: str
    value: float


class Request(Struct):
    """Of each member."""

    memory_bytes: float | None = None
    cpus: float | None = None
    time_limit_seconds: float | None = None


class Kind(Struct, kw_only=True):
    """Members that are alike. An array has one kind, and a DAG one for each kind of node."""

    name: str | None
    completed: int
    # Those that failed, were killed or were cancelled. What they used is a lower bound.
    cut_short: int
    running: int
    waiting: int
    peak_memory_bytes: Spread | None
    busy_cores: Spread | None
    wall_seconds: Spread | None
    gpu_efficiency: Spread | None
    peak_gpu_memory_bytes: Spread | None
    gpu_model: str | None
    outliers: list[Outlier]
    requested: Request
    # Has only what should change. None if nothing should, or if the evidence is too little.
    advised: Request | None
    # For the batch script or the submit file.
    request_lines: list[str] = []
    # Changes the waiting members, if there are any.
    command: str | None = None
    # On the waiting members or, if none waits, on submitting them all again.
    saved_memory_gb_hours: float | None = None
    saved_core_hours: float | None = None
    notes: list[str]

    @property
    def members(self) -> int:
        return self.completed + self.cut_short + self.running + self.waiting


class Sizing(Struct):
    id: str
    form: Form
    cluster: str
    scheduler: str
    user: str | None
    name: str | None
    kinds: list[Kind]
