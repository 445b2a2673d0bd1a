"""Metrics of a poll of an HTCondor pool. All are gauges."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name


def _family(name: str, dimensions: str, *metrics: tuple[str, str, str]) -> Family:
    gauges = (Metric(f"{name}.{leaf}", "gauge", unit, description) for leaf, unit, description in metrics)
    return Family(name, ("cluster", *dimensions.split()), by_name(*gauges))


_OF_JOBS = (
    ("request_cpus", "cores", "CPUs requested"),
    ("request_gpus", "GPUs", "GPUs requested"),
    ("request_memory_bytes", "bytes", "Memory requested"),
    ("request_disk_bytes", "bytes", "Disk requested"),
    ("memory_bytes", "bytes", "Resident memory of running jobs"),
    ("disk_bytes", "bytes", "Disk that running jobs use"),
    ("core_seconds", "seconds", "Time since running jobs started, times their CPUs"),
    ("cpu_seconds", "seconds", "User and system CPU time of running jobs so far"),
)
_OF_SLOTS = (
    ("count", "slots", "Slots that the collector lists"),
    ("cpus", "cores", "CPUs. A partitionable slot counts what it has left"),
    ("gpus", "GPUs", "GPUs, likewise"),
    ("memory_bytes", "bytes", "Memory, likewise"),
    ("disk_bytes", "bytes", "Disk, likewise"),
)

FAMILIES = (
    _family("jobs", "schedd group user status", ("count", "jobs", "Jobs in the queue"), *_OF_JOBS),
    _family(
        "job_sites",
        "schedd group user status site",
        ("count", "jobs", "Jobs that run at a site or wait for it. An idle job may wait for several"),
        *_OF_JOBS,
    ),
    _family("job_ages", "schedd group user status age", ("count", "jobs", "Jobs by time since submit, start or hold")),
    _family("usage_models", "schedd group user usage_model", ("count", "jobs", "Idle jobs by usage model")),
    _family("holds", "schedd group user reason", ("count", "jobs", "Held jobs by reason")),
    _family(
        "slots",
        "type state group user",
        *_OF_SLOTS,
        ("load", "cores", "Load average"),
        ("weight", "", "Slot weight, the measure of quotas and priorities"),
        *((f"unusable_{name}", unit, "Left over in slots too depleted for any job") for name, unit, _ in _OF_SLOTS[1:]),
    ),
    _family(
        "slot_usage",
        "",
        ("memory_bytes", "bytes", "Resident memory of all running jobs"),
        ("disk_bytes", "bytes", "Disk that all running jobs use"),
    ),
    _family(
        "partitionable",
        "",
        ("slot_cpus", "cores", "CPUs of partitionable slots, claimed or not"),
        ("slot_gpus", "GPUs", "GPUs of partitionable slots, claimed or not"),
        ("slot_memory_bytes", "bytes", "Memory of partitionable slots, claimed or not"),
        ("slot_disk_bytes", "bytes", "Disk of partitionable slots, claimed or not"),
        ("machine_cpus", "cores", "CPUs of the machines that have such a slot"),
        ("machine_gpus", "GPUs", "GPUs of those machines"),
        ("machine_memory_bytes", "bytes", "Memory of those machines"),
        ("machine_disk_bytes", "bytes", "Disk of those machines"),
        ("machine_load", "cores", "Load average of those machines"),
        ("machine_job_load", "cores", "The part of that load that jobs make"),
    ),
    _family("glideins", "state site resource", *_OF_SLOTS),
    _family(
        "priorities",
        "domain group user",
        ("effective", "", "Effective user priority; lower is better"),
        ("factor", "", "Priority factor"),
        ("slots", "slots", "Slots in use"),
        ("weight", "", "Slot weight in use"),
        ("used_slot_seconds", "seconds", "Accumulated use of slots"),
        ("used_weight_seconds", "seconds", "Accumulated use of slot weight"),
    ),
    _family(
        "quotas",
        "group",
        ("configured", "", "The quota as configured: slot weight, or a fraction if it is dynamic"),
        ("effective", "", "The group's own quota, in slot weight"),
        ("subtree", "", "The quota of the group and its subgroups, in slot weight"),
        ("requested", "", "Slot weight that the group's jobs ask for"),
        ("used", "", "Slot weight in use"),
    ),
    _family("daemon", "type name", ("up", "", "1 if the daemon answered the poll, and 0 if it did not")),
    _family("poll", "", ("duration_seconds", "seconds", "How long the poll took")),
    Family(
        "daemon_ad",
        ("cluster", "type", "name"),
        {},
        open_description="A number in a daemon's own ad, by HTCondor's name and in its unit",
    ),
    Family(
        "counters",
        ("cluster", "ads", "group_by", "key1", "key2", "key3"),
        {},
        open_description="A site's own counter. Each attribute in its group_by is also a dimension",
    ),
)
