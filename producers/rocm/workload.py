"""A workload folder as events: chunks of dispatches, then a manifest."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from batchscope.producers.rocm import clock, layouts
from batchscope.producers.rocm.layouts import Counters, Dispatches
from batchscope.runtime.settings import Settings
from batchscope.schemas import workloads
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source
from batchscope.schemas.workloads import Chunk, Manifest, WorkloadEvent

log = logging.getLogger(__name__)

DEFAULT_TEAM = "default"
# The profiler writes to <name>/<GPU model>, or under MPI to <name>/<rank>.
MODEL_OR_RANK = re.compile(r"MI\d+[AX]?(_A\d)?|\d+", re.IGNORECASE)
# The most that Avro needs for a dispatch's five fixed columns, and for the lengths around a name and its array.
DISPATCH_BYTES = 48
FRAMING_BYTES = 8


def recognises(folder: Path) -> bool:
    """True for any layout, so that `read` can name one that it does not support."""
    return layouts.is_workload(folder)


def read(
    folder: Path, settings: Settings, *, team: str | None = None, name: str | None = None, job: str | None = None
) -> Source:
    """All of the workload, or one refusal and nothing of it."""
    try:
        events = list(_events(folder, settings.cluster, team or DEFAULT_TEAM, name or _name_of(folder), job or ""))
        for event in events:
            if fault := workloads.fault(event):
                raise BadInput(folder, fault, "Correct that, and import the folder again.")
    except BadInput as error:
        yield refusal(error)
    else:
        yield from events


def _name_of(folder: Path) -> str:
    # Not `resolve`: a link's own name is the one that the user knows.
    folder = Path(os.path.abspath(folder))  # noqa: PTH100
    return f"{folder.parent.name}-{folder.name}" if MODEL_OR_RANK.fullmatch(folder.name) else folder.name


def _events(folder: Path, cluster: str, team: str, name: str, job: str) -> Iterator[WorkloadEvent]:
    profile = layouts.load(folder)
    dispatches = profile.dispatches
    start = clock.start_of(profile.system.get("timestamp", ""), profile.modified_ns)
    if start.clock != "sysinfo_date":
        instead = "it is taken as UTC" if start.clock == "sysinfo_date_as_utc" else "the files' time is used"
        log.warning("%s: the date %r gives no certain time, so %s", folder, profile.system.get("timestamp"), instead)
    wall_offset_ns = start.unix_ns - int(dispatches.start_ns.min())

    whole = {counter: values for counter, values in dispatches.counters.items() if values.dtype.kind == "i"}
    fractional = {counter: values for counter, values in dispatches.counters.items() if values.dtype.kind == "f"}
    identity = (team, name, profile.content_hash, cluster, job)
    slices = list(_slices(folder, dispatches))
    for index, rows in enumerate(slices):
        used, kernel = np.unique(dispatches.kernel[rows], return_inverse=True)
        chunk = Chunk(
            index=index,
            instance=profile.system.get("hostname", ""),
            wall_offset_ns=wall_offset_ns,
            kernel_names=[dispatches.kernel_names[number] for number in used.tolist()],
            kernel=kernel,
            dispatch=dispatches.dispatch[rows],
            gpu=dispatches.gpu[rows],
            start_ns=dispatches.start_ns[rows],
            duration_ns=dispatches.duration_ns[rows],
        )
        yield WorkloadEvent(
            *identity,
            chunk=chunk,
            counters={counter: values[rows].astype(np.int64, copy=False) for counter, values in whole.items()},
            fractional_counters={
                counter: values[rows].astype(np.float64, copy=False) for counter, values in fractional.items()
            },
        )
    manifest = Manifest(len(slices), len(dispatches.kernel), start.clock, profile.system, profile.ceilings)
    yield WorkloadEvent(*identity, manifest=manifest)


def _slices(folder: Path, dispatches: Dispatches) -> Iterator[slice]:
    """Runs of dispatches that each fit a message, with the names of their counters and kernels."""
    room = workloads.MAX_BYTES - sum(len(name.encode()) + FRAMING_BYTES for name in dispatches.counters)
    row_bytes = DISPATCH_BYTES + _widest_row(dispatches.counters)
    if room < row_bytes + workloads.MAX_KERNEL_NAME_BYTES + FRAMING_BYTES:
        cause = f"its {len(dispatches.counters)} counters do not fit a message"
        raise BadInput(folder, cause, "Profile fewer hardware blocks at a time.")
    name_bytes = [len(name.encode()) + FRAMING_BYTES for name in dispatches.kernel_names]
    first, size = 0, 0
    named: set[int] = set()
    for row, kernel in enumerate(dispatches.kernel.tolist()):
        size += row_bytes if kernel in named else row_bytes + name_bytes[kernel]
        if size > room and row > first:
            yield slice(first, row)
            first, size, named = row, row_bytes + name_bytes[kernel], set()
        named.add(kernel)
    yield slice(first, None)


def _widest_row(counters: Counters) -> int:
    """Avro gives a double 8 bytes, and an integer one byte for every 7 bits, its sign included."""
    return sum(
        8 if values.dtype.kind == "f" else max(int(values.max()), -int(values.min())).bit_length() // 7 + 1
        for values in counters.values()
    )
