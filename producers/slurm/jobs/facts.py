"""One job's record from Slurm's values, whichever command and format they came in."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Literal

from batchscope.schemas.ads import MAX_NAME_LENGTH
from batchscope.schemas.slurm_jobs import ONLY_AFTER_A_RUN, UNFINISHED, SlurmJob, SlurmNode, job_fault, node_fault

ListingType = Literal["queue", "accounting", "some jobs", "nodes"]

MIB = 2**20
MAX_TEXT_LENGTH = 500
MAX_LIST_LENGTH = 8000
_NOTHING = {"", "N/A", "n/a", "(null)", "None", "NONE", "Unknown", "None assigned"}
# Slurm's NO_VAL and INFINITE are the two highest numbers of 32 bits.
NO_VALUE = 2**32 - 2
_SLUID = re.compile(r"[sS][0-9A-Za-z]{13}")
# Slurm may count the restart that ends a run in that run's record too.
_RESTARTED = ("requeued", "preempted", "node_fail")
_SIZE = re.compile(r"([\d.]+)([KMGTP]?)[nc]?")
# The queue shows a passing flag in place of the state. In sacct, "requeued" and "resizing" end a run.
_QUEUE_STATES = {
    **dict.fromkeys(("requeued", "requeue_hold", "requeue_fed", "special_exit", "resv_del_hold"), "pending"),
    **dict.fromkeys(("resizing", "signaling"), "running"),
    "stage_out": "completing",
}


@dataclass
class Listing:
    """What one command printed."""

    kind: ListingType = "some jobs"
    # It can be gone through more than once.
    jobs: Iterable[SlurmJob] = ()
    # By cluster and name.
    nodes: dict[tuple[str, str], SlurmNode] = field(default_factory=dict)
    # Those of its jobs or nodes. The name is empty where it gives none.
    clusters: set[str] = field(default_factory=set)
    # The latest time that it shows to have passed.
    time: int | None = None
    # How many records were left out, and the place and cause of the first.
    faults: int = 0
    first_fault: str = ""
    # The columns in which sacct cut a job's value short.
    cut_columns: set[str] = field(default_factory=set)
    # Why none of it can be used, if so.
    unusable: str = ""

    def leave_out(self, place: str, error: Exception) -> None:
        if not self.faults:
            self.first_fault = f"{place}: it has no {error}" if isinstance(error, KeyError) else f"{place}: {error}"
        self.faults += 1


def text(value: object, limit: int = MAX_TEXT_LENGTH) -> str | None:
    cleaned = "" if value is None else str(value).strip()
    return None if cleaned in _NOTHING else cleaned[:limit]


def name(value: object) -> str | None:
    """A user's own text, in which no word or blank means anything."""
    return None if value is None else str(value)[:MAX_TEXT_LENGTH] or None


def cluster(value: object) -> str:
    return (text(value, MAX_NAME_LENGTH) or "") if value else ""


def sluid(value: object) -> str | None:
    """Slurm prints zeros for a run that has none."""
    is_one = isinstance(value, str) and _SLUID.fullmatch(value) and value[1:].strip("0")
    return "s" + str(value)[1:].upper() if is_one else None


@lru_cache(maxsize=256)
def state(value: str) -> str:
    # sacct writes "CANCELLED by 1000".
    return value.lower().partition(" ")[0].rstrip("+")


def limit(minutes: int | None) -> float | None:
    return minutes * 60.0 if minutes and minutes < NO_VALUE else None


def texts(row: dict[str, str]) -> dict[str, str]:
    """As `text`, for a whole row at once. What is not there is left out."""
    return {key: cleaned[:MAX_TEXT_LENGTH] for key, value in row.items() if (cleaned := value.strip()) not in _NOTHING}


def moment(value: str | None) -> int | None:
    """Unix seconds, or Slurm's default format, which is in the local time zone."""
    if value is None:
        return None
    try:
        at = int(value) if value.isdecimal() else int(datetime.fromisoformat(value).timestamp())
    except ValueError:
        raise ValueError(f"{value[:40]!r} is not a time in Unix seconds or ISO 8601") from None
    # NO_VAL is a day in 2106, here perhaps in another time zone.
    return None if at == 0 or abs(at - NO_VALUE) < 2 * 86400 else at


def size(value: str, plain_unit: int = MIB) -> float:
    if not (match := _SIZE.fullmatch(value)):
        raise ValueError(f"{value[:40]!r} is not a size")
    return float(match[1]) * (1 << 10 * " KMGTP".index(match[2]) if match[2] else plain_unit)


def duration(value: str) -> float:
    """[days-][hours:]minutes:seconds"""
    days, _, clock = value.rpartition("-")
    seconds = 0.0
    try:
        for part in clock.split(":"):
            seconds = 60 * seconds + float(part)
        return int(days or 0) * 86400.0 + seconds
    except ValueError:
        raise ValueError(f"{value[:40]!r} is not a duration") from None


def exit_status(value: str | None) -> tuple[int | None, int | None]:
    """Code and signal, from "code:signal" or from the status as wait(2) gives it."""
    if value is None:
        return None, None
    code, colon, signal = value.partition(":")
    return (int(code), int(signal)) if colon else (int(code) >> 8 & 0xFF, int(code) & 0x7F)


def tres(value: str | None) -> dict[str, str]:
    """Slurm's trackable resources, such as "cpu=2,mem=500M,gres/gpu=1"."""
    return dict(item.split("=", 1) for item in (value or "").split(",") if "=" in item)


def joules(value: str | None) -> float | None:
    """Slurm gives 0 where nothing measures energy, and a number near 2^32 or 2^64 for a failed reading."""
    is_known = value and value.isdecimal() and len(value) < 16 and abs(int(value) - NO_VALUE) > 1
    return (float(value or 0) or None) if is_known else None


def is_exclusive(oversubscribe: str | None) -> bool | None:
    return None if oversubscribe is None else oversubscribe.upper() in ("NO", "NONE", "EXCLUSIVE")


def has_slices(allocated: dict[str, str]) -> bool:
    """Whether its GPUs are MIG slices, whose types are like 1g.10gb."""
    return any(re.search(r"^gres/gpu:.*\dg\.\d", name) for name in allocated)


def allocate(job: SlurmJob, requested: dict[str, str], allocated: dict[str, str], *, no_memory_limit: bool) -> None:
    """Slurm fills in the nodes' whole memory for a request of 0, so the caller must tell that case."""
    resources = requested | allocated
    # A column of allocated CPUs says more than the request does.
    if "cpu" in allocated or ("cpu" in requested and not (job.cpus and job.started_at)):
        job.cpus = size(resources["cpu"], 1)
    if "cpu" in requested and job.cpus and 0 < (cpus := size(requested["cpu"], 1)) < job.cpus:
        job.asked_cpus = cpus
    if not job.node_count and "node" in allocated:
        job.node_count = int(size(allocated["node"], 1))
    by_model = [float(count) for name, count in resources.items() if name.startswith("gres/gpu:")]
    job.gpus = float(resources.get("gres/gpu", sum(by_model))) or None
    job.node_energy_joules = job.node_energy_joules or joules(allocated.get("energy"))
    if no_memory_limit:
        job.memory_bytes = 0.0
    elif "mem" in resources:
        job.memory_bytes = size(resources["mem"])
        if 0 < (memory := size(requested.get("mem", "0"))) < job.memory_bytes:
            job.asked_memory_bytes = memory


def settled(job: SlurmJob, *, lists_start: bool = True) -> SlurmJob:
    """Without the forecasts and placeholders that Slurm prints as if they were facts. Raises ValueError."""
    job.state = state(job.state) if job.accounted else _QUEUE_STATES.get(state(job.state), state(job.state))
    if job.array_tasks is None:
        job.array_job = None
    if job.het_job is None or job.het_offset is None:
        job.het_job = job.het_offset = None
    if job.accounted and job.state in _RESTARTED:
        job.run = None
    if lists_start:
        # A job that is cancelled while it waits is given its end as its start.
        has_run = job.started_at is not None and (job.nodes is not None or job.started_at != job.ended_at)
    else:
        has_run = bool(job.wall_seconds or job.cpu_seconds or job.nodes or job.state != "cancelled")
    if job.state == "pending" or not has_run:
        job.started_at = job.nodes = job.node_count = job.wall_seconds = job.asked_cpus = job.asked_memory_bytes = None
    if job.state in UNFINISHED:
        job.ended_at = None
    if job.state in UNFINISHED or not has_run:
        job.cpu_seconds = job.exit_code = job.exit_signal = None
    # A begin time is shown before it has come, and a requeued run is given that of the next.
    is_ahead = job.pending_reason == "BeginTime" and job.state == "pending"
    if job.eligible_at and (is_ahead or job.eligible_at > (job.started_at or job.ended_at or job.eligible_at)):
        job.eligible_at = None
    if job.state != "pending":
        job.pending_reason = None
    # CPU time is 0 where nothing gathers usage.
    job.cpu_seconds, job.time_limit_seconds = job.cpu_seconds or None, job.time_limit_seconds or None
    job.node_count = job.node_count or None
    job.exit_signal = job.exit_signal or None
    # A code of 0 is also printed for a run that never exited, and by 22.05's `sacct --json` for one that failed.
    if job.exit_code == 0 and job.state != "completed":
        job.exit_code = None
    if cause := job_fault(job):
        raise ValueError(cause)
    return job


def still_missing(job: SlurmJob, *, has_steps: bool) -> tuple[str, ...]:
    """Of the job's `missing_columns`, those for which nothing else gave the figure."""
    has_figures = job.started_at or job.wall_seconds or job.cpu_seconds or job.exit_code
    has_run = bool(has_figures or has_steps or job.state in ONLY_AFTER_A_RUN)
    is_over = has_run and job.state not in UNFINISHED
    lacks_peak = is_over and job.peak_memory_bytes is None
    lacks = {
        "Submit": True,
        "AllocTRES": job.cpus is None or job.memory_bytes is None,
        "ReqMem": job.memory_bytes is None,
        "Elapsed": job.state != "pending" and job.wall_seconds is None and not (job.started_at and job.ended_at),
        "TotalCPU": is_over and job.cpu_seconds is None,
        "TRESUsageInTot": lacks_peak,
        "NTasks": lacks_peak,
    }
    return tuple(column for column in job.missing_columns if lacks.get(column))


def node(name: str, state_words: list[str], cpus: float, told: Mapping[str, str | None]) -> SlurmNode:
    """`told` has what else the listing says, under sinfo's names for it. Raises ValueError."""

    def number(key: str, unit: float = 1) -> float | None:
        return int(digits) * unit if (digits := (told.get(key) or "").partition("/")[0][:18]).isdecimal() else None

    def gpus(key: str) -> float | None:
        counts = re.findall(r"(?:^|,)gpu(?::[^:,(]+|:\(null\))??:(\d{1,6})(?=[,(]|$)", told.get(key) or "")
        return None if key not in told else float(sum(map(int, counts)))

    reason = text(told.get("reason"))
    reason = None if reason == "none" else reason
    made = SlurmNode(
        node=name,
        state=_node_state(state_words),
        cpus=cpus,
        reason=reason,
        since=moment(text(told.get("timestamp"))) if reason else None,
        gpus=gpus("gres"),
        memory_bytes=number("memory", 2**20),
        allocated_cpus=number("cpus(a/i/o/t)"),
        allocated_gpus=gpus("gresused"),
        allocated_memory_bytes=number("allocmem", 2**20),
    )
    if cause := node_fault(made):
        raise ValueError(cause)
    return made


def _node_state(words: list[str]) -> str:
    """One word for a base state and its flags, as sinfo shows it."""
    base, *flags = (word.lower().rstrip("*~#!%$@^-+") for word in words)
    if "drain" in flags:
        return "draining" if base in ("allocated", "mixed") or "completing" in flags else "drained"
    if base == "down":
        return base
    shown = {"maintenance": "maint", "maint": "maint", "fail": "fail", "completing": "completing"}
    if base == "idle":
        shown |= {"reserved": "reserved", "planned": "planned"}
    return next((word for flag, word in shown.items() if flag in flags), base)
