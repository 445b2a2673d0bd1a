"""Documents of GPU workloads: one for each version, each of its kernels and each of its events, and one per removal."""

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
    "sent_us": "long",
}
# Kernels have these too, since a dashboard cannot join.
_CHART_FIELDS: dict[str, FieldType] = {"started_at": "date", "gpu_model": "keyword", "gpu_arch": "keyword"}
_METRICS: dict[str, FieldType] = {"speed_of_light": "double", "percent_of_peak": "double"}

WORKLOADS = Collection(
    "gpu-workloads",
    {
        **_VERSION_FIELDS,
        **_CHART_FIELDS,
        "clock": "keyword",
        "dispatches": "long",
        "kernel_count": "long",
        "total_ns": "double",
        "chunks": "long",
        "system": "stored",
        "warnings": "text",
    },
    _METRICS,
)

KERNELS = Collection(
    "gpu-kernels",
    {
        **_VERSION_FIELDS,
        **_CHART_FIELDS,
        "rank": "long",
        # A templated name can be longer than any keyword may be.
        "kernel": "text",
        "kernel_label": "keyword",
        "count": "long",
        "total_ns": "double",
        "mean_ns": "double",
        "median_ns": "double",
        "percent": "double",
    },
    _METRICS,
)

# `packed` is the base64 of `packed_events.pack`.
EVENTS = Collection("gpu-events", {**_VERSION_FIELDS, "packed": "stored"})

# The id is the workload's, and the document's version is the time up to which its imports are removed.
REMOVALS = Collection("gpu-removals", {"workload": "keyword", "removed_at": "date"})


def event_id(workload: str, content_hash: str, position: int) -> str:
    return f"{workload}/{content_hash}/{position}"
