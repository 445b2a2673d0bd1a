"""`--json` output. Up to 22.05 a value is plain; later a number is an object and a state is a list."""

import re
from collections.abc import Iterator
from typing import Any

from batchscope.producers.slurm.jobs import facts, json_stream
from batchscope.producers.slurm.jobs.facts import Listing, ListingType
from batchscope.producers.slurm.jobs.lines import Lines
from batchscope.producers.slurm.jobs.spool import Run, Spool
from batchscope.producers.slurm.jobs.steps import Step
from batchscope.schemas.ads import MAX_TIME
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmNode

# Any of Slurm's keys may come first, as after `jq -S`.
_START = re.compile(r'\{\s*"(meta|jobs|nodes|sinfo|errors|warnings|last_backfill|last_update)"\s*:')
_SIGN = re.compile(r'"(Slurm|slurm|accrue_time|allocation_nodes|burstbuffer_network_address|sinfo)"\s*:')
_LISTS = ("jobs", "nodes", "sinfo")
# Flags that squeue shows in place of the base state.
_SHOWN_FLAGS = ("COMPLETING", "CONFIGURING")
# sacct shows these too: a run with ["PENDING", "REQUEUED"] is over.
_ENDING_FLAGS = ("REQUEUED", "RESIZING", "REVOKED")
# The options with which squeue shows only some of the waiting and running jobs.
_FILTER = re.compile(
    r" (-[AjLnpqRuw]|--(account|job|licenses|me|name|nodelist|partition|qos|reservation|user)"
    r"|(-t|--states?\b)(?![ =]?(all|ALL)))"
)


def recognises(head: str) -> bool:
    return bool(_START.match(head) and _SIGN.search(head))


def fill(listing: Listing, jobs: Spool, text: Lines) -> Iterator[None]:
    """Reads what follows the opening brace, an entry at each step. Raises ValueError if the whole is unusable."""
    # Later releases print these after the list.
    about: dict[str, Any] = dict.fromkeys(("meta", "errors", "last_update"))
    lists = set()
    for key, value in json_stream.members(text, _LISTS):
        if isinstance(value, Iterator):
            lists.add(key)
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
        listing.time = max(time, listing.time or 0)


def _add_entries(listing: Listing, jobs: Spool, key: str, entries: Iterator[Any]) -> Iterator[None]:
    for number, entry in enumerate(entries, 1):
        try:
            if key != "jobs":
                listing.nodes |= {("", name): node for name, node in _nodes(entry).items()}
                listing.clusters.add("")
            # Only sacct has this.
            elif _at(entry, "state", "current"):
                listing.kind = "accounting"
                jobs.append(_accounted(entry))
            else:
                jobs.append(_queued(entry))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            listing.leave_out(f"entry {number}", error)
        yield


def _kind_of_jobs(about: dict[str, Any], so_far: ListingType) -> ListingType:
    words, plugin = _at(about, "meta", "command"), str(_at(about, "meta", "plugin", "type"))
    command = " ".join(map(str, words)) if isinstance(words, list) else str(words or "")
    program = command.partition(" ")[0].rpartition("/")[2]
    if so_far == "accounting" or program == "sacct" or "/db" in plugin or "slurmdbd" in plugin:
        return "accounting"
    # 22.05 and slurmrestd name no command. Before 26.05.2, scontrol leaves its own name out.
    return "queue" if program in ("squeue", "", "slurmrestd") and not _FILTER.search(command) else "some jobs"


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


def _number(value: Any, *path: str) -> int | None:
    """Older releases print NO_VAL as it is."""
    number = _at(value, *path)
    return None if number is None or int(number) >= facts.NO_VALUE else int(number)


def _moments(value: Any, *keys: str) -> list[int | None]:
    return [facts.moment(_text(value, key)) for key in keys]


def _signal(entry: dict[str, Any]) -> int:
    return _number(entry, "exit_code", "signal", "id") or _number(entry, "exit_code", "signal", "signal_id") or 0


def _job(entry: dict[str, Any], state: str | list[str], shown_flags: tuple[str, ...]) -> SlurmJob:
    """What squeue and sacct name alike."""
    base, *flags = _words(state)
    if isinstance(_at(entry, "exit_code"), dict):
        code, signal = facts.exit_status(f"{_at(entry, 'exit_code', 'return_code') or 0}:{_signal(entry)}")
    else:
        code, signal = facts.exit_status(_text(entry, "exit_code"))
    return SlurmJob(
        id=str(entry["job_id"]),
        state=next((flag for flag in flags if flag in shown_flags), base),
        run=_number(entry, "restart_cnt"),
        name=facts.name(entry.get("name")),
        account=_text(entry, "account"),
        partition=_text(entry, "partition"),
        nodes=_text(entry, "nodes"),
        exit_code=code,
        exit_signal=signal,
        qos=_text(entry, "qos"),
        sluid=facts.sluid(entry.get("sluid") or _at(entry, "step_id", "sluid")),
    )


def _queued(entry: dict[str, Any]) -> Run:
    job = _job(entry, entry["job_state"], _SHOWN_FLAGS)
    if _at(entry, "array_job_id"):
        job.array_job = _text(entry, "array_job_id")
        waiting = facts.text(entry.get("array_task_string"), facts.MAX_LIST_LENGTH)
        job.array_tasks = waiting or _text(entry, "array_task_id")
    if _number(entry, "het_job_id"):
        job.het_job, job.het_offset = _text(entry, "het_job_id"), _number(entry, "het_job_offset")
    job.user = _text(entry, "user_name") or _text(entry, "user_id")
    job.group = _text(entry, "group_name")
    job.submitted_at, job.eligible_at, job.started_at, job.ended_at, changed_at = _moments(
        entry, "submit_time", "eligible_time", "start_time", "end_time", "suspend_time"
    )
    job.cpus = facts.size(cpus, 1) if (cpus := _text(entry, "cpus")) else None
    job.node_count, job.pending_reason = _number(entry, "node_count"), _text(entry, "state_reason")
    job.time_limit_seconds, job.task_count = facts.limit(_number(entry, "time_limit")), _number(entry, "tasks") or None
    # By release, a word, a list of them, or null.
    job.is_exclusive = any(map(facts.is_exclusive, _words(entry.get("shared") or ""))) or None
    no_limit = not any(_at(entry, f"memory_per_{unit}") for unit in ("node", "cpu", "tres"))
    requested, allocated = (facts.tres(_text(entry, f"tres_{which}_str")) for which in ("req", "alloc"))
    facts.allocate(job, requested, allocated, no_memory_limit=no_limit)
    run = Run(facts.settled(job), facts.cluster(entry.get("cluster")))
    # suspend_time is when it was last suspended or resumed, and pre_sus_time how long it had run by then.
    if changed_at and job.started_at and job.started_at <= changed_at < MAX_TIME:
        since = max(job.ended_at - changed_at, 0) if job.ended_at else 0
        job.wall_seconds = float(max(_number(entry, "pre_sus_time") or 0, 0) + since)
        run.resumed_at = None if job.ended_at or job.state == "suspended" else changed_at
    return run


def _accounted(entry: dict[str, Any]) -> Run:
    job = _job(entry, entry["state"]["current"], _SHOWN_FLAGS + _ENDING_FLAGS)
    job.accounted = True
    if _at(entry, "array", "job_id"):
        job.array_job = _text(entry, "array", "job_id")
        job.array_tasks = _text(entry, "array", "task_id") or _text(entry, "array", "task")
    if _number(entry, "het", "job_id"):
        job.het_job, job.het_offset = _text(entry, "het", "job_id"), _number(entry, "het", "job_offset")
    job.user, job.group = _text(entry, "user"), _text(entry, "group")
    job.submitted_at, job.eligible_at, job.started_at, job.ended_at = _moments(
        entry.get("time"), "submission", "eligible", "start", "end"
    )
    job.wall_seconds = float(elapsed) if (elapsed := _text(entry, "time", "elapsed")) else None
    # 22.05 leaves this at 0, and the steps give it.
    job.cpu_seconds = _cpu_seconds(entry)
    job.node_count, job.pending_reason = _number(entry, "allocation_nodes"), _text(entry, "state", "reason")
    job.time_limit_seconds = facts.limit(_number(entry, "time", "limit"))
    stated = [_at(entry, "required", key) for key in ("memory", "memory_per_node", "memory_per_cpu")]
    requested, allocated = (_tres(_at(entry, "tres", which)) for which in ("requested", "allocated"))
    facts.allocate(job, requested, allocated, no_memory_limit=0 in stated and not any(stated))
    steps = [_step(step) for step in entry.get("steps") or []]
    return Run(facts.settled(job), facts.cluster(entry.get("cluster")), steps)


def _step(entry: dict[str, Any]) -> Step:
    # By release, the id is "batch", "106.batch" or an object.
    name = _text(entry, "step", "id", "step_id") or _text(entry, "step", "id") or "?"
    # A step's usage is filed under "requested", and its CPU time is in milliseconds.
    usage = {item["type"]: item.get("count") for item in _at(entry, "tres", "requested", "total") or []}
    peaks = [
        item.get("count") for item in _at(entry, "tres", "requested", "total") or [] if item.get("name") == "gpuutil"
    ]
    memory = max(float(usage.get("mem") or 0), 0.0)
    start, end = _moments(entry.get("time"), "start", "end")
    return Step(
        name.rpartition(".")[2],
        facts.state(next(iter(_words(entry.get("state") or "")), "")),
        _signal(entry),
        start,
        end,
        _cpu_seconds(entry),
        None if usage.get("cpu") is None else usage["cpu"] / 1000,
        memory,
        memory,
        peaks == [0] and not facts.has_slices(_tres(_at(entry, "tres", "allocated"))) if peaks else None,
    )


def _cpu_seconds(entry: dict[str, Any]) -> float:
    seconds, microseconds = (_at(entry, "time", "total", unit) or 0 for unit in ("seconds", "microseconds"))
    return float(seconds) + float(microseconds) / 1e6


def _tres(items: list[dict[str, Any]] | None) -> dict[str, str]:
    return {
        "/".join(filter(None, (item["type"], item.get("name")))): str(item["count"])
        for item in items or []
        if (item.get("count") or 0) > 0
    }


def _nodes(entry: dict[str, Any]) -> dict[str, SlurmNode]:
    if "name" in entry:
        state, name = _words(entry["state"]) + (entry.get("state_flags") or []), str(entry["name"])
        keys = {"reason": "reason", "timestamp": "reason_changed_at", "memory": "real_memory", "gres": "gres"}
        keys |= {"gresused": "gres_used", "cpus(a/i/o/t)": "alloc_cpus", "allocmem": "alloc_memory"}
        told = {ours: _text(entry, theirs) for ours, theirs in keys.items() if theirs in entry}
        return {name: facts.node(name, state, int(entry["cpus"]), told | {"timestamp": _since(told.get("timestamp"))})}
    # Later releases group the nodes of one partition and state, and add up what is allocated.
    names, state = list(map(str, entry["nodes"]["nodes"])), _words(entry["node"]["state"])
    told = {"reason": _text(entry, "reason", "description"), "timestamp": _since(_text(entry, "reason", "time"))}
    return {name: facts.node(name, state, int(entry["cpus"]["total"]) / len(names), told) for name in names}


def _since(seconds: str | None) -> str | None:
    return None if seconds == "0" else seconds
