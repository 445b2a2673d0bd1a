"""All the records that one whole version of a workload gives."""

from collections.abc import Sequence

from msgspec import structs

from batchscope.processors.gpu.analysis import api
from batchscope.processors.gpu.minutes import emptied, minute_rows
from batchscope.schemas import workloads
from batchscope.schemas.batching import batched
from batchscope.schemas.errors import BadInput
from batchscope.schemas.gpu_analysis import SPEED_OF_LIGHT, Analysis
from batchscope.schemas.stream import Record
from batchscope.schemas.workloads import NANOSECONDS, Kernel, Summary, WorkloadEvent, WorkloadResult

# Each takes an analysis of its own. `gpu show --kernel` gives that of any other.
KERNELS_WITH_METRICS = 200
# The most that Avro needs for a kernel apart from its texts, and for a metric apart from its name.
KERNEL_BYTES = 70
METRIC_BYTES = 10


def results_of(events: Sequence[WorkloadEvent], version: int, sent_us: int, cluster: str, job: str) -> list[Record]:
    """`events` are the manifest and then its chunks. Raises BatchscopeError if they cannot be analysed.

    `cluster` and `job` differ from the manifest's if a later import added the link.
    """
    first, manifest = events[0], events[0].manifest
    assert manifest is not None
    chunks = [event.chunk for event in events if event.chunk]
    if (found := sum(len(chunk.kernel) for chunk in chunks)) != manifest.dispatches:
        cause = f"its chunks have {found} dispatches, and its manifest says {manifest.dispatches}"
        raise BadInput(first.key, cause, "Import it again.")

    options = api.Options()
    needed = api.counters_needed(options)
    workload = workloads.joined(_narrowed(event, needed) for event in events)
    analysis = api.analyse(workload, options)
    each = api.by_kernel(workload, options, KERNELS_WITH_METRICS)
    kernels = [
        Kernel(rank, k.name, k.count, k.total_ns, k.mean_ns, k.median_ns, k.percent, *_speed_of_light(each.get(k.name)))
        for rank, k in enumerate(analysis.kernels, 1)
    ]
    totals = (analysis.dispatches, len(kernels), analysis.total_ns, len(chunks))
    warnings = [doubt.cause for doubt in analysis.warnings]
    summary = Summary(manifest.clock, *totals, analysis.system, *_speed_of_light(analysis), warnings)
    head = WorkloadResult(
        *(first.team, first.name, sent_us, version, first.content_hash, cluster, job),
        started_at=min(int(chunk.start_ns.min()) + chunk.wall_offset_ns for chunk in chunks) // NANOSECONDS,
        gpu_model=analysis.system.get("gpu_model", "")[: workloads.MAX_LABEL_BYTES],
        gpu_arch=analysis.system.get("gpu_arch", "")[: workloads.MAX_LABEL_BYTES],
    )
    # Graphite and InfluxDB cannot take a row back, so the topic that feeds them keeps the first labels.
    minutes = stored = list(minute_rows(structs.replace(head, cluster=first.cluster, job=first.job), workload, chunks))
    if job != first.job:
        stored = [*map(emptied, minutes), *minute_rows(head, workload, chunks)]
    # The summary is what lists a workload, so it goes last.
    return [
        *minutes,
        *(structs.replace(head, events=[structs.replace(event, cluster=cluster, job=job)]) for event in events),
        *(structs.replace(head, minutes=[batch]) for batch in stored),
        *(structs.replace(head, kernels=page) for page in batched(kernels, _weight)),
        structs.replace(head, summary=summary),
    ]


def _narrowed(event: WorkloadEvent, needed: set[str]) -> WorkloadEvent:
    return structs.replace(
        event,
        counters={name: values for name, values in event.counters.items() if name in needed},
        fractional_counters={name: values for name, values in event.fractional_counters.items() if name in needed},
    )


def _speed_of_light(analysis: Analysis | None) -> tuple[dict[str, float], dict[str, float]]:
    """The values, and the percentages of their peaks."""
    tables = analysis.tables if analysis else []
    metrics = [metric for table in tables if table.id == SPEED_OF_LIGHT for metric in table.metrics]
    return (
        {metric.name: metric.value for metric in metrics if metric.value is not None},
        {metric.name: metric.percent_of_peak for metric in metrics if metric.percent_of_peak is not None},
    )


def _weight(kernel: Kernel) -> int:
    metrics_bytes = sum(len(name) + METRIC_BYTES for name in (*kernel.speed_of_light, *kernel.percent_of_peak))
    return KERNEL_BYTES + len(kernel.name.encode()) + metrics_bytes
