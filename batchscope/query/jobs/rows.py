"""A job as a row of the command's CSV and JSON lines, and of the Python interface."""

from operator import attrgetter
from typing import Any

from msgspec import structs

from batchscope.query import times
from batchscope.schemas.job import Job

# New columns go last.
CSV_COLUMNS = (
    *("cluster", "scheduler", "job", "array_id", "run", "user", "name", "command", "status", "submitted_at"),
    *("started_at", "ended_at", "wall_seconds", "request_cpus", "request_gpus", "request_memory_bytes", "cpu_seconds"),
    *("peak_memory_bytes", "cpu_efficiency", "memory_efficiency", "core_hours", "wasted_core_hours", "account"),
    *("partition", "qos", "pending_reason", "eligible_wait_seconds", "time_limit_seconds", "time_limit_used"),
    *("failed_step", "cores", "gpus", "memory_bytes", "gpu_hours", "gpu_efficiency", "wasted_gpu_hours", "nodes"),
    *("slot", "hold_reason", "array_job", "dag", "dag_node", "queue_wait_seconds", "exit_code"),
    *("gpu_model", "peak_gpu_memory_bytes", "energy_joules", "idle_energy_joules"),
)
_NAMES = Job.__struct_fields__
_LISTS = [field.name for field in structs.fields(Job) if field.default == ()]
_TIMES = [name for name in _NAMES if name.endswith("_at")]
_CELLS = attrgetter(*CSV_COLUMNS)
_TIME_CELLS = [place for place, name in enumerate(CSV_COLUMNS) if name in _TIMES]


def cells(job: Job) -> list[Any]:
    """The CSV_COLUMNS of `row`."""
    values = list(_CELLS(job))
    for place in _TIME_CELLS:
        if values[place] is not None:
            values[place] = times.iso(values[place])
    return values


def row(job: Job) -> dict[str, Any]:
    """What is known, with times in ISO 8601."""
    fields = {name: value for name, value in zip(_NAMES, structs.astuple(job), strict=True) if value is not None}
    for name in _LISTS:
        if not fields[name]:
            del fields[name]
    for name in _TIMES:
        if name in fields:
            fields[name] = times.iso(fields[name])
    return fields
