"""A workload's kernel time, arithmetic and memory traffic, minute by minute."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from batchscope.processors.gpu.analysis import api
from batchscope.schemas import statistics
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.catalogue.gpu import FLOAT_OPERATIONS, GPU, KERNEL_SECONDS, READ_BYTES, WRITE_BYTES
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.statistics import MINUTE, MetricColumns, StatBatch
from batchscope.schemas.workloads import NANOSECONDS, Chunk, WorkloadResult

RATES = {"flops": FLOAT_OPERATIONS, "read_bytes": READ_BYTES, "written_bytes": WRITE_BYTES}


def minute_rows(head: WorkloadResult, workload: Workload, chunks: Sequence[Chunk]) -> Iterator[StatBatch]:
    """Each chunk's own rows, one for each GPU and minute in which a dispatch started."""
    rates = api.rates(workload)
    amounts = {KERNEL_SECONDS.name: workload.duration_ns / NANOSECONDS}
    amounts |= {metric.name: rates[name] for name, metric in RATES.items()}
    first = 0
    for chunk in chunks:
        rows = slice(first, first + len(chunk.kernel))
        yield from statistics.split(_batch(head, chunk, {name: values[rows] for name, values in amounts.items()}))
        first = rows.stop


def emptied(batch: StatBatch) -> StatBatch:
    """A later revision of these rows, with no samples."""
    zeros = np.zeros(len(batch.minute))
    nothing = MetricColumns(zeros.astype(np.int64), zeros, zeros, zeros, np.empty(0))
    return structs.replace(batch, revision=batch.revision + 1, metrics=dict.fromkeys(batch.metrics, nothing))


def _batch(head: WorkloadResult, chunk: Chunk, amounts: dict[str, Floats]) -> StatBatch:
    minute = (chunk.start_ns + chunk.wall_offset_ns) // (MINUTE * NANOSECONDS) * MINUTE
    gpus, entity = np.unique(chunk.gpu, return_inverse=True)
    order = np.lexsort((minute, entity))
    minute, entity = minute[order], entity[order]
    starts = np.flatnonzero(np.concatenate(([True], (minute[1:] != minute[:-1]) | (entity[1:] != entity[:-1]))))
    shared = [head.cluster, head.job, chunk.instance, head.key, str(head.version), str(chunk.rank)]
    return StatBatch(
        family=GPU.name,
        dimensions=list(GPU.dimensions),
        entities=[[*shared, str(gpu)] for gpu in gpus.tolist()],
        entity=entity[starts],
        minute=minute[starts],
        revision=np.diff(starts, append=len(order)),
        metrics={name: _merged(values[order], starts) for name, values in amounts.items() if np.isfinite(values).any()},
        part=f"{head.content_hash}/{chunk.index}",
    )


def _merged(values: Floats, starts: Integers) -> MetricColumns:
    """A dispatch that lacks the counters is no sample."""
    present = np.isfinite(values)
    count = np.add.reduceat(present.astype(np.int64), starts)
    lowest, highest, sums = (
        np.where(count > 0, merge.reduceat(np.where(present, values, neutral), starts), 0.0)
        for merge, neutral in ((np.minimum, np.inf), (np.maximum, -np.inf), (np.add, 0.0))
    )
    return MetricColumns(count, lowest, highest, sums, np.empty(0))
