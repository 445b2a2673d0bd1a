"""Advice on GPUs. The agent's samples say the most, then Slurm's, then the scheduler's mean, then the kernels."""

import math
from collections.abc import Iterator

from batchscope.processors.jobs.figures import COVERAGE
from batchscope.query.jobs.advice.evidence import Advice, Evidence
from batchscope.query.jobs.advice.memory import GIB, HEADROOM
from batchscope.query.jobs.samples import Kernels
from batchscope.query.units import human
from batchscope.schemas.job import Job
from batchscope.schemas.statistics import MINUTE

IDLE_GPU = 0.15
# A GPU is unused if no minute is busier than this, and it holds no more than a bare context does.
UNUSED_BUSY, UNUSED_BYTES = 0.01, GIB
# A job that keeps less than this share of the GPU busy, and needs less of its memory, fits a part of it.
SMALL_SHARE = 0.25


def idle(evidence: Evidence) -> Iterator[Advice]:
    run, samples, kernels = evidence.run, evidence.samples, evidence.kernels
    gpus, wall = run.gpus, run.wall_seconds
    if not gpus or not wall:
        return
    if unused := _some_unused(evidence):
        yield unused
        return
    if evidence.gpus and run.gpu_efficiency is not None:
        share, most = (
            run.gpu_efficiency,
            max(1 if use.busiest_minute is None else use.busiest_minute for use in evidence.gpus),
        )
        is_unused = most == 0 and (run.peak_gpu_memory_bytes or 0) < UNUSED_BYTES
        text = f"GPU use averaged {share:.0%}."
    elif samples and len(samples.gpu_percent) * MINUTE >= COVERAGE * wall:
        levels = samples.gpu_percent.values()
        share, is_unused = sum(levels) / len(levels) / 100 / gpus, max(levels) == 0
        text = f"GPU use averaged {share:.0%}, and reached {max(levels) / 100 / gpus:.0%} in the busiest minute."
    elif run.gpu_efficiency is not None:
        share, is_unused = run.gpu_efficiency, run.gpu_efficiency == 0 and not run.peak_gpu_memory_bytes
        text = f"By the scheduler's count, GPU use averaged {share:.0%}."
    elif kernels and kernels.gpus >= gpus and profile_covers(kernels, wall):
        seconds = sum(kernels.seconds.values())
        share, is_unused = seconds / (wall * gpus), False
        text = (
            f"The profile spans the run, and its kernels took {human(seconds, 'seconds')} of "
            f"{human(wall * gpus, 'seconds')} of GPU time. Kernels that the profiler was told to skip are not counted."
        )
    else:
        return
    request, fix = None, "Look for what the GPU waits on, such as loading data, or give it more work."
    if is_unused and run.scheduler == "htcondor":
        request, fix = "request_gpus = 0", "Check that the program finds the GPU, or ask for none."
    elif is_unused:
        fix = "Check that the program finds the GPU, or leave out --gres=gpu and --gpus."
    if share < IDLE_GPU:
        subject = "Its GPUs were" if gpus > 1 else "Its GPU was"
        yield Advice("idle_gpu", f"{subject} idle {1 - share:.0%} of the time", f"{text} {fix}", request)


def _some_unused(evidence: Evidence) -> Advice | None:
    run, uses = evidence.run, evidence.gpus
    unused = [use for use in uses if use.busiest_minute is not None and use.busiest_minute <= UNUSED_BUSY]
    if run.gpu_efficiency is None or len(uses) != run.gpus or not 0 < len(unused) < len(uses):
        return None
    needed = len(uses) - len(unused)
    text = f"{', '.join(use.title for use in unused)} did no work in any minute. "
    request = None
    if any((use.peak_memory_bytes or 0) >= UNUSED_BYTES for use in unused):
        text += "It did hold memory there, so check that its data fits on fewer before you ask for fewer."
    else:
        text += f"Check that the program was started for {len(uses)} GPUs, or ask for {needed}."
        # One that was cut short or still runs may not have reached the stage that uses them.
        if run.status == "completed" and evidence.node_count == 1:
            request = f"request_gpus = {needed}" if run.scheduler == "htcondor" else f"#SBATCH --gres=gpu:{needed}"
    return Advice("idle_gpu", f"It left {len(unused)} of its {len(uses)} GPUs idle", text, request)


def too_large(evidence: Evidence) -> Iterator[Advice]:
    run, uses = evidence.run, evidence.gpus
    if not (run.status == "completed" and run.gpu_efficiency and uses and run.peak_gpu_memory_bytes):
        return
    work = max(use.busy or 0 if use.sm_active is None else use.sm_active for use in uses)
    needed, memory = _gibibytes(run), min(use.memory_bytes or 0 for use in uses)
    if UNUSED_BUSY < work <= SMALL_SHARE and needed * GIB <= SMALL_SHARE * memory:
        text = (
            f"It kept {work:.0%} of its {run.gpu_model} at work, and held at most "
            f"{human(run.peak_gpu_memory_bytes, 'bytes')} of {human(memory, 'bytes')}. A GPU or a MIG slice of "
            f"{needed} GiB has room for it, and is often free sooner. It may run longer there, so allow it more time."
        )
        yield Advice("smaller_gpu", "It would fit a smaller GPU or a slice", text)


def _gibibytes(run: Job) -> int:
    return math.ceil((run.peak_gpu_memory_bytes or 0) * HEADROOM / GIB)


def profile_covers(kernels: Kernels, wall_seconds: float) -> bool:
    """Short profiles at both ends of a run say nothing of its middle, so it is the minutes with kernels that count."""
    return len(kernels.seconds) * MINUTE >= COVERAGE * wall_seconds
