"""The ledger in a store. `docs/fields.md` describes the fields."""

import re

from batchscope.schemas.collections import jobs
from batchscope.schemas.documents import Collection, FieldType, Spread
from batchscope.schemas.job import Job

# The `open_until` of an HTCondor job that waits, since its record is not renewed while nothing changes.
FOR_EVER = 2**33
# Polls tell of a queued job at least once an hour. One that is not heard of for longer may have ended.
QUEUED_UNSEEN_SECONDS = 7200

_NUMBERS = re.compile(r"\d+")

_FIELDS: dict[str, FieldType] = {
    **{name: kind for name, kind in jobs.FIELDS.items() if "disk" not in name},
    **dict.fromkeys(("id", "replaced_by", "source", "from_samples", "name", "account", "partition"), "keyword"),
    **dict.fromkeys(("array_job", "array_id", "nodes", "slot"), "keyword"),
    **dict.fromkeys(("hold_reason", "remove_reason"), "text"),
    **dict.fromkeys(("revision", "elements", "starts", "hold_code"), "long"),
    **dict.fromkeys(("seen_at", "samples_from", "samples_until"), "date"),
    **dict.fromkeys(("cores", "badput_seconds"), "double"),
    **dict.fromkeys(("in_totals", "cpu_is_partial", "has_later_run"), "boolean"),
    **dict.fromkeys(("qos", "pending_reason", "failed_step", "het_job", "sluid", "missing_columns"), "keyword"),
    **dict.fromkeys(("universe", "dag", "dag_node"), "keyword"),
    **dict.fromkeys(("het_offset", "node_count", "task_count"), "long"),
    **dict.fromkeys(("eligible_at", "first_started_at", "held_at"), "date"),
    **dict.fromkeys(("gpus", "memory_bytes", "asked_cpus", "asked_memory_bytes"), "double"),
    **dict.fromkeys(("peak_memory_low_bytes", "peak_memory_high_bytes"), "double"),
    **dict.fromkeys(("time_limit_seconds", "time_limit_used", "eligible_wait_seconds"), "double"),
    **dict.fromkeys(("gpu_seconds", "gpu_efficiency", "wasted_gpu_hours"), "double"),
    "gpu_model": "keyword",
    "is_exclusive": "boolean",
    **dict.fromkeys(("peak_gpu_memory_bytes", "energy_joules", "node_energy_joules", "gpu_energy_joules"), "double"),
    **dict.fromkeys(("cpu_energy_joules", "idle_energy_joules"), "double"),
    # The rest are for searching, and are not part of the record.
    # Orders records that are otherwise equal, by their job's id as a number.
    "sort_id": "keyword",
    # Whether lists show it, and whether it waited or ran when it was last seen.
    **dict.fromkeys(("listed", "queued"), "boolean"),
    # How many jobs it stands for: 1, or the waiting elements of an array.
    "members": "long",
    # When it ended or, if that is not known, the last time at which it can be taken to have been in the queue.
    "open_until": "long",
    # Each of its nodes, and each of the partitions that it waits for.
    **dict.fromkeys(("node_names", "partitions"), "keyword"),
    # Why it waits or was held.
    "reason": "text",
    # For a record that is in totals, the time over which its hours are spread.
    **dict.fromkeys(("held_from", "held_until"), "long"),
    # The same as `held_until`, if its `run_times` place its hours more exactly.
    "placed_until": "long",
    # A gigabyte is 2^30 bytes here, as for both schedulers.
    "memory_gb_hours": "double",
    # The hours whose waste is known.
    **dict.fromkeys(("measured_core_hours", "measured_gpu_hours"), "double"),
    # The core-hours whose energy is known, and the part of that energy which is an estimate.
    **dict.fromkeys(("metered_core_hours", "estimated_energy_joules"), "double"),
    # For a record with which a job ended: how many did, how many failed, and how many had waited how long to start.
    **dict.fromkeys(("jobs", "failed_jobs", "started_jobs"), "long"),
    "wait_seconds": "double",
    # 1 for a run whose record does not say all that it held.
    "incomplete_runs": "long",
}
USAGE = Spread(
    "held_from",
    "held_until",
    amounts=(
        *("core_hours", "gpu_hours", "memory_gb_hours", "badput_core_hours", "wasted_core_hours", "wasted_gpu_hours"),
        *("measured_core_hours", "measured_gpu_hours"),
        *("energy_joules", "estimated_energy_joules", "idle_energy_joules", "metered_core_hours"),
    ),
    at_end=("jobs", "failed_jobs", "started_jobs", "wait_seconds", "incomplete_runs"),
    keys=("user", "account", "group", "partition", "qos", "cluster", "scheduler", "status"),
)
LEDGER = Collection(
    "ledger",
    _FIELDS,
    indexes=(
        ("job",),
        *(("array_job",), ("het_job",), ("sluid",), ("dag",)),
        # The field after sort_id lets a filter pass over a record without reading it.
        ("-submitted_at", "sort_id", "open_until"),
        ("-wasted_core_hours", "sort_id", "open_until"),
        ("user", "-submitted_at", "sort_id", "status"),
        ("user", "open_until"),
        ("status", "-submitted_at", "sort_id"),
        ("open_until", "in_totals"),
        *(("held_until",), ("held_at",)),
        ("placed_until", "held_from"),
    ),
    sparse=("job", "array_job", "het_job", "sluid", "dag", "held_until", "held_at", "placed_until"),
    columns=("listed", "queued", "reason"),
    scanned=(
        *(
            "submitted_at",
            "sort_id",
            "listed",
            "members",
            "jobs",
            "open_until",
            "started_at",
            "held_from",
            "held_until",
        ),
        *("cluster", "scheduler", "user", "account", "group", "qos", "status", "name", "reason", "hold_code"),
        *("node_names", "partitions", "wall_seconds", "cores", "cpu_efficiency", "memory_efficiency"),
        *("core_hours", "gpu_hours", "wasted_core_hours"),
    ),
    lists=("node_names", "partitions"),
    spread=USAGE,
    order=("-submitted_at", "sort_id"),
)
HOURS = Collection(
    "job-hours",
    {
        **dict.fromkeys(("record", "cluster", "job"), "keyword"),
        **dict.fromkeys(("cores", "peak_memory_bytes", "node_peak_memory_bytes", "gpus"), "double"),
        "last_node_memory_bytes": "double",
        **dict.fromkeys(("hour", "last_minute"), "date"),
        **dict.fromkeys(("minutes", "node_minutes", "gpu_minutes", "measured_gpus"), "long"),
        # A Slurm job's id. Grafana can order a dropdown only by its own field, and as text 999 is above 10000.
        "job_number": "long",
    },
    indexes=(("record", "hour"), ("hour",)),
)
# How far each migration of this store has come, under the migration's name.
MIGRATIONS = Collection("migrations", {"done": "boolean", "step": "keyword", "records": "long"})


def sort_id(job: Job) -> str:
    """By the id that its owner knows. A number is led by its length, so that 999 comes before 1000.

    It is stored, and lists work it out again to find their place, so it must never change.
    """
    label, at, schedd = job.label.partition("@")
    natural = ".".join([f"{len(number):02}{number}" for number in _NUMBERS.findall(label[:100])[:2]])
    return f"{natural}{at}{schedd} {job.id}"
