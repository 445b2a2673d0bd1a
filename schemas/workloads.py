"""GPU workloads. `avro/workloads.avsc` and `avro/workload_results.avsc` describe each field."""

import re
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct, field

from batchscope.schemas import statistics
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.statistics import StatBatch

# These leave room in a message for whatever travels beside them.
MAX_KERNEL_NAME_BYTES = 200_000
MAX_SYSTEM_BYTES = 200_000
# A team and a name are part of document ids, which Elasticsearch limits to 512 bytes.
MAX_LABEL_BYTES = 200
NANOSECONDS = 10**9
# The year 2106. Sums of such times still fit 64 bits.
MAX_NANOSECONDS = 2**32 * NANOSECONDS
# The position of a manifest among its chunks.
MANIFEST = -1
# The fields of `system` that formulas read. An import and an analysis may both override them.
SYSTEM_NUMBERS = (
    "cu_per_gpu", "hbm_bw", "lds_banks_per_cu", "max_mclk", "max_sclk", "max_waves_per_cu", "num_hbm_channels",
    "num_xcd", "pipes_per_gpu", "se_per_gpu", "simd_per_cu", "sqc_per_gpu", "total_l2_chan", "wave_size",
)  # fmt: skip


def now_us() -> int:
    return time.time_ns() // 1000


class Chunk(Struct):
    index: int
    instance: str
    wall_offset_ns: int
    kernel_names: list[str]
    kernel: Integers
    dispatch: Integers
    gpu: Integers
    start_ns: Integers
    duration_ns: Floats
    rank: int = 0


class Manifest(Struct):
    chunks: int
    dispatches: int
    clock: str
    system: dict[str, str]
    ceilings: list[dict[str, float]] = []
    overrides: dict[str, str] = {}


class WorkloadEvent(Struct):
    team: str
    name: str
    content_hash: str
    cluster: str
    job: str = ""
    chunk: Chunk | None = None
    manifest: Manifest | None = None
    # The chunk's, but outside it: fastavro checks each value inside a union first, which doubles its time.
    counters: dict[str, Integers] = {}
    fractional_counters: dict[str, Floats] = {}
    removal: bool = False
    sent_us: int = field(default_factory=now_us)

    @property
    def position(self) -> int:
        return self.chunk.index if self.chunk else MANIFEST

    @property
    def key(self) -> str:
        return full_name(self.team, self.name)


class Kernel(Struct):
    rank: int
    name: str
    count: int
    total_ns: float
    mean_ns: float
    median_ns: float
    percent: float | None
    speed_of_light: dict[str, float]
    percent_of_peak: dict[str, float]


class Summary(Struct):
    clock: str
    dispatches: int
    kernel_count: int
    total_ns: float
    chunks: int
    system: dict[str, str]
    speed_of_light: dict[str, float]
    percent_of_peak: dict[str, float]
    warnings: list[str]


class WorkloadResult(Struct):
    team: str
    name: str
    sent_us: int
    version: int = 0
    content_hash: str = ""
    cluster: str = ""
    job: str = ""
    started_at: int = 0
    gpu_model: str = ""
    gpu_arch: str = ""
    events: list[WorkloadEvent] = []
    minutes: list[StatBatch] = []
    kernels: list[Kernel] = []
    summary: Summary | None = None
    removal: bool = False

    @property
    def key(self) -> str:
        return full_name(self.team, self.name)


def full_name(team: str, name: str) -> str:
    """The Kafka key, and the value of the `workload` dimension."""
    return f"{team}/{name}"


def removal_of(team: str, name: str) -> WorkloadEvent:
    return WorkloadEvent(team, name, content_hash="", cluster="", removal=True)


def joined(events: Iterable[WorkloadEvent]) -> Workload:
    """The workload that a manifest and its chunks, in their order, were cut from."""
    events = list(events)
    (manifest,) = (event.manifest for event in events if event.manifest)
    chunks = [event.chunk for event in events if event.chunk]
    numbers: dict[str, int] = {}
    kernel = [
        np.array([numbers.setdefault(name, len(numbers)) for name in chunk.kernel_names])[chunk.kernel]
        for chunk in chunks
    ]
    columns: list[dict[str, Integers | Floats]] = [
        {**event.counters, **event.fractional_counters} for event in events if event.chunk
    ]
    gaps = [np.full(len(chunk.kernel), np.nan) for chunk in chunks]
    # A column that is whole in one chunk and has gaps in another becomes fractional.
    counters: dict[str, Any] = {
        name: np.concatenate([present.get(name, gap) for present, gap in zip(columns, gaps, strict=True)])
        for name in dict.fromkeys(name for present in columns for name in present)
    }
    return Workload(
        kernel_names=list(numbers),
        kernel=np.concatenate(kernel),
        dispatch=np.concatenate([chunk.dispatch for chunk in chunks]),
        gpu=np.concatenate([chunk.gpu for chunk in chunks]),
        rank=np.concatenate([np.full(len(chunk.kernel), chunk.rank) for chunk in chunks]),
        start_ns=np.concatenate([chunk.start_ns for chunk in chunks]),
        duration_ns=np.concatenate([chunk.duration_ns for chunk in chunks]),
        counters=counters,
        system=manifest.system,
        overrides=manifest.overrides,
        ceilings=manifest.ceilings,
    )


def fault(event: WorkloadEvent) -> str | None:
    """Why this event cannot be folded, if it cannot."""
    for label, value in (("team", event.team), ("name", event.name)):
        if not value or "/" in value or not value.isprintable():
            return f"the {label} {value!r} is empty, or has a slash or an unprintable character"
    instance = event.chunk.instance if event.chunk else ""
    labels = (event.team, event.name, event.cluster, event.job, event.content_hash, instance)
    if max(len(label.encode()) for label in labels) > MAX_LABEL_BYTES:
        return f"the team, name, cluster, job, hash or host is longer than {MAX_LABEL_BYTES} bytes"
    if not 0 < event.sent_us < MAX_NANOSECONDS // 1000:
        return "the sending time is before 1970 or after 2105"
    if event.removal:
        return "a removal has a chunk or a manifest" if event.chunk or event.manifest else None
    if not event.cluster or not event.job.isprintable():
        return "the cluster has no name, or the job has an unprintable character"
    if not re.fullmatch("[0-9a-f]{64}", event.content_hash):
        return "the content hash is not 64 hexadecimal digits"
    if event.chunk and not event.manifest:
        return _chunk_fault(event.chunk, [*event.counters.values(), *event.fractional_counters.values()])
    if event.manifest and not event.chunk:
        return _manifest_fault(event.manifest)
    return "the event must have either a chunk or a manifest"


def result_fault(result: WorkloadResult) -> str | None:
    """Why this result cannot be stored, if it cannot."""
    return next(filter(None, [*map(fault, result.events), *map(statistics.fault, result.minutes)]), None)


def _chunk_fault(chunk: Chunk, counters: list[Integers | Floats]) -> str | None:
    rows = len(chunk.kernel)
    if not rows or chunk.index < 0 or chunk.rank < 0:
        return "the chunk has no dispatches, or a negative index or rank"
    if set(map(len, (chunk.dispatch, chunk.gpu, chunk.start_ns, chunk.duration_ns, *counters))) != {rows}:
        return "the columns differ in length"
    if chunk.kernel.min() < 0 or chunk.kernel.max() >= len(chunk.kernel_names):
        return "a dispatch points at no kernel name"
    if max(len(name.encode()) for name in chunk.kernel_names) > MAX_KERNEL_NAME_BYTES:
        return f"a kernel's name is longer than {MAX_KERNEL_NAME_BYTES} bytes"
    if not np.all((chunk.duration_ns >= 0) & (chunk.duration_ns < MAX_NANOSECONDS)):
        return "a duration is negative, out of range or not a number"
    first, last = (int(start) + chunk.wall_offset_ns for start in (chunk.start_ns.min(), chunk.start_ns.max()))
    if first < 0 or last >= MAX_NANOSECONDS:
        return "a dispatch is dated before 1970 or after 2105"
    return None


def _manifest_fault(manifest: Manifest) -> str | None:
    if not 0 < manifest.chunks <= manifest.dispatches:
        return "the manifest has no chunks, or more chunks than dispatches"
    texts = [manifest.clock, *manifest.system, *manifest.system.values(), *manifest.overrides]
    texts += manifest.overrides.values()
    texts += [name for device in manifest.ceilings for name in device]
    if sum(len(text.encode()) + 10 for text in texts) > MAX_SYSTEM_BYTES:
        return f"the system information is larger than {MAX_SYSTEM_BYTES} bytes"
    return None
