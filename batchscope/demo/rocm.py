"""Profiles on an MI200.

Two are of one training program, and in the second the attention kernel misses the L2 cache. A third has four MPI ranks,
of which the last has the most work.
"""

import csv
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchscope.demo.model import Day
from batchscope.demo.story import SEED, TRAINING
from batchscope.producers.rocm import workload
from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import Source

WORKLOAD = "synthetic-training"
CUS, GHZ, UPTIME_NS = 104, 1.7, 10**15
SYSTEM = {
    "workload_name": "synthetic", "command": "synthetic: made up for the demo and never run on a GPU", "version": 3,
    "gpu_model": "MI200", "gpu_arch": "gfx90a", "cu_per_gpu": CUS, "simd_per_cu": 4, "se_per_gpu": 8, "wave_size": 64,
    "max_waves_per_cu": 32, "max_sclk": 1700, "max_mclk": 1600, "total_l2_chan": 32, "lds_banks_per_cu": 32,
    "sqc_per_gpu": 56, "hbm_bw": 1638.4, "num_xcd": 1, "num_hbm_channels": 32,
}  # fmt: skip
# In GB/s and GFLOP/s, a little under the data sheet's.
CEILINGS = {
    "device": 0, "HBMBw": 1400, "L2Bw": 5000, "L1Bw": 9200, "LDSBw": 21000, "FP32Flops": 21000, "FP64Flops": 20000,
    "MFMAF16Flops": 165000, "MFMAF32Flops": 41000,
}  # fmt: skip
UNUSED_COUNTERS = (
    *(f"SQ_INSTS_VALU_{op}_{bits}" for op in ("ADD", "MUL", "FMA", "TRANS") for bits in ("F16", "F32", "F64")),
    *(f"SQ_INSTS_VALU_MFMA_MOPS_{kind}" for kind in ("BF16", "F32", "F64", "I8")),
    "SQ_INSTS_VALU_INT64",
    *("TCC_EA_RDREQ_32B_sum", "TCP_TCC_ATOMIC_WITH_RET_REQ_sum", "TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum"),
)


class Kernel(NamedTuple):
    name: str
    seconds: float
    matrix_gflops: float
    vector_gflops: float
    hbm_gb_per_second: float
    l2_hit_share: float


GEMM = Kernel("gemm_f16<128, 128, 32>(half const*, half const*, half*, int)", 1.2, 112_000, 300, 480, 0.68)
ATTENTION = Kernel("attention_forward<half, 64>(half const*, half*, int)", 0.9, 64_000, 2400, 620, 0.6)
SLOW_ATTENTION = Kernel(ATTENTION.name, 2.25, 25_600, 960, 710, 0.2)
NORM = Kernel("layer_norm<float>(float const*, float*, int)", 0.25, 0, 1100, 1220, 0.2)
ADAM = Kernel("adam_update(float*, float const*, float*, float*, int)", 0.45, 0, 650, 1300, 0.15)
# One step of training, in each version.
STEPS = ((GEMM, ATTENTION, NORM, GEMM, ADAM), (GEMM, SLOW_ATTENTION, NORM, GEMM, ADAM))
STEP_COUNT = 470
SOLVER, SOLVER_TEAM, SOLVER_STEPS = "synthetic-solver", "physics", 25
STENCIL = Kernel("jacobi_stencil<double>(double const*, double*, int)", 0.8, 0, 1900, 1150, 0.35)
HALO = Kernel("pack_halo<double>(double const*, double*, int)", 0.1, 0, 40, 600, 0.1)
RANK_LOADS = (1, 1.02, 0.97, 1.6)


def records(day: Day, folder: Path, settings: Settings) -> Source:
    for rank, load in enumerate(RANK_LOADS):
        step = (STENCIL._replace(seconds=STENCIL.seconds * load), HALO)
        _profile(folder / SOLVER / str(rank), day.second(600), "workstation", _dispatches(step, SOLVER_STEPS, 60, rank))
    yield from workload.read(folder / SOLVER, replace(settings, team=SOLVER_TEAM), name=SOLVER)
    for job, steps in zip((job for job in day.jobs if job.name == TRAINING), STEPS, strict=True):
        [run] = job.runs
        # They fill the job, but for its first and last minute.
        dispatches = _dispatches(steps, STEP_COUNT, 60 * (job.minutes - 2), gpu=2)
        _profile(profile := folder / f"profile-{job.id}", day.second(run.start + 1), run.nodes[0].name, dispatches)
        yield from workload.read(profile, replace(settings, job=job.id, team=job.group), name=WORKLOAD)


def _profile(folder: Path, started_at: int, host: str, dispatches: Iterator[dict[str, object]]) -> None:
    folder.mkdir(parents=True)
    # asctime is in English whatever the locale.
    date = f"{time.asctime(time.gmtime(started_at))} (UTC)"
    _write(folder / "sysinfo.csv", [{**SYSTEM, "hostname": host, "timestamp": date}])
    _write(folder / "roofline.csv", [CEILINGS])
    _write(folder / "pmc_perf.csv", list(dispatches))


def _write(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerows([rows[0].keys(), *(row.values() for row in rows)])


def _dispatches(step: Sequence[Kernel], steps: int, seconds: int, gpu: int) -> Iterator[dict[str, object]]:
    random = np.random.default_rng(SEED)
    stretch = seconds / steps / sum(kernel.seconds for kernel in step)
    start = UPTIME_NS
    for number, kernel in enumerate([*step] * steps):
        ns = round(1e9 * kernel.seconds * random.uniform(0.96, 1.04))
        times = {"Start_Timestamp": start, "End_Timestamp": start + ns}
        counters = {name: round(value) for name, value in _counters(kernel, ns).items()}
        yield {"Dispatch_ID": number, "Kernel_Name": f"{kernel.name} [clone .kd]", "GPU_ID": gpu, **times, **counters}
        start += round(ns * stretch)


def _counters(kernel: Kernel, ns: int) -> dict[str, float]:
    cycles = GHZ * ns
    vector, matrix = kernel.vector_gflops * ns / 128, kernel.matrix_gflops * ns / 512
    misses = kernel.hbm_gb_per_second * ns / 64
    requests = misses / (1 - kernel.l2_hit_share)
    lds = CUS * cycles * (0.3 if matrix else 0.02)
    return {
        **dict.fromkeys(UNUSED_COUNTERS, 0),
        "Grid_Size": 2**21,
        "Workgroup_Size": 256,
        "LDS_Per_Workgroup": 32768 if matrix else 1024,
        "Scratch_Per_Workitem": 0,
        "Arch_VGPR": 128 if matrix else 32,
        "Accum_VGPR": 0,
        "SGPR": 32,
        **dict.fromkeys(("SQ_WAVES", "SPI_CSN_WAVE"), 2**15),
        "GRBM_GUI_ACTIVE": cycles,
        "SQ_BUSY_CU_CYCLES": 0.97 * CUS * cycles,
        "SQ_INSTS": 2 * vector + matrix / 4 + lds / 4,
        "SQ_INSTS_VALU_FMA_F32": vector,
        "SQ_INSTS_VALU_MFMA_MOPS_F16": matrix,
        "SQ_ACTIVE_INST_VALU": 1.5 * vector + matrix / 8,
        "SQ_THREAD_CYCLES_VALU": 61 * (1.5 * vector + matrix / 8),
        "SQ_ACTIVE_INST_SCA": 0.06 * CUS * cycles,
        "SQ_ACTIVE_INST_FLAT": 0.2 * requests,
        "SQ_ACTIVE_INST_VMEM": 0.05 * requests,
        "SQ_ACTIVE_INST_MISC": 0.01 * CUS * cycles,
        "SQ_INSTS_VALU_INT32": 0.2 * vector,
        "SQ_VALU_MFMA_BUSY_CYCLES": 2 * matrix,
        "SQ_LDS_IDX_ACTIVE": lds,
        "SQ_LDS_BANK_CONFLICT": 0.04 * lds,
        "TCP_TOTAL_CACHE_ACCESSES_sum": 1.8 * requests,
        "TCP_TCC_READ_REQ_sum": 0.8 * requests,
        "TCP_TCC_WRITE_REQ_sum": 0.2 * requests,
        "TCC_REQ_sum": requests,
        "TCC_HIT_sum": requests - misses,
        "TCC_MISS_sum": misses,
        "TCC_EA_RDREQ_sum": 0.8 * misses,
        "TCC_EA_RDREQ_LEVEL_sum": 0.8 * misses * (200 + kernel.hbm_gb_per_second / 5),
        "TCC_EA_WRREQ_LEVEL_sum": 0.2 * misses * (150 + kernel.hbm_gb_per_second / 5),
        **dict.fromkeys(("TCC_EA_WRREQ_sum", "TCC_EA_WRREQ_64B_sum"), 0.2 * misses),
    }
