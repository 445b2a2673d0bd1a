"""What the terminal and the page both say of a report."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from batchscope.processors.jobs.figures import LOW_USE
from batchscope.query import units
from batchscope.query.jobs.advice import SHORTEST_SECONDS, cores, memory
from batchscope.query.jobs.report import Report, Track
from batchscope.query.jobs.samples import Task
from batchscope.schemas.job import FAILURES, REQUEUED, SCHEDULERS, Job
from batchscope.schemas.statistics import MINUTE

SHOWN_TASKS = 16
_FRUITLESS = (*FAILURES, *REQUEUED, "held", "removed", "cancelled", "interrupted")


class Use(NamedTuple):
    name: str
    # Of the request. None if either is not known.
    share: float | None
    words: str
    # "good", "warn", "bad" or nothing.
    tone: str = ""


def outcome(job: Job) -> str:
    status = job.status.replace("_", " ")
    # Slurm's signal 125 only says that again.
    if job.exit_signal and job.status != "out_of_memory":
        return f"{status}, signal {job.exit_signal}"
    return f"{status}, exit code {job.exit_code}" if job.exit_code else status


def state(job: Job) -> str:
    """For a list, as squeue shows it."""
    return f"{job.status} ({job.pending_reason})" if job.pending_reason else job.status


def status_tone(job: Job) -> str:
    return "bad" if job.status in (*FAILURES, "held") else "good" if job.status == "completed" else ""


def length(seconds: float) -> str:
    """Its two largest units, such as `3 h 20 min`."""
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"), (rest, "s")]
    first = next((index for index, (amount, _) in enumerate(parts) if amount), 3)
    return " ".join(f"{amount} {unit}" for amount, unit in parts[first : first + 2] if amount) or "0 s"


def moment(seconds: float, zone: tzinfo = UTC, *, named: bool = False) -> str:
    return datetime.fromtimestamp(seconds, zone).strftime("%Y-%m-%d %H:%M %Z" if named else "%Y-%m-%d %H:%M")


def facts(report: Report, zone: tzinfo = UTC) -> dict[str, str]:
    """The scheduler's record, without what it lacks."""
    job, run = report.job, report.run
    moments = {"Submitted": run.submitted_at, "Started": run.started_at, "Ended": run.ended_at}
    if run.ended_at is None and run.scheduler == "slurm":
        moments["Last seen"] = run.seen_at
    asked_memory = run.asked_memory_bytes or run.request_memory_bytes
    if asked_memory and run.scheduler == "htcondor":
        asked_memory *= run.node_count or 1
    requested = _resources(cores.asked(run), asked_memory, run.request_gpus)
    given = _resources(run.cores, run.memory_bytes, run.gpus)
    host = (run.slot or "").rpartition("@")[2]
    known = {
        "Why": report.why,
        "Cluster": f"{job.cluster} ({SCHEDULERS[job.scheduler]})",
        "User": job.user,
        "Account": job.account,
        "Partition": job.partition,
        "QOS": job.qos,
        "Plain id": job.job if job.label != job.job else None,
        "DAG": job.dag and f"{job.dag}, node {job.dag_node or 'unnamed'}",
        "Command": job.command,
        "Requested": requested,
        "Given": given if given != requested and run.wall_seconds is not None else None,
        "Whole job": _whole(report.parts),
        "Ran on": run.nodes or host or ", ".join(sorted({task.instance for task in report.tasks})),
        **{name: moment(at, zone, named=True) for name, at in moments.items() if at},
        "Waited": _waited(run, zone),
        "Ran for": ran_for(run),
        "GPU model": run.gpu_model,
        "Energy": _energy(run),
        "CO2": None if report.co2_grams is None else units.human(report.co2_grams, "grams"),
        "Time limit": _time_limit(run),
        "Held": job.hold_reason if job.status in ("held", "removed") else None,
        "Removed": job.remove_reason,
    }
    return {name: text for name, text in known.items() if text}


def ran_for(run: Job) -> str | None:
    return length(run.wall_seconds) if run.wall_seconds or (run.started_at and run.wall_seconds == 0) else None


def _resources(cpus: float | None, memory_bytes: float | None, gpus: float | None) -> str:
    parts = (
        cpus and _counted(cpus, "core"),
        memory_bytes and units.human(memory_bytes, "bytes"),
        gpus and _counted(gpus, "GPU"),
    )
    return ", ".join(part for part in parts if part)


def _whole(parts: list[Job]) -> str | None:
    def total(name: str) -> float | None:
        values = [getattr(part, name) for part in parts]
        return None if None in values else float(sum(values))

    if len(parts) < 2:
        return None
    held = _resources(total("cores"), total("memory_bytes"), sum(part.gpus or 0 for part in parts))
    hours = f", for {units.human(core_hours)} core-hours" if (core_hours := total("core_hours")) else ""
    return f"{', '.join(part.label for part in parts)} together have {held}{hours}"


def _waited(run: Job, zone: tzinfo) -> str | None:
    whole, eligible = run.queue_wait_seconds, run.eligible_wait_seconds
    if whole is None:
        if run.status == "pending" and run.eligible_at and run.seen_at and run.eligible_at < run.seen_at:
            return f"since it became eligible at {moment(run.eligible_at, zone, named=True)}"
        return None
    return length(whole) + ("" if eligible in (None, whole) else f", of which {length(eligible or 0)} while eligible")


def _energy(run: Job) -> str | None:
    if run.energy_joules is None:
        return None
    parts = {
        "measured on its GPUs": run.gpu_energy_joules,
        "of that while they idled": run.idle_energy_joules,
        "estimated for its share of the processors and memory": run.estimated_energy_joules,
    }
    said = ", ".join(f"{kwh(joules)} {words}" for words, joules in parts.items() if joules is not None)
    return f"{kwh(run.energy_joules)}: {said}" if said else f"{kwh(run.energy_joules)}, measured by Slurm"


def kwh(joules: float) -> str:
    return f"{units.human(joules / 3.6e6)} kWh" if joules >= 3600 else units.human(joules, "joules")


def gpu_rows(report: Report) -> list[dict[str, str | None]]:
    def percent(share: float | None) -> str | None:
        return None if share is None else f"{share:.0%}"

    has_activity = any(use.sm_active is not None for use in report.gpus)
    return [
        {
            "GPU": use.title,
            "node": use.instance,
            "device": use.gpu[:12],
            "busy": percent(use.busy),
            **({"SMs active": percent(use.sm_active)} if has_activity else {}),
            "peak memory": " of ".join(
                units.human(size, "bytes") for size in (use.peak_memory_bytes, use.memory_bytes) if size is not None
            ),
            "energy": None if use.energy_joules is None else kwh(use.energy_joules),
        }
        for use in report.gpus
    ]


def _time_limit(run: Job) -> str | None:
    if run.time_limit_seconds is None:
        return None
    used = "" if run.time_limit_used is None else f", of which it used {run.time_limit_used:.0%}"
    return length(run.time_limit_seconds) + used


def uses(run: Job) -> list[Use]:
    """Use against what it was given, for what is known."""
    found = []
    if (share := run.cpu_efficiency) is not None:
        words = f"{share * (run.cores or 1):.1f} of {_counted(run.cores or 1, 'core')} busy on average"
        if run.cpu_is_partial:
            found.append(Use("CPU", share, f"at least {words}"))
        else:
            found.append(Use("CPU", share, words, "warn" if share < LOW_USE else "good"))
    elif run.cpu_seconds is not None:
        found.append(Use("CPU", None, f"{length(run.cpu_seconds)} of CPU time"))
    if run.peak_memory_bytes is not None:
        peak = units.human(run.peak_memory_bytes, "bytes")
        if (share := run.memory_efficiency) is not None and run.memory_limit:
            words = f"{peak} of {units.human(run.memory_limit, 'bytes')} at its peak"
            is_full = share >= memory.NEARLY_FULL and not memory.may_be_cache(run)
            found.append(Use("Memory", share, words, "bad" if is_full else "warn" if share < LOW_USE else "good"))
        else:
            found.append(Use("Memory", None, f"{peak} at its peak"))
    if (share := run.gpu_efficiency) is not None and run.gpus:
        words = f"{share * run.gpus:.1f} of {_counted(run.gpus, 'GPU')} busy on average"
        found.append(Use("GPU", share, words, "warn" if share < LOW_USE else "good"))
    if run.peak_gpu_memory_bytes is not None:
        found.append(Use("GPU memory", None, f"{units.human(run.peak_gpu_memory_bytes, 'bytes')} at its peak"))
    found += _waste([run])
    # A job that failed made good use of nothing.
    return [use._replace(tone="") if use.tone == "good" and run.status in _FRUITLESS else use for use in found]


def whole_job(report: Report) -> list[Use]:
    """The waste of all its runs together, if it has had several."""
    counted = report.runs if report.job.scheduler == "slurm" else [report.job]
    return [use._replace(tone="warn" if use.tone == "warn" else "") for use in _waste(counted)] if report.runs else []


def _waste(runs: list[Job]) -> Iterator[Use]:
    for name, unit in (("Wasted", "core"), ("GPU wasted", "gpu")):
        pairs = [(getattr(run, f"wasted_{unit}_hours"), getattr(run, f"{unit}_hours") or 0) for run in runs]
        known, held = [wasted for wasted, _ in pairs if wasted is not None], sum(hours for _, hours in pairs)
        if held and known:
            least = "at least " if any(wasted is None and hours for wasted, hours in pairs) else ""
            words = f"{least}{units.human(sum(known))} of {units.human(held)} {unit.replace('gpu', 'GPU')}-hours"
            yield Use(name, sum(known) / held, words, "warn" if sum(known) / held > LOW_USE else "good")


def all_clear(report: Report) -> str | None:
    """Praise needs as much evidence as blame."""
    run = report.run
    is_judged = run.status == "completed" and (run.wall_seconds or 0) >= SHORTEST_SECONDS
    is_known = not run.cpu_is_partial and None not in (run.cpu_efficiency, run.memory_efficiency)
    if report.advice or run.failed_step or not (is_judged and is_known):
        return None
    return "Nothing to change in its request for cores and memory."


def shown_tasks(report: Report) -> list[Task]:
    """Of many, the busiest and the idlest. Of one, nothing that the totals do not say."""
    ranked = sorted(range(len(report.tasks)), key=lambda index: report.tasks[index].cpu_seconds or 0)
    kept = {*ranked[: SHOWN_TASKS // 2], *ranked[-SHOWN_TASKS // 2 :]} if len(ranked) > 1 else set()
    return [report.tasks[index] for index in sorted(kept)]


def period_for(start: int, end: int, most_points: int) -> int:
    return math.ceil((end - start) / MINUTE / most_points) * MINUTE


def binned(track: Track, start: int, end: int, period: int) -> dict[int, float]:
    """Means of the minutes that exist. For memory their highest, since its peak is what matters."""
    bins: defaultdict[int, list[float]] = defaultdict(list)
    for at, value in track.minutes.items():
        for minute in range(max(at, start), min(at + track.period, end), MINUTE):
            bins[minute - (minute - start) % period].append(value)
    return {at: max(values) if track.name == "memory" else sum(values) / len(values) for at, values in bins.items()}


def _counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"
