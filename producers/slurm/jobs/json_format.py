"""`--json` output. Up to 22.05 a value is plain; later a number is an object and a state is a list."""

import re
from collections.abc import Iterator
from typing import Any, TextIO

from batchscope.producers.slurm.jobs import facts, json_stream
from batchscope.producers.slurm.jobs.facts import Listing, ListingType, Node
from batchscope.producers.slurm.jobs.spool import Spool
from batchscope.schemas.ads import MAX_TIME
from batchscope.schemas.slurm_jobs import SlurmJob

_START = re.compile(r'\{\s*"(meta|jobs|nodes|sinfo)"\s*:')
_SIGN = re.compile(r'"(Slurm|slurm|accrue_time|allocation_nodes|burstbuffer_network_address|sinfo)"\s*:')
_LISTS = ("jobs", "nodes", "sinfo")
# Flags that squeue shows in place of the base state.
_SHOWN_FLAGS = ("COMPLETING", "CONFIGURING")


def recognises(head: str) -> bool:
    return bool(_START.match(head) and _SIGN.search(head))


def fill(listing: Listing, jobs: Spool, text: TextIO) -> Iterator[None]:
    """Reads what follows the opening brace, an entry at each step. Raises ValueError if the whole is unusable."""
    # Later releases print these after the list.
    about: dict[str, Any] = dict.fromkeys(("meta", "errors", "last_update"))
    lists = set()
    for key, value in json_stream.members(text, _LISTS):
        if isinstance(value, Iterator):
            lists.add(key)
            listing.kind = _kind_of_jobs(about, listing.kind)
            yield from _add_entries(listing, jobs, key, value)
        elif key in about:
            about[key] = value
    # A command that could not reach its daemon still prints a list, an empty one.
    if about["errors"]:
        raise ValueError(f"it reports an error, {str(about['errors'])[:200]}")
    if not lists:
        raise ValueError("it lists neither jobs nor nodes")
    listing.kind = _kind_of_jobs(about, listing.kind) if "jobs" in lists else "nodes"
    if isinstance(time := _at(about, "last_update"), int) and 0 < time < MAX_TIME:
        listing.time = time


def _add_entries(listing: Listing, jobs: Spool, key: str, entries: Iterator[Any]) -> Iterator[None]:
    for number, entry in enumerate(entries, 1):
        # Only sacct has this. The first entry that can be read decides.
        if listing.faults == number - 1 and _at(entry, "state", "current"):
            listing.kind = "accounting"
        try:
            if key != "jobs":
                listing.nodes |= _nodes(entry)
            else:
                jobs.append(_accounted(entry) if listing.kind == "accounting" else _queued(entry))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            listing.leave_out(f"entry {number}", error)
        yield


def _kind_of_jobs(about: dict[str, Any], so_far: ListingType) -> ListingType:
    origin = f"{_at(about, 'meta', 'command')} {_at(about, 'meta', 'plugin', 'type')}"
    if so_far == "accounting" or "sacct" in origin or "/db" in origin:
        return "accounting"
    return "some jobs" if "scontrol" in origin else "queue"


def _at(value: Any, *path: str) -> Any:
    """The value at this path, or None, with a number taken out of its object."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, dict) and "number" in value:
        return value["number"] if value.get("set") and not value.get("infinite") else None
    return value


def _text(value: Any, *path: str) -> str | None:
    return facts.text(_at(value, *path), facts.MAX_LIST_LENGTH if path == ("nodes",) else facts.MAX_TEXT_LENGTH)


def _words(state: str | list[str]) -> list[str]:
    return [state] if isinstance(state, str) else state


def _job(entry: dict[str, Any], state: str | list[str]) -> SlurmJob:
    """What squeue and sacct name alike."""
    base, *flags = _words(state)
    if isinstance(_at(entry, "exit_code"), dict):
        signal = _at(entry, "exit_code", "signal", "id") or _at(entry, "exit_code", "signal", "signal_id")
        code, signal = facts.exit_status(f"{_at(entry, 'exit_code', 'return_code') or 0}:{signal or 0}")
    else:
        code, signal = facts.exit_status(_text(entry, "exit_code"))
    return SlurmJob(
        id=str(entry["job_id"]),
        state=next((flag for flag in flags if flag in _SHOWN_FLAGS), base),
        run=int(restarts) if (restarts := _text(entry, "restart_cnt")) else None,
        name=_text(entry, "name"),
        account=_text(entry, "account"),
        partition=_text(entry, "partition"),
        nodes=_text(entry, "nodes"),
        exit_code=code,
        exit_signal=signal,
    )


def _queued(entry: dict[str, Any]) -> SlurmJob:
    job = _job(entry, entry["job_state"])
    if _at(entry, "array_job_id"):
        job.array_job = _text(entry, "array_job_id")
        waiting = facts.text(entry.get("array_task_string"), facts.MAX_LIST_LENGTH)
        job.array_tasks = waiting or _text(entry, "array_task_id")
    job.user = _text(entry, "user_name") or _text(entry, "user_id")
    job.group = _text(entry, "group_name")
    job.submitted_at, job.started_at, job.ended_at = (
        facts.moment(_text(entry, key)) for key in ("submit_time", "start_time", "end_time")
    )
    job.cpus = facts.size(cpus, 1) if (cpus := _text(entry, "cpus")) else None
    no_limit = not any(_at(entry, f"memory_per_{unit}") for unit in ("node", "cpu", "tres"))
    requested, allocated = (facts.tres(_text(entry, f"tres_{which}_str")) for which in ("req", "alloc"))
    facts.allocate(job, requested, allocated, no_memory_limit=no_limit)
    return facts.settled(job)


def _accounted(entry: dict[str, Any]) -> SlurmJob:
    job = _job(entry, entry["state"]["current"])
    job.accounted = True
    if _at(entry, "array", "job_id"):
        job.array_job = _text(entry, "array", "job_id")
        job.array_tasks = _text(entry, "array", "task_id") or _text(entry, "array", "task")
    job.user, job.group = _text(entry, "user"), _text(entry, "group")
    job.submitted_at, job.started_at, job.ended_at = (
        facts.moment(_text(entry, "time", key)) for key in ("submission", "start", "end")
    )
    job.wall_seconds = float(elapsed) if (elapsed := _text(entry, "time", "elapsed")) else None
    steps = entry.get("steps") or []
    # 22.05 leaves the job's own total at 0.
    job.cpu_seconds = _cpu_seconds(entry) or sum(map(_cpu_seconds, steps))
    # A step's usage is filed under "requested".
    peaks = (float(_tres(_at(step, "tres", "requested", "total")).get("mem", 0)) for step in steps)
    job.peak_memory_bytes = max(peaks, default=None)
    stated = [_at(entry, "required", key) for key in ("memory", "memory_per_node", "memory_per_cpu")]
    requested, allocated = (_tres(_at(entry, "tres", which)) for which in ("requested", "allocated"))
    facts.allocate(job, requested, allocated, no_memory_limit=0 in stated and not any(stated))
    return facts.settled(job)


def _cpu_seconds(entry: dict[str, Any]) -> float:
    seconds, microseconds = (_at(entry, "time", "total", unit) or 0 for unit in ("seconds", "microseconds"))
    return float(seconds) + float(microseconds) / 1e6


def _tres(items: list[dict[str, Any]] | None) -> dict[str, str]:
    return {
        "/".join(filter(None, (item["type"], item.get("name")))): str(item["count"])
        for item in items or []
        if (item.get("count") or 0) > 0
    }


def _nodes(entry: dict[str, Any]) -> dict[str, Node]:
    if "name" in entry:
        state = _words(entry["state"]) + (entry.get("state_flags") or [])
        return {str(entry["name"]): facts.node(state, int(entry["cpus"]))}
    # Later releases group the nodes of one partition and state.
    names = entry["nodes"]["nodes"]
    state = _words(entry["node"]["state"])
    return {str(name): facts.node(state, int(entry["cpus"]["total"]) / len(names)) for name in names}
