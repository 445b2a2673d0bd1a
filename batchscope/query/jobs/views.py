"""What the terminal and the page both say of a report."""

import math
import time
from collections import defaultdict
from typing import NamedTuple

from batchscope.query import units
from batchscope.query.jobs.advice import LOW_USE, NEARLY_FULL, SHORTEST_SECONDS
from batchscope.query.jobs.report import Report, Track
from batchscope.query.jobs.samples import Task
from batchscope.schemas.job import SCHEDULERS, Job
from batchscope.schemas.statistics import MINUTE

SHOWN_TASKS = 16
_BAD_ENDS = ("failed", "held", "out_of_memory", "timeout", "node_fail", "boot_fail", "deadline")


class Use(NamedTuple):
    name: str
    # Of the request. None if either is not known.
    share: float | None
    words: str
    # "good", "warn", "bad" or nothing.
    tone: str = ""


def outcome(job: Job) -> str:
    status = job.status.replace("_", " ")
    if job.exit_signal:
        return f"{status}, signal {job.exit_signal}"
    return f"{status}, exit code {job.exit_code}" if job.exit_code else status


def status_tone(job: Job) -> str:
    return "bad" if job.status in _BAD_ENDS else "good" if job.status == "completed" else ""


def length(seconds: float) -> str:
    """Its two largest units, such as `3 h 20 min`."""
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"), (rest, "s")]
    first = next((index for index, (amount, _) in enumerate(parts) if amount), 3)
    return " ".join(f"{amount} {unit}" for amount, unit in parts[first : first + 2] if amount) or "0 s"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))


def facts(report: Report) -> dict[str, str]:
    """The scheduler's record, without what it lacks."""
    job, run = report.job, report.run
    moments = {"Submitted": run.submitted_at, "Started": run.started_at, "Ended": run.ended_at}
    if run.ended_at is None and run.scheduler == "slurm":
        moments["Last seen"] = run.seen_at
    requested = [
        run.request_cpus and _counted(run.request_cpus, "core"),
        run.request_memory_bytes and units.human(run.request_memory_bytes, "bytes"),
        run.request_gpus and _counted(run.request_gpus, "GPU"),
    ]
    host = (run.slot or "").rpartition("@")[2]
    known = {
        "Cluster": f"{job.cluster} ({SCHEDULERS[job.scheduler]})",
        "User": job.user,
        "Account": job.group if job.scheduler == "htcondor" else job.account,
        "Partition": job.partition,
        "Plain id": job.job if job.array_id else None,
        "Command": job.command,
        "Requested": ", ".join(part for part in requested if part),
        "Ran on": run.nodes or host or ", ".join(sorted({task.instance for task in report.tasks})),
        **{name: f"{moment(at)} UTC" for name, at in moments.items() if at},
        "Waited": None if run.queue_wait_seconds is None else length(run.queue_wait_seconds),
        "Ran for": None if run.wall_seconds is None or not run.started_at else length(run.wall_seconds),
        "Held": job.hold_reason if job.status == "held" else None,
        "Removed": job.remove_reason,
    }
    return {name: text for name, text in known.items() if text}


def uses(run: Job) -> list[Use]:
    """Use against the request, for what is known."""
    found = []
    if (share := run.cpu_efficiency) is not None:
        cores = run.request_cpus or 1
        words = f"{share * cores:.1f} of {_counted(cores, 'core')} busy on average"
        found.append(Use("CPU", share, words, "warn" if share < LOW_USE else "good"))
    elif run.cpu_seconds is not None:
        found.append(Use("CPU", None, f"{length(run.cpu_seconds)} of CPU time"))
    if run.peak_memory_bytes is not None:
        peak = units.human(run.peak_memory_bytes, "bytes")
        if (share := run.memory_efficiency) is not None and run.request_memory_bytes:
            words = f"{peak} of {units.human(run.request_memory_bytes, 'bytes')} at its peak"
            tone = "bad" if share >= NEARLY_FULL else "warn" if share < LOW_USE else "good"
            found.append(Use("Memory", share, words, tone))
        else:
            found.append(Use("Memory", None, f"{peak} at its peak"))
    if run.core_hours and run.wasted_core_hours is not None:
        share = run.wasted_core_hours / run.core_hours
        words = f"{units.human(run.wasted_core_hours)} of {units.human(run.core_hours)} core-hours"
        found.append(Use("Wasted", share, words, "warn" if share > LOW_USE else "good"))
    return found


def all_clear(report: Report) -> str | None:
    """Praise needs as much evidence as blame."""
    run = report.run
    is_judged = run.status == "completed" and (run.wall_seconds or 0) >= SHORTEST_SECONDS
    if report.advice or not is_judged or run.cpu_efficiency is None or run.memory_efficiency is None:
        return None
    return "Nothing to change in its request for cores and memory."


def shown_tasks(report: Report) -> list[Task]:
    """Of many, the busiest and the idlest. Of one, nothing that the totals do not say."""
    ranked = sorted(range(len(report.tasks)), key=lambda index: report.tasks[index].cpu_seconds or 0)
    kept = {*ranked[: SHOWN_TASKS // 2], *ranked[-SHOWN_TASKS // 2 :]} if len(ranked) > 1 else set()
    return [report.tasks[index] for index in sorted(kept)]


def period_for(start: int, end: int, most_points: int) -> int:
    return math.ceil((end - start) / MINUTE / most_points) * MINUTE


def binned(track: Track, start: int, period: int) -> dict[int, float]:
    """Means of the minutes that exist. For memory their highest, since its peak is what matters."""
    bins: defaultdict[int, list[float]] = defaultdict(list)
    for minute, value in track.minutes.items():
        bins[minute - (minute - start) % period].append(value)
    return {at: max(values) if track.name == "memory" else sum(values) / len(values) for at, values in bins.items()}


def _counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"
