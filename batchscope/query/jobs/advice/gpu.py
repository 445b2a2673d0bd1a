"""Advice on GPUs. Samples say the most, then the scheduler's mean, then a profile's kernels."""

from collections.abc import Iterator

from batchscope.processors.jobs.figures import COVERAGE
from batchscope.query.jobs.advice.evidence import Advice, Evidence
from batchscope.query.jobs.samples import Kernels
from batchscope.query.units import human
from batchscope.schemas.statistics import MINUTE

IDLE_GPU = 0.15


def idle(evidence: Evidence) -> Iterator[Advice]:
    run, samples, kernels = evidence.run, evidence.samples, evidence.kernels
    gpus, wall = run.gpus, run.wall_seconds
    if not gpus or not wall:
        return
    request, fix = None, "Look for what the GPU waits on, such as loading data, or give it more work."
    if samples and len(samples.gpu_percent) * MINUTE >= COVERAGE * wall:
        levels = samples.gpu_percent.values()
        share = sum(levels) / len(levels) / 100 / gpus
        text = f"GPU use averaged {share:.0%}, and reached {max(levels) / 100 / gpus:.0%} in the busiest minute."
        if max(levels) == 0 and run.scheduler == "htcondor":
            request, fix = "request_gpus = 0", "Check that the program finds the GPU, or ask for none."
        elif max(levels) == 0:
            fix = "Check that the program finds the GPU, or leave out --gres=gpu and --gpus."
    elif run.gpu_efficiency is not None:
        share = run.gpu_efficiency
        text = f"By the scheduler's count, GPU use averaged {share:.0%}."
    elif kernels and kernels.gpus >= gpus and profile_covers(kernels, wall):
        seconds = sum(kernels.seconds.values())
        share = seconds / (wall * gpus)
        text = (
            f"The profile spans the run, and its kernels took {human(seconds, 'seconds')} of "
            f"{human(wall * gpus, 'seconds')} of GPU time. Kernels that the profiler was told to skip are not counted."
        )
    else:
        return
    if share < IDLE_GPU:
        subject = "Its GPUs were" if gpus > 1 else "Its GPU was"
        yield Advice("idle_gpu", f"{subject} idle {1 - share:.0%} of the time", f"{text} {fix}", request)


def profile_covers(kernels: Kernels, wall_seconds: float) -> bool:
    """Short profiles at both ends of a run say nothing of its middle, so it is the minutes with kernels that count."""
    return len(kernels.seconds) * MINUTE >= COVERAGE * wall_seconds
