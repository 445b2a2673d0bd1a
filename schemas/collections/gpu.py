"""Documents of GPU workloads: one for each version, and one for each of its kernels."""

from batchscope.schemas.documents import Collection, FieldType

# `workload` is the team, a slash and the name.
_VERSION_FIELDS: dict[str, FieldType] = {
    "workload": "keyword",
    "team": "keyword",
    "name": "keyword",
    "version": "long",
    "content_hash": "keyword",
    "cluster": "keyword",
    "job": "keyword",
}

WORKLOADS = Collection(
    "gpu-workloads",
    {
        **_VERSION_FIELDS,
        "started_at": "date",
        "clock": "keyword",
        "gpu_model": "keyword",
        "gpu_arch": "keyword",
        "dispatches": "long",
        "kernel_count": "long",
        "total_ns": "double",
        "system": "stored",
    },
)

KERNELS = Collection(
    "gpu-kernels",
    {
        **_VERSION_FIELDS,
        "rank": "long",
        # A templated name can be longer than any keyword may be.
        "kernel": "text",
        "count": "long",
        "total_ns": "double",
        "mean_ns": "double",
        "median_ns": "double",
        "percent": "double",
    },
)
