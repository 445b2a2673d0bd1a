"""Batch Compute's names for the host agent's metrics and dimensions."""

from typing import NamedTuple

from batchscope.schemas.catalogue import Family
from batchscope.schemas.catalogue.host import HOST, JOB_HOST

NAMESPACE = "acs_batchcomputenew"
DIMENSION_NAMES = {"cluster": "clusterId", "group": "groupId", "job": "jobId", "instance": "instanceId"}
ID_PREFIXES = {"cluster": "cls-", "job": "job-"}

_NAMES = {
    "systemCpuLoad": "cpu_load_percent",
    "systemCpuUtilIdle": "cpu_idle_percent",
    "systemCpuUtilUsed": "cpu_used_percent",
    "vmMemorySizePused": "memory_used_percent",
    "vfsFsSizePused": "system_disk_used_percent",
    "dataVfsFsSizePused": "data_disk_used_percent",
}


class Served(NamedTuple):
    family: Family
    # Its name in the catalogue.
    name: str


METRICS = {
    f"{prefix}_{theirs}": Served(family, f"{family.name}.{ours}")
    for prefix, family in (("cls", HOST), ("job", JOB_HOST))
    for theirs, ours in _NAMES.items()
}


def resource(name: str) -> dict[str, str]:
    """A metric's entry in DescribeMetricMetaList."""
    family, own_name = METRICS[name]
    return {
        "Namespace": NAMESPACE,
        "MetricName": name,
        "Description": family.metrics[own_name].description,
        "Unit": "%",
        "Periods": "60,300,900,3600",
        "Statistics": "Average,Minimum,Maximum",
        "Dimensions": ",".join(["userId", *(DIMENSION_NAMES[dimension] for dimension in family.dimensions)]),
        "Labels": "[]",
    }
