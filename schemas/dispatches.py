"""A whole GPU workload in memory, the same whether it came from a folder of any layout or from a store."""

from dataclasses import dataclass, field

from batchscope.schemas.arrays import Floats, Integers


@dataclass(frozen=True)
class Workload:
    """Each array has an element per dispatch."""

    kernel_names: list[str]
    # An index into `kernel_names`.
    kernel: Integers
    dispatch: Integers
    gpu: Integers
    # The MPI rank, or 0.
    rank: Integers
    # Since the host booted.
    start_ns: Integers
    duration_ns: Floats
    # By the column names of the profiler's version 3, launch sizes such as Grid_Size included. A level file's column
    # is "<file>/<column>", as in "SQ_LEVEL_WAVES/SQ_ACCUM_PREV_HIRES"; a long layout's "<file>_ACCUM" counter takes
    # that name too. "TCC_EA0_" is spelt "TCC_EA_". NaN is a counter that this dispatch lacks.
    counters: dict[str, Integers | Floats]
    # sysinfo.csv as recorded, under the field names of version 3. A field with no value is left out.
    system: dict[str, str]
    # Corrections to `system` that were given at import.
    overrides: dict[str, str] = field(default_factory=dict)
    # roofline.csv, a row per device.
    ceilings: list[dict[str, float]] = field(default_factory=list)
