"""The cluster page's tiles and charts, by the source of their data. A source with no data adds nothing."""

from dataclasses import dataclass, field
from typing import NamedTuple

from batchscope.query import overview
from batchscope.query.overview import Lines, Node, Scope
from batchscope.schemas.statistics import MINUTE
from batchscope.web.pages import charts
from batchscope.web.pages.charts import Chart

# A state has one colour in every chart, and this is also their order from the bottom up.
_GREEN, _BLUE, _RED, _AMBER, _GREY = "#009e73", "#56b4e9", "#d55e00", "#e69f00", "#b6bcc6"
_COLOURS = {
    **dict.fromkeys(("running", "claimed", "allocated"), _GREEN),
    "mixed": "#7fcfb5",
    **dict.fromkeys(("idle", "pending", "unclaimed"), _BLUE),
    **dict.fromkeys(("suspended", "drained"), _AMBER),
    **dict.fromkeys(("held", "down"), _RED),
    overview.OTHERS: _GREY,
}


class Tile(NamedTuple):
    name: str
    value: float
    unit: str = ""


@dataclass
class Section:
    title: str
    # What its tiles are as of.
    last_minute: int
    # The usual seconds from one value to the next.
    spacing: int
    tiles: list[Tile] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    is_partial: bool = False
    nodes: list[Node] = field(default_factory=list)


def sections(scope: Scope) -> list[Section]:
    found = [*filter(None, (_pool(scope), _slurm(scope), _hosts(scope)))]
    return found or [*filter(None, [_profiled_jobs(scope)])]


def _pool(scope: Scope) -> Section | None:
    jobs, cores = overview.totals(scope, "jobs.count", "status"), overview.totals(scope, "slots.cpus", "state")
    if not (section := _section("HTCondor", jobs or cores)):
        return None
    if jobs:
        latest = jobs.latest()
        section.tiles += [Tile(f"{state.title()} jobs", latest.get(state, 0)) for state in ("running", "idle", "held")]
        _add(section, scope, "Jobs by state", jobs, "jobs")
    if cores:
        latest = cores.latest()
        section.tiles += [Tile(f"{state} cores", latest.get(state, 0)) for state in ("Claimed", "Unclaimed")]
        _add(section, scope, "Slots: cores by state", cores, "cores")
    for by in ("user", "group"):
        lines = overview.leaders(scope, "jobs.count", by, {"status": "running"}, jobs.values.get("running", {}))
        _add(section, scope, f"Running jobs by {by}", lines, "jobs")
    _add(section, scope, "Slots: GPUs by state", overview.totals(scope, "slots.gpus", "state"), "GPUs")
    _add(section, scope, "Held jobs by reason", overview.totals(scope, "holds.count", "reason"), "jobs")
    return section


def _slurm(scope: Scope) -> Section | None:
    jobs, nodes = overview.totals(scope, "queue.jobs", "state"), overview.totals(scope, "sinfo.nodes", "state")
    if not (section := _section("Slurm", jobs or nodes)):
        return None
    cpus = overview.totals(scope, "queue.allocated_cpus")
    if jobs:
        latest = {state.lower(): count for state, count in jobs.latest().items()}
        section.tiles += [Tile(f"{state.title()} jobs", latest.get(state, 0)) for state in ("running", "pending")]
        section.tiles.append(Tile("Allocated CPUs", cpus.values.get("", {}).get(section.last_minute, 0)))
        _add(section, scope, "Jobs by state", jobs, "jobs")
    if nodes:
        section.tiles.append(Tile("Nodes", sum(nodes.latest().values())))
        _add(section, scope, "Nodes by state", nodes, "nodes")
    for by in ("user", "account"):
        lines = overview.leaders(scope, "queue.allocated_cpus", by, {}, cpus.values.get("", {}))
        _add(section, scope, f"Allocated CPUs by {by}", lines, "CPUs")
    return section


def _hosts(scope: Scope) -> Section | None:
    use = overview.averages(scope, {"CPU": "host.cpu_used_percent", "Memory": "host.memory_used_percent"})
    if not (section := _section("Nodes", use)):
        return None
    reporting, section.nodes = overview.busiest_nodes(scope, section.last_minute)
    if reporting:
        section.tiles.append(Tile("Nodes reporting", reporting))
    section.tiles += [Tile(f"{name} in use", percent, "%") for name, percent in use.latest().items()]
    _add(section, scope, "CPU and memory in use, averaged over nodes", use, "percent", stacked=False)
    traffic = Lines()
    for name, rate in {
        "Network in": "network_received",
        "Network out": "network_sent",
        "Disk read": "disk_read",
        "Disk write": "disk_write",
    }.items():
        traffic.values |= overview.totals(scope, f"host.{rate}_bytes_per_second", name=name).values
    _add(section, scope, "Network and disks, all nodes", traffic, "bytes per second", stacked=False)
    return section


def _profiled_jobs(scope: Scope) -> Section | None:
    """For a cluster that is not polled, and whose nodes run no agent."""
    cores = overview.totals(scope, "task.cpu_cores", name="In use")
    if section := _section("Profiled jobs", cores):
        memory = overview.totals(scope, "task.rss_bytes", name="In use")
        _add(section, scope, "CPU", cores, "cores", stacked=False)
        _add(section, scope, "Memory", memory, "bytes", stacked=False)
    return section


def _section(title: str, lines: Lines) -> Section | None:
    if not lines:
        return None
    last = lines.minutes()[-1]
    return Section(title, last, lines.spacing(), is_partial=last in lines.partial)


def _add(section: Section, scope: Scope, title: str, lines: Lines, unit: str, *, stacked: bool = True) -> None:
    # A pool that has no GPUs needs no chart of them.
    used = {name: points for name, points in lines.values.items() if any(points.values())}
    if not used:
        return
    period = overview.period_for(scope, lines)
    means = lines.averaged(period)
    order = {name: place for place, name in enumerate(_COLOURS)}
    names = sorted(used, key=lambda name: (name == overview.OTHERS, order.get(name.lower(), len(order))))
    colours = {name: _COLOURS[name.lower()] for name in names if name.lower() in _COLOURS}
    partial = {minute // period * period for minute in lines.partial}
    notes = [f"Means over {period // MINUTE} minutes."] if period > MINUTE else []
    if partial:
        notes.append("Shaded: a daemon did not answer, so the numbers are too low.")
    chart = charts.over_time(
        title,
        {name: means[name] for name in names},
        unit,
        (scope.start, scope.end),
        period,
        stacked=stacked,
        colours=colours,
        shaded=partial,
        note=" ".join(notes),
    )
    section.charts.append(chart)
