"""Documents of a Slurm cluster. `docs/fields.md` describes the fields."""

from batchscope.schemas.collections import jobs
from batchscope.schemas.documents import Collection

JOBS = Collection(
    "slurm-jobs",
    {
        **jobs.FIELDS,
        "name": "keyword",
        "account": "keyword",
        "partition": "keyword",
        "array_job": "keyword",
        # As Slurm writes it: "103_0", or "103_[1-5]" for the elements that still wait.
        "array_id": "keyword",
        "nodes": "keyword",
        "accounted": "boolean",
        "seen_at": "date",
    },
)
