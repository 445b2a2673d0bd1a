"""Tallies of jobs as rows, and as Fifemon's `jobs` tree."""

from collections.abc import Callable, Iterable, Iterator

from batchscope.processors.condor.figures import KIB, MIB, Figures, Series, node, sums
from batchscope.processors.condor.tally import Amounts, JobKey, Tally, add, as_held

# Leaves that have no value without jobs, and so are never set to zero.
RATIOS = (".efficiency", ".wastetime_avg")

_BUCKETS = ("idle", "running", "held", "transferring", "suspended")
_RUNNING_LEAVES = {
    "request_cpus": "cpu_request",
    "request_gpus": "gpu_request",
    "request_memory_bytes": "memory_request_b",
    "request_disk_bytes": "disk_request_b",
    "memory_bytes": "memory_usage_b",
    "disk_bytes": "disk_usage_b",
    "core_seconds": "walltime",
    "cpu_seconds": "cputime",
}
_HOLD_REASONS = {
    0: "unspecified",
    1: "user_request",
    3: "job_policy",
    4: "corrupted_credential",
    5: "job_policy_undefined",
    6: "failed_to_create_process",
    7: "unable_to_open_output",
    8: "unable_to_open_input",
    12: "transfer_output_error",
    13: "transfer_input_error",
    14: "iwd_error",
    15: "submitted_on_hold",
    16: "spooling_input",
    21: "startd_held_job",
    26: "system_policy",
    32: "max_transfer_input_size_exceeded",
    33: "max_transfer_output_size_exceeded",
    34: "job_out_of_resources",
    35: "invalid_docker_image",
    46: "job_duration_exceeded",
    47: "job_execute_exceeded",
}


def of_schedd(schedd: str, tally: Tally) -> Figures:
    stem = f"schedds.{node(schedd)}"
    points = _points(tally, f"{stem}.totals", lambda group, user: [f"{stem}.{s}" for s in _scopes(group, user)])
    return Figures(sums(_rows(schedd, tally)), points)


def of_pool(tally: Tally) -> Figures:
    return Figures(points=_points(tally, "totals", _pool_scopes))


def usage_of_slots(tally: Tally) -> Figures:
    """What running jobs use, which Fifemon shows beside what slots offer."""
    held_memory, held_disk = _usage(as_held(tally))
    memory, disk = _usage(tally.jobs)
    return Figures(
        {("slot_usage.memory_bytes",): held_memory, ("slot_usage.disk_bytes",): held_disk},
        {"slots.jobs.totals.MemoryUsage": memory // MIB, "slots.jobs.totals.DiskUsage": disk / KIB},
    )


def _usage(jobs: Iterable[tuple[JobKey, Amounts]]) -> tuple[float, float]:
    used = [amounts for _, amounts in jobs]
    return sum(each.get("memory_bytes", 0) for each in used), sum(each.get("disk_bytes", 0) for each in used)


def _rows(schedd: str, tally: Tally) -> Iterator[tuple[Series, float]]:
    for job, amounts in as_held(tally):
        whose, count = (schedd, job.group or "none", job.user or "unknown"), amounts["count"]
        for name, amount in amounts.items():
            yield (f"jobs.{name}", *whose, job.status), amount
            for site in job.sites:
                yield (f"job_sites.{name}", *whose, job.status, site), amount
        if job.age:
            yield ("job_ages.count", *whose, job.status, job.age), count
        if job.usage_model:
            yield ("usage_models.count", *whose, job.usage_model), count
        if job.hold_code is not None:
            yield ("holds.count", *whose, _hold_reason(job.hold_code)), count


def _points(tally: Tally, totals: str, scopes: Callable[[str | None, str], list[str]]) -> dict[str, float]:
    by_owner: dict[tuple[str | None, str | None, str], Amounts] = {}
    for job, amounts in tally.jobs:
        add(by_owner, (((job.group, job.user, bucket), leaves) for bucket, leaves in _buckets(job, amounts)))
    # These are always sent, so that an empty queue can be told from an outage.
    branches: dict[str, Amounts] = {f"{totals}.{status}.totals": {"count": 0} for status in ("idle", "running", "held")}
    for (group, user, bucket), leaves in by_owner.items():
        add(branches, ((f"{scope}.{bucket}", leaves) for scope in scopes(group, node(user or "unknown"))))
    return {
        f"jobs.{branch}.{leaf}": value
        for branch, leaves in branches.items()
        for leaf, value in (leaves | _waste(leaves)).items()
    }


def _scopes(group: str | None, user_node: str) -> list[str]:
    experiment = f"experiments.{node((group or 'none').partition('.')[0])}"
    return ["totals", f"{experiment}.totals", f"{experiment}.users.{user_node}"]


def _pool_scopes(group: str | None, user_node: str) -> list[str]:
    """`groups` has the names of the slots, priorities and quotas, so that one graph can set them side by side."""
    return [*_scopes(group, user_node), f"users.{user_node}", f"groups.{node(group or 'None')}"]


def _buckets(job: JobKey, amounts: Amounts) -> Iterator[tuple[str, Amounts]]:
    leaves = {"count": amounts["count"]}
    if job.age:
        leaves[f"count_holdage_{job.age}" if job.status == "held" else f"count_{job.age}"] = amounts["count"]
    if job.status == "running":
        leaves |= {leaf: amounts[name] for name, leaf in _RUNNING_LEAVES.items() if name in amounts}
    elif "request_gpus" in amounts:
        leaves["gpu_request"] = amounts["request_gpus"]
    if job.is_dag:
        yield "dag.totals", leaves
        return
    status = job.status if job.status in _BUCKETS else "unknown"
    yield f"{status}.totals", leaves
    for site in dict.fromkeys(map(node, job.sites)):
        yield f"{status}.sites.{site}", leaves
    if job.usage_model:
        yield f"{status}.usage_models.{node(job.usage_model)}", leaves
    if job.hold_code is not None:
        yield f"{status}.reasons.{_hold_reason(job.hold_code)}", {"count": amounts["count"]}


def _waste(leaves: Amounts) -> Amounts:
    if "walltime" not in leaves:
        return {}
    wall, cpu = leaves["walltime"], leaves["cputime"]
    waste = {"wastetime": wall - cpu}
    if wall > 0 and leaves["count"] > 0:
        waste |= {"efficiency": min(max(100 * cpu / wall, 0), 100), "wastetime_avg": (wall - cpu) / leaves["count"]}
    return waste


def hold_code(reason: str) -> int | None:
    """The code behind a value of the dimension `reason`."""
    number = reason.removeprefix("code_")
    return int(number) if number.isdecimal() else next((n for n, name in _HOLD_REASONS.items() if name == reason), None)


def _hold_reason(code: int) -> str:
    return _HOLD_REASONS.get(code, f"code_{code}")
