"""Every metric, with its kind, unit and dimensions. Units are base units and end the name."""

from batchscope.schemas.catalogue import condor, gpu, history, host, queue, slurm
from batchscope.schemas.catalogue.model import Family, Metric

__all__ = ["FAMILIES", "Family", "Metric", "find"]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (*slurm.FAMILIES, *queue.FAMILIES, *condor.FAMILIES, *history.FAMILIES, *gpu.FAMILIES, *host.FAMILIES)
}


def find(name: str) -> tuple[Family, Metric] | None:
    family = FAMILIES.get(name.partition(".")[0])
    metric = family.metric(name) if family else None
    return (family, metric) if family and metric else None
