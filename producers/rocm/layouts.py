"""A workload folder as one profile. The layout is told from the headers, since the files do not name theirs."""

import hashlib
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from batchscope.producers.rocm import tables
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.errors import BadInput

log = logging.getLogger(__name__)

JOINED_FILE = "pmc_perf.csv"
SYSTEM_FILE = "sysinfo.csv"
CEILINGS_FILE = "roofline.csv"
# A pass each. All have a column SQ_ACCUM_PREV_HIRES, which means something else in each.
LEVEL_FILES = (
    "SQ_IFETCH_LEVEL.csv",
    "SQ_INST_LEVEL_LDS.csv",
    "SQ_INST_LEVEL_SMEM.csv",
    "SQ_INST_LEVEL_VMEM.csv",
    "SQ_LEVEL_WAVES.csv",
)
NUMBER_COLUMNS = ("Dispatch_ID", "GPU_ID", "Start_Timestamp", "End_Timestamp")
DISPATCH_COLUMNS = ("Kernel_Name", *NUMBER_COLUMNS)
# Memory addresses, numbered by the pass that they came from.
ADDRESS_COLUMN = re.compile(r"(obj|sig)(_\d+)?")

Counters = dict[str, Integers | Floats]


class Dispatches(NamedTuple):
    kernel_names: list[str]
    kernel: Integers
    dispatch: Integers
    gpu: Integers
    start_ns: Integers
    duration_ns: Floats
    counters: Counters


class Profile(NamedTuple):
    dispatches: Dispatches
    system: dict[str, str]
    ceilings: list[dict[str, float]]
    content_hash: str
    modified_ns: int


def is_workload(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in (JOINED_FILE, SYSTEM_FILE, "*agent_info.csv"))


def load(folder: Path) -> Profile:
    """Raises BadInput."""
    with tables.reading(folder):
        present = {path.name for path in folder.iterdir()}
    _require_wide_layout(folder, present)
    joined = folder / JOINED_FILE
    levels = [folder / name for name in LEVEL_FILES if name in present]
    ceilings = [folder / CEILINGS_FILE] if CEILINGS_FILE in present else []
    with tables.reading(joined):
        modified_ns = joined.stat().st_mtime_ns
    return Profile(
        _dispatches(joined, levels),
        _system(folder / SYSTEM_FILE),
        [_numeric_fields(device) for path in ceilings for device in tables.records(path)],
        _content_hash([joined, folder / SYSTEM_FILE, *levels, *ceilings]),
        modified_ns,
    )


def _require_wide_layout(folder: Path, present: set[str]) -> None:
    if JOINED_FILE in present:
        header = tables.header(folder / JOINED_FILE)
        if "KernelName" in header:
            raise _unsupported(folder, "Omniperf 1.x")
        if "Counter_Name" in header:
            raise _unsupported(folder, "a row per counter, from rocpd")
        if missing := [name for name in DISPATCH_COLUMNS if name not in header]:
            raise BadInput(folder / JOINED_FILE, f"it has no column {', '.join(missing)}", tables.FIX)
    elif any(name.startswith("results_") for name in present):
        raise _unsupported(folder, "a results file per pass")
    elif any(name.endswith("agent_info.csv") for name in present):
        raise _unsupported(folder, "rocprofv3 alone")
    elif "pmc_perf_0.csv" in present and not tables.records(folder / "pmc_perf_0.csv"):
        raise _no_dispatches(folder)
    else:
        raise BadInput(folder, f"it has no {JOINED_FILE}", "Give a workload's folder once the profiler has finished.")


def _unsupported(folder: Path, layout: str) -> BadInput:
    fix = "Profile with the CSV output of Omniperf 2 or ROCm Compute Profiler 3."
    return BadInput(folder, f"its layout ({layout}) is not supported", fix)


def _no_dispatches(folder: Path) -> BadInput:
    return BadInput(folder, "the workload has no dispatches", "Profile again with filters that match a kernel.")


def _dispatches(joined: Path, levels: list[Path]) -> Dispatches:
    columns = tables.columns(joined, as_text=DISPATCH_COLUMNS)
    kernels = columns["Kernel_Name"].combine_chunks().dictionary_encode()
    if not len(kernels):
        raise _no_dispatches(joined.parent)
    dispatch, gpu, starts, ends = (tables.exact_numbers(joined, name, columns[name]) for name in NUMBER_COLUMNS)
    durations = np.array([end - start for start, end in zip(starts, ends, strict=True)], np.float64)
    if durations.min() < 0:
        raise BadInput(joined, f"the dispatch on line {durations.argmin() + 2} ends before it starts", tables.FIX)

    counters = _counters(joined, columns)
    for level in levels:
        level_columns = tables.columns(level)
        # Only its position ties a row to a dispatch.
        if (rows := len(next(iter(level_columns.values())))) == len(kernels):
            counters |= {f"{level.stem}/{name}": values for name, values in _counters(level, level_columns).items()}
        else:
            log.warning("%s: it has %d rows for %d dispatches, so it is left out", level, rows, len(kernels))
    return Dispatches(
        kernels.dictionary.to_pylist(),
        kernels.indices.to_numpy().astype(np.int64),
        np.array(dispatch, np.int64),
        np.array(gpu, np.int64),
        np.array(starts, np.int64),
        durations,
        counters,
    )


def _counters(path: Path, columns: Mapping[str, pa.ChunkedArray]) -> Counters:
    names = (name for name in columns if name not in DISPATCH_COLUMNS and not ADDRESS_COLUMN.fullmatch(name))
    return {name: values for name in names if (values := tables.numbers(path, name, columns[name])) is not None}


def _system(path: Path) -> dict[str, str]:
    rows = tables.records(path)
    if not rows:
        raise BadInput(path, "it has no row of values", tables.FIX)
    return rows[0]


def _numeric_fields(record: dict[str, str]) -> dict[str, float]:
    return {name: float(text) for name, text in record.items() if tables.NUMBER.fullmatch(text)}


def _content_hash(paths: list[Path]) -> str:
    """Of the files that are read, so that it ignores where the folder is and what `analyze` has left in it."""
    digest = hashlib.sha256()
    for path in paths:
        with tables.reading(path), path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
