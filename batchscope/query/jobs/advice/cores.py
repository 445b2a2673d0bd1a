"""Advice on cores, and on how a step's work is shared among its tasks."""

import math
from collections import defaultdict
from collections.abc import Iterator

from batchscope.processors.jobs.figures import LOW_USE
from batchscope.query.jobs.advice.evidence import SHORTEST_SECONDS, Advice, Evidence
from batchscope.query.jobs.samples import Samples, Task
from batchscope.query.units import human
from batchscope.schemas.job import Job
from batchscope.schemas.statistics import MINUTE

# A request is rounded up to whole cores of this many threads. A job that got still more was given whole nodes.
THREADS_PER_CORE = 2


def asked(run: Job) -> float | None:
    """The CPUs that it asked for, over all its nodes."""
    if run.scheduler == "htcondor":
        return run.request_cpus and run.request_cpus * (run.node_count or 1)
    return run.asked_cpus or run.request_cpus


def enough_for(busy: float) -> int:
    # Sampling makes one busy core read as 1.02, which must not ask for two.
    return max(math.ceil(busy - 0.05), 1)


def idle(evidence: Evidence, is_unbalanced: bool) -> Iterator[Advice]:
    run, samples = evidence.run, evidence.samples
    given, efficiency = run.cores, run.cpu_efficiency
    if not given or efficiency is None or efficiency >= LOW_USE or run.cpu_is_partial:
        return
    cores, busy = min(asked(run) or given, given), given * efficiency
    has_whole_nodes = given > THREADS_PER_CORE * cores
    if not has_whole_nodes and (busy >= LOW_USE * cores or (cores <= 1 and run.gpus)):
        return
    idle_hours = human((run.core_hours or 0) * (1 - efficiency))
    held = f"{given:g} cores" if given > 1 else "its one core"
    text = f"On average it kept {busy:.1f} of {held} busy, which left {idle_hours} core-hours idle."
    if samples:
        levels = sorted(samples.cores.values())
        busy = max(busy, levels[int(0.95 * (len(levels) - 1))])
    needed = enough_for(busy)
    request = None
    if has_whole_nodes:
        text += f" It asked for {cores:g}. {_how_to_share_a_node(run)}"
        if needed > cores:
            text += f" It used more than it asked for, so then ask for {needed}."
    elif cores <= 1:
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
        text += "".join(_cautions(run, needed))
    yield Advice("idle_cores", f"{1 - efficiency:.0%} of its CPU time went unused", text, request)


def _how_to_share_a_node(run: Job) -> str:
    if run.scheduler == "htcondor":
        return "It was given a larger slot, so leave out any request for a whole node."
    return "Leave out --exclusive, or use a partition that shares its nodes, and ask for its memory with --mem."


def _cautions(run: Job, needed: int) -> Iterator[str]:
    """With fewer cores a job can get less memory, and take longer."""
    if run.scheduler == "slurm":
        yield " Ask for its memory with --mem, or fewer cores may mean less of it."
    slowest = (run.wall_seconds or 0) + (run.cpu_seconds or 0) / needed
    if run.time_limit_seconds and slowest > run.time_limit_seconds:
        yield f" It could then take up to {human(slowest, 'seconds')}, so raise its time limit too."


def _cores_request(evidence: Evidence, needed: int) -> str | None:
    if evidence.run.scheduler == "htcondor":
        # Nothing says how the load was spread over the nodes of a parallel job.
        return f"request_cpus = {needed}" if evidence.node_count == 1 else None
    tasks = max(map(len, _steps(evidence.samples)), default=0)
    if tasks > 1:
        each = math.ceil(needed / tasks)
        fits = tasks * each < (asked(evidence.run) or 0)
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


def unbalanced_tasks(evidence: Evidence) -> Iterator[Advice]:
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
