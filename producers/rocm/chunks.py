"""Cuts a workload's dispatches into runs that each fit a message.

The cuts identify stored data, so they must stay where they are. They cannot come from `batching.batched`, since a
kernel's name weighs only once in each chunk.
"""

from collections.abc import Iterator
from pathlib import Path

from batchscope.schemas import workloads
from batchscope.schemas.batching import WORKLOAD_CHUNK_BYTES
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput

# The most that Avro needs for a dispatch's five fixed columns, and for the lengths around a name and its array.
DISPATCH_BYTES = 48
FRAMING_BYTES = 8


def slices(folder: Path, workload: Workload) -> Iterator[slice]:
    """Each is of one rank, and leaves room for the names of its counters and kernels."""
    room = WORKLOAD_CHUNK_BYTES - sum(len(name.encode()) + FRAMING_BYTES for name in workload.counters)
    row_bytes = DISPATCH_BYTES + _widest_row(workload)
    if room < row_bytes + workloads.MAX_KERNEL_NAME_BYTES + FRAMING_BYTES:
        cause = f"its {len(workload.counters)} counters do not fit a message"
        raise BadInput(folder, cause, "Profile fewer hardware blocks at a time.")
    name_bytes = [len(name.encode()) + FRAMING_BYTES for name in workload.kernel_names]
    ranks = workload.rank.tolist()
    first, size = 0, 0
    named: set[int] = set()
    for row, kernel in enumerate(workload.kernel.tolist()):
        size += row_bytes if kernel in named else row_bytes + name_bytes[kernel]
        if row > first and (size > room or ranks[row] != ranks[first]):
            yield slice(first, row)
            first, size, named = row, row_bytes + name_bytes[kernel], set()
        named.add(kernel)
    yield slice(first, None)


def _widest_row(workload: Workload) -> int:
    """Avro gives a double 8 bytes, and an integer one byte for every 7 bits, its sign included."""
    return sum(
        8 if values.dtype.kind == "f" else max(int(values.max()), -int(values.min())).bit_length() // 7 + 1
        for values in workload.counters.values()
    )
