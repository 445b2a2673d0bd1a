"""One job's record from Slurm's values, whichever command and format they came in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from batchscope.schemas.ads import MAX_NAME_LENGTH
from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJob, job_fault

ListingType = Literal["queue", "accounting", "some jobs", "nodes"]

MIB = 2**20
MAX_TEXT_LENGTH = 500
MAX_LIST_LENGTH = 8000
_NOTHING = {"", "N/A", "n/a", "(null)", "None", "NONE", "Unknown", "None assigned"}
_SIZE = re.compile(r"([\d.]+)([KMGTP]?)[nc]?")
# The queue shows a passing flag in place of the state. In sacct, "requeued" and "resizing" end a run.
_QUEUE_STATES = {
    **dict.fromkeys(("requeued", "requeue_hold", "requeue_fed", "special_exit", "resv_del_hold"), "pending"),
    **dict.fromkeys(("resizing", "signaling"), "running"),
    "stage_out": "completing",
}


class Node(NamedTuple):
    state: str
    cpus: float


@dataclass
class Listing:
    """What one command printed."""

    kind: ListingType = "some jobs"
    # It can be gone through more than once.
    jobs: Iterable[SlurmJob] = ()
    nodes: dict[str, Node] = field(default_factory=dict)
    # When it was printed, if it says.
    time: int | None = None
    # How many records were left out, and the place and cause of the first.
    faults: int = 0
    first_fault: str = ""

    def leave_out(self, place: str, error: Exception) -> None:
        if not self.faults:
            self.first_fault = f"{place}: it has no {error}" if isinstance(error, KeyError) else f"{place}: {error}"
        self.faults += 1


def text(value: object, limit: int = MAX_TEXT_LENGTH) -> str | None:
    cleaned = "" if value is None else str(value).strip()
    return None if cleaned in _NOTHING else cleaned[:limit]


def texts(row: dict[str, str]) -> dict[str, str]:
    """As `text`, for a whole row at once. What is not there is left out."""
    return {key: cleaned[:MAX_TEXT_LENGTH] for key, value in row.items() if (cleaned := value.strip()) not in _NOTHING}


def moment(value: str | None) -> int | None:
    """Unix seconds, or Slurm's default format, which is in the local time zone."""
    if value is None:
        return None
    try:
        return (int(value) if value.isdecimal() else int(datetime.fromisoformat(value).timestamp())) or None
    except ValueError:
        raise ValueError(f"{value[:40]!r} is not a time in Unix seconds or ISO 8601") from None


def size(value: str, plain_unit: int = MIB) -> float:
    if not (match := _SIZE.fullmatch(value)):
        raise ValueError(f"{value[:40]!r} is not a size")
    return float(match[1]) * (1 << 10 * " KMGTP".index(match[2]) if match[2] else plain_unit)


def duration(value: str) -> float:
    """[days-][hours:]minutes:seconds"""
    days, _, clock = value.rpartition("-")
    return int(days or 0) * 86400.0 + sum(float(part) * 60.0**n for n, part in enumerate(reversed(clock.split(":"))))


def exit_status(value: str | None) -> tuple[int | None, int | None]:
    """Code and signal, from "code:signal" or from the status as wait(2) gives it."""
    if value is None:
        return None, None
    code, colon, signal = value.partition(":")
    return (int(code), int(signal)) if colon else (int(code) >> 8 & 0xFF, int(code) & 0x7F)


def tres(value: str | None) -> dict[str, str]:
    """Slurm's trackable resources, such as "cpu=2,mem=500M,gres/gpu=1"."""
    return dict(item.split("=", 1) for item in (value or "").split(",") if "=" in item)


def allocate(job: SlurmJob, requested: dict[str, str], allocated: dict[str, str], *, no_memory_limit: bool) -> None:
    """Slurm fills in the nodes' whole memory for a request of 0, so the caller must tell that case."""
    resources = requested | allocated
    if "cpu" in resources:
        job.cpus = size(resources["cpu"], 1)
    by_model = [float(count) for name, count in resources.items() if name.startswith("gres/gpu:")]
    job.gpus = float(resources.get("gres/gpu", sum(by_model))) or None
    if no_memory_limit:
        job.memory_bytes = 0.0
    elif "mem" in resources:
        job.memory_bytes = size(resources["mem"])


def settled(job: SlurmJob) -> SlurmJob:
    """Without the forecasts and placeholders that Slurm prints as if they were facts. Raises ValueError."""
    # sacct writes "CANCELLED by 1000".
    state = job.state.lower().partition(" ")[0].rstrip("+")
    job.state = state if job.accounted else _QUEUE_STATES.get(state, state)
    if job.array_tasks is None:
        job.array_job = None
    # A job that is cancelled while it waits is given its end as its start.
    if job.state == "pending" or (job.nodes is None and job.started_at == job.ended_at):
        job.started_at = job.nodes = None
    if job.state in UNFINISHED:
        job.ended_at = None
    if job.state in UNFINISHED or job.started_at is None:
        job.wall_seconds = job.cpu_seconds = job.peak_memory_bytes = job.exit_code = job.exit_signal = None
    # Both are 0 where nothing gathers usage.
    job.cpu_seconds, job.peak_memory_bytes = job.cpu_seconds or None, job.peak_memory_bytes or None
    job.exit_signal = job.exit_signal or None
    # A code of 0 is also printed for a run that never exited, and by 22.05's `sacct --json` for one that failed.
    if job.exit_code == 0 and job.state != "completed":
        job.exit_code = None
    if cause := job_fault(job):
        raise ValueError(cause)
    return job


def node(state_words: list[str], cpus: float) -> Node:
    """Raises ValueError."""
    state = _node_state(state_words)
    if not 0 < len(state) <= MAX_NAME_LENGTH or not 0 <= cpus < 2**32:
        raise ValueError("a node lacks its state or its number of CPUs")
    return Node(state, cpus)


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
