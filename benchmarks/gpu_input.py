"""A made-up MI200 workload of 20,000 dispatches, with the shape of a full profile: 1,000 columns and 92 MB."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

DISPATCHES, KERNELS = 20_000, 50
PRECISIONS = ("F16", "F32", "F64")
MATRIX_TYPES = (*PRECISIONS, "BF16", "I8")
# All that the built-in metrics read, by hardware block.
BLOCKS = {
    "GRBM_{}": "GUI_ACTIVE COUNT",
    "SPI_{}": "CSN_WAVE",
    "SQ_{}": "WAVES WAVES_SAVED WAVES_RESTORED WAVE_CYCLES BUSY_CU_CYCLES WAIT_ANY WAIT_INST_ANY INSTS IFETCH "
    "THREAD_CYCLES_VALU VALU_MFMA_BUSY_CYCLES LDS_IDX_ACTIVE LDS_BANK_CONFLICT",
    "SQ_ACTIVE_INST_{}": "ANY SCA VALU FLAT VMEM MISC LDS",
    "SQ_INSTS_{}": "VALU MFMA VMEM FLAT_LDS_ONLY LDS SALU SMEM BRANCH VALU_INT32 VALU_INT64 VALU_CVT",
    "SQ_INSTS_VALU_{}": " ".join(f"{op}_{p}" for op in ("ADD", "MUL", "FMA", "TRANS") for p in PRECISIONS),
    "SQ_INSTS_VALU_MFMA_{}": " ".join(f"{kind} MOPS_{kind}" for kind in MATRIX_TYPES),
    "SQC_DCACHE_{}": "HITS MISSES MISSES_DUPLICATE REQ",
    "SQC_ICACHE_{}": "HITS MISSES MISSES_DUPLICATE REQ",
    "SQC_TC_{}_REQ": "INST DATA_READ DATA_WRITE DATA_ATOMIC",
    "TA_{}_WAVEFRONTS_sum": "TOTAL FLAT FLAT_READ FLAT_WRITE FLAT_ATOMIC BUFFER BUFFER_READ BUFFER_WRITE BUFFER_ATOMIC",
    "TCP_{}_sum": "TOTAL_CACHE_ACCESSES TOTAL_ACCESSES GATE_EN1 GATE_EN2",
    "TCP_TCC_{}_REQ_sum": "READ WRITE ATOMIC_WITH_RET ATOMIC_WITHOUT_RET",
    "TCC_{}_sum": "HIT MISS REQ BUSY EA_RDREQ EA_RDREQ_32B EA_RDREQ_LEVEL EA_WRREQ EA_WRREQ_64B EA_WRREQ_LEVEL",
}
# As in a real profile, most columns are per L2 channel, and many of those are always 0.
CHANNEL_COUNTERS, CHANNELS, BUSY_CHANNEL_COUNTERS = 28, 32, 16
LEVELS = ("SQ_IFETCH_LEVEL", "SQ_INST_LEVEL_LDS", "SQ_INST_LEVEL_SMEM", "SQ_INST_LEVEL_VMEM", "SQ_LEVEL_WAVES")
LEVEL_COUNTERS = ("GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES", "SQ_IFETCH", "SQ_ACCUM_PREV_HIRES")
LAUNCH = {
    "Grid_Size": 1048576, "Workgroup_Size": 256, "LDS_Per_Workgroup": 0, "Scratch_Per_Workitem": 0,
    "Arch_VGPR": 8, "Accum_VGPR": 0, "SGPR": 16,
}  # fmt: skip
SYSTEM = {
    "workload_name": "large", "timestamp": "Fri Mar 28 22:43:57 2025 (UTC)", "hostname": "gpu01",
    "gpu_model": "MI200", "gpu_arch": "gfx90a", "cu_per_gpu": 104, "simd_per_cu": 4, "se_per_gpu": 8, "wave_size": 64,
    "max_waves_per_cu": 32, "max_sclk": 1700, "max_mclk": 1600, "total_l2_chan": 32, "lds_banks_per_cu": 32,
    "sqc_per_gpu": 56, "pipes_per_gpu": 4, "num_xcd": 1, "num_hbm_channels": 32,
}  # fmt: skip


def write(folder: Path) -> Path:
    """Returns the folder. The large file in it is pmc_perf.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    starts = 1_411_551_767_635_712 + np.arange(DISPATCHES) * 5_000_000
    kernels = random.integers(0, KERNELS, DISPATCHES)
    dispatches = {
        "Dispatch_ID": np.arange(DISPATCHES),
        "Kernel_Name": [f"void benchmark<float, 256, 8u, {kernel}u>(float, float*) [clone .kd]" for kernel in kernels],
        "GPU_ID": np.full(DISPATCHES, 2),
        **{name: np.full(DISPATCHES, size) for name, size in LAUNCH.items()},
        "Start_Timestamp": starts,
        "End_Timestamp": starts + random.integers(100_000, 1_000_000, DISPATCHES),
    }
    names = [pattern.format(name) for pattern, names in BLOCKS.items() for name in names.split()]
    counters = {name: random.integers(10**5, 12 * 10**5, DISPATCHES) for name in names}
    for counter in range(CHANNEL_COUNTERS):
        limit = 100_000 if counter < BUSY_CHANNEL_COUNTERS else 1
        counters |= {f"TCC_{counter}[{channel}]": random.integers(0, limit, DISPATCHES) for channel in range(CHANNELS)}
    _write_csv(folder / "pmc_perf.csv", dispatches | counters)
    for level in LEVELS:
        counters = {name: random.integers(10**5, 10**6, DISPATCHES) for name in LEVEL_COUNTERS}
        _write_csv(folder / f"{level}.csv", dispatches | counters)
    _write_csv(folder / "sysinfo.csv", {name: [value] for name, value in SYSTEM.items()})
    return folder


def _write_csv(path: Path, columns: Mapping[str, object]) -> None:
    csv.write_csv(pa.table(columns), path)
