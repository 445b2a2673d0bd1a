"""The fields that a job of any scheduler can have. A field with no value is left out, and is never 0."""

from batchscope.schemas.documents import FieldType

FIELDS: dict[str, FieldType] = {
    "cluster": "keyword",
    # "htcondor" or "slurm".
    "scheduler": "keyword",
    "job": "keyword",
    # From 0. A document without it covers all the job's runs.
    "run": "long",
    "user": "keyword",
    "group": "keyword",
    "command": "keyword",
    "status": "keyword",
    "exit_code": "long",
    "exit_signal": "long",
    "submitted_at": "date",
    "started_at": "date",
    "ended_at": "date",
    "request_cpus": "double",
    "request_gpus": "double",
    "request_memory_bytes": "double",
    "request_disk_bytes": "double",
    "wall_seconds": "double",
    "cpu_seconds": "double",
    "peak_memory_bytes": "double",
    "peak_disk_bytes": "double",
    # `processors/jobs/figures.py` gives the rest.
    "queue_wait_seconds": "double",
    "core_hours": "double",
    "gpu_hours": "double",
    "cpu_efficiency": "double",
    "memory_efficiency": "double",
    "badput_core_hours": "double",
    "wasted_core_hours": "double",
}
