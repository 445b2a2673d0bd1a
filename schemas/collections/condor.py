"""Documents of an HTCondor pool. `docs/htcondor.md` describes the fields."""

from batchscope.schemas.documents import Collection, FieldType

_OF_EVERY_AD: dict[str, FieldType] = {
    "cluster": "keyword",
    "user": "keyword",
    "group": "keyword",
    "changed_at": "date",
    "digest": "keyword",
    "ad": "stored",
}

JOBS = Collection(
    "condor-jobs",
    {
        **_OF_EVERY_AD,
        "job": "keyword",
        "schedd": "keyword",
        "status": "keyword",
        "submitted_at": "date",
        "status_since": "date",
        "started_at": "date",
        "request_cpus": "double",
        "request_gpus": "double",
        "request_memory_bytes": "double",
        "request_disk_bytes": "double",
        "command": "keyword",
        "slot": "keyword",
        "hold_reason": "text",
    },
)

SLOTS = Collection(
    "condor-slots",
    {
        **_OF_EVERY_AD,
        "slot": "keyword",
        "collector": "keyword",
        "machine": "keyword",
        "type": "keyword",
        "state": "keyword",
        "activity": "keyword",
        "cpus": "double",
        "gpus": "double",
        "memory_bytes": "double",
        "disk_bytes": "double",
    },
)

# For each cluster and section, the newest poll that has reached the collections above, and which sink wrote it.
POLLS = Collection(
    "condor-polls", {"cluster": "keyword", "section": "keyword", "polled_at": "date", "writer": "keyword"}
)
