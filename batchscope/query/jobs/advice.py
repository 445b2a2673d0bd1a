"""What a job wasted and what to request next time, said only where the data supports it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from batchscope.processors.jobs.figures import COVERAGE
from batchscope.query.jobs.samples import Kernels, Samples, Task
from batchscope.query.units import human
from batchscope.schemas.job import Job
from batchscope.schemas.statistics import MINUTE

# Starting up dominates anything shorter.
SHORTEST_SECONDS = 600
LOW_USE = 0.5
NEARLY_FULL = 0.9
IDLE_GPU = 0.15
MEMORY_HEADROOM = 1.25
MIB, GIB = 2**20, 2**30
_HELD_FOR_RESOURCES = 34

AdviceKind = Literal["idle_cores", "unused_memory", "memory_exhausted", "unbalanced_tasks", "idle_gpu", "lost_runs"]


class Advice(Struct):
    kind: AdviceKind
    headline: str
    text: str
    # A line for the submit file or the batch script, if a request can help.
    request: str | None = None


class Evidence(NamedTuple):
    # With the gaps in its usage filled from the samples, if they are whole.
    run: Job
    # The job as a whole, and each of its runs.
    job: Job
    runs: Sequence[Job]
    node_count: int | None
    # None unless they cover the run.
    samples: Samples | None
    kernels: Kernels | None


def advise(evidence: Evidence) -> list[Advice]:
    """What broke the job comes first."""
    advice = [*_memory_exhausted(evidence), *_lost_runs(evidence)]
    if (evidence.run.wall_seconds or 0) >= SHORTEST_SECONDS:
        unbalanced = list(_unbalanced_tasks(evidence))
        advice += [*_idle_gpu(evidence), *_idle_cores(evidence, bool(unbalanced)), *unbalanced]
        advice += _unused_memory(evidence)
    return advice


def _idle_cores(evidence: Evidence, is_unbalanced: bool) -> Iterator[Advice]:
    run, samples = evidence.run, evidence.samples
    cores, efficiency = run.request_cpus, run.cpu_efficiency
    # A scheduler's count of a running job's CPU time lags.
    if not cores or efficiency is None or efficiency >= LOW_USE or (run.ended_at is None and samples is None):
        return
    if cores <= 1 and run.request_gpus:
        return
    busy = cores * efficiency
    idle_hours = human((run.core_hours or 0) * (1 - efficiency))
    held = f"{cores:g} cores" if cores > 1 else "its one core"
    text = f"On average it kept {busy:.1f} of {held} busy, which left {idle_hours} core-hours idle."
    if samples:
        levels = sorted(samples.cores.values())
        busy = max(busy, levels[int(0.95 * (len(levels) - 1))])
    # Sampling makes one busy core read as 1.02, which must not ask for two.
    needed = max(math.ceil(busy - 0.05), 1)
    request = None
    if cores <= 1:
        text += " It cannot ask for less, so look for what it waits on, such as files or the network."
    elif is_unbalanced:
        text += " Even out its tasks before you change the request."
    elif needed >= cores:
        text += " It did need them all at times, so run the quiet stages as a smaller job of their own."
    else:
        request = _cores_request(evidence, needed)
        if samples:
            text += f" For 95% of the run, {needed} would have been enough."
        else:
            text += f" If its load is steady, {needed} in all would do; an average cannot show bursts."
    yield Advice("idle_cores", f"{1 - efficiency:.0%} of its CPU time went unused", text, request)


def _cores_request(evidence: Evidence, needed: int) -> str:
    if evidence.run.scheduler == "htcondor":
        return f"request_cpus = {needed}"
    tasks = max(map(len, _steps(evidence.samples)), default=0)
    if tasks > 1:
        each = math.ceil(needed / tasks)
        fits = tasks * each < (evidence.run.request_cpus or 0)
        return f"#SBATCH --ntasks={tasks if fits else needed} --cpus-per-task={each if fits else 1}"
    if (evidence.node_count or 1) > 1:
        return f"#SBATCH --ntasks={needed} --cpus-per-task=1"
    return f"#SBATCH --ntasks=1 --cpus-per-task={needed}"


def _steps(samples: Samples | None) -> list[list[Task]]:
    steps: defaultdict[str, list[Task]] = defaultdict(list)
    for task in samples.tasks if samples else ():
        if task.step.isdecimal() and task.cpu_seconds is not None:
            steps[task.step].append(task)
    return list(steps.values())


def _unbalanced_tasks(evidence: Evidence) -> Iterator[Advice]:
    def used(task: Task) -> float:
        return task.cpu_seconds or 0

    for tasks in sorted(_steps(evidence.samples), key=lambda tasks: -sum(map(used, tasks))):
        busiest, idlest = max(tasks, key=used), min(tasks, key=used)
        seconds = max(task.minutes for task in tasks) * MINUTE
        mean = sum(map(used, tasks)) / len(tasks)
        # Among tasks that all do next to nothing, a ratio means nothing.
        if seconds >= SHORTEST_SECONDS and used(busiest) >= seconds / 4 and mean <= used(busiest) * 2 / 3:
            text = (
                f"Task {busiest.task} used {human(used(busiest), 'seconds')} of CPU time and task {idlest.task} only "
                f"{human(used(idlest), 'seconds')}. A step lasts as long as its slowest task: shared evenly among its "
                f"{len(tasks)} tasks, the work could take {mean / used(busiest):.0%} of the time."
            )
            yield Advice("unbalanced_tasks", f"The tasks of step {busiest.step} are unbalanced", text)
            return


def _memory_exhausted(evidence: Evidence) -> Iterator[Advice]:
    run, job, nodes = evidence.run, evidence.job, evidence.node_count
    if not run.request_memory_bytes or not nodes:
        return
    limit = run.request_memory_bytes / nodes
    # The fullest node held at least the mean.
    peak = max((run.peak_memory_bytes or 0) / nodes, (evidence.samples and evidence.samples.node_peak_memory) or 0)
    is_last = not evidence.runs or run.run == evidence.runs[-1].run
    is_held = (
        job.status == "held" and job.hold_code == _HELD_FOR_RESOURCES and "memory" in (job.hold_reason or "").lower()
    )
    per_node = " per node" if nodes > 1 else ""
    if run.status == "out_of_memory" or (is_last and is_held):
        text = f"It was stopped at its limit of {human(limit, 'bytes')}{per_node}, so its real need is not known."
        yield Advice("memory_exhausted", "It ran out of memory", f"{text} Try double.", _memory_request(run, 2 * limit))
    elif peak >= NEARLY_FULL * limit:
        headline = "It used more memory than it requested" if peak > limit else "It nearly ran out of memory"
        text = f"{_peak_words(peak, limit, nodes)} A slightly larger input could get it stopped."
        yield Advice("memory_exhausted", headline, text, _memory_request(run, peak * MEMORY_HEADROOM))


def _unused_memory(evidence: Evidence) -> Iterator[Advice]:
    run, samples, nodes = evidence.run, evidence.samples, evidence.node_count
    # A job that was cut short, or still runs, may not have reached its peak.
    if run.status != "completed" or not run.request_memory_bytes or not nodes or not run.peak_memory_bytes:
        return
    limit = run.request_memory_bytes / nodes
    if samples and samples.node_memory_ceiling and samples.peak_memory:
        # What the scheduler saw beyond the samples may all have been on the fullest node.
        peak = samples.node_memory_ceiling + max(run.peak_memory_bytes - samples.peak_memory, 0)
        text = _peak_words(peak, limit, nodes)
    else:
        peak = run.peak_memory_bytes
        text = _peak_words(peak, limit, 1) if nodes == 1 else _total_words(peak, limit, nodes)
    if peak < LOW_USE * limit and limit - peak * MEMORY_HEADROOM >= GIB / 2:
        text += " This request leaves a quarter to spare, and a smaller job often starts sooner."
        headline = f"{1 - run.peak_memory_bytes / run.request_memory_bytes:.0%} of its memory was never used"
        yield Advice("unused_memory", headline, text, _memory_request(run, peak * MEMORY_HEADROOM))


def _peak_words(peak: float, limit: float, nodes: int) -> str:
    subject, each = ("Its fullest node", " per node") if nodes > 1 else ("It", "")
    return f"{subject} peaked at {human(peak, 'bytes')} of the {human(limit, 'bytes')} requested{each}."


def _total_words(peak: float, limit: float, nodes: int) -> str:
    return f"Its {nodes} nodes together peaked at {human(peak, 'bytes')}, and each had {human(limit, 'bytes')}."


def _memory_request(run: Job, size: float) -> str:
    amount = f"{math.ceil(size / GIB)}G" if size > 2 * GIB else f"{math.ceil(size / MIB / 128) * 128}M"
    return f"request_memory = {amount}B" if run.scheduler == "htcondor" else f"#SBATCH --mem={amount}"


def _idle_gpu(evidence: Evidence) -> Iterator[Advice]:
    run, samples, kernels = evidence.run, evidence.samples, evidence.kernels
    gpus, wall = run.request_gpus, run.wall_seconds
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


def _lost_runs(evidence: Evidence) -> Iterator[Advice]:
    job = evidence.job
    lost = [run for run in evidence.runs if run.badput_core_hours]
    # HTCondor's history knows what checkpoints saved, which its runs do not.
    has_total = job.run is None and job.badput_core_hours is not None
    hours = (job.badput_core_hours or 0) if has_total else sum(run.badput_core_hours or 0 for run in lost)
    was_restarted = max(len(evidence.runs), job.starts or 0) > 1
    if was_restarted and hours * 3600 >= SHORTEST_SECONDS * (job.request_cpus or 1):
        ends = ", ".join(dict.fromkeys(run.status.replace("_", " ") for run in lost))
        text = (
            f"It started {max(len(evidence.runs), job.starts or 0)} times, and the work of the runs that were cut short"
            f"{f' ({ends})' if ends else ''} counts as lost. Have it save checkpoints and resume from them."
        )
        request = "checkpoint_exit_code = 85" if job.scheduler == "htcondor" else None
        if request:
            text += " With this line, HTCondor keeps its files and restarts it whenever it exits with 85."
        yield Advice("lost_runs", f"{human(hours)} core-hours were lost to restarts", text, request)
