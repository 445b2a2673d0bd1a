"""What the rest of the program asks of GPU analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from batchscope.processors.gpu.analysis import profiler_yaml, times
from batchscope.processors.gpu.analysis.comparison import compare
from batchscope.processors.gpu.analysis.definitions import ARCHITECTURES, Definitions, built_in
from batchscope.processors.gpu.analysis.evaluator import Evaluator
from batchscope.processors.gpu.analysis.expressions import Node
from batchscope.processors.gpu.analysis.hardware import Hardware, check_overrides, describe, doubts
from batchscope.processors.gpu.analysis.roofline import roofline
from batchscope.processors.gpu.analysis.tables import tabulate
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput, WrongUsage
from batchscope.schemas.gpu_analysis import SPEED_OF_LIGHT, Analysis, Average, Doubt, Normalise, Table

__all__ = ["Options", "analyse", "by_kernel", "check_overrides", "compare", "counters_needed", "rates"]

# Counters and times come from different runs, so a little over 100% is noise.
_IMPLAUSIBLE_PERCENT = 120


@dataclass(frozen=True)
class Options:
    """An empty filter passes everything."""

    # Each is a kernel's whole name in any tool's spelling or, failing that, a part of some names.
    kernels: tuple[str, ...] = ()
    dispatches: tuple[int, ...] = ()
    gpus: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    normalise: Normalise = "kernel"
    average: Average = "sums"
    # sysinfo.csv fields. They go over those given at import. The warnings call the flag `--override FIELD=VALUE`.
    overrides: Mapping[str, str] = field(default_factory=dict)
    definitions: Path | None = None


def counters_needed(options: Options) -> set[str]:
    """The keys of `Workload.counters` that any function here may read, on any architecture."""
    definitions = [built_in(architecture) for architecture in ARCHITECTURES]
    if options.definitions is not None:
        definitions += [profiler_yaml.load(folder) for folder in profiler_yaml.folders(options.definitions)]
    return {counter for each in definitions for counter in each.counters()} - {"Start_Timestamp", "End_Timestamp"}


def analyse(workload: Workload, options: Options) -> Analysis:
    """Raises BadInput for no dispatches, and WrongUsage for a bad override or filters that pass nothing."""
    hardware = _hardware(workload, options)
    return _analyse(workload, _select(workload, options), hardware, _definitions(hardware, options), options)


def by_kernel(workload: Workload, options: Options, top: int) -> dict[str, Analysis]:
    """For each of the `top` kernels by time, what `analyse` gives when filtered to that kernel."""
    hardware = _hardware(workload, options)
    rows, definitions = _select(workload, options), _definitions(hardware, options)
    analyses = {}
    for kernel in times.top_kernels(workload, rows)[:top]:
        its_rows = rows[workload.kernel[rows] == workload.kernel_names.index(kernel.name)]
        analyses[kernel.name] = _analyse(workload, its_rows, hardware, definitions, options)
    return analyses


def rates(workload: Workload) -> dict[str, Floats]:
    """Each dispatch's "flops", "read_bytes" and "written_bytes", NaN where a counter is missing."""
    hardware = describe(workload.system, workload.overrides)
    evaluator = _evaluator(workload, np.arange(len(workload.kernel)), hardware, Options())
    return {name: evaluator.amounts(name) for name in ("flops", "read_bytes", "written_bytes")}


def _hardware(workload: Workload, options: Options) -> Hardware:
    # Those of the import were checked then, and may also correct its date or host.
    check_overrides(options.overrides)
    return describe(workload.system, {**workload.overrides, **options.overrides})


def _analyse(
    workload: Workload, rows: Integers, hardware: Hardware, definitions: Definitions, options: Options
) -> Analysis:
    evaluator = _evaluator(workload, rows, hardware, options)
    tables = [tabulate(table, evaluator, options.normalise) for table in definitions.tables]
    kernels = times.top_kernels(workload, rows)
    gpus, ranks = times.totals(workload, rows)
    return Analysis(
        average=options.average,
        normalise=options.normalise,
        system=hardware.system,
        dispatches=len(rows),
        total_ns=sum(kernel.total_ns for kernel in kernels),
        kernels=kernels,
        top_dispatches=times.top_dispatches(workload, rows),
        gpus=gpus,
        ranks=ranks,
        tables=tables,
        roofline=roofline(workload, rows, evaluator, kernels),
        warnings=list(_warnings(workload.duration_ns[rows], hardware, tables)),
        skipped=definitions.skipped,
    )


def _evaluator(workload: Workload, rows: Integers, hardware: Hardware, options: Options) -> Evaluator:
    variables = (
        built_in(hardware.architecture).variables
        | {name: Node("number", number=number) for name, number in hardware.numbers.items()}
        | {"denom": Node("variable", f"per_{options.normalise}")}
    )
    return Evaluator(workload, rows, variables, options.average)


def _definitions(hardware: Hardware, options: Options) -> Definitions:
    """A loaded table takes the place of the built-in one with its number."""
    ours = built_in(hardware.architecture)
    if options.definitions is None:
        return Definitions(ours.tables)
    loaded = profiler_yaml.load(profiler_yaml.folder_for(options.definitions, hardware.architecture))
    tables = {table.id: table for table in ours.tables + loaded.tables}
    in_order = sorted(tables.values(), key=lambda table: [int(part) for part in table.id.split(".")])
    return Definitions(in_order, skipped=loaded.skipped)


def _select(workload: Workload, options: Options) -> Integers:
    if not len(workload.kernel):
        place = workload.system.get("workload_name", "The workload")
        raise BadInput(place, "no dispatches", "Profile again with a filter that matches a kernel.")
    passes = np.ones(len(workload.kernel), dtype=bool)
    if options.kernels:
        passes &= np.isin(workload.kernel, [number for name in options.kernels for number in _named(workload, name)])
    for noun, wanted, column in (
        ("dispatch", options.dispatches, workload.dispatch),
        ("GPU", options.gpus, workload.gpu),
        ("rank", options.ranks, workload.rank),
    ):
        if not wanted:
            continue
        present = set(column.tolist())
        if absent := [number for number in wanted if number not in present]:
            choices = (
                ", ".join(map(str, sorted(present))) if len(present) <= 16 else f"{min(present)} to {max(present)}"
            )
            raise WrongUsage(f"{noun} {absent[0]}", "the workload has none with that number", f"Choose from {choices}.")
        passes &= np.isin(column, wanted)
    if not passes.any():
        raise WrongUsage("The filters", "no dispatches pass all of them", "Leave one out.")
    return np.flatnonzero(passes)


def _named(workload: Workload, wanted: str) -> list[int]:
    names = list(enumerate(workload.kernel_names))
    found = (
        [number for number, name in names if name == wanted]
        or [number for number, name in names if times.plain_name(name) == times.plain_name(wanted)]
        or [number for number, name in names if wanted in name]
    )
    if not found:
        raise WrongUsage(f"kernel {wanted}", "no kernel's name contains that", "Leave the filter out to list them.")
    return found


def _warnings(durations: Floats, hardware: Hardware, tables: list[Table]) -> Iterator[Doubt]:
    if untimed := np.count_nonzero(~(durations > 0)):
        yield Doubt(
            f"{untimed} of {len(durations)} dispatches do not end after they start, so rates per second are unreliable "
            "or blank",
            "If a spreadsheet rounded the timestamps, use the profiler's original files.",
        )
    measured = [
        metric for table in tables if table.id == SPEED_OF_LIGHT for metric in table.metrics if metric.value is not None
    ]
    if hardware.architecture not in ARCHITECTURES:
        yield Doubt(
            f"The architecture is {hardware.architecture or 'not recorded'}, so metrics that depend on it are blank",
            f"Use --definitions DIR, or --override gpu_arch=NAME if it is one of {', '.join(ARCHITECTURES)}.",
        )
    # A trace with no counters has no use for the peaks.
    elif measured and (found := list(doubts(hardware))):
        yield from found
    elif beyond := [metric for metric in measured if (metric.percent_of_peak or 0) > _IMPLAUSIBLE_PERCENT]:
        yield Doubt(
            ", ".join(f"{metric.name} is at {metric.percent_of_peak:.0f}% of peak" for metric in beyond),
            "Check the system information and correct it with --override FIELD=VALUE. If it is right, the program ran "
            "differently from one profiling pass to the next.",
        )
