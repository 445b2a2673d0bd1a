"""A request as each scheduler takes it."""

import shlex
from itertools import groupby

from batchscope.query.jobs.advice import memory
from batchscope.query.jobs.sizing.members import States, Whole
from batchscope.query.jobs.sizing.records import Request
from batchscope.schemas.job import Job


def for_next_time(member: Job, advised: Request) -> list[str]:
    lines = [memory.request_line(member, advised.memory_bytes)] if advised.memory_bytes else []
    if advised.cpus:
        is_slurm = member.scheduler == "slurm"
        lines.append(f"#SBATCH --cpus-per-task={advised.cpus:g}" if is_slurm else f"request_cpus = {advised.cpus:g}")
    if advised.time_limit_seconds:
        hours, minutes = divmod(round(advised.time_limit_seconds / 60), 60)
        lines.append(f"#SBATCH --time={hours}:{minutes:02}:00")
    return lines


def for_waiting(whole: Whole, states: States, requested: Request, advised: Request) -> str | None:
    if not states.waiting:
        return None
    return _scontrol(whole, states, requested, advised) if whole.form == "array" else _qedit(whole, states, advised)


def _scontrol(whole: Whole, states: States, requested: Request, advised: Request) -> str | None:
    """It names the indices, since the array's own id would also reach the elements that run."""
    words = ["scontrol", "update", f"JobId={whole.id}_[{_ranges(states.indices)}]"]
    # With --mem-per-cpu, fewer cores would mean less memory.
    if size := advised.memory_bytes or (advised.cpus and requested.memory_bytes):
        words.append(f"MinMemoryNode={size / memory.MIB:.0f}")
    if advised.cpus:
        words += [f"{name}={advised.cpus:g}" for name in ("CPUsPerTask", "MinCPUsNode", "NumCPUs")]
    # Slurm refuses the rest for an element that has started since the last poll, but would cut its time.
    if (limit := advised.time_limit_seconds) and limit > (requested.time_limit_seconds or 0):
        words.append(f"TimeLimit={limit / 60:.0f}")
    return shlex.join(words) if len(words) > 3 else None


def _qedit(whole: Whole, states: States, advised: Request) -> str:
    """The schedd tests the constraint, so a member that has started since the last poll is left alone."""
    number, _, schedd = whole.id.partition("@")
    if whole.form == "dag":
        clusters = sorted({int(job.job.partition(".")[0]) for job in states.waiting})
        which = f"DAGManJobId == {number} && member(ClusterId, {{{', '.join(map(str, clusters))}}})"
    elif len({job.command for job in whole.members}) > 1:
        procs = sorted(int(job.job.partition("@")[0].partition(".")[2]) for job in states.waiting)
        which = f"ClusterId == {number} && member(ProcId, {{{', '.join(map(str, procs))}}})"
    else:
        which = f"ClusterId == {number}"
    is_any_held = any(job.status == "held" for job in states.waiting)
    waits = "(JobStatus == 1 || JobStatus == 5 && NumJobStarts == 0)" if is_any_held else "JobStatus == 1"
    words = ["condor_qedit", *(["-name", schedd] if schedd else []), "-constraint", f"{which} && {waits}"]
    if advised.memory_bytes:
        words += ["RequestMemory", f"{advised.memory_bytes / memory.MIB:.0f}"]
    if advised.cpus:
        words += ["RequestCpus", f"{advised.cpus:g}"]
    return shlex.join(words)


def _ranges(indices: list[int]) -> str:
    runs = ([index for _, index in run] for _, run in groupby(enumerate(indices), lambda each: each[1] - each[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
