"""Tallies of slots as rows, and as Fifemon's `slots` tree."""

from collections.abc import Iterator

from batchscope.processors.condor.figures import KIB, MIB, Figures, Series, node, sums
from batchscope.processors.condor.tally import Amounts, SlotKey, Tally

# Fifemon's leaf and its unit, by the catalogue's name.
_RESOURCES = {"cpus": ("Cpus", 1), "gpus": ("GPUs", 1), "memory_bytes": ("Memory", MIB), "disk_bytes": ("Disk", KIB)}
_COUNT = {"count": ("NumSlots", 1)}
_LOAD = {"load": ("LoadAvg", 1)}
_WEIGHT = {"weight": ("Weighted", 1)}
# The catalogue's name and the attribute's unit, by attribute.
_TOTALS = {
    "TotalSlotCpus": ("partitionable.slot_cpus", 1),
    "TotalSlotGPUs": ("partitionable.slot_gpus", 1),
    "TotalSlotMemory": ("partitionable.slot_memory_bytes", MIB),
    "TotalSlotDisk": ("partitionable.slot_disk_bytes", KIB),
    "TotalCpus": ("partitionable.machine_cpus", 1),
    "TotalGPUs": ("partitionable.machine_gpus", 1),
    "TotalMemory": ("partitionable.machine_memory_bytes", MIB),
    "TotalDisk": ("partitionable.machine_disk_bytes", KIB),
    "TotalLoadAvg": ("partitionable.machine_load", 1),
    "TotalCondorLoadAvg": ("partitionable.machine_job_load", 1),
}


def of_slots(tally: Tally) -> Figures:
    rows: list[tuple[Series, float]] = []
    for slot, amounts in tally.slots:
        keys = (slot.type, slot.state, slot.group or "none", slot.user or "none")
        if slot.is_exhausted:
            rows += [((f"slots.unusable_{name}", *keys), amounts[name]) for name in _RESOURCES if name in amounts]
        rows += [((f"slots.{name}", *keys), amount) for name, amount in amounts.items() if name not in _TOTALS]
    figures = Figures(sums(rows), sums(point for slot, amounts in tally.slots for point in _points(slot, amounts)))
    every = [*(amounts for _, amounts in tally.slots), *tally.machines.values()]
    for name, total in sums(item for amounts in every for item in amounts.items() if item[0] in _TOTALS).items():
        metric, unit = _TOTALS[name]
        figures.rows[metric,] = total * unit
        figures.points[f"slots.Partitionable.totals.{name}"] = total
    return figures


def of_glideins(tally: Tally) -> Figures:
    rows: list[tuple[Series, float]] = []
    points: list[tuple[str, float]] = []
    leaves = _COUNT | _RESOURCES
    for glidein, amounts in tally.glideins:
        rows += [((f"glideins.{name}", *glidein), amounts[name]) for name in leaves if name in amounts]
        state = node(glidein.state)
        site = f"{state}.sites.{node(glidein.site)}"
        for branch in ("totals", f"{state}.totals", f"{site}.totals", f"{site}.resources.{node(glidein.resource)}"):
            points += _leaves(f"glideins.{branch}", amounts, leaves)
    return Figures(sums(rows), sums(points))


def _points(slot: SlotKey, amounts: Amounts) -> Iterator[tuple[str, float]]:
    kind, state = node(slot.type), node(slot.state)
    if kind == "Partitionable":
        yield from _leaves("Partitionable.totals", amounts, _LOAD)
        if not slot.is_exhausted:
            # What is left is spare room, which Fifemon does not count as a slot.
            yield from _leaves("Partitionable.totals", amounts, _RESOURCES)
            return
        kind, state = "Dynamic", "Unusable"
    if state == "Claimed":
        claim = f"{kind}.Claimed.{node(slot.group or 'None')}.{node(slot.user or 'Unknown')}"
        yield from _leaves(claim, amounts, _COUNT | _RESOURCES | _LOAD | _WEIGHT)
        yield from _leaves(f"{kind}.totals", amounts, _RESOURCES | _LOAD)
    else:
        yield from _leaves(f"{kind}.{state}", amounts, _COUNT | _RESOURCES)
        yield from _leaves(f"{kind}.totals", amounts, _RESOURCES)


def _leaves(branch: str, amounts: Amounts, leaves: dict[str, tuple[str, int]]) -> Iterator[tuple[str, float]]:
    for name, (leaf, unit) in leaves.items():
        if name in amounts:
            yield f"slots.{branch}.{leaf}", amounts[name] / unit
