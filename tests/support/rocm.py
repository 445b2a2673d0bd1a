"""Workload folders for tests."""

import csv

from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.producers.rocm import workload
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter

# The captured workloads of layout B.
WIDE_CAPTURES = (
    "mi100-vcopy",
    "mi200-vcopy",
    "mi200-vcopy-roof-only",
    "mi200-vcopy-sq-only",
    "mi300a-vcopy",
    "mi300x-vcopy",
    "mi300x-vcopy-rounded-times",
    "mi325x-fp8-gemm",
    "mi325x-torch-matmul",
    "mi350-vcopy",
)
DATE = "Fri Mar 28 22:43:57 2025 (UTC)"
DATE_SECONDS = 1743201837


def write_workload(folder, dispatches, counters=()):
    """`dispatches` are rows of kernel, GPU, start, end, and then a value for each of `counters`."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "pmc_perf.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Dispatch_ID", "Kernel_Name", "GPU_ID", "Start_Timestamp", "End_Timestamp", *counters])
        rows.writerows([number, *dispatch] for number, dispatch in enumerate(dispatches))
    (folder / "sysinfo.csv").write_text(f"hostname,gpu_model,gpu_arch,timestamp\ngpu01,MI200,gfx90a,{DATE}\n")
    return folder


def events_of(folder, name=None, overrides=None, **settings):
    return list(workload.read(folder, Settings(**settings), name=name, overrides=overrides))


def refusal_of(folder, **labels):
    (letter,) = events_of(folder, **labels)
    assert isinstance(letter, DeadLetter)
    assert "\n" not in str(letter)
    return str(letter)


def results_of_import(database, *imports):
    """What the fold makes of each folder and its labels, in order."""
    fold = WorkloadFold(database, Settings())
    return [result for folder, labels in imports for result in fold.apply(events_of(folder, **labels)).results]
